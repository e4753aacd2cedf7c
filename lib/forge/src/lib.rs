//! Pull requests. A forge is asked about them and opens them; it is never told to merge.
//!
//! [`Forge`] is what every forge can do, and [`choose`] picks one: `github`, `gitea`, or a user's
//! `command`.

mod cache;
mod check_logs;
mod choose;
mod command;
mod common_rules;
mod gitea;
mod github;
mod interface;
mod issue;
mod lacking;
mod latest;
mod rate_limit;
mod remote_url;

pub use choose::choose;
pub use gitea::is_gitea;
pub use interface::{BaseChecks, Forge, Found, Proposal, Target, ThreadReply};
pub use issue::{Issue, Trust};
pub use lacking::lacking_features;
pub use rate_limit::limited_until;

//! Local servers that let tests run the real bd, gh, Gitea and coding agents.
//!
//! Each server picks its own address, stops when dropped, and panics when it cannot start.

mod bd;
mod gitea;
mod github;
mod http;
mod model;

pub use bd::BdServer;
pub use gitea::Gitea;
pub use github::{CheckRun, GitHub, Issue, IssueAct, Limit, Overload, Pull, PullState};
pub use model::{Model, Step, script};

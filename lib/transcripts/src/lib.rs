//! The conversations that Claude Code, Codex and Pi store, in one model of messages.
//!
//! An agent's files are only ever read. `docs/reference/sessions.md` says how each format is interpreted.
//!
//! Listing reads only the two ends of each file: `walk` finds the files, `overview` reads one,
//! `catalog` caches the results, and `query` filters them.
//!
//! Loading reads whole files: `files` finds them, `lines` splits them,
//! `format` parses each line into a row, `tree` finds
//! the active branch of rows, and `outline` says which rows make each message. `transcript` ties these
//! together for `load`, `window`, `follow` and `reduce`.

mod catalog;
mod codex_titles;
mod files;
mod folder_filter;
mod follow;
mod format;
mod homes;
mod lines;
mod load;
mod message;
mod outline;
mod overview;
mod parallel;
mod query;
mod reduce;
mod registry;
mod row_index;
mod session;
#[cfg(test)]
mod tests;
mod transcript;
mod tree;
mod walk;
mod window;

pub use catalog::Catalog;
pub use folder_filter::Scope;
pub use follow::{Change, Follower, SnapshotReason};
pub use homes::{Harness, Homes, Locator};
pub use load::load;
pub use message::{Content, Message, Part, Role, ToolCall};
pub use query::{Descriptor, Page, Query, Receipt};
pub use reduce::{Reduced, ReductionReceipt, reduce};
pub use registry::{LiveProcess, Registry, TurnState};
pub use session::{Session, View};
pub use window::{WindowOptions, Windowed, load_window};

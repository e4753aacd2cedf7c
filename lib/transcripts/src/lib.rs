//! The conversations that Claude Code, Codex and Pi store, in one message model.
//!
//! An agent's files are only ever read. `docs/sessions.md` says what is made of each format.

mod ahead;
mod catalog;
mod follow;
mod format;
mod glance;
mod homes;
mod lines;
mod message;
mod outline;
mod query;
mod reduce;
mod registry;
mod session;
#[cfg(test)]
mod tests;
mod transcript;
mod tree;
mod window;

pub use catalog::Catalog;
pub use follow::{Change, Follower, Reason};
pub use homes::{Harness, Homes, Locator};
pub use message::{Content, Message, Part, Role, ToolCall};
pub use query::{Descriptor, Page, Query, Receipt, Scope};
pub use reduce::{Reduced, reduce};
pub use registry::{Registry, Sighting, Turn};
pub use session::{Session, View, load};
pub use window::{Options, Windowed, load_window};

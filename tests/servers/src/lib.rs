//! Local servers that let tests run the real bd, gh and coding agents.
//!
//! Each server picks its own address, stops when dropped, and panics when it cannot start.

mod bd;
mod github;
mod http;
mod model;

pub use bd::BdServer;
pub use github::{GitHub, Pull, PullState};
pub use model::{Model, Step, script};

//! Giving a bead its worktree.
//!
//! `add` decides whether a worktree has to be made. `checkout` makes one, from a `spare` in
//! the `pool` where it can, and `setup` finishes it.

mod add;
mod checkout;
mod included_files;
mod pool;
mod root;
mod setup;
mod spare;
mod trial;

pub use add::add;
pub(crate) use checkout::ProvisionOptions;
pub(crate) use pool::{pool_of, surplus_spares};
pub(crate) use root::escaped_pattern;
pub use root::{Freshness, RegisteredRoot, RootReport};

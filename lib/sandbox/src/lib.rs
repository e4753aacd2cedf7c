//! Running a command where it can change only its worktree, and reach only what it needs.
//!
//! Three processes stand above the command:
//!
//! 1. The `keeper` stays outside. It works out the `contents`, serves the `network`, runs a few
//!    `outside_programs` for the agent, keeps its `login` fresh, and brings its commits home.
//! 2. bubblewrap makes the namespaces, with the `view` that the keeper asks for.
//! 3. `inside` is the sandbox's first process. It opens the ports, and is the command's parent.
//!
//! The private git directory is `grid_git::PrivateGit`, and what each agent needs is in `grid_agents`.

mod contents;
mod inside;
mod keeper;
mod login;
mod messages;
mod network;
mod outside_programs;
mod package_managers;
mod system;
mod toolchains;
mod transcripts;
mod view;

pub use inside::{INSIDE_ROLE, run_inside};
pub use keeper::{exit_like, keep};
pub use outside_programs::BD_ROLE;

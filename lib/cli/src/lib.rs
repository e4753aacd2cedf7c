//! The frame that every tool runs in: options, the job stream, errors and the exit status.
//!
//! This is the only crate that reads the process's environment or touches the terminal.

mod listing;
mod options;
mod outline;
mod progress;
mod roles;
mod stream;
mod tool;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

pub use listing::Listing;
pub use options::{COMMON_OPTIONS_HEADING, Targets, command, invocation, parse_word};
pub use outline::{OUTLINE_ROLE, Outline};
pub use roles::Role;
pub use stream::{Handling, Jobs};
pub use tool::Tool;

/// Parses the command line, calls `run`, and turns all that happened into an exit status.
pub fn main<Args: Parser>(run: impl FnOnce(Args, &Tool) -> Result<()>) -> ExitCode {
    main_with_roles(&[], run)
}

/// Like [`main`], for a tool that also plays inner roles.
pub fn main_with_roles<Args: Parser>(
    roles: &[Role],
    run: impl FnOnce(Args, &Tool) -> Result<()>,
) -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let Some(status) = roles::play::<Args>(roles, &arguments) {
        return status;
    }
    let (args, tool) = match options::parse::<Args>(arguments) {
        Ok(parsed) => parsed,
        Err(error) => return options::refuse::<Args>(&error),
    };
    let result = run(args, &tool);
    tool.conclude(result)
}

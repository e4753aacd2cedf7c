//! The frame that every tool runs in: options, the job stream, errors and the exit status.
//!
//! This is the only crate that reads the process's environment or touches the terminal.

mod filters;
mod for_people;
pub mod layout;
mod listing;
mod options;
mod outline;
mod progress;
mod roles;
mod stream;
mod tool;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_sys::relay::{self, Request};

pub use filters::Filters;
pub use listing::Listing;
pub use options::{COMMON_OPTIONS_HEADING, Targets, command, invocation, parse_word};
pub use outline::{BEADS_PLACEHOLDER, OUTLINE_ROLE, Outline};
pub use roles::Role;
pub use stream::{Handling, Jobs};
pub use tool::{Tool, read_text};

/// Parses the command line, calls `run`, and turns all that happened into an exit status.
pub fn main<Args: Parser>(run: impl FnOnce(Args, &Tool) -> Result<()>) -> ExitCode {
    main_with_roles(&[], run)
}

/// Like [`main`], for a tool that agents call. Inside a sandbox, it has itself run outside.
pub fn main_for_agents<Args: Parser>(run: impl FnOnce(Args, &Tool) -> Result<()>) -> ExitCode {
    let Some(socket) = std::env::var_os(relay::SOCKET_VARIABLE) else { return main(run) };
    let program = Args::command().get_name().into();
    let args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into()).collect();
    ExitCode::from(relay::run_outside(socket.as_ref(), &Request { program, args }).unwrap_or_else(
        |error| {
            let _ = writeln!(std::io::stderr(), "{error:#}");
            // To an agent, this status of a hook is a denial.
            2
        },
    ))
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
    let result = tool.ensure_fit_for_relay().and_then(|()| run(args, &tool));
    tool.conclude(result)
}

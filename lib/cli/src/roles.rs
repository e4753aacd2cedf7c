//! Inner roles: work that a tool does in a process of its own, started with a hidden first argument.
//!
//! A tool links only the roles that it opts into.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use clap::Parser;
use grid_sys::{guard, program};

use crate::{OUTLINE_ROLE, Outline, options};

/// The tool that is sure to play each role.
///
/// A process that was started before an upgrade may ask any tool for any of these roles, so a tool
/// that does not play one passes it on. For the same reason, these flags must never change.
const PLAYERS: [(&str, &str); 6] = [
    ("--internal-supervisor", "grid-spawn"),
    ("--internal-job", "grid-spawn"),
    ("--internal-fork", "grid-spawn"),
    ("--internal-shadow", "grid-spawn"),
    ("--internal-guard", "grid-land"),
    ("--internal-sweep", "grid-reap"),
];

/// A role that a tool can opt into with [`main_with_roles`](crate::main_with_roles).
pub struct Role {
    /// The first argument that selects the role.
    pub flag: &'static str,
    /// Takes the arguments after the flag, and returns the exit status.
    pub play: fn(&[OsString]) -> Result<u8>,
}

impl Role {
    /// For the tools that run set-up, tear-down or verify.
    pub const GUARD: Self = Self { flag: guard::ROLE, play: play_guard };
}

fn play_guard(arguments: &[OsString]) -> Result<u8> {
    let [log, script, wrapper @ ..] = arguments else {
        bail!("the guard takes a log file and a script")
    };
    guard::serve(Path::new(log), script, wrapper)
}

/// Plays the role that the command line selects, if it selects one.
pub(crate) fn play<Args: Parser>(roles: &[Role], arguments: &[OsString]) -> Option<ExitCode> {
    let [_, flag, rest @ ..] = arguments else { return None };
    let played = if let Some(role) = roles.iter().find(|role| flag == role.flag) {
        (role.play)(rest)
    } else if let Some((_, tool)) = PLAYERS.iter().find(|(known, _)| flag == known) {
        pass_on(tool, flag, rest)
    } else if flag == OUTLINE_ROLE && rest.is_empty() {
        Outline::of(&options::command::<Args>()).print().map(|()| 0)
    } else {
        return None;
    };
    Some(ExitCode::from(played.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{error:#}");
        1
    })))
}

/// Replaces this process with another tool in the same role. Returns only if that fails.
fn pass_on(tool: &str, flag: &OsStr, arguments: &[OsString]) -> Result<u8> {
    let invocation = options::invocation();
    let player = program::sibling(&invocation.exe, tool, &invocation.env);
    if player == invocation.exe {
        bail!("{tool} does not play the role {}", flag.display());
    }
    program::retry_during_upgrade(|| Err(Command::new(&player).arg(flag).args(arguments).exec()))
        .with_context(|| format!("cannot run {}", player.display()))
}

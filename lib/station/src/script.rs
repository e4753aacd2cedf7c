//! Running a shell command from the settings, under a [guard](grid_sys::guard).

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Cause, Code, Problem, text};
use grid_sys::process::{self, Mark, TOKEN_VARIABLE};
use grid_sys::{Output, Run, guard, store};

use crate::own_files::own_shell_command;
use crate::place::Place;
use crate::sandbox::{Purpose, SANDBOX_FAILED, SandboxPlan};
use crate::station::Station;

/// How much of a failed command's output its error quotes.
const QUOTED_BYTES: usize = 600;
/// The status with which a shell says that it did not find a command.
pub const NOT_FOUND_STATUS: i32 = 127;

/// A command from the settings.
pub struct Script<'a> {
    /// The setting that holds it, such as `land.verify`.
    pub setting: &'a str,
    pub command: &'a str,
    pub timeout: Duration,
    /// The code of the error if the command fails.
    pub failure: Code,
    /// The code of the error if the command is not found, or does not end in time.
    pub unfinished: Code,
    /// The cause of the error if the command is not found.
    pub not_found: Option<Cause>,
    /// Where the command's output is kept.
    pub log: &'a Path,
}

impl Script<'_> {
    /// Runs the command in a worktree, without credentials.
    ///
    /// The guard finds the command's processes as their parent. If the guard is killed, they are found
    /// by `mark`.
    pub fn run(&self, station: &Station, place: &Place, mark: &Mark) -> Result<()> {
        store::make_dir(self.log.parent().unwrap_or(self.log))?;
        let mut env = station.command_env(place);
        env.set(TOKEN_VARIABLE, &mark.token);
        let command =
            own_shell_command(self.command, |word| station.own_argument_in_worktree(word))?;
        let mut guard = Run::new(&station.exe, &place.path, env, self.timeout)
            .grid_tool()
            .named(self.setting)
            .arg(guard::ROLE)
            .arg(self.log)
            .arg(&command);
        let is_contained = station.is_contained(place);
        if is_contained {
            guard = guard.args(station.sandbox_words(&sandbox_for(&command, station, place)));
        }
        let ran = guard.output();
        if is_contained
            && ran.as_ref().is_ok_and(|it| it.status.code() == Some(SANDBOX_FAILED.into()))
        {
            station.ensure_sandbox_held(&self.quote_log())?;
        }
        let is_not_found = ran.as_ref().is_ok_and(|it| it.status.code() == Some(NOT_FOUND_STATUS));
        let code = if ran.is_ok() && !is_not_found { self.failure } else { self.unfinished };
        let mut message = match ran {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => self.describe_failure(&output),
            Err(error) if Problem::of(&error).code == Code::Killed => {
                process::end(|| mark.processes(), guard::GRACE)?;
                return Err(error);
            }
            Err(error) => Problem::of(&error).message,
        };
        let quote = self.quote_log();
        if !quote.is_empty() {
            message = format!("{message}: {quote}");
        }
        let mut hint = format!("its output is in {}", self.log.display());
        if is_contained {
            message = station.with_denials(&place.bead, &message);
            hint +=
                &format!("; it ran in a sandbox, which `grid-sandbox {} -- sh` shows", place.bead);
        }
        let cause = if is_not_found { self.not_found } else { None };
        bail!(Problem { cause, ..code.error(message).hint(hint) })
    }

    fn describe_failure(&self, guard: &Output) -> String {
        if guard.status.code() == Some(NOT_FOUND_STATUS) {
            format!("{} names a command that was not found", self.setting)
        } else if guard.stderr.is_empty() {
            format!("{} failed ({})", self.setting, guard.status)
        } else {
            // The command's own output goes to the log, so this is an error of the guard itself.
            guard.failure(self.failure).message
        }
    }

    /// The start and the end of the log, on one line. Some programs name the cause of a failure
    /// first, and others last.
    fn quote_log(&self) -> String {
        let log = std::fs::read(self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let first = text::head(&log, QUOTED_BYTES / 3);
        let last = text::tail(&log[first.len()..], QUOTED_BYTES - first.len());
        let gap = if first.len() + last.len() < log.len() { " … " } else { "" };
        text::one_line(&format!("{first}{gap}{last}"))
    }
}

/// A command that names the root checkout is meant to read it.
fn sandbox_for(command: &str, station: &Station, place: &Place) -> SandboxPlan {
    let mut plan = station.sandbox_plan(place, Purpose::Script);
    if command.contains("GRID_ROOT") || command.contains(&*plan.root.to_string_lossy()) {
        plan.read.push(plan.root.clone());
    }
    plan.read.push(station.own_copies());
    plan
}

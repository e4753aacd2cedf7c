//! Running a user's shell command so that nothing of it outlives the step.
//!
//! A tool starts itself again as the guard, which has custody of the command. The guard ends the
//! whole tree when the command exits, when the deadline passes, and when the tool dies.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};
use grid_sys::guard::{GRACE, ROLE};
use grid_sys::process::{self, Mark, TOKEN_VARIABLE};
use grid_sys::{Run, random_hex, store};

use crate::{Place, Station};

const QUOTED_BYTES: usize = 600;

/// A command from the settings.
pub struct Script<'a> {
    /// The setting that holds it, such as `land.verify`.
    pub setting: &'a str,
    pub command: &'a str,
    pub timeout: Duration,
    pub failure: Code,
    /// Where its output is kept. The file's time is when the last of its processes was gone.
    pub log: &'a Path,
}

impl Script<'_> {
    /// Runs the command in a worktree, without credentials.
    pub fn run(&self, station: &Station, place: &Place) -> Result<()> {
        store::make_dir(self.log.parent().unwrap_or(self.log))?;
        let mut env = station.worktree_env(place);
        station.apply_env_settings(&mut env);
        // The guard finds them as their parent. Should it be killed, this does.
        let mark = Mark::local(random_hex()?, None);
        env.set(TOKEN_VARIABLE, &mark.token);
        let ran = Run::new(&station.exe, &place.path, env, self.timeout)
            .ours()
            .env("GRID_NESTED", "1")
            .named(self.setting)
            .arg(ROLE)
            .arg(self.log)
            .arg(self.command)
            .output();
        let what = match ran {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => match output.status.code() {
                Some(127) => format!("{} names a command that was not found", self.setting),
                _ if !output.stderr.is_empty() => output.failure(self.failure).message,
                _ => format!("{} failed ({})", self.setting, output.status),
            },
            Err(error) if Problem::of(&error).code == Code::Killed => {
                process::end(|| mark.processes(), GRACE)?;
                return Err(error);
            }
            Err(error) => Problem::of(&error).message,
        };
        let said = std::fs::read(self.log).unwrap_or_default();
        // Some programs name the cause first, and others last.
        let said = String::from_utf8_lossy(&said);
        let first = text::head(&said, QUOTED_BYTES / 3);
        let last = text::tail(&said[first.len()..], QUOTED_BYTES - first.len());
        let gap = if first.len() + last.len() < said.len() { " … " } else { "" };
        let said = text::one_line(&format!("{first}{gap}{last}"));
        let message = if said.is_empty() { what } else { format!("{what}: {said}") };
        bail!(self.failure.error(message).hint(format!("its output is in {}", self.log.display())))
    }
}

//! A supervisor as a plain process, in a session of its own.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use grid_station::Station;
use grid_sys::os::{self, Lifetime};
use grid_sys::{Env, program};

use super::interface::Provider;
use crate::attempt::Attempt;
use crate::roles::SUPERVISOR_ROLE;

pub(super) struct Subprocess;

impl Provider for Subprocess {
    fn check(&self, _: &Station) -> Result<()> {
        Ok(())
    }

    fn launch(&self, _: &Station, attempt: &Attempt, staging: &Path, env: Env) -> Result<()> {
        let mut command = Command::new(&attempt.plan.exe);
        command.arg(SUPERVISOR_ROLE).arg(staging).current_dir("/").env_clear().envs(env.iter());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        os::isolate(&mut command, Lifetime::Independent);
        let mut supervisor = program::retry_during_upgrade(|| command.spawn())
            .context("cannot start a supervisor")?;
        // The supervisor closes its stdout when the agent has started.
        if let Some(mut stdout) = supervisor.stdout.take() {
            io::copy(&mut stdout, &mut io::sink())?;
        }
        std::thread::spawn(move || supervisor.wait());
        Ok(())
    }
}

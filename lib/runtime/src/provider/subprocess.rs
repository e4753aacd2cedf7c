//! A supervisor as a plain process, in a session of its own.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use grid_station::Station;
use grid_sys::Env;
use grid_sys::os::{self, Lifetime};

use super::Provider;
use crate::SUPERVISOR_ROLE;

pub(super) struct Subprocess;

impl Provider for Subprocess {
    fn check(&self, _: &Station) -> Result<()> {
        Ok(())
    }

    fn launch(&self, _: &Station, exe: &Path, staging: &Path, _: &Path, env: Env) -> Result<()> {
        let mut command = Command::new(exe);
        command.arg(SUPERVISOR_ROLE).arg(staging).current_dir("/").env_clear().envs(env.iter());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        os::isolate(&mut command, Lifetime::Independent);
        let mut supervisor = grid_sys::program::retry_during_upgrade(|| command.spawn())
            .context("cannot start a supervisor")?;
        // It closes its stdout when the agent has started.
        supervisor
            .stdout
            .take()
            .map(|mut pipe| io::copy(&mut pipe, &mut io::sink()))
            .transpose()?;
        std::thread::spawn(move || supervisor.wait());
        Ok(())
    }
}

//! A supervisor as the only pane of a tmux server of its own.
//!
//! A server for each attempt inherits the agent's environment, which a shared one could be given
//! only in arguments. Its socket lies in the attempt's folder and is named from there, since the
//! path of a socket holds only about a hundred bytes.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_station::Station;
use grid_sys::process::{self, Identity};
use grid_sys::{Env, Run, store};

use super::Provider;
use crate::SUPERVISOR_ROLE;
use crate::attempt::STARTED;

const SERVER: [&str; 5] = ["-u", "-S", "tmux.sock", "-f", "/dev/null"];
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Tmux;

fn program(station: &Station) -> Result<std::path::PathBuf> {
    let missing = || {
        Code::ProgramMissing
            .error("tmux was not found")
            .hint("install tmux, or use the subprocess provider")
    };
    Ok(station.env.which("tmux", &station.home).ok_or_else(missing)?)
}

impl Provider for Tmux {
    fn check(&self, station: &Station) -> Result<()> {
        Run::new(program(station)?, &station.repository.root, station.env.clone(), PATIENCE)
            .arg("-V")
            .checked(Code::ProgramMissing)
            .map(drop)
    }

    fn launch(
        &self,
        station: &Station,
        exe: &Path,
        staging: &Path,
        numbered: &Path,
        env: Env,
    ) -> Result<()> {
        // With more than one word for a command, tmux uses no shell.
        let run = Run::new(program(station)?, staging, env, PATIENCE).args(SERVER);
        let run = run
            .args("new-session -d -s grid -x 160 -y 50 -P -F".split(' '))
            .args(["#{pane_pid} #{pid}", "--"]);
        let created =
            run.arg(exe).arg(SUPERVISOR_ROLE).arg(staging).checked(Code::SupervisorFailed);
        // A quick attempt ends its server before that has answered.
        if store::exists(&numbered.join(STARTED))? {
            return Ok(());
        }
        let pids = created?.text();
        let (pane, server) = pids.split_once(' ').context("tmux named no pane")?;
        let (pane, server, began) =
            (Identity::of(pane.parse()?)?, Identity::of(server.parse()?)?, Instant::now());
        while pane.as_ref().map_or(Ok(false), Identity::is_alive)?
            && began.elapsed() < PATIENCE
            && !store::exists(&numbered.join(STARTED))?
        {
            std::thread::sleep(PAUSE);
        }
        if !store::exists(&numbered.join(STARTED))? {
            let left = || {
                Ok(pane
                    .iter()
                    .chain(&server)
                    .filter(|one| one.is_alive().unwrap_or(true))
                    .cloned()
                    .collect())
            };
            process::end(left, Duration::from_secs(2))?;
            if began.elapsed() >= PATIENCE {
                bail!(
                    Code::SupervisorFailed
                        .error("the supervisor in tmux did not start the agent in time")
                );
            }
        }
        Ok(())
    }

    fn has_screen(&self) -> bool {
        true
    }

    fn attach(&self, station: &Station, attempt: &Path) -> Result<Command> {
        let mut command = Command::new(program(station)?);
        // It is another server, so it may be joined from within the user's own tmux.
        command
            .args(SERVER)
            .args(["attach-session", "-E", "-t", "grid"])
            .current_dir(attempt)
            .env_remove("TMUX");
        Ok(command)
    }

    fn screen(&self, station: &Station, attempt: &Path) -> Option<String> {
        let run =
            Run::new(program(station).ok()?, attempt, station.env.clone(), PATIENCE).args(SERVER);
        Some(
            run.args("capture-pane -p -J -S - -t %0".split(' '))
                .checked(Code::SupervisorFailed)
                .ok()?
                .text(),
        )
    }
}

//! A supervisor as the only pane of a tmux server of its own.
//!
//! A server for each attempt inherits the agent's environment, which a shared one could be given
//! only in arguments. Its socket lies in the attempt's folder and is named from there, since the
//! path of a socket holds only about a hundred bytes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_station::Station;
use grid_sys::process::Identity;
use grid_sys::{Env, Run, store};

use super::interface::Provider;
use crate::attempt::Attempt;
use crate::attempt::layout::STARTED;
use crate::attempt::liveness::end_processes;
use crate::roles::SUPERVISOR_ROLE;

const SERVER_OPTIONS: [&str; 5] = ["-u", "-S", "tmux.sock", "-f", "/dev/null"];
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(2);

pub(super) struct Tmux;

fn program(station: &Station) -> Result<PathBuf> {
    let missing = || {
        Code::ProgramMissing
            .error("tmux was not found")
            .hint("install tmux, or use the subprocess provider")
    };
    Ok(station.env.which("tmux", &station.home).ok_or_else(missing)?)
}

impl Provider for Tmux {
    fn check(&self, station: &Station) -> Result<()> {
        Run::new(program(station)?, &station.repository.root, station.env.clone(), TIMEOUT)
            .arg("-V")
            .checked(Code::ProgramMissing)?;
        Ok(())
    }

    fn launch(&self, station: &Station, attempt: &Attempt, staging: &Path, env: Env) -> Result<()> {
        // With more than one word for a command, tmux uses no shell.
        let created = Run::new(program(station)?, staging, env, TIMEOUT)
            .args(SERVER_OPTIONS)
            .args("new-session -d -s grid -x 160 -y 50 -P -F".split(' '))
            .args(["#{pane_pid} #{pid}", "--"])
            .arg(&attempt.plan.exe)
            .arg(SUPERVISOR_ROLE)
            .arg(staging)
            .checked(Code::SupervisorFailed);
        let has_started = || store::exists(&attempt.dir.join(STARTED));
        // A quick attempt ends its server before the server has answered.
        if has_started()? {
            return Ok(());
        }
        let pids = created?.text();
        let (pane, server) = pids.split_once(' ').context("tmux named no pane")?;
        let pane = Identity::of(pane.parse()?)?;
        let server = Identity::of(server.parse()?)?;
        let began = Instant::now();
        while let Some(supervisor) = &pane
            && supervisor.is_alive()?
            && began.elapsed() < TIMEOUT
            && !has_started()?
        {
            std::thread::sleep(POLL);
        }
        if has_started()? {
            return Ok(());
        }
        let processes: Vec<_> = [pane, server].into_iter().flatten().collect();
        end_processes(&processes, Duration::from_secs(2))?;
        if began.elapsed() >= TIMEOUT {
            let why = "the supervisor in tmux did not start the agent in time";
            bail!(Code::SupervisorFailed.error(why));
        }
        Ok(())
    }

    fn has_screen(&self) -> bool {
        true
    }

    fn attach(&self, station: &Station, attempt: &Attempt) -> Result<Command> {
        let mut command = Command::new(program(station)?);
        command.args(SERVER_OPTIONS).args(["attach-session", "-E", "-t", "grid"]);
        // The attempt has a server of its own, so it may be joined from within the user's tmux.
        command.current_dir(&attempt.dir).env_remove("TMUX");
        Ok(command)
    }

    fn screen(&self, station: &Station, attempt: &Attempt) -> Option<String> {
        let captured = Run::new(program(station).ok()?, &attempt.dir, station.env.clone(), TIMEOUT)
            .args(SERVER_OPTIONS)
            .args("capture-pane -p -J -S - -t %0".split(' '))
            .checked(Code::SupervisorFailed);
        Some(captured.ok()?.text())
    }
}

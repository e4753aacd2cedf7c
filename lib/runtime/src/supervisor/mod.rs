//! The supervisor: the one owner of a session, from before its agent starts until all is gone.
//!
//! One thread makes every decision, in `watch`. The other threads only move bytes, and send it
//! events.

mod agent;
mod children;
mod event;
mod interleave;
mod output;
mod pane;
mod parser;
mod serve;
mod spare_exit;
mod startup;
mod state;
mod stdin;
mod stream_log;
mod sync;
mod terminal;
mod watch;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use grid_mailbox::Answer;
use grid_model::report::{Exit, ExitOutcome, FailureClass, JobError, Mode};
use grid_model::settings::ProviderKind;
use grid_model::{Code, Problem};
use grid_sys::{Env, store};
use nix::sys::signal::Signal;

use self::state::Supervisor;
use self::sync::lock;
use self::watch::RunEnd;
use crate::attempt::Attempt;
use crate::attempt::batch_job::REPORT;
use crate::attempt::layout::{EXIT, REFUSED};
use crate::{log, roster, verdict};

/// Runs the attempt that is planned in the folder `staging`, and records its exit. `env` is this
/// process's own environment, which holds the agent's.
pub fn supervise(staging: &Path, env: &Env) -> Result<()> {
    let (mut supervisor, run) =
        Supervisor::start_up(staging, env).inspect_err(|error| note_refusal(staging, error))?;
    if supervisor.attempt.plan.provider == ProviderKind::Subprocess {
        // The caller waits for stdout to close.
        nix::unistd::dup2_stdout(File::create("/dev/null")?)?;
    }
    // The folders that other starts left can no longer get their number.
    let _ = roster::remove_unnumbered(supervisor.attempt.session_dir());
    // After a power cut, the attempt must be found under its number.
    let _ = store::sync(supervisor.attempt.session_dir());
    let is_resumed = run.is_resumed;
    let RunEnd { mut exit, has_begun } = supervisor.watch(run);
    let could_not_resume = is_resumed && !has_begun && exit.class == Some(FailureClass::Crash);
    if could_not_resume && !supervisor.is_stopping {
        lock(&supervisor.log)
            .write(b"\n[grid: the conversation could not be resumed, so a new one starts]\n");
        match supervisor.start_agent(None) {
            Ok(run) => exit = supervisor.watch(run).exit,
            Err(error) => exit.reason = Some(Problem::of(&error).message),
        }
    }
    if let Err(error) = supervisor.save_work()
        && exit.outcome == ExitOutcome::Succeeded
    {
        exit.outcome = ExitOutcome::Failed;
        exit.class = Some(FailureClass::Crash);
        exit.reason = Some(format!("{error:#}"));
    }
    // A person who talks to an agent has had its question already.
    if supervisor.attempt.plan.mode == Mode::OneTurn {
        verdict::take_in_question(&mut exit);
    }
    supervisor.finish(exit)
}

/// Tells the caller why there is no attempt.
fn note_refusal(staging: &Path, error: &anyhow::Error) {
    let refusal = JobError::new("", Problem::of(error));
    let _ = store::write_cache(&staging.join(REFUSED), &refusal);
}

impl Supervisor {
    /// An exit vouches for the agent's files, so they are on the disk first.
    fn save_work(&self) -> Result<()> {
        let plan = &self.attempt.plan;
        if self.is_station_moved() {
            // git cannot tell which files are the worktree's until its links are mended.
            return Ok(());
        }
        if self.attempt.has_lost_its_worktree() {
            bail!("its worktree was deleted while it ran");
        }
        grid_git::sync_worktree(&plan.worktree, plan.git_dir.as_deref(), &self.env)
            .context("its work could not be saved")
    }

    fn record_exit(&self, exit: &Exit) -> Result<()> {
        let path = self.attempt.dir.join(EXIT);
        match &self.spare_exit {
            Some(spare) if self.is_station_moved() => spare.record(exit),
            Some(spare) => store::write(&path, exit).or_else(|_| spare.record(exit)),
            None => store::write(&path, exit),
        }
    }

    /// Records the exit, answers the requests that are left, and frees what the attempt held.
    fn finish(mut self, mut exit: Exit) -> Result<()> {
        let Attempt { dir, plan } = &self.attempt;
        if let Some(conversation) = &exit.agent_session
            && let Some(path) = grid_agents::agent(plan.agent).transcript(&self.env, conversation)
        {
            exit.transcript = Some(path);
        }
        let has_succeeded = exit.outcome == ExitOutcome::Succeeded;
        exit.output_head = if has_succeeded { None } else { log::head(dir) };
        let recorded = match &self.attempt_locks {
            Some(locks) => self.record_exit(&exit).and_then(|()| locks.unmark()),
            None => store::write(&dir.join(REPORT), &exit),
        };
        drop(self.spare_exit.take());
        let prompts_answer = if matches!(self.attempt.halted(), Ok(Some(_))) {
            Some(Answer::stopped())
        } else if has_succeeded && plan.mode != Mode::OneTurn {
            Some(Answer::refused(Code::SessionEnded, "the agent exited before it took this"))
        } else {
            // The prompts that are left wait for the next attempt.
            None
        };
        self.server.close(prompts_answer);
        if let Some(locks) = self.attempt_locks {
            locks.release(plan);
        }
        if let Some(host) = self.attempt.started().and_then(|started| started.host) {
            host.signal(Signal::SIGTERM)?;
        }
        // The kernel frees these at exit, so whoever waits for them wakes to find this process gone.
        std::mem::forget(self.owner_locks);
        recorded
    }
}

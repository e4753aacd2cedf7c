//! The parent's side of child tasks. Each has a runner: a process that prepares the child, starts it
//! and waits for it, so that the supervisor itself never runs git or reads the settings.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result, bail};
use grid_mailbox::{Answer, OperationId, OperationState};
use grid_sys::process::Identity;
use grid_sys::program;
use nix::sys::signal::Signal;

use super::event::SupervisorEvent;
use super::state::{RunnerState, Supervisor};
use crate::launch::child::{Handover, RunnerMessage};
use crate::roles::{FORK_ROLE, FORK_VARIABLE};

/// How often a runner is started for one child.
const MAX_TRIES: u32 = 4;

impl Supervisor {
    /// Sees to it that a child has a runner. If the child is being cancelled, a runner that would
    /// go on with it is killed, and so gets replaced by one that ends it.
    pub(super) fn ensure_runner(&mut self, id: &OperationId) {
        let Some(runner) = self.children.runners.get_mut(id) else {
            self.start_runner(id, RunnerState::default());
            return;
        };
        if let Some(process) = &runner.process
            && !runner.is_cancelling
            && self.server.state(id) == Some(OperationState::Cancelling)
        {
            // While it is suspended, the runner starts nothing that the list would lack.
            let _ = process.signal(Signal::SIGSTOP);
            runner.leftovers.extend(process.family().unwrap_or_default());
            let _ = process.signal(Signal::SIGKILL);
        }
    }

    pub(super) fn on_runner_message(&mut self, id: &OperationId, message: RunnerMessage) {
        match message {
            RunnerMessage::Reached { state, child } => {
                let _ = self.server.reach(id, state, Some(*child));
            }
            RunnerMessage::Ended(answer) => {
                if let Some(runner) = self.children.runners.get_mut(id) {
                    runner.result = Some(answer);
                }
            }
        }
    }

    pub(super) fn on_runner_ended(&mut self, id: &OperationId) {
        let Some(runner) = self.children.runners.remove(id) else { return };
        if self.children.is_abandoned {
            return;
        }
        match runner.result {
            Some(answer) => self.server.settle(id, *answer),
            None => self.start_runner(id, runner),
        }
    }

    /// Starts the runner that follows `earlier`.
    fn start_runner(&mut self, id: &OperationId, earlier: RunnerState) {
        let Some(state) = self.server.state(id) else { return };
        if self.children.is_abandoned {
            return;
        }
        match self.spawn_runner(id, &earlier) {
            Ok(process) => {
                let runner = RunnerState {
                    process,
                    is_cancelling: state == OperationState::Cancelling,
                    tries: earlier.tries + 1,
                    ..earlier
                };
                self.children.runners.insert(id.clone(), runner);
            }
            Err(error) => {
                let why = format!("the child cannot be followed: {error:#}");
                self.server.settle(id, Answer::unknown(why));
            }
        }
    }

    fn spawn_runner(&self, id: &OperationId, earlier: &RunnerState) -> Result<Option<Identity>> {
        if earlier.tries >= MAX_TRIES {
            bail!("its runner keeps ending");
        }
        let plan = &self.attempt.plan;
        plan.caps.share(plan.attempt, self.progress.usage.unwrap_or_default())?;
        let latest_ids = self.children.last_message.iter().chain(&self.server.last_call);
        let handover = Handover {
            leftovers: earlier.leftovers.clone(),
            latest_ids: latest_ids.cloned().collect(),
        };
        let mut command = Command::new(&plan.exe);
        command.arg(FORK_ROLE).arg(&self.attempt.dir).arg(id.as_str());
        command.arg(serde_json::to_string(&handover)?);
        command.env_clear().envs(self.env.iter()).envs(self.children.env.iter());
        command.env(FORK_VARIABLE, "1");
        // With no step between fork and exec, std never waits for a child that custody may reap first.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let runner = program::retry_during_upgrade(|| command.spawn())
            .with_context(|| format!("cannot run {}", plan.exe.display()))?;
        let process = Identity::of(runner.id());
        let id = id.clone();
        let events = self.sender.clone();
        std::thread::spawn(move || relay_messages(runner, id, &events));
        Ok(process?)
    }
}

/// Turns a runner's lines, and then its end, into events.
fn relay_messages(mut runner: Child, id: OperationId, events: &Sender<SupervisorEvent>) {
    if let Some(stdout) = runner.stdout.take() {
        for line in BufReader::new(stdout).lines().map_while(Result::ok) {
            if let Ok(message) = serde_json::from_str(&line) {
                let _ = events.send(SupervisorEvent::Runner(id.clone(), message));
            }
        }
    }
    let _ = runner.wait();
    let _ = events.send(SupervisorEvent::RunnerEnded(id));
}

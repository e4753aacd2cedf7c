//! The parent's side of child tasks. Each has a runner: a process that prepares the child, starts it
//! and waits for it, so that the supervisor itself never runs git or reads the settings.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use grid_mailbox::{Answer, OperationId, OperationState};
use grid_sys::Env;
use grid_sys::process::Identity;
use nix::sys::signal::Signal;

use super::{Event, Supervisor};
use crate::fork::{FORK_ROLE, FORK_VARIABLE, Handover, Word};

/// How often a runner is started for one child.
const TRIES: u32 = 4;

pub(super) enum News {
    Word(Word),
    /// The runner has ended.
    Gone,
}

#[derive(Default)]
struct Runner {
    process: Option<Identity>,
    is_draining: bool,
    result: Option<Answer>,
    /// What the runners before it had started.
    leftovers: Vec<Identity>,
    tries: u32,
}

#[derive(Default)]
pub(super) struct Children {
    runners: HashMap<OperationId, Runner>,
    /// What runners get beyond the agent's environment.
    pub(super) env: Env,
    /// The agent's latest message, which a child's context must not lack.
    pub(super) last_row: Option<String>,
    is_abandoned: bool,
}

impl Children {
    pub(super) fn is_empty(&self) -> bool {
        self.runners.is_empty()
    }

    /// Whether the attempt's processes must be left alone for now.
    pub(super) fn are_spared(&self) -> bool {
        !self.is_empty() && !self.is_abandoned
    }

    /// Lets them be ended with all else. Their operations stay open, for the next owner.
    pub(super) fn abandon(&mut self) {
        self.is_abandoned = true;
    }
}

impl Supervisor {
    /// Sees to it that a child has a runner, and one that ends it if it has been called off.
    pub(super) fn tend_child(&mut self, id: &OperationId) {
        match self.children.runners.get_mut(id) {
            None => self.start_runner(id, Runner::default()),
            Some(Runner { process: Some(process), is_draining: false, leftovers, .. })
                if self.desk.state(id) == Some(OperationState::Cancelling) =>
            {
                // Suspended, it starts nothing that the list would lack.
                let _ = process.signal(Signal::SIGSTOP);
                leftovers.extend(process.family().unwrap_or_default());
                let _ = process.signal(Signal::SIGKILL);
            }
            Some(_) => {}
        }
    }

    pub(super) fn hear_of_child(&mut self, id: &OperationId, news: News) {
        match news {
            News::Word(Word::Reached { state, child }) => {
                drop(self.desk.reach(id, state, Some(child)))
            }
            News::Word(Word::Ended(answer)) => self
                .children
                .runners
                .get_mut(id)
                .into_iter()
                .for_each(|runner| runner.result = Some(answer.clone())),
            News::Gone => match self.children.runners.remove(id) {
                Some(Runner { result: Some(answer), .. }) if !self.children.is_abandoned => {
                    self.desk.settle(id, answer)
                }
                Some(runner) => self.start_runner(id, runner),
                None => {}
            },
        }
    }

    fn start_runner(&mut self, id: &OperationId, earlier: Runner) {
        let Some(state) = self.desk.state(id).filter(|_| !self.children.is_abandoned) else {
            return;
        };
        let started = match earlier.tries {
            TRIES.. => Err(anyhow::anyhow!("its runner keeps ending")),
            _ => self.spawn_runner(id, &earlier.leftovers),
        };
        match started {
            Ok(process) => {
                let runner = Runner {
                    process,
                    is_draining: state == OperationState::Cancelling,
                    tries: earlier.tries + 1,
                    ..earlier
                };
                self.children.runners.insert(id.clone(), runner);
            }
            Err(error) => self
                .desk
                .settle(id, Answer::unknown(format!("the child cannot be followed: {error:#}"))),
        }
    }

    fn spawn_runner(&self, id: &OperationId, leftovers: &[Identity]) -> Result<Option<Identity>> {
        let plan = &self.attempt.plan;
        plan.caps.share(plan.attempt, self.progress.usage.unwrap_or_default())?;
        let heard = self.children.last_row.iter().chain(&self.desk.last_call).cloned().collect();
        let handover = Handover { leftovers: leftovers.into(), heard };
        let mut command = Command::new(&plan.exe);
        command
            .arg(FORK_ROLE)
            .arg(&self.attempt.dir)
            .args([id.as_str(), &serde_json::to_string(&handover)?]);
        command
            .env_clear()
            .envs(self.env.iter().chain(self.children.env.iter()))
            .env(FORK_VARIABLE, "1");
        // With no step between fork and exec, std never waits for a child that custody may reap first.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = grid_sys::program::retry_during_upgrade(|| command.spawn())
            .with_context(|| format!("cannot run {}", plan.exe.display()))?;
        let (process, id, events) = (Identity::of(child.id()), id.clone(), self.events.0.clone());
        std::thread::spawn(move || {
            let lines = child
                .stdout
                .take()
                .into_iter()
                .flat_map(|pipe| BufReader::new(pipe).lines())
                .map_while(Result::ok);
            for word in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
                let _ = events.send(Event::Child(id.clone(), News::Word(word)));
            }
            let _ = child.wait();
            events.send(Event::Child(id, News::Gone))
        });
        Ok(process?)
    }
}

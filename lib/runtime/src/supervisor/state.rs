//! What a supervisor knows, and the few changes to it that every other part needs.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use grid_mailbox::{Answer, MailboxServer, OperationId};
use grid_model::report::{Cap, EndedBy, Usage};
use grid_sys::custody::Custody;
use grid_sys::process::Identity;
use grid_sys::{Env, Lock, store};
use jiff::Timestamp;

use super::event::SupervisorEvent;
use super::output::AgentOutput;
use super::pane::Pane;
use super::spare_exit::SpareExit;
use super::stdin::StdinWriter;
use super::terminal::Terminal;
use crate::attempt::layout::{PLAN, PROGRESS};
use crate::attempt::{Attempt, Halt, Progress};
use crate::locks::AttemptLocks;
use crate::log;
use crate::spend::Meter;
use crate::verdict::EndCause;

pub(super) struct Supervisor {
    pub(super) attempt: Attempt,
    /// The agent's environment.
    pub(super) env: Env,
    pub(super) token: String,
    pub(super) server: MailboxServer,
    pub(super) children: Children,
    pub(super) log: Arc<Mutex<log::Writer>>,
    /// Each of the other threads has a clone of this.
    pub(super) sender: Sender<SupervisorEvent>,
    pub(super) events: Receiver<SupervisorEvent>,
    pub(super) pane: Option<Pane>,
    pub(super) deadline: Option<Instant>,
    /// Whether the attempt has been stopped, or the supervisor told to end.
    pub(super) is_stopping: bool,
    pub(super) progress: Progress,
    pub(super) meter: Meter,
    pub(super) spare_exit: Option<SpareExit>,
    /// Absent for a batch job, whose worktree and slot were reserved when it was submitted.
    pub(super) attempt_locks: Option<AttemptLocks>,
    pub(super) slot: Option<usize>,
    /// The session's lock and the attempt's.
    pub(super) owner_locks: [Lock; 2],
}

/// One run of the agent's program. An attempt has a second one if its conversation cannot be resumed.
pub(super) struct AgentRun {
    pub(super) is_resumed: bool,
    pub(super) custody: Arc<Custody>,
    pub(super) output: AgentOutput,
    pub(super) stdin: StdinWriter,
    pub(super) terminal: Option<Arc<Terminal>>,
    pub(super) status: RunStatus,
    /// What was running when the present turn began.
    pub(super) earlier_processes: Vec<Identity>,
}

/// How a run has gone so far.
#[derive(Default)]
pub(super) struct RunStatus {
    /// How the agent's own process ended.
    pub(super) exit_status: Option<ExitStatus>,
    /// Whether the last process in custody is gone.
    pub(super) is_empty: bool,
    /// Why the supervisor is ending an agent that was still running.
    pub(super) cause: Option<EndCause>,
    pub(super) ended_by: Option<EndedBy>,
    /// The cap that the agent's spending has reached.
    pub(super) cap: Option<Cap>,
    /// When to end whatever still runs, once the children have finished.
    pub(super) ends_at: Option<Instant>,
    /// When to stop waiting for children that are being cancelled.
    pub(super) children_deadline: Option<Instant>,
    pub(super) readiness: Readiness,
    /// When to give up a handshake that has not ended.
    pub(super) ready_by: Option<Instant>,
    pub(super) is_input_closed: bool,
    /// Whether the latest turn was cancelled.
    pub(super) was_interrupted: bool,
}

/// Whether an agent with a protocol can take prompts.
#[derive(Default, PartialEq)]
pub(super) enum Readiness {
    #[default]
    Starting,
    Ready,
    /// With why the agent never will.
    Failed(String),
}

impl RunStatus {
    /// Whether the agent has neither exited nor is being ended.
    pub(super) fn is_running(&self) -> bool {
        self.exit_status.is_none() && self.cause.is_none()
    }
}

/// The attempt's child tasks.
#[derive(Default)]
pub(super) struct Children {
    pub(super) runners: HashMap<OperationId, RunnerState>,
    /// What runners get beyond the agent's environment.
    pub(super) env: Env,
    /// The id of the agent's latest message, which a child's context must not lack.
    pub(super) last_message: Option<String>,
    /// Whether the children may be ended with all else. Their operations then stay open, for the
    /// next owner.
    pub(super) is_abandoned: bool,
}

impl Children {
    /// Whether the attempt's processes must be left alone for now, since children still run.
    pub(super) fn delay_the_end(&self) -> bool {
        !self.runners.is_empty() && !self.is_abandoned
    }
}

/// What the supervisor knows of one child's runner.
#[derive(Default)]
pub(super) struct RunnerState {
    pub(super) process: Option<Identity>,
    /// Whether the runner was started in order to cancel the child.
    pub(super) is_cancelling: bool,
    pub(super) result: Option<Box<Answer>>,
    /// The processes that the runners before this one had started.
    pub(super) leftovers: Vec<Identity>,
    /// How many runners the child has had.
    pub(super) tries: u32,
}

/// The instant that is `period` from now, unless that is too far away to name.
pub(super) fn after(period: Duration) -> Option<Instant> {
    Instant::now().checked_add(period)
}

impl Supervisor {
    /// Whether the attempt's folder is no longer where it was. Writing there would make it anew.
    pub(super) fn is_station_moved(&self) -> bool {
        !self.attempt.dir.join(PLAN).exists()
    }

    /// Changes the progress that clients see. On a full disk they see an older state.
    pub(super) fn publish(&mut self, change: impl FnOnce(&mut Progress)) {
        let before = self.progress.clone();
        change(&mut self.progress);
        if self.progress != before && !self.is_station_moved() {
            let _ = store::write_cache(&self.attempt.dir.join(PROGRESS), &self.progress);
        }
    }

    /// Records what the agent has used, if that has changed, and says which cap it reaches.
    pub(super) fn record_usage(&mut self, usage: Option<Usage>) -> Option<Cap> {
        let used = usage?;
        if usage == self.progress.usage {
            return None;
        }
        self.publish(|progress| progress.usage = usage);
        self.meter.note(used, Timestamp::now())
    }

    /// Decides that the run is to end. The first cause stands, and the children end first.
    pub(super) fn begin_ending(&mut self, status: &mut RunStatus, cause: EndCause) {
        match cause {
            EndCause::Stopped => {
                self.is_stopping = true;
                self.attempt.note_halt(&Halt::Stop);
            }
            EndCause::Terminated => {
                self.is_stopping = true;
                // After a shutdown, the next attempt goes on with the children.
                self.children.is_abandoned = true;
            }
            _ => {}
        }
        self.server.wind_up();
        if !matches!(cause, EndCause::Terminated | EndCause::Lingered) {
            self.server.cancel_children();
        }
        if status.is_running() {
            status.cause = Some(cause);
        }
        status.ends_at = Some(Instant::now());
        if self.children.delay_the_end() && status.children_deadline.is_none() {
            status.children_deadline = after(self.attempt.plan.drain_time());
        }
    }
}

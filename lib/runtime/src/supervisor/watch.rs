//! Watching one run of the agent's program to its end, and judging that end.

use std::time::{Duration, Instant};

use grid_agents::{Failure, RunReport};
use grid_mailbox::Conversation;
use grid_model::report::{Exit, FailureClass};
use grid_sys::custody::Change;
use jiff::Timestamp;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGWINCH};

use super::event::SupervisorEvent;
use super::output::OutputState;
use super::serve::delivery_answer;
use super::state::{AgentRun, Readiness, RunStatus, Supervisor, after};
use crate::attempt::plan::Guest;
use crate::log;
use crate::verdict::{self, EndCause};

/// How soon processes that should have ended are signalled again.
const RETRY: Duration = Duration::from_millis(100);

/// How often the usage of an agent is read that can spend without any output.
const COUNT_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct RunEnd {
    pub(super) exit: Exit,
    /// Whether the agent ever got to work.
    pub(super) has_begun: bool,
}

fn is_due(at: Option<Instant>) -> bool {
    at.is_some_and(|at| at <= Instant::now())
}

impl Supervisor {
    /// Returns when the run's last process is gone.
    pub(super) fn watch(&mut self, mut run: AgentRun) -> RunEnd {
        self.begin_serving(&mut run);
        loop {
            self.serve(&mut run);
            self.publish_activity(&run.status);
            if is_due(run.status.children_deadline) {
                run.status.children_deadline = None;
                self.children.is_abandoned = true;
            }
            if run.status.is_empty && self.children.runners.is_empty() {
                return self.judge_run(run);
            }
            let deadline = if run.status.is_running() { self.deadline } else { None };
            let ends_at = if self.children.delay_the_end() { None } else { run.status.ends_at };
            let ready_by = if run.status.is_running() { run.status.ready_by } else { None };
            if is_due(ready_by) {
                self.give_up(&mut run, "it did not answer its protocol's handshake in time".into());
            } else if is_due(deadline) {
                self.begin_ending(&mut run.status, EndCause::Deadline);
            } else if is_due(ends_at) {
                self.end_custody(&mut run);
            } else {
                let count_at = if run.output.spends_silently() { after(COUNT_PAUSE) } else { None };
                let children_deadline = run.status.children_deadline;
                let timers = [
                    ready_by,
                    deadline,
                    ends_at,
                    children_deadline,
                    self.server.next_poll(),
                    count_at,
                ];
                let timeout = match timers.into_iter().flatten().min() {
                    Some(next) => next.saturating_duration_since(Instant::now()),
                    None => Duration::MAX,
                };
                match self.events.recv_timeout(timeout) {
                    Ok(event) => self.on_event(&mut run, event),
                    Err(_) if count_at.is_some() => self.on_new_output(&mut run),
                    Err(_) => {}
                }
            }
        }
    }

    /// Ends every process of the run. One that cannot be ended yet is tried again, and no exit is
    /// recorded meanwhile.
    fn end_custody(&mut self, run: &mut AgentRun) {
        self.begin_ending(&mut run.status, EndCause::Lingered);
        let ended_by = run.custody.end(self.attempt.plan.limits.stop_grace).unwrap_or_default();
        run.status.ended_by = run.status.ended_by.max(ended_by);
        run.status.ends_at = after(RETRY);
    }

    fn on_event(&mut self, run: &mut AgentRun, event: SupervisorEvent) {
        match event {
            SupervisorEvent::Custody(Change::Emptied) => run.status.is_empty = true,
            SupervisorEvent::Custody(Change::Exited(exit_status)) => {
                // Processes that were to be ended with the agent get no more time.
                let orphan_grace = self.attempt.plan.limits.orphan_grace;
                let grace = if run.status.cause.is_some() { RETRY } else { orphan_grace };
                run.status.exit_status = Some(exit_status);
                run.status.ends_at = after(grace);
                self.server.wind_up();
            }
            SupervisorEvent::NewOutput => self.on_new_output(run),
            SupervisorEvent::Agent { event, failure } => {
                // A turn's cost is recorded before its result is.
                self.on_new_output(run);
                self.on_agent_event(run, *event, failure);
            }
            SupervisorEvent::Delivered(id, written) => {
                self.server.settle(&id, delivery_answer(written));
            }
            SupervisorEvent::Runner(id, message) => self.on_runner_message(&id, message),
            SupervisorEvent::RunnerEnded(id) => self.on_runner_ended(&id),
            SupervisorEvent::Requests => self.server.take_requests(),
            SupervisorEvent::Signal(SIGWINCH) => {
                if let Some(terminal) = &run.terminal {
                    terminal.resize();
                }
            }
            SupervisorEvent::Signal(SIGINT | SIGQUIT) => {
                self.begin_ending(&mut run.status, EndCause::Stopped);
            }
            SupervisorEvent::Signal(_) => self.begin_ending(&mut run.status, EndCause::Terminated),
        }
    }

    fn on_new_output(&mut self, run: &mut AgentRun) {
        let OutputState { is_finished, report } = run.output.state(&self.env);
        let status = &mut run.status;
        let plan = &self.attempt.plan;
        // An agent with one turn must exit soon after its final result, unless it takes that back.
        if is_finished != self.progress.is_finished && !plan.is_live() && status.is_running() {
            status.ends_at = if is_finished { after(plan.limits.exit_grace) } else { None };
        }
        if report.session.is_some() && report.session != self.server.conversation.id {
            self.server.conversation = Conversation { id: report.session, transcript: None };
            self.server.last_call = None;
        }
        self.children.last_message = report.last_row;
        self.publish(|progress| progress.is_finished = is_finished);
        status.cap = self.record_usage(report.usage).or(status.cap);
        // A result that has been paid for is kept.
        if let Some(cap) = status.cap
            && status.is_running()
            && !is_finished
        {
            self.begin_ending(status, EndCause::Capped(cap));
        }
    }

    /// Tells clients what the agent is doing. An agent that only waits for its children lends its slot.
    fn publish_activity(&mut self, status: &RunStatus) {
        let is_live = self.attempt.plan.is_live();
        let is_in_turn = status.readiness == Readiness::Starting || self.server.turn().is_some();
        let is_idle = if is_live { !is_in_turn } else { self.progress.is_finished };
        let is_at_rest = is_idle || self.server.is_awaiting() || status.exit_status.is_some();
        let is_waiting = self.server.has_children() && is_at_rest;
        let was_waiting = self.progress.is_waiting;
        let conversation = self.server.conversation.clone();
        self.publish(|progress| {
            progress.is_ready = status.readiness == Readiness::Ready;
            progress.is_in_turn = is_live.then_some(is_in_turn);
            progress.is_waiting = is_waiting;
            progress.agent_session = conversation.id;
            progress.transcript = conversation.transcript;
        });
        if is_waiting && !was_waiting {
            self.attempt.plan.wake_slot_waiters();
        }
    }

    fn judge_run(&mut self, mut run: AgentRun) -> RunEnd {
        let mut report = self.drain(&mut run);
        let mut status = run.status;
        let has_begun = report.has_begun || status.readiness == Readiness::Ready;
        if let (Readiness::Failed(reason), None) = (&status.readiness, &report.failure) {
            report.failure = Some(Failure::new(FailureClass::Crash, reason));
        }
        if self.attempt.plan.is_live() {
            adjust_for_live_agent(&mut status, &mut report);
        }
        self.server.agent_is_gone();
        let reached = self.record_usage(report.usage).or(status.cap);
        // An agent that was told what is left of the budget has stopped itself there.
        if report.is_capped && status.cause.is_none() {
            status.cause = reached.map(EndCause::Capped);
        }
        if report.cut_short && !report.has_begun && report.failure.is_none() {
            let head = log::head(&self.attempt.dir);
            report.failure = head.and_then(|head| grid_agents::failure_at_start(&head));
        }
        if self.attempt.plan.has_only_protocol() && status.readiness == Readiness::Starting {
            let reason = "it ended before it answered ACP's handshake; check agent.command";
            report.failure.get_or_insert(Failure::new(FailureClass::Crash, reason));
        }
        let exit = match &self.attempt.plan.guest {
            Some(guest) => guest_exit(guest, status.cause),
            None => {
                let judged = verdict::judge(status.exit_status, status.cause, report);
                Exit { ended_by: status.ended_by, ..judged }
            }
        };
        RunEnd { exit, has_begun }
    }

    /// Takes in all that the run's threads still have, and returns what its output says.
    fn drain(&mut self, run: &mut AgentRun) -> RunReport {
        if let Some(terminal) = &run.terminal {
            terminal.abandon();
        }
        run.stdin.finish();
        let report = run.output.finish(&self.env);
        while let Ok(event) = self.events.try_recv() {
            // New requests wait for the next run, or for the server's close.
            if !matches!(event, SupervisorEvent::Requests) {
                self.on_event(run, event);
            }
        }
        report
    }
}

/// A live agent's output is read like that of one turn, which leaves out what happened around it.
fn adjust_for_live_agent(status: &mut RunStatus, report: &mut RunReport) {
    // A person was there to deny the call, and the agent could react afterwards.
    report.failure.take_if(|failure| failure.class == FailureClass::Denied);
    if status.is_input_closed {
        report.cut_short = false;
        if status.was_interrupted && matches!(status.cause, None | Some(EndCause::Lingered)) {
            status.cause = Some(EndCause::Interrupted);
        }
    }
}

/// The supervisor sees only a guest's shadow, so the outcome is unknown.
fn guest_exit(guest: &Guest, cause: Option<EndCause>) -> Exit {
    let how = match cause {
        Some(_) => "grid has stopped following it",
        None => "only its starter saw how it ended",
    };
    Exit {
        ended_at: Some(Timestamp::now()),
        reason: Some(format!("it was started by hand, and {how}")),
        agent_session: Some(guest.conversation.clone()),
        transcript: guest.transcript.clone(),
        ..Exit::default()
    }
}

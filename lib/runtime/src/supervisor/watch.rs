//! Watching one run of the agent's program to its end.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use grid_model::report::{Cap, EndedBy, Exit, FailureClass};
use grid_sys::custody::Change;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGWINCH};

use super::incarnation::Incarnation;
use super::{Event, Supervisor};
use crate::verdict::{self, Cause};
use crate::{Halt, Progress, slots};

const RETRY: Duration = Duration::from_millis(100);

/// How a run has gone so far.
#[derive(Default)]
pub(super) struct Course {
    status: Option<ExitStatus>,
    is_empty: bool,
    cause: Option<Cause>,
    ended_by: Option<EndedBy>,
    cap: Option<Cap>,
    /// When whatever still runs is ended, once its children have finished.
    pub(super) ends_at: Option<Instant>,
    /// When children that were called off have had their time.
    drained_at: Option<Instant>,
    /// Whether a live agent has got ready, or why it never will.
    pub(super) readiness: Option<Result<(), String>>,
    pub(super) is_closed: bool,
    pub(super) was_interrupted: bool,
}

impl Course {
    pub(super) fn is_being_ended(&self) -> bool {
        self.cause.is_some()
    }

    fn is_running(&self) -> bool {
        self.status.is_none() && self.cause.is_none()
    }
}

pub(super) fn after(period: Duration) -> Option<Instant> {
    Instant::now().checked_add(period)
}

impl Supervisor {
    /// Returns when the last process is gone, with the exit and whether the agent ever got to work.
    pub(super) fn watch(&mut self, mut run: Incarnation) -> (Exit, bool) {
        self.greet(&mut run);
        loop {
            self.serve(&mut run);
            self.publish_standing(&run.course);
            let (course, is_due) =
                (&mut run.course, |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now()));
            if course.drained_at.take_if(|at| is_due(Some(*at))).is_some() {
                self.children.abandon();
            }
            if course.is_empty && self.children.is_empty() {
                break;
            }
            let ends_at = course.ends_at.filter(|_| !self.children.are_spared());
            let deadline = self.deadline.filter(|_| course.is_running());
            if is_due(deadline) {
                self.resolve(course, Cause::Deadline);
            } else if is_due(ends_at) {
                self.resolve(course, Cause::Lingered);
                // A process that cannot be ended yet is tried again, and no exit is recorded meanwhile.
                let ended_by =
                    run.custody.end(self.attempt.plan.limits.stop_grace).unwrap_or_default();
                (course.ended_by, course.ends_at) = (course.ended_by.max(ended_by), after(RETRY));
            } else {
                let next = [deadline, ends_at, course.drained_at, self.desk.due()]
                    .into_iter()
                    .flatten()
                    .min();
                let patience =
                    next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
                if let Ok(event) = self.events.1.recv_timeout(patience) {
                    self.take(&mut run, event);
                }
            }
        }
        self.judge(run)
    }

    fn take(&mut self, run: &mut Incarnation, event: Event) {
        let (course, limits) = (&mut run.course, &self.attempt.plan.limits);
        match event {
            Event::Custody(Change::Emptied) => course.is_empty = true,
            Event::Custody(Change::Exited(status)) => {
                // Those that were to be ended with the agent get no more time.
                let grace = if course.cause.is_some() { RETRY } else { limits.orphan_grace };
                (course.status, course.ends_at) = (Some(status), after(grace));
                self.desk.wind_up(false);
            }
            Event::Heard => self.listen_to(run),
            Event::Told(heard, failure) => {
                // A turn's cost is known before its result is.
                self.listen_to(run);
                self.hear(run, *heard, failure);
            }
            Event::Delivered(id, answer) => self.desk.settle(&id, answer),
            Event::Child(id, news) => self.hear_of_child(&id, news),
            Event::Mail => self.desk.take_requests(),
            Event::Signal(SIGWINCH) => run.terminal.iter().for_each(|terminal| terminal.fit()),
            Event::Signal(SIGINT | SIGQUIT) => self.resolve(course, Cause::Stopped),
            Event::Signal(_) => self.resolve(course, Cause::Terminated),
        }
    }

    fn listen_to(&mut self, run: &mut Incarnation) {
        let ((is_finished, report), course) = (run.pumps.listen(&self.env), &mut run.course);
        let has_one_turn = !self.attempt.plan.is_live();
        if is_finished != self.progress.is_finished && has_one_turn && course.is_running() {
            course.ends_at = after(self.attempt.plan.limits.exit_grace).filter(|_| is_finished);
        }
        if report.session.is_some() && report.session != self.desk.conversation.0 {
            (self.desk.conversation, self.desk.last_call) = ((report.session, None), None);
        }
        self.children.last_row = report.last_row;
        self.publish(|progress| progress.is_finished = is_finished);
        course.cap = self.meter(report.usage).or(course.cap);
        // A result that has been paid for is kept.
        if let Some(cap) = course.cap.filter(|_| course.is_running() && !is_finished) {
            self.resolve(course, Cause::Capped(cap));
        }
    }

    /// Decides on the end. The first cause stands, and children go first.
    pub(super) fn resolve(&mut self, course: &mut Course, cause: Cause) {
        self.is_stopping |= matches!(cause, Cause::Stopped | Cause::Terminated);
        match cause {
            Cause::Stopped => self.attempt.note_halt(&Halt::Stop),
            // After a shutdown, the next attempt goes on with them.
            Cause::Terminated => self.children.abandon(),
            _ => {}
        }
        self.desk.wind_up(!matches!(cause, Cause::Terminated | Cause::Lingered));
        course.cause = course.cause.or(Some(cause).filter(|_| course.status.is_none()));
        course.ends_at = Some(Instant::now());
        if self.children.are_spared() {
            course.drained_at = course.drained_at.or(after(self.attempt.plan.drain_time()));
        }
    }

    fn publish_standing(&mut self, course: &Course) {
        let is_in_turn = self
            .attempt
            .plan
            .is_live()
            .then(|| course.readiness.is_none() || self.desk.turn().is_some());
        let is_at_rest = self.desk.is_awaiting()
            || is_in_turn.map_or(self.progress.is_finished, |is_busy| !is_busy)
            || course.status.is_some();
        let (is_waiting, was_waiting) =
            (self.desk.has_children() && is_at_rest, self.progress.is_waiting);
        let is_ready = course.readiness == Some(Ok(()));
        let (agent_session, transcript) = self.desk.conversation.clone();
        self.publish(|progress| {
            *progress = Progress {
                is_ready,
                is_in_turn,
                is_waiting,
                agent_session,
                transcript,
                ..*progress
            }
        });
        if is_waiting && !was_waiting {
            slots::ring(&self.attempt.plan.slots);
        }
    }

    fn judge(&mut self, mut run: Incarnation) -> (Exit, bool) {
        run.terminal.iter().for_each(|terminal| terminal.abandon());
        run.feed.finish();
        let mut report = run.pumps.finish(&self.env);
        while let Ok(event) = self.events.1.try_recv() {
            if !matches!(event, Event::Mail) {
                self.take(&mut run, event);
            }
        }
        let Course {
            status, mut cause, ended_by, cap, readiness, is_closed, was_interrupted, ..
        } = run.course;
        let has_begun = report.has_begun || readiness == Some(Ok(()));
        if self.attempt.plan.is_live() {
            // A person was there to deny it, and the agent had its say afterwards.
            report.failure.take_if(|failure| failure.class == FailureClass::Denied);
            report.failure = readiness
                .and_then(Result::err)
                .map(|reason| grid_agents::Failure { class: FailureClass::Crash, reason })
                .or(report.failure);
            report.cut_short &= !is_closed;
            if is_closed && was_interrupted && cause.is_none_or(|cause| cause == Cause::Lingered) {
                cause = Some(Cause::Interrupted);
            }
        }
        self.desk.agent_is_gone();
        // An agent that was told what is left has stopped itself there.
        let reached =
            self.meter(report.usage).or(cap).filter(|_| report.is_capped && cause.is_none());
        cause = reached.map(Cause::Capped).or(cause);
        if report.cut_short && !report.has_begun && report.failure.is_none() {
            report.failure = crate::log::head(&self.attempt.dir)
                .and_then(|said| grid_agents::failure_at_start(&said));
        }
        let exit = match &self.attempt.plan.guest {
            Some(guest) => guest.exit(cause.is_some()),
            None => Exit { ended_by, ..verdict::judge(status, cause, report) },
        };
        (exit, has_begun)
    }
}

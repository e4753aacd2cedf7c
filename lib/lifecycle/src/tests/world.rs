//! A claimed bead with made-up steps, agents and people.

use grid_model::report::{
    Cap, Exit, ExitOutcome, FailureClass, JobError, Land, LandOutcome, Reap, Usage,
};
use grid_model::settings::{AgentKind, Settings};
use grid_model::{Bead, BeadId, Code};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::*;

/// What can happen to the bead, in or out of turn.
#[derive(Clone, Copy, Debug)]
pub(super) enum Happening {
    Starts,
    Ends(Ending),
    IsAwaited,
    /// A landing pushes the commit with this name.
    Lands(&'static str),
    LandsNoChange,
    LandingFails(&'static str, Code),
    Fails(Step, Code),
    IsReaped,
    /// The forge reports a state, a head and the state of the one check.
    Reports(&'static str, &'static str, &'static str),
    /// `grid-beadw session` runs.
    Session,
    IsStopped,
    IsRetried,
    SessionIsClosed,
    HoursPass(i64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Success,
    Crash,
    RateLimit,
    BeadCap,
    LostSupervisor,
    Reboot,
}

#[derive(Clone)]
pub(super) struct World {
    pub(super) record: BeadRecord,
    pub(super) facts: Facts,
    pub(super) settings: Settings,
    pub(super) now: Timestamp,
}

pub(super) fn session() -> BeadId {
    "a-s1".parse().unwrap()
}

pub(super) fn error(code: Code) -> JobError {
    JobError { code: code.name().into(), message: code.name().into(), ..JobError::default() }
}

impl World {
    pub(super) fn claimed() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let claim = Claim::new(session(), Claimant::Script { pipeline: None }, now);
        let claimed = BeadEvent::Claimed { claim: Box::new(claim), bead: Bead::named("a-1") };
        let record = apply(BeadRecord::new("a-1".parse().unwrap()), claimed);
        let record = apply(record, BeadEvent::ClaimConfirmed(session()));
        Self { record, facts: Facts::default(), settings: Settings::default(), now }
    }

    pub(super) fn after(mut self, happenings: &[Happening]) -> Self {
        for happening in happenings {
            self.play(*happening);
        }
        self
    }

    pub(super) fn claim(&self) -> &Claim {
        self.record.claim.as_ref().unwrap()
    }

    pub(super) fn next(&self) -> Next {
        next(&self.record, &self.facts, &self.settings, self.now)
    }

    pub(super) fn decide(&self) -> Decisions {
        decide(&self.record, self.claim(), &self.facts, &self.settings, self.now)
    }

    pub(super) fn store(&mut self, event: BeadEvent) {
        self.record = apply(self.record.clone(), event);
    }

    pub(super) fn is_agent_running(&self) -> bool {
        self.facts.latest().is_some_and(AttemptFacts::is_alive)
    }

    pub(super) fn play(&mut self, happening: Happening) {
        let attempt = self.record.stamp();
        match happening {
            Happening::Starts => self.start(),
            Happening::Ends(ending) => self.end(ending),
            Happening::IsAwaited => {
                self.store(BeadEvent::AttemptAwaited(attempt.clone()));
                self.store(BeadEvent::StepSucceeded { attempt, step: Step::Wait });
            }
            Happening::Lands(head) => self.land(LandOutcome::Landed, head),
            Happening::LandsNoChange => self.land(LandOutcome::NoChange, "base"),
            Happening::LandingFails(head, code) => {
                self.land(LandOutcome::Failed, head);
                self.play(Happening::Fails(Step::Land, code));
            }
            Happening::Fails(step, code) => {
                self.store(BeadEvent::StepFailed {
                    attempt,
                    step,
                    error: error(code),
                    at: self.now,
                    rules: RetryRules::of(&self.settings),
                });
            }
            Happening::IsReaped => {
                self.store(BeadEvent::Reaped { attempt: attempt.clone(), reap: Reap::default() });
                self.store(BeadEvent::StepSucceeded { attempt, step: Step::Reap });
            }
            Happening::Reports(state, head, check) => {
                let checks = json!([{ "name": "ci", "state": check }]);
                let pr = json!({ "number": 1, "state": state, "head": head, "checks": checks });
                let pushed_head = self.record.pushed_head().map(String::from);
                let pr = serde_json::from_value(pr).unwrap();
                self.store(BeadEvent::PullRequestRead { pushed_head, pr });
            }
            Happening::Session => self.run_session(),
            Happening::IsStopped => self.set_stopped(true),
            Happening::IsRetried => self.retry(),
            Happening::SessionIsClosed => self.facts.session_closed = Some("by hand".into()),
            Happening::HoursPass(hours) => self.now += SignedDuration::from_hours(hours),
        }
    }

    fn start(&mut self) {
        if self.is_agent_running() || self.facts.session_closed.is_some() {
            return;
        }
        let epoch = self.facts.attempts.len() as u32 + 1;
        self.facts.attempts.push(AttemptFacts {
            model: None,
            critics_usage: Default::default(),
            epoch,
            agent: AgentKind::Claude,
            progress: AttemptProgress::Running,
            error: None,
            usages: Vec::<Usage>::new(),
            is_one_turn: true,
            is_by_hand: false,
            is_stopped: false,
            is_of_earlier_boot: false,
            is_refused_alone: false,
            has_failed_alike: false,
        });
        self.store(BeadEvent::LatestAttemptSeen { session: session(), epoch, is_by_hand: false });
    }

    fn end(&mut self, ending: Ending) {
        let Some(attempt) = self.facts.attempts.last_mut().filter(|it| it.is_alive()) else {
            return;
        };
        let (outcome, class) = match ending {
            Ending::Success => (ExitOutcome::Succeeded, None),
            Ending::Crash => (ExitOutcome::Failed, Some(FailureClass::Crash)),
            Ending::RateLimit => (ExitOutcome::Failed, Some(FailureClass::RateLimited)),
            Ending::BeadCap => (ExitOutcome::Failed, Some(FailureClass::Budget)),
            Ending::LostSupervisor | Ending::Reboot => (ExitOutcome::Lost, None),
        };
        let cap = matches!(ending, Ending::BeadCap).then_some(Cap::Bead);
        let exit = Exit { outcome, class, cap, ended_at: Some(self.now), ..Exit::default() };
        attempt.progress = AttemptProgress::Ended(Box::new(exit));
        attempt.is_of_earlier_boot = matches!(ending, Ending::Reboot);
        if outcome != ExitOutcome::Succeeded {
            attempt.error = Some(error(Code::AgentFailed));
        }
    }

    fn land(&mut self, outcome: LandOutcome, head: &str) {
        // `grid-land` refuses while an agent runs.
        if self.is_agent_running() {
            return;
        }
        let pushed = outcome == LandOutcome::Landed;
        let land = Land { outcome, head: Some(head.into()), pushed, ..Land::default() };
        self.store(BeadEvent::Landed { attempt: self.record.stamp(), land, pr: None });
    }

    fn set_stopped(&mut self, is_stopped: bool) {
        if let Some(attempt) = self.facts.attempts.last_mut() {
            attempt.is_stopped = is_stopped;
        }
    }

    fn retry(&mut self) {
        let decided = self.decide();
        if decided.state.takes_a_persons_decision() && self.facts.session_closed.is_none() {
            let decisions = retry_by_hand(
                &decided,
                &self.record,
                &self.facts,
                &Settings::default(),
                Default::default(),
                self.now,
            );
            self.set_stopped(false);
            self.store(BeadEvent::Retried { session: session(), decisions });
        }
    }

    fn run_session(&mut self) {
        self.store(BeadEvent::Decided { session: session(), decisions: self.decide() });
        let needs_gate = self.claim().state().needs_gate();
        let gate = needs_gate.then(|| Gate { id: "a-g1".parse().unwrap(), is_made: true });
        self.store(BeadEvent::GateChanged { session: session(), gate });
        if let Some(view) = session_view(&self.record, self.claim(), &self.facts) {
            self.store(BeadEvent::Published { session: session(), view });
        }
        self.store(BeadEvent::StepSucceeded { attempt: self.record.stamp(), step: Step::Session });
    }
}

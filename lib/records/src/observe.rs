//! Gathering the facts about a bead: from its attempts' files, its locks and its worktree.

use std::fs::File;

use anyhow::Result;
use grid_lifecycle::{
    AttemptFacts, AttemptProgress, BeadRecord, Claim, Claimant, Facts, Next, Standing, Step, apply,
};
use grid_model::report::JobError;
use grid_model::{BeadId, Cause, Code, log_excerpt};
use grid_runtime::{Attempt, Liveness, Mode, Roster};
use grid_station::{Occupancy, Pipeline, Place, Station};
use grid_sys::Lock;
use grid_sys::clock::Moment;
use jiff::Timestamp;

use crate::store::{beneath, latest_attempt_seen, read};
use crate::{dispatcher, pauses};

/// A bead's record, and all that could be seen around it at one moment. Looking changes nothing.
pub struct Observed {
    pub record: BeadRecord,
    pub facts: Facts,
    /// The session that the facts are about.
    pub session: Option<BeadId>,
    /// That session's attempts, oldest first.
    pub attempts: Vec<Attempt>,
    pub place: Place,
}

/// Observes a bead in the session of its claim, or else in the one that it last had.
pub fn observe(station: &Station, bead: &BeadId) -> Result<Observed> {
    observe_record(station, read(station, bead)?)
}

/// Observes a bead in one of its sessions. What the record has of another session is left out.
pub fn observe_session(station: &Station, bead: &BeadId, session: &BeadId) -> Result<Observed> {
    let mut record = read(station, bead)?;
    if record.claim_of(session).is_none() {
        record.claim = None;
        if record.session.as_ref() != Some(session) {
            let session = Some(session.clone());
            record = BeadRecord { bead: record.bead, session, ..BeadRecord::new(record.id) };
        }
    }
    observe_record(station, record)
}

pub fn observe_record(station: &Station, mut record: BeadRecord) -> Result<Observed> {
    let session = match &record.claim {
        Some(claim) => Some(claim.session.clone()),
        None => record.session.clone(),
    };
    let mut facts = Facts::default();
    let mut attempts = Vec::new();
    if let Some(session) = &session {
        attempts = Attempt::all(station, session)?;
        // An attempt may have started since the record was read.
        record = apply(record, latest_attempt_seen(session, attempts.last()));
        facts.session_closed = Roster(station).closure(session)?.map(|closure| closure.reason);
    }
    for attempt in &attempts {
        let mut of_attempt = attempt_facts(station, attempt)?;
        for (_, used) in record.criticism.usages.iter().filter(|it| it.0 == attempt.epoch()) {
            of_attempt.critics_usage = of_attempt.critics_usage + *used;
        }
        facts.attempts.push(of_attempt);
    }
    let place = station.place(&record.bead)?;
    let mut observed = Observed { record, facts, session, attempts, place };
    if let Some(claim) = observed.record.claim.clone() {
        observed.add_facts_of_claim(station, &claim)?;
    }
    Ok(observed)
}

fn attempt_facts(station: &Station, attempt: &Attempt) -> Result<AttemptFacts> {
    // The exit is read second, so that an attempt that ends meanwhile does not seem to lack one.
    let progress = match attempt.liveness()? {
        Liveness::Running | Liveness::Queued | Liveness::Unverifiable => AttemptProgress::Running,
        Liveness::Orphaned => AttemptProgress::Orphaned,
        Liveness::Ended => match attempt.exit()? {
            Some(exit) => AttemptProgress::Ended(Box::new(exit)),
            None => AttemptProgress::Vanished,
        },
    };
    let mut facts = AttemptFacts {
        epoch: attempt.epoch(),
        agent: attempt.agent(),
        model: attempt.model().map(String::from),
        progress,
        critics_usage: Default::default(),
        error: None,
        usages: attempt.usages()?,
        is_one_turn: attempt.mode() == Mode::OneTurn,
        is_by_hand: attempt.is_by_hand(),
        is_stopped: attempt.halted()?.is_some(),
        is_of_earlier_boot: false,
        is_refused_alone: false,
        has_failed_alike: false,
    };
    if let Some(problem) =
        facts.exit().and_then(|exit| grid_runtime::problem_of(exit, attempt.bead()))
    {
        facts.error = Some(JobError::new("grid-spawn", problem));
        facts.is_of_earlier_boot = attempt.is_of_earlier_boot(&Moment::now()?);
        facts.has_failed_alike = attempt.has_failed_alike();
        facts.is_refused_alone = pauses::is_refused_alone(station, attempt)?;
    }
    Ok(facts)
}

impl Observed {
    /// Each of these is looked up only where it can matter.
    fn add_facts_of_claim(&mut self, station: &Station, claim: &Claim) -> Result<()> {
        if let Some(pipeline) = self.pipeline() {
            self.facts.is_script_running = pipeline.is_alive(station)?;
        }
        self.facts.beneath = beneath(station, &self.record)?;
        if !claim.has_attempt() {
            self.facts.has_worktree = grid_git::noted_worktree(&self.place).is_some();
            self.facts.is_worktree_busy = self.is_worktree_busy()?;
            self.facts.dispatcher = dispatcher::running(station)?;
        }
        if let Some(name) = log_of_failure(&self.record) {
            // Without the log, the agent is given the error's message.
            let log = File::open(station.log_path(&self.record.id, name));
            self.facts.log_excerpt = log.map(log_excerpt::of).unwrap_or_default();
        }
        if self.record.meets_red_base() {
            self.facts.base_red_since = pauses::base_red_since(station, &self.record)?;
        }
        let mut failures = self.record.failures.values();
        if failures.any(|failure| failure.code() == Some(Code::ForgeRateLimited)) {
            self.facts.forge_limited_until = grid_forge::limited_until(station).ok().flatten();
        }
        Ok(())
    }

    pub fn latest(&self) -> Option<&Attempt> {
        self.attempts.last()
    }

    /// The script that started the latest attempt or, before the first, that claimed the bead.
    pub fn pipeline(&self) -> Option<Pipeline> {
        match (self.latest(), &self.record.claim.as_ref()?.by) {
            (Some(attempt), _) => attempt.pipeline(),
            (None, Claimant::Script { pipeline }) => pipeline.map(Pipeline),
            (None, Claimant::Dispatcher { .. }) => None,
        }
    }

    /// Whether a tool or an agent is at work in the bead's worktree.
    pub fn is_worktree_busy(&self) -> Result<bool> {
        Ok(Lock::is_held(&self.place.step_lock())? || self.place.occupancy()? != Occupancy::Vacant)
    }

    pub fn next(&self, station: &Station) -> Next {
        grid_lifecycle::next(&self.record, &self.facts, &station.settings, Timestamp::now())
    }

    pub fn standing(&self, next: &Next) -> Standing {
        Standing::of(&self.record, &self.facts, next)
    }
}

/// The name of the log that a round may have to quote.
fn log_of_failure(record: &BeadRecord) -> Option<&'static str> {
    match record.failure(Step::Land).map(|failure| (failure.code(), failure.error.cause)) {
        Some((_, Some(Cause::HookRefused | Cause::ContentDeclined))) => Some("refusal"),
        Some((Some(Code::VerifyFailed), _)) => Some("verify"),
        _ if record.stack.is_behind => Some("verify"),
        _ => None,
    }
}

//! One session, as the status shows it.

use anyhow::Result;
use grid_lifecycle::{HoldCause, Stage, Standing, Unheeded, spending};
use grid_model::report::{Session, SessionBeadState, SessionState, Usage};
use grid_model::{Bead, BeadId, Job, Problem};
use grid_records::Observed;
use grid_runtime::Attempt;
use grid_station::Station;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::advice::{advise_on_agent, advise_on_step};
use crate::execution::Execution;

pub struct Row {
    /// The job with `execution`, `standing`, `next` and `spend`.
    pub job: Job,
    pub session: BeadId,
    /// The branch that holds the bead's work.
    pub branch: String,
    pub execution: Execution,
    pub standing: Standing,
    pub spend: Usage,
    pub started_at: Option<Timestamp>,
    pub unheeded: Vec<Unheeded>,
    /// The changes to tests and checks that its pull request warns of.
    pub flags: Vec<String>,
    /// The unmerged beads that it is stacked on, the lowest first.
    pub beneath: Vec<BeadId>,
    pub is_closed: bool,
    /// The session's latest attempt.
    pub attempt: Option<Attempt>,
    /// Why the session's files could not be read.
    pub problem: Option<Problem>,
}

/// The job's `spend`: what all attempts of the session have used.
#[derive(Serialize, JsonSchema)]
pub struct Spend {
    #[serde(flatten)]
    usage: Usage,
    binding: Binding,
}

/// Which caps apply.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Binding {
    Tokens,
    UsdAndTokens,
    RoundsAndTime,
}

impl Row {
    pub(crate) fn of(
        station: &Station,
        session: &BeadId,
        observed: &Observed,
        execution: Execution,
        has_dispatcher: bool,
    ) -> Result<Self> {
        let next = observed.next(station);
        let mut standing = observed.standing(&next);
        if standing.stage == Stage::Working {
            advise_on_agent(&mut standing, observed, &execution, has_dispatcher);
        } else {
            advise_on_step(&mut standing, observed, &next, has_dispatcher)?;
        }
        let is_closed = observed.facts.session_closed.is_some();
        if !is_closed && observed.latest().is_some_and(Attempt::is_sandboxed) {
            let reason = standing.reason.as_deref().unwrap_or("");
            let reason = station.with_denials(&observed.record.id, reason);
            standing.reason = Some(reason).filter(|reason| !reason.is_empty());
        }
        let mut job = observed.job()?;
        if let Some(mut part) = job.get::<Session>()? {
            part.state = Some(SessionState::Bead(session_bead_state(&standing, is_closed)));
            job.set(&part);
        }
        let unheeded = observed.record.unheeded(&station.settings);
        if !unheeded.is_empty() {
            job.set_key("unheeded", &unheeded);
        }
        job.set_key("next", &next.command_for(&observed.record.id));
        let row = Self {
            job,
            session: session.clone(),
            branch: observed.place.branch.clone(),
            execution,
            standing,
            spend: spending(&observed.facts.attempts, 0, &station.settings).stated,
            started_at: observed.attempts.first().map(|attempt| attempt.began().at),
            unheeded,
            flags: observed
                .record
                .talk
                .presentation
                .iter()
                .flat_map(|it| it.flags.clone())
                .collect(),
            beneath: observed
                .facts
                .beneath
                .unmerged(&observed.record)
                .iter()
                .map(|it| it.id.clone())
                .collect(),
            is_closed,
            attempt: observed.latest().cloned(),
            problem: None,
        };
        Ok(row.with_keys_in_job())
    }

    pub(crate) fn unreadable(session: &BeadId, bead: Option<&BeadId>, problem: Problem) -> Self {
        let mut job = Job::new(&Bead::named(bead.unwrap_or(session).as_str()));
        job.set(&Session::named(session.clone()));
        let row = Self {
            job,
            session: session.clone(),
            branch: String::new(),
            execution: Execution::unverifiable(&problem.message),
            standing: Standing::new(Stage::Held, Some(problem.message.clone())),
            spend: Usage::default(),
            started_at: None,
            unheeded: Vec::new(),
            flags: Vec::new(),
            beneath: Vec::new(),
            is_closed: false,
            attempt: None,
            problem: Some(problem),
        };
        row.with_keys_in_job()
    }

    pub fn escapes_spending_caps(&self) -> bool {
        self.attempt.as_ref().is_some_and(Attempt::escapes_spending_caps)
    }

    fn with_keys_in_job(mut self) -> Self {
        let binding = if self.escapes_spending_caps() {
            Binding::RoundsAndTime
        } else if self.spend.cost_usd.is_some() {
            Binding::UsdAndTokens
        } else {
            Binding::Tokens
        };
        self.job.set_key("execution", &self.execution);
        self.job.set_key("standing", &self.standing);
        self.job.set_key("spend", &Spend { usage: self.spend, binding });
        self
    }
}

/// The state that the session's bead has, once the ledger has been told.
fn session_bead_state(standing: &Standing, is_closed: bool) -> SessionBeadState {
    match standing.stage {
        _ if is_closed => SessionBeadState::Closed,
        Stage::Claimed => SessionBeadState::StartPending,
        Stage::Working => SessionBeadState::Active,
        _ if standing.cause == Some(HoldCause::Quarantine) => SessionBeadState::Quarantined,
        _ => SessionBeadState::Asleep,
    }
}

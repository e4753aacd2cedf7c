//! Gate beads: opening one for a bead that needs a person, closing it with its cause, and listing them.

use anyhow::Result;
use grid_ledger::Ledger;
use grid_lifecycle::{BeadRecord, BeadState, Claim, Failure, HoldCause, RetryWish, Step};
use grid_model::report::{WithheldKind, word};
use grid_model::{Bead, BeadId, Code, Job, NOTIONAL_DOLLARS};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::locked::{LockedRecord, write_ledger};
use crate::notify;

/// What a person decides about a held bead, with their note.
#[derive(Clone, Copy)]
pub enum GateDecision<'a> {
    Retry(RetryWish<'a>),
    GiveUp(&'a str),
}

/// The job's `gate`: what a person is to decide.
#[derive(Serialize, JsonSchema)]
pub struct OpenGate {
    pub id: BeadId,
    pub cause: String,
    pub reason: String,
    pub opened_at: String,
    /// The commands that decide it.
    pub choices: Vec<String>,
}

/// Why a gate closes.
#[derive(Clone, Copy)]
pub(super) enum GateClosing<'a> {
    SessionTerminal,
    WorkBeadClosed,
    /// The bead has gone on without a person.
    Superseded,
    Duplicate,
    Decided(GateDecision<'a>),
    Unclassified,
}

impl GateClosing<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::SessionTerminal => "session-terminal",
            Self::WorkBeadClosed => "work-bead-closed",
            Self::Superseded => "superseded-round",
            Self::Duplicate => "duplicate-mint",
            Self::Decided(_) => "adjudicated",
            Self::Unclassified => "unclassified",
        }
    }
}

/// Something that a person can do at a gate.
struct Choice {
    aim: &'static str,
    command: String,
}

fn choices(record: &BeadRecord) -> Vec<Choice> {
    let bead = &record.id;
    let choice = |aim, command| Choice { aim, command };
    let cause = record.claim.as_ref().and_then(|claim| claim.state().hold_cause());
    let retry = if cause == Some(HoldCause::Blocked) {
        choice("To answer", format!("grid-beadw gate {bead} --retry --note 'your answer'"))
    } else {
        choice("To try again", format!("grid-beadw gate {bead} --retry --note 'what to do'"))
    };
    let mut choices =
        vec![retry, choice("To give up", format!("grid-beadw gate {bead} --give-up"))];
    let code = record.failure(Step::Land).and_then(Failure::code);
    if let Some(land) = &record.land
        && matches!(code, Some(Code::Withheld | Code::ProtectedPath | Code::ForeignWork))
    {
        let kinds = land.withheld.iter().map(|one| one.kind).filter(|kind| kind.can_be_allowed());
        let kinds = WithheldKind::list(kinds);
        if !kinds.is_empty() {
            let command =
                format!("grid-land {bead} --allow {kinds} | grid-reap | grid-beadw session");
            choices.push(choice("To publish it as it is", command));
        }
    }
    if record.claim.as_ref().is_some_and(|claim| claim.decisions.proposed_head.is_some()) {
        let command = format!("grid-beadw close {bead} --merged");
        choices.push(choice("If its change is in the base", command));
    }
    if cause == Some(HoldCause::Rejected) {
        choices.push(choice(
            "To begin again from the base",
            format!("grid-beadw gate {bead} --retry --afresh"),
        ));
    }
    choices
}

fn commands(choices: Vec<Choice>) -> Vec<String> {
    choices.into_iter().map(|choice| choice.command).collect()
}

/// Makes the gate's bead for a held claim, unless it exists.
pub(super) fn open_gate(
    locked: &LockedRecord,
    claim: &Claim,
    gate: &BeadId,
    session_bead: &Bead,
) -> Result<()> {
    let BeadState::Held { cause, reason, .. } = claim.state() else { return Ok(()) };
    let mut reason = locked.station.with_denials(locked.id(), reason);
    let latest = Attempt::latest(locked.station, &claim.session)?;
    if *cause == HoldCause::Budget && latest.is_some_and(|attempt| attempt.is_on_subscription()) {
        reason += &format!("; {NOTIONAL_DOLLARS}");
    }
    let reason = &reason;
    let about = locked.about(&claim.session);
    let choices = choices(&grid_records::read(locked.station, locked.id())?);
    let lines: Vec<_> = choices.iter().map(|it| format!("{}: {}", it.aim, it.command)).collect();
    write_ledger(locked.station, "gate", &about, "", || {
        locked.ledger.open_gate(gate, session_bead, &word(cause), reason, &lines.join("\n"))
    })?;
    let payload =
        json!({ "gate_id": gate, "cause": cause, "reason": reason, "choices": commands(choices) });
    let opened = Entry::new(Kind::GateOpened, gate, &about, payload.clone());
    Trajectory::of(locked.station).append_best_effort([opened]);
    notify::post(locked.station, "gate", gate.as_str(), &about, payload);
    Ok(())
}

/// Closes the open gates of a claim's session, except `keep`. The claim's own gate gets the given
/// cause, and any other is a duplicate.
pub(super) fn close_gates(
    locked: &LockedRecord,
    claim: &Claim,
    keep: Option<&BeadId>,
    why: GateClosing,
) -> Result<()> {
    let about = locked.about(&claim.session);
    let own = claim.gate.as_ref().map(|gate| &gate.id);
    let mut is_own_open = false;
    for gate in locked.ledger.gates()? {
        let id = gate.id()?;
        let is_own = own == Some(&id);
        is_own_open |= is_own;
        if gate.meta("session") == claim.session.as_str() && keep != Some(&id) {
            close_gate(locked, &about, &id, if is_own { why } else { GateClosing::Duplicate })?;
        }
    }
    if let Some(own) = own
        && !is_own_open
        && keep != Some(own)
    {
        note_found_closed(locked.station, &about, own);
    }
    Ok(())
}

fn close_gate(locked: &LockedRecord, about: &About, gate: &BeadId, why: GateClosing) -> Result<()> {
    let details = match why {
        GateClosing::Decided(GateDecision::Retry(wish)) => {
            vec![("decision", "retry"), ("note", wish.note)]
        }
        GateClosing::Decided(GateDecision::GiveUp(note)) => {
            vec![("decision", "give_up"), ("note", note)]
        }
        _ => Vec::new(),
    };
    locked.ledger.close_gate(gate, why.name(), &details)?;
    let mut payload = json!({ "gate_id": gate, "cause": why.name() });
    for (key, value) in details {
        payload[key] = value.into();
    }
    let closed = Entry::new(Kind::GateClosed, gate, about, payload);
    Trajectory::of(locked.station).append_best_effort([closed]);
    Ok(())
}

/// Someone closed the gate's bead in the ledger, which decided nothing.
fn note_found_closed(station: &Station, about: &About, gate: &BeadId) {
    let trajectory = Trajectory::of(station);
    if let Ok(Some(_)) = trajectory.find(Kind::GateOpened, gate) {
        let payload = json!({ "gate_id": gate, "cause": GateClosing::Unclassified.name() });
        let closed = Entry::new(Kind::GateClosed, gate, about, payload);
        trajectory.append_best_effort([closed.reconstructed("the gate's bead was found closed")]);
    }
}

/// The open gates, each with the job of its work bead.
pub fn open_gates(station: &Station) -> Result<Vec<(Job, OpenGate)>> {
    let mut jobs = Vec::new();
    for gate in Ledger::of(station).gates()? {
        let bead = gate.meta("work_bead").parse()?;
        let observed =
            grid_records::observe_session(station, &bead, &gate.meta("session").parse()?)?;
        let open = OpenGate {
            id: gate.id()?,
            cause: gate.meta("cause").into(),
            reason: gate.meta("reason").into(),
            opened_at: gate.text("created_at").into(),
            choices: commands(choices(&observed.record)),
        };
        jobs.push((observed.job()?, open));
    }
    Ok(jobs)
}

//! Gates: opening one for whatever needs a person, closing it with its cause, and their decisions.

use anyhow::{Result, bail};
use grid_ledger::Ledger;
use grid_model::report::word;
use grid_model::{Bead, BeadId, Code, Job};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde_json::json;

use super::claims::{self, Release, effect};
use super::{Claim, Course, Stage, Standing, sync};
use crate::notify;

/// What a person decides about a held bead, with their note.
#[derive(Clone, Copy)]
pub enum Decision<'a> {
    Retry(&'a str),
    GiveUp(&'a str),
}

/// Why a gate closes.
#[derive(Clone, Copy)]
pub(super) enum Closing<'a> {
    SessionTerminal,
    WorkBeadClosed,
    SupersededRound,
    DuplicateMint,
    Adjudicated(Decision<'a>),
    Unclassified,
}

impl Closing<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::SessionTerminal => "session-terminal",
            Self::WorkBeadClosed => "work-bead-closed",
            Self::SupersededRound => "superseded-round",
            Self::DuplicateMint => "duplicate-mint",
            Self::Adjudicated(_) => "adjudicated",
            Self::Unclassified => "unclassified",
        }
    }
}

/// What a person can do, each with its command.
fn choices(bead: &BeadId, has_landed: bool) -> (Vec<&'static str>, Vec<String>) {
    let merged = ("If its change is in the base", format!("grid-beadw close {bead} --merged"));
    [
        ("To try again", format!("grid-beadw gate {bead} --retry --note 'what to do'")),
        ("To give up", format!("grid-beadw gate {bead} --give-up")),
    ]
    .into_iter()
    .chain(has_landed.then_some(merged))
    .unzip()
}

pub(super) fn open(
    station: &Station,
    ledger: &Ledger,
    claim: &Claim,
    gate: &BeadId,
    session: &Bead,
) -> Result<()> {
    let Course::Hold { cause, reason, .. } = &claim.course else { return Ok(()) };
    let (aims, choices) = choices(&claim.bead, claim.landed.is_some());
    let lines = aims.iter().zip(&choices).map(|(aim, command)| format!("{aim}: {command}"));
    let explained = lines.collect::<Vec<_>>().join("\n");
    effect(station, "gate", &claim.about(), "", || {
        ledger.open_gate(gate, session, &word(cause), reason, &explained)
    })?;
    let payload = json!({ "gate_id": gate, "cause": cause, "reason": reason, "choices": choices });
    Trajectory::of(station).append_best_effort([Entry::new(
        Kind::GateOpened,
        gate,
        &claim.about(),
        payload.clone(),
    )]);
    notify::post(station, "gate", gate.as_str(), &claim.about(), payload);
    Ok(())
}

/// Closes the open gates of a claim's session, but for `keep`. Only the claim's own has the given
/// cause: any other is a duplicate.
pub(super) fn close(
    station: &Station,
    ledger: &Ledger,
    claim: &Claim,
    keep: Option<&BeadId>,
    why: Closing,
) -> Result<()> {
    let open = ledger.gates()?;
    let open = open
        .iter()
        .filter(|gate| gate.meta("session") == claim.session.as_str())
        .map(Bead::id)
        .collect::<Result<Vec<_>, _>>()?;
    for gate in open.iter().filter(|gate| Some(*gate) != keep) {
        let why = if claim.gate.as_ref().is_none_or(|own| own == gate) {
            why
        } else {
            Closing::DuplicateMint
        };
        close_one(station, ledger, &claim.about(), gate, why)?;
    }
    // Someone closed it in the ledger, which decided nothing.
    let lost = claim.gate.as_ref().filter(|own| Some(*own) != keep && !open.contains(own));
    let trajectory = Trajectory::of(station);
    let was_opened = |gate: &&BeadId| {
        trajectory.find(Kind::GateOpened, gate).is_ok_and(|opened| opened.is_some())
    };
    trajectory.append_best_effort(lost.filter(was_opened).map(|gate| {
        Entry::new(
            Kind::GateClosed,
            gate,
            &claim.about(),
            json!({ "gate_id": gate, "cause": Closing::Unclassified.name() }),
        )
        .reconstructed("the gate's bead was found closed")
    }));
    Ok(())
}

fn close_one(
    station: &Station,
    ledger: &Ledger,
    about: &About,
    gate: &BeadId,
    why: Closing,
) -> Result<()> {
    let more = match why {
        Closing::Adjudicated(Decision::Retry(note)) => vec![("decision", "retry"), ("note", note)],
        Closing::Adjudicated(Decision::GiveUp(note)) => {
            vec![("decision", "give_up"), ("note", note)]
        }
        _ => Vec::new(),
    };
    ledger.close_gate(gate, why.name(), &more)?;
    let mut payload = json!({ "gate_id": gate, "cause": why.name() });
    more.into_iter().for_each(|(key, value)| payload[key] = value.into());
    Trajectory::of(station).append_best_effort([Entry::new(
        Kind::GateClosed,
        gate,
        about,
        payload,
    )]);
    Ok(())
}

/// The open gates, each as the job of its work bead with `gate`.
pub fn gates(station: &Station) -> Result<Vec<Job>> {
    let as_job = |gate: &Bead| -> Result<Job> {
        let (bead, session) = (gate.meta("work_bead").parse()?, gate.meta("session").parse()?);
        let mut job = crate::jobs::of_session(
            station,
            &bead,
            &session,
            Attempt::latest(station, &session)?.as_ref(),
        )?;
        let (cause, reason) = (gate.meta("cause"), gate.meta("reason"));
        let has_landed = Claim::of(station, &bead)?.is_some_and(|claim| claim.landed.is_some());
        let (_, choices) = choices(&bead, has_landed);
        job.set_key("gate", &json!({ "id": gate.text("id"), "cause": cause, "reason": reason, "opened_at": gate.text("created_at"), "choices": choices }));
        Ok(job)
    };
    Ledger::of(station).gates()?.iter().map(as_job).collect()
}

/// Records a person's decision. The job may stand for a gate, a session or a work bead.
pub fn adjudicate(station: &Station, job: &mut Job, decision: Decision) -> Result<()> {
    let (mut bead, mut gate) = (job.id()?, job.key::<Bead>("gate").and_then(|gate| gate.id().ok()));
    if Claim::of(station, &bead)?.is_none() {
        let named = Ledger::of(station).require(&bead)?;
        gate = (named.issue_type() == "gate").then(|| bead.clone()).or(gate);
        bead = named.meta("work_bead").parse().unwrap_or(bead);
    }
    let is_waiting = |claim: &Claim| {
        matches!(claim.course, Course::Hold { .. } | Course::Restart { .. })
            && (gate.is_none() || gate == claim.gate)
    };
    let Some(claim) = Claim::of(station, &bead)?.filter(is_waiting) else {
        let what = gate.map_or(format!("{bead} waits for no decision"), |gate| {
            format!("the gate {gate} is no longer what {bead} waits at")
        });
        bail!(Code::NotHeld.error(what).hint("`grid-status` shows what waits"));
    };
    *job = crate::jobs::of_session(
        station,
        &bead,
        &claim.session,
        Attempt::latest(station, &claim.session)?.as_ref(),
    )?;
    match decision {
        Decision::GiveUp(note) => {
            let reason =
                format!("a person gave it up{}{note}", if note.is_empty() { "" } else { ": " });
            claims::release_as(
                station,
                job,
                Release { reason: &reason, only_unstarted: false },
                Some(decision),
            )
        }
        Decision::Retry(note) => {
            sync::sync(station, job, Some(note))?;
            match job.key::<Standing>("standing") {
                Some(Standing { stage: Stage::Held, reason, next, .. }) => {
                    bail!(
                        Code::SessionEnded
                            .error(reason.unwrap_or_default())
                            .hint(format!("run `{}`", next.unwrap_or_default()))
                    )
                }
                _ => Ok(()),
            }
        }
    }
}

//! Starting a bead's agent: within its budget, and with its round.

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::report::{Session, Usage};
use grid_model::{Allowance, BeadId, Code, Job};
use grid_runtime::{Attempt, StartRequest};
use grid_station::Station;
use serde_json::json;

use crate::life::Claim;
use crate::pause::{PauseCause, pauses};

pub fn start(station: &Station, job: &mut Job, request: StartRequest) -> Result<Attempt> {
    let id = job.id()?;
    let known = station.session_of(job)?;
    let session = known.as_ref().map(|session| session.id.clone());
    let claim = Claim::of(station, &id)?.filter(|claim| Some(&claim.session) == session.as_ref());
    let mut spent = Usage::default();
    for attempt in
        session.map(|session| Attempt::all(station, &session)).transpose()?.unwrap_or_default()
    {
        if claim.as_ref().is_none_or(|claim| attempt.epoch() > claim.granted) {
            let estimate = attempt
                .exit()?
                .and_then(|exit| crate::cost::estimate(attempt.agent(), &exit, &station.settings));
            for usage in attempt.usages()? {
                spent = spent + usage;
            }
            spent = spent + Usage { cost_usd: estimate, ..Usage::default() };
        }
    }
    // A command that is given by hand is no agent of the station's, and costs it nothing.
    if request.command.is_empty() {
        ensure_allowed(station, job, claim.is_some(), spent)?;
    }
    let round = claim.as_ref().and_then(|claim| Some((claim.rounds, claim.round.as_ref()?)));
    job.remove_key("standing");
    job.remove_key("round");
    if let Some((number, round)) = round {
        job.set_key(
            "round",
            &json!({ "number": number, "causes": round.causes(), "evidence": round.text() }),
        );
    }
    let has_landed = claim.as_ref().is_some_and(|claim| claim.landed.is_some());
    if let Some(known) = &known {
        job.set(known);
    }
    grid_runtime::start(
        station,
        job,
        StartRequest { spent, catches_up: has_landed || round.is_some(), ..request },
        note_session_alone,
    )
}

/// Lets the id of a bead that is in no ledger stand for that bead and for this session.
pub fn note_session(station: &Station, job: &Job, session: &BeadId) -> Result<()> {
    let bead = job.bead()?;
    station.remember(&job.id()?, |known| known.set(&bead))?;
    note_session_alone(station, job, session)
}

fn note_session_alone(station: &Station, job: &Job, session: &BeadId) -> Result<()> {
    station.remember(&job.id()?, |known| {
        known.set(&Session::named(session.clone()));
        grid_runtime::forget_results(known);
    })
}

fn ensure_allowed(station: &Station, job: &Job, is_claimed: bool, spent: Usage) -> Result<()> {
    let (id, agent) = (job.id()?, Choice::of(&station.settings.agent, &job.bead()?)?.kind);
    if Allowance::of_bead(&station.settings).less(spent).is_spent() {
        let more = if is_claimed {
            format!("`grid-beadw gate {id} --retry` gives it a new one")
        } else {
            "raise budget.bead_usd or budget.bead_tokens".into()
        };
        bail!(
            Code::BudgetReached
                .error(format!("{id} has used {spent}, which reaches its budget"))
                .hint(more)
        );
    }
    for pause in pauses(station)?.into_iter().filter(|pause| pause.binds(Some(agent))) {
        let hint = match pause.cause {
            PauseCause::DayBudget => "raise budget.day_usd or budget.day_tokens, or wait",
            // Someone who starts an agent by hand may be finding out whether it works again.
            PauseCause::LowDisk => continue,
            _ if !is_claimed => continue,
            _ => "`grid-traj tick --retry` ends the pause now",
        };
        bail!(Code::Paused.error(pause.to_string()).hint(hint));
    }
    Ok(())
}

//! Starting a bead's agent, within its budget and with its round, and waiting for its end.

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_git::LandedWork;
use grid_ledger::Ledger;
use grid_lifecycle::{
    AttemptStamp, BeadEvent, BeadRecord, Claim, PauseCause, RoundCause, Spending, Step, Urgency,
    digest_of_task, spending,
};
use grid_model::report::{Exit, Session};
use grid_model::{BeadId, Code, Job};
use grid_records::pauses;
use grid_runtime::{Attempt, StartRequest};
use grid_station::Station;
use grid_trajectory::{Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use crate::notify;
use crate::outcome::run_step;
use crate::preflight::Preflight;
use crate::wakeup::wake_dispatcher;

const MOST_OUTSIDE_CHANGES: usize = 100;

pub fn start(
    station: &Station,
    job: &mut Job,
    request: StartRequest,
    preflight: &Preflight,
) -> Result<Attempt> {
    run_step(station, Step::Start, job, |job, record| {
        ensure_has_work(station, job, record, request)?;
        check_before_paying(station, job, record, preflight)?;
        crate::branch::follow_prefix(station, job, record)?;
        if record.stack.is_stacked() {
            let place = station.place(&job.bead()?)?;
            crate::stack::base::prepare(station, &place, &place.begin_step(station)?)?;
        }
        let attempt = start_attempt(station, job, record, request)?;
        wake_dispatcher(station);
        Ok(attempt)
    })
}

/// Refuses to pay for a misspelt id, or for a bead that is not to be worked on. A claim has been
/// through such checks, and a person who gives a command or talks to the agent needs none.
fn ensure_has_work(
    station: &Station,
    job: &Job,
    record: &BeadRecord,
    request: StartRequest,
) -> Result<()> {
    let is_by_hand = !request.command.is_empty() || request.is_interactive || request.is_long_lived;
    if record.claim.is_some() || is_by_hand {
        return Ok(());
    }
    let ledger = Ledger::of(station);
    if !ledger.exists() {
        return Ok(());
    }
    let given = job.bead()?;
    if given.text("title").is_empty() && given.text("description").is_empty() {
        ledger.require(&record.id)?;
    }
    if station.settings.owner(&given).is_some()
        && let Some(bead) = ledger.get(&record.id)?
        && let Some(why) = ledger.why_not_to_be_worked_on(&bead)?
    {
        let hint = "open it in the ledger first, or give a command after `--`";
        bail!(Code::NotReady.error(format!("{} {why}", record.id)).hint(hint));
    }
    Ok(())
}

/// A dispatcher has checked before it claimed, and a job with no claim may not be meant to land.
fn check_before_paying(
    station: &Station,
    job: &Job,
    record: &BeadRecord,
    preflight: &Preflight,
) -> Result<()> {
    if record.claim.as_ref().is_some_and(|claim| claim.is_by_script() || claim.is_settled()) {
        let place = station.place(&job.bead()?)?;
        // A slow remote must not make the claim look abandoned.
        let _step = place.begin_step(station)?;
        preflight.check(station, &place.substation)?;
    }
    Ok(())
}

fn start_attempt<'a>(
    station: &Station,
    job: &mut Job,
    record: &'a BeadRecord,
    mut request: StartRequest<'a>,
) -> Result<Attempt> {
    let session = job.get::<Session>()?.map(|given| given.id).or(record.session.clone());
    let mut claim = None;
    let mut spent = Spending::default();
    if let Some(session) = session {
        let observed = grid_records::observe_session(station, &record.id, &session)?;
        claim = observed.record.claim;
        if let Some(claim) = &mut claim
            && observed.facts.latest().is_some_and(|attempt| !attempt.has_succeeded())
        {
            claim.repeat_news();
        }
        let reset_at = claim.as_ref().map_or(0, |claim| claim.decisions.budget_reset_at_epoch);
        spent = spending(&observed.facts.attempts, reset_at, &station.settings);
        job.set_session(Session::named(session));
    }
    // A command that is given by hand is no agent of the station's, and costs it nothing.
    if request.command.is_empty() {
        ensure_allowed(station, job, claim.as_ref(), spent)?;
    }
    request.spent = spent.charged();
    for outdated in ["standing", "next", "round", "preview", "critique", "changed_outside"] {
        job.remove_key(outdated);
    }
    if let Some(claim) = &claim {
        add_decisions(job, &mut request, record, claim);
    }
    let has_session = job.get::<Session>()?.is_some();
    let note_session = if has_session { grid_records::note_session } else { note_first_session };
    if !request.command.is_empty() || request.prompt.is_some() {
        return grid_runtime::start(station, job, request, note_session);
    }
    add_background(station, job)?;
    let news = claim.as_ref().and_then(Claim::news_for_agent);
    let started = grid_runtime::start(
        station,
        job,
        StartRequest { notice: news.as_deref(), ..request },
        note_session,
    );
    job.remove_key("background");
    let attempt = started?;
    if let Some(Claim { session, told, .. }) = claim {
        // A person who talks to the agent tells it of changes themselves.
        let task = if attempt.is_by_hand() { None } else { Some(digest_of_task(&record.bead)) };
        grid_records::update(
            station,
            &record.id,
            &[BeadEvent::AgentBriefed { session, task, heard: told }],
        )?;
    }
    Ok(attempt)
}

/// Gives the job and the request what has been decided for the claim: its round, and what it goes on from.
fn add_decisions<'a>(
    job: &mut Job,
    request: &mut StartRequest<'a>,
    record: &'a BeadRecord,
    claim: &Claim,
) {
    let decisions = &claim.decisions;
    request.forgets_up_to = decisions.afresh_at_epoch;
    request.catches_up = decisions.proposed_head.is_some() || decisions.round.is_some();
    if let Some(head) = record.land.as_ref().and_then(|land| land.head.as_deref())
        && request.command.is_empty()
    {
        request.landed = Some(LandedWork { head, is_retried: decisions.is_retried() });
    }
    // A reviewer is to see only what they asked for, and a stack is followed by its restacks.
    let is_for_review =
        decisions.round.as_ref().is_some_and(|it| it.causes() == [RoundCause::Review]);
    request.follows_base = decisions.state.is_restart()
        && request.command.is_empty()
        && !is_for_review
        && !record.stack.is_stacked();
    if let Some(round) = &decisions.round {
        job.set_key("round", &round.report(decisions.rounds));
    }
}

/// Gives the prompt the bead's parents and comments.
fn add_background(station: &Station, job: &mut Job) -> Result<()> {
    let ledger = Ledger::of(station);
    if ledger.exists() {
        job.set_key("background", &ledger.background(&job.bead()?)?);
    }
    Ok(())
}

/// Two starts of a bead that has no session may race. This runs under the worktree's lock, so only
/// one of them gives the bead its session.
fn note_first_session(station: &Station, job: &Job, session: &BeadId) -> Result<()> {
    let id = job.id()?;
    if grid_records::read(station, &id)?.session.is_some_and(|known| known != *session) {
        bail!(Code::AgentRunning.error(format!("another start has just begun a session for {id}")));
    }
    grid_records::note_session(station, job, session)
}

fn ensure_allowed(
    station: &Station,
    job: &Job,
    claim: Option<&Claim>,
    spent: Spending,
) -> Result<()> {
    let id = job.id()?;
    let agent = Choice::of(&station.settings.agent, &job.bead()?)?.kind;
    if claim.is_some() {
        let record = grid_records::read(station, &id)?;
        if let Some(obstacle) = grid_records::beneath(station, &record)?.obstacle(&record) {
            bail!(Code::NotReady.error(format!("{id} waits, since {obstacle}")));
        }
    }
    if spent.reaches_budget(&station.settings) {
        let hint = match claim {
            Some(_) => format!("`grid-beadw gate {id} --retry` gives it a new one"),
            None => "raise budget.bead_usd or budget.bead_tokens".into(),
        };
        let message = format!("{id} has used {spent}, which reaches its budget");
        bail!(Code::BudgetReached.error(message).hint(hint));
    }
    let is_begun = claim.is_none_or(Claim::has_attempt);
    let if_new = if is_begun { None } else { Some(Urgency::of(&job.bead()?)) };
    for pause in pauses::current(station)? {
        let binds = match pause.cause {
            PauseCause::DayBudget | PauseCause::SpendingUnknown => true,
            // A low disk holds up only the dispatcher.
            PauseCause::LowDisk => false,
            // Someone who starts an agent by hand may be finding out whether it works again.
            _ => claim.is_some() && pause.holds(Some(agent), if_new),
        };
        if binds {
            bail!(pause.problem());
        }
    }
    Ok(())
}

/// Waits until all processes of an attempt are gone, and adds `exit`. Fails unless that is a success.
pub fn wait(station: &Station, job: &mut Job, attempt: &Attempt, adopts: bool) -> Result<()> {
    let exit = run_step(station, Step::Wait, job, |job, _| {
        if adopts {
            attempt.adopt(station)?;
        }
        let exit = attempt.wait(station)?;
        grid_records::set_attempt(job, attempt)?;
        take_in_exit(station, attempt, &exit)?;
        let stamp =
            AttemptStamp { session: Some(attempt.session().clone()), epoch: attempt.epoch() };
        grid_records::update(station, attempt.bead(), &[BeadEvent::AttemptAwaited(stamp)])?;
        Ok(exit)
    })?;
    note_outside_changes(station, job, attempt, &exit);
    match grid_runtime::problem_of(&exit, attempt.bead()) {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

/// Adds `changed_outside`, if anything that worktrees share has changed while the agent ran. That may
/// be a person's own doing, so it holds nothing up.
fn note_outside_changes(station: &Station, job: &mut Job, attempt: &Attempt, exit: &Exit) {
    let look = || {
        let time = attempt.began().at..=exit.ended_at.unwrap_or_else(Timestamp::now);
        grid_git::changed_outside(station, &station.place(&job.bead()?)?, time)
    };
    let mut changed = look().unwrap_or_default();
    changed.truncate(MOST_OUTSIDE_CHANGES);
    if !changed.is_empty() {
        let payload = json!({ "paths": changed });
        let entry = Entry::new(Kind::ChangedOutside, attempt.id(), &attempt.about(), payload);
        Trajectory::of(station).append_best_effort([entry]);
        job.set_key("changed_outside", &changed);
    }
}

/// Takes in what an attempt's end means for its agent's pause. Each exit
/// counts once, however often this is called.
pub(crate) fn take_in_exit(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<()> {
    if let Some(pause) = pauses::note_attempt(station, attempt, exit)? {
        notify::announce_pause(station, &pause);
    }
    Ok(())
}

/// The claimed beads whose agent is about to be started again. One whose record cannot be read is
/// among them, so that it fails by name.
pub fn awaiting_restart(station: &Station) -> Result<Vec<BeadId>> {
    let is_restart =
        |record: &BeadRecord| record.claim.as_ref().is_some_and(|claim| claim.state().is_restart());
    let mut all = grid_records::active(station)?;
    all.retain(|active| active.record.as_ref().map_or(true, is_restart));
    Ok(all.into_iter().map(|active| active.id).collect())
}

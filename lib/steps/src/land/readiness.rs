//! What a landing refuses: work that is unfinished or out of date, and a verify that has vanished.

use anyhow::{Result, bail};
use grid_git::Landing;
use grid_lifecycle::{BeadEvent, BeadRecord, BeadState, Failure, Step, Told, digest_of_task};
use grid_model::report::{Mode, WithheldKind};
use grid_model::{Bead, Code};
use grid_runtime::Attempt;
use grid_station::Station;

use super::LandOptions;

/// Refuses what an agent left when it failed, until somebody has changed that or allows it.
pub(super) fn ensure_finished(
    station: &Station,
    record: &BeadRecord,
    git: &Landing,
    options: LandOptions,
) -> Result<()> {
    let Some(session) = &record.session else { return Ok(()) };
    let Some(attempt) = Attempt::latest(station, session)? else { return Ok(()) };
    // A person who talks to an agent ends it when the work is done, and a landing that has begun was
    // let through before.
    if attempt.mode() != Mode::OneTurn
        || options.allow.contains(&WithheldKind::Unfinished)
        || record.land.as_ref().is_some_and(|land| land.head.is_some())
    {
        return Ok(());
    }
    let bead = &record.id;
    let exit = attempt.conclude()?;
    let was_deleted = record.failure(Step::Land).and_then(Failure::code) == Some(Code::NoWorktree);
    let problem = match grid_runtime::problem_of(&exit, bead) {
        Some(problem) => problem,
        None if was_deleted => {
            Code::NoWorktree.error("the worktree that its agent worked in was deleted")
        }
        None => return Ok(()),
    };
    if git.has_changed_since(exit.ended_at.unwrap_or(attempt.began().at))? {
        return Ok(());
    }
    let hint = format!(
        "`grid-spawn run {bead}` goes on with it. Or finish it in {}, or land it as it is with \
         `grid-land {bead} --allow unfinished`",
        git.worktree().path.display()
    );
    bail!(problem.hint(hint))
}

/// Settings that have vanished, as by `git stash` in the root checkout, are not the defaults.
pub(super) fn ensure_verify_is_kept(
    station: &Station,
    record: &BeadRecord,
    options: LandOptions,
) -> Result<()> {
    let bead = &record.id;
    let event = if station.settings.land.verify.is_some() {
        BeadEvent::VerifySeen
    } else if !record.needs_verify || options.allow.contains(&WithheldKind::Unverified) {
        BeadEvent::VerifyWaived
    } else {
        let hint = format!(
            "bring the setting back and land again, or push without it by \
             `grid-land {bead} --allow unverified`"
        );
        let message =
            format!("{bead} was begun under a land.verify, and the settings now have none");
        bail!(Code::VerifyMissing.error(message).hint(hint));
    };
    if !options.dry_run {
        grid_records::update(station, bead, &[event])?;
    }
    Ok(())
}

/// Refuses work whose agent has yet to hear a message, or that its task has changed. `work` is the bead
/// as the ledger has it now.
pub(super) fn ensure_agent_has_heard_all(
    station: &Station,
    work: Option<Bead>,
    options: LandOptions,
) -> Result<()> {
    let Some(work) = work else { return Ok(()) };
    let bead = &work.id()?;
    let Some(claim) = grid_records::read(station, bead)?.claim else { return Ok(()) };
    let Some(given) = &claim.task_given else { return Ok(()) };
    // In any other state it is a person who lands their own work.
    if *claim.state() != BeadState::UnderWay || options.allow.contains(&WithheldKind::Unfinished) {
        return Ok(());
    }
    let task = digest_of_task(&work);
    let mut why = "a message waits for its agent";
    if task != *given {
        let told = BeadEvent::Told { session: claim.session, told: Told::TaskChanged(task) };
        grid_records::update(station, bead, &[BeadEvent::BeadRead(work), told])?;
        why = "its task has changed since its agent read it";
    } else if claim.told.is_empty() {
        return Ok(());
    }
    let hint = format!(
        "`grid-spawn run {bead}` tells it, and `grid-land {bead} --allow unfinished` lands as it is"
    );
    bail!(Code::AgentNotTold.error(format!("nothing is pushed, since {why}")).hint(hint))
}

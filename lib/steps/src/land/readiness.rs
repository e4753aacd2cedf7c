//! What a landing refuses before it touches anything: unfinished work, and a verify that has vanished.

use anyhow::{Result, bail};
use grid_git::Landing;
use grid_lifecycle::{BeadEvent, BeadRecord, Failure, Step};
use grid_model::Code;
use grid_model::report::{Mode, WithheldKind};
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

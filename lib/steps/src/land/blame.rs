//! Finding out whether a failed verify is the bead's doing, by running it on the base alone.

use std::time::Duration;

use anyhow::Result;
use grid_git::{Repo, TrialOutcome};
use grid_lifecycle::{BeadRecord, Failure, Step};
use grid_model::{Cause, Code, Problem, text};
use grid_station::Station;

use crate::stack::trial;

/// How `land.verify` does on the base.
pub(super) enum BaseVerdict {
    /// It passes, or gives no verdict.
    NotToBlame,
    Red(Problem),
    CommandNotFound,
}

/// Whether the base is looked into for this bead. A script that lands without a claim wants only its
/// own verdict.
pub(super) fn looks_at_base(record: &BeadRecord) -> bool {
    record.claim.is_some()
}

/// The failure of the last landing, if that was of this very commit and for a red base.
pub(super) fn earlier_red_base<'a>(record: &'a BeadRecord, head: &str) -> Option<&'a Failure> {
    let failure = record.failure(Step::Land)?;
    let is_same_commit = record.land.as_ref()?.head.as_deref() == Some(head);
    (is_same_commit && failure.error.cause == Some(Cause::RedBase)).then_some(failure)
}

/// A verdict that is no older than `age` is shared by all beads.
pub(super) fn judge_base(
    station: &Station,
    repo: &Repo,
    record: &BeadRecord,
    age: Duration,
) -> Result<BaseVerdict> {
    let substation = station.place(&record.bead)?.substation;
    let name = format!("{}-base.trial", substation.name);
    let place = trial::place_for(station, &substation, &name, &[record])?;
    let base = repo.fetch_branches(station.settings.worktree.fetch_age.0)?;
    let mut outcome = repo.verify_base(&place, &base, age);
    // A bead beneath may be the one that mends the base.
    if matches!(outcome, Ok(TrialOutcome::Failed))
        && let Some(stack_base) = grid_records::read(station, &record.id)?.stack.base
    {
        let own =
            trial::place_for(station, &substation, &format!("{}.restack", record.id), &[record])?;
        outcome = repo.verify_tree(&own, &base, &repo.tree_of(&stack_base)?);
    }
    let problem = match outcome {
        Ok(TrialOutcome::Passed | TrialOutcome::AlreadyPassed) => {
            return Ok(BaseVerdict::NotToBlame);
        }
        Ok(TrialOutcome::Failed) => {
            let branch = &base.base.branch;
            let commit = text::head(&base.tip, 12);
            let message = format!("land.verify fails on the base itself, {branch} at {commit}");
            // A check that needs a denied host fails on every base, and no commit mends that.
            let message = station.with_denials(&record.id, &message);
            let log = station.log_path(&place.bead, "verify");
            let hint = format!(
                "its output is in {}. Mend {branch}, or file a bead that does",
                log.display()
            );
            let problem = Code::VerifyFailed.error(message).because(Cause::RedBase).hint(hint);
            return Ok(BaseVerdict::Red(problem));
        }
        Err(error) => Problem::of(&error),
    };
    match (problem.cause, problem.code) {
        (Some(Cause::CommandNotFound), _) => Ok(BaseVerdict::CommandNotFound),
        (_, Code::Killed) => Err(problem.into()),
        _ => Ok(BaseVerdict::NotToBlame),
    }
}

/// The error for a verify that failed with `own`, as it does or does not fail on the base.
pub(super) fn blamed(own: Problem, base: BaseVerdict) -> Problem {
    let is_not_found = own.cause == Some(Cause::CommandNotFound);
    match base {
        BaseVerdict::Red(red) if !is_not_found => red,
        BaseVerdict::CommandNotFound if is_not_found => {
            own.hint("install that program, or mend land.verify")
        }
        _ => Problem { cause: None, ..own },
    }
}

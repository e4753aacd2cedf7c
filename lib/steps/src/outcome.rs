//! Storing how a step went.

use anyhow::Result;
use grid_lifecycle::{BeadEvent, BeadRecord, Remedy, RetryRules, Step};
use grid_model::report::JobError;
use grid_model::{BeadId, Job, Problem};
use grid_station::Station;
use grid_trajectory::About;
use jiff::Timestamp;
use serde_json::json;

use crate::notify;
use crate::wakeup::wake_dispatcher;

/// Does a step's work on a job, and stores whether that failed. `work` gets the bead's record.
pub(crate) fn run_step<T>(
    station: &Station,
    step: Step,
    job: &mut Job,
    work: impl FnOnce(&mut Job, &BeadRecord) -> Result<T>,
) -> Result<T> {
    let record = grid_records::read(station, &job.id()?)?;
    let result = work(job, &record);
    let problem = result.as_ref().err().map(Problem::of);
    let stored = store_outcome(station, &record, step, problem);
    // The step's own error says more than a failure to store it.
    result.and_then(|value| stored.map(|()| value))
}

/// `before` is the record as it was when the step began.
pub(crate) fn store_outcome(
    station: &Station,
    before: &BeadRecord,
    step: Step,
    problem: Option<Problem>,
) -> Result<()> {
    if let Some(problem) = problem {
        return store_failure(station, before, step, JobError::new(tool_of(step), problem));
    }
    if before.failures.contains_key(&step) {
        let succeeded = BeadEvent::StepSucceeded { attempt: before.stamp(), step };
        grid_records::update(station, &before.id, &[succeeded])?;
    }
    Ok(())
}

fn tool_of(step: Step) -> &'static str {
    match step {
        Step::Claim | Step::Session | Step::Release => "grid-beadw",
        Step::AddWorktree => "grid-worktree",
        Step::Start | Step::Wait => "grid-spawn",
        Step::Land => "grid-land",
        Step::Critic => "grid-critic",
        Step::Reap => "grid-reap",
        Step::ReadPullRequest | Step::UpdatePullRequest => "grid-pr",
        Step::Restack => "grid-stack",
        Step::Script => "",
    }
}

/// Stores a step's failure, and tells the notify command if that spent the last try. A caller does
/// this for a tool that could not, as when it was killed.
pub fn store_failure(
    station: &Station,
    before: &BeadRecord,
    step: Step,
    error: JobError,
) -> Result<()> {
    let at = Timestamp::now();
    let rules = RetryRules::of(&station.settings);
    let failed = BeadEvent::StepFailed { attempt: before.stamp(), step, error, at, rules };
    let after = grid_records::update(station, &before.id, &[failed])?;
    let (Some(claim), Some(failure)) = (&after.claim, after.failure(step)) else { return Ok(()) };
    let is_retried = failure.remedy() == Remedy::TryAgain
        || [Step::Wait, Step::Session, Step::Release].contains(&step);
    if failure.at == at && is_retried && failure.spent_last_try() {
        let next_try = failure.retry_at;
        let stuck = json!({ "tries": failure.tries.max(failure.kills), "error": failure.error, "next_try": next_try });
        let about = About::session(&after.id, &claim.session);
        notify::post(station, "stuck", &format!("{}:{at}", claim.session), &about, stuck);
    }
    Ok(())
}

/// Lets the failed steps of these beads, or with none of all beads, be tried again at once. Says
/// which beads had any.
pub fn grant_tries(station: &Station, beads: &[BeadId]) -> Result<Vec<BeadId>> {
    let mut granted = Vec::new();
    for active in grid_records::active(station)? {
        // A record that cannot be read is named by whoever looks for its next step.
        let Ok(before) = active.record else { continue };
        if (beads.is_empty() || beads.contains(&active.id))
            && grid_records::update(station, &active.id, &[BeadEvent::TriesGranted])? != before
        {
            granted.push(active.id);
        }
    }
    if !granted.is_empty() {
        wake_dispatcher(station);
    }
    Ok(granted)
}

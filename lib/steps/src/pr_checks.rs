//! What the checks of a pull request mean: which of them matter, and how they stand on the base.

use anyhow::Result;
use grid_forge::{BaseChecks, Forge};
use grid_git::Repo;
use grid_model::pr::{Check, CheckState, Pr};
use grid_model::{BeadId, Code, Job, Problem};
use grid_station::Station;
use grid_trajectory::{About, Entry, Kind};
use serde_json::json;

/// Sets `optional` and `on_base`. The forge is asked about the base only while a check is red.
pub(crate) fn weigh(
    station: &Station,
    repo: &Repo,
    forge: &dyn Forge,
    prs: &mut [Pr],
) -> Result<()> {
    let reports = prs.iter_mut().filter_map(|pr| pr.report.as_mut());
    let mut checks: Vec<&mut Check> = reports.flat_map(|report| &mut report.checks).collect();
    let ignored = &station.settings.review.ignore_checks;
    for check in &mut checks {
        check.optional |= ignored.iter().any(|pattern| check.is_named_by(pattern));
    }
    checks.retain(|check| check.is_red());
    if checks.is_empty() {
        return Ok(());
    }
    let base = match forge.base_checks(&repo.base()?.branch) {
        Ok(base) => base,
        // An older forge may not know the question. A merge must be seen all the same.
        Err(error) if Problem::of(&error).code == Code::ForgeFailed => BaseChecks::default(),
        Err(error) => return Err(error),
    };
    for check in checks {
        let is_required = base.required.iter().any(|pattern| check.is_named_by(pattern));
        check.optional = !base.required.is_empty() && !is_required;
        let same =
            base.checks.iter().find(|it| it.name_without_event() == check.name_without_event());
        check.on_base = same.map(|same| same.state).or(check.on_base);
    }
    Ok(())
}

/// The trajectory's record of the checks on a head, once one has failed or all have ended. Checks
/// that were only skipped or cancelled have not passed.
pub(crate) fn concluded(bead: &BeadId, job: &Job, pr: &Pr) -> Option<Entry> {
    let report = pr.report.as_ref()?;
    let failed: Vec<_> = report.checks.iter().filter(|it| it.is_red()).map(|it| &it.name).collect();
    let has = |state| report.checks.iter().any(|check| check.state == state);
    if failed.is_empty() && (has(CheckState::Pending) || !has(CheckState::Passed)) {
        return None;
    }
    let outcome = if failed.is_empty() { "passed" } else { "failed" };
    let payload =
        json!({ "outcome": outcome, "head": report.head, "failed": failed, "number": pr.number });
    let subject = format!("{bead}:{}:{outcome}", report.head);
    Some(Entry::new(Kind::CiConcluded, subject, &About::job(job), payload))
}

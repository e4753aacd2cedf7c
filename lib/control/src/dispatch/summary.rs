//! What the dispatcher tells a person at the end.

use std::collections::HashMap;

use grid_core::record::{Land, LandOutcome, Pr, Worktree};
use grid_core::{BeadId, Job};

use super::plan::Phase;
use crate::Standing;

/// How a job ended, in one line.
pub(super) fn outcome(job: &Job) -> String {
    let land = job.get::<Land>().ok().flatten().unwrap_or_default();
    let branch = job.get::<Worktree>().ok().flatten().unwrap_or_default().branch;
    let result = match (land.outcome, job.get::<Pr>().ok().flatten().and_then(|pr| pr.url)) {
        (LandOutcome::Landed, Some(url)) => Some(format!("pull request {url}")),
        (LandOutcome::Landed, None) => Some(format!("pushed {branch}")),
        (LandOutcome::NoChange, _) => Some("no change".into()),
        (LandOutcome::Failed, _) => None,
    };
    let failure = job.error().map(|error| format!("{} ({})", error.message, error.code));
    result.into_iter().chain(failure).collect::<Vec<_>>().join(", but ")
}

#[derive(Default)]
pub(super) struct Summary {
    landed: usize,
    unchanged: usize,
    failed: usize,
    details: Vec<String>,
}

impl Summary {
    pub(super) fn add(&mut self, job: &Job) {
        match job.get::<Land>().ok().flatten().unwrap_or_default().outcome {
            LandOutcome::Landed => self.landed += 1,
            LandOutcome::NoChange => self.unchanged += 1,
            LandOutcome::Failed => self.failed += 1,
        }
        self.details.push(format!(
            "  {}: {}",
            job.bead().unwrap_or_default().text("id"),
            outcome(job)
        ));
        self.details.extend(
            job.error().and_then(|error| error.hint).map(|hint| format!("    hint: {hint}")),
        );
        if let Some(Standing { reason: Some(reason), next: Some(next), .. }) = job.key("standing") {
            self.details.push(format!("    held, as {reason}; to go on: {next}"));
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let Self { landed, unchanged, failed, details } = self;
        if details.is_empty() {
            return vec!["no bead was taken to its end".into()];
        }
        [format!("{landed} landed, {unchanged} with no change, {failed} failed")]
            .into_iter()
            .chain(details.clone())
            .collect()
    }
}

/// What goes on after the dispatcher has been interrupted.
pub(super) fn farewell(phases: &HashMap<BeadId, Phase>) -> Vec<String> {
    let named = |wanted: &[Phase]| {
        let mut ids: Vec<_> = phases
            .iter()
            .filter(|(_, phase)| wanted.contains(phase))
            .map(|(id, _)| id.to_string())
            .collect();
        ids.sort();
        Some(ids.join(" ")).filter(|ids| !ids.is_empty())
    };
    let working = named(&[Phase::Working]).into_iter().flat_map(|ids| {
        [
            format!("agents go on for: {ids}"),
            "  to find them: grid-spawn list".into(),
            format!("  to stop them: grid-spawn stop {ids}"),
        ]
    });
    let unfinished = named(&[Phase::Preparing, Phase::Working, Phase::Landing])
        .map(|ids| format!("the next grid-dispatch carries on with: {ids}"));
    working.chain(unfinished).collect()
}

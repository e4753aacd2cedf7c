//! What the dispatcher tells a person at the end.

use std::collections::{BTreeMap, HashMap};

use grid_model::report::{Land, LandOutcome, Pr, PrState};
use grid_model::{BeadId, Job, Severity};

use super::plan::Phase;
use crate::{Hold, Standing};

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Merged,
    Landed,
    Unchanged,
    Failed,
}

/// Where a job has come to rest.
pub(super) struct Outcome {
    ending: Ending,
    severity: Option<Severity>,
    pub(super) words: String,
    advice: Option<String>,
}

impl Outcome {
    pub(super) fn of(job: &Job) -> Self {
        let (land, pr) = (
            job.get::<Land>().ok().flatten().unwrap_or_default(),
            job.get::<Pr>().ok().flatten().unwrap_or_default(),
        );
        let (error, held) = (
            job.error(),
            job.key::<Standing>("standing").filter(|standing| standing.cause.is_some()),
        );
        let cause = held.as_ref().and_then(|held| held.cause);
        let (ending, result) = match (land.outcome, pr.name()) {
            (_, name) if pr.state == PrState::Merged => {
                (Ending::Merged, Some(format!("merged {}", name.unwrap_or_default())))
            }
            _ if cause == Some(Hold::Rejected) => (Ending::Failed, None),
            (LandOutcome::NoChange, _) => (Ending::Unchanged, Some("no change".into())),
            _ if cause == Some(Hold::NoChange) && error.is_none() => (Ending::Unchanged, None),
            (LandOutcome::Failed, _) => (Ending::Failed, None),
            _ if cause.is_some() => (Ending::Failed, None),
            (_, Some(name)) => (Ending::Landed, Some(format!("pull request {name}"))),
            (_, None) => (
                Ending::Landed,
                Some(format!("pushed grid/{}", job.bead().unwrap_or_default().text("id"))),
            ),
        };
        let reason = held.as_ref().and_then(|held| held.reason.as_deref());
        let failure = error.as_ref().map(|error| format!("{} ({})", error.message, error.code));
        // A hold's reason may end in the very words of the failure.
        let shortened = reason.zip(error.as_ref()).and_then(|(reason, error)| {
            reason.strip_suffix(&error.message)?.strip_suffix(", and ")
        });
        let words = result.into_iter().chain(failure).collect::<Vec<String>>().join(", but ");
        let hold = shortened.or(reason).map(|reason| format!("held, as {reason}"));
        let is_failure =
            matches!(cause, Some(Hold::Rounds | Hold::Budget | Hold::Quarantine | Hold::Rejected))
                || ending == Ending::Failed && error.is_none();
        let hint = error.as_ref().and_then(|error| error.hint.clone()).filter(|_| held.is_none());
        let id = job.bead().unwrap_or_default().text("id").to_owned();
        let log = match (&land.verify_log, &error) {
            (Some(log), Some(_)) => format!("{} has verify's output; ", log.display()),
            _ if cause == Some(Hold::Rejected) => String::new(),
            _ => format!("`grid-spawn logs {id}` shows the agent's output; "),
        };
        Self {
            ending,
            severity: error
                .map(|error| error.severity())
                .max(is_failure.then_some(Severity::Failure)),
            words: [words.trim_end().to_owned()]
                .into_iter()
                .filter(|words| !words.is_empty())
                .chain(hold)
                .collect::<Vec<_>>()
                .join("; "),
            advice: hint
                .or(held.and_then(|held| held.next).map(|next| format!("{log}`{next}` goes on"))),
        }
    }
}

/// Each bead's latest outcome. A failure that was mended later leaves no trace.
#[derive(Default)]
pub(super) struct Summary(BTreeMap<BeadId, Outcome>);

impl Summary {
    pub(super) fn add(&mut self, bead: &BeadId, outcome: Outcome) {
        self.0.insert(bead.clone(), outcome);
    }

    /// Whether the bead was last seen to come to less than a pull request.
    pub(super) fn has_fallen_short(&self, bead: &BeadId) -> bool {
        self.0.get(bead).is_some_and(|outcome| outcome.ending != Ending::Landed)
    }

    pub(super) fn worst(&self) -> Option<Severity> {
        self.0.values().filter_map(|outcome| outcome.severity).max()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        if self.0.is_empty() {
            return vec!["no bead has ended in this run; `grid-status` shows what waits".into()];
        }
        let count = |ending| self.0.values().filter(|outcome| outcome.ending == ending).count();
        let [merged, landed, unchanged, failed] =
            [Ending::Merged, Ending::Landed, Ending::Unchanged, Ending::Failed].map(count);
        let merged = if merged > 0 { format!("{merged} merged, ") } else { String::new() };
        let mut lines =
            vec![format!("{merged}{landed} landed, {unchanged} with no change, {failed} failed")];
        for (bead, Outcome { words, advice, .. }) in &self.0 {
            lines.push(format!("  {bead}: {words}"));
            lines.extend(advice.as_ref().map(|advice| format!("    hint: {advice}")));
        }
        lines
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

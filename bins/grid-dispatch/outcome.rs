//! Where a bead has come to rest, in words for a person.

use grid_lifecycle::{BeadState, Claim, EndCause, HoldCause, Next, current_error};
use grid_model::report::{JobError, LandOutcome, Pr};
use grid_model::{Problem, Severity};
use grid_records::Observed;
use grid_station::Station;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Merged,
    Landed,
    Unchanged,
    Failed,
    EndedByPerson,
}

pub(crate) struct Outcome {
    pub(crate) ending: Ending,
    /// What it adds to the exit status.
    pub(crate) severity: Option<Severity>,
    pub(crate) words: String,
    pub(crate) hint: Option<String>,
}

/// The job's error or, if it has none, that of the step which is to be tried again.
pub(crate) fn error_of<'a>(observed: &'a Observed, next: &Next) -> Option<&'a JobError> {
    if next.retry.is_some()
        && let Some(failure) = observed.record.failure(next.action.step()?)
    {
        return Some(&failure.error);
    }
    current_error(&observed.record, &observed.facts)
}

impl Outcome {
    fn new(ending: Ending, words: impl Into<String>) -> Self {
        Self { ending, severity: None, words: words.into(), hint: None }
    }

    pub(crate) fn of_problem(problem: &Problem) -> Self {
        let mut outcome = Self::new(Ending::Failed, "");
        outcome.add_error(&JobError::new("", problem.clone()));
        outcome
    }

    /// Gives nothing for a bead that is under way, or was given back with no harm done.
    pub(crate) fn of(station: &Station, observed: &Observed) -> Option<Self> {
        let record = &observed.record;
        let next = observed.next(station);
        let error = error_of(observed, &next);
        let mut outcome = match (&record.claim, &record.claim_end) {
            (Some(claim), _) => Self::of_landing(observed, claim, error.is_some())?,
            (None, _) if record.failure_to_begin().is_some() => Self::new(Ending::Failed, ""),
            (None, Some(end)) if end.cause == EndCause::Merged => {
                let name = record.pr.as_ref().and_then(Pr::name).unwrap_or_default();
                let mut outcome = Self::new(Ending::Merged, format!("merged {name}").trim_end());
                if let Some(warning) = record.stack.merge_warning() {
                    outcome.add_words(", but ", &warning);
                }
                outcome
            }
            (None, Some(end)) if end.cause != EndCause::Released || record.land.is_some() => {
                return Some(Self::new(Ending::EndedByPerson, &end.reason));
            }
            (None, _) => return None,
        };
        if let Some(error) = error {
            outcome.add_error(error);
        }
        if let Some(BeadState::Held { cause, reason, .. }) = record.claim.as_ref().map(Claim::state)
        {
            if *cause == HoldCause::Blocked {
                // The hold's reason is the agent's question, which the error has just quoted.
                outcome.words.clear();
            }
            outcome.add_hold(*cause, reason, error);
            let command = observed.standing(&next).next.unwrap_or_default();
            outcome.hint =
                Some(format!("{}`{command}` goes on", where_to_look(observed, *cause, error)));
        }
        Some(outcome)
    }

    fn of_landing(observed: &Observed, claim: &Claim, has_error: bool) -> Option<Self> {
        let record = &observed.record;
        let cause = claim.state().hold_cause();
        let is_landed = record.land_outcome() == Some(LandOutcome::Landed)
            || (*claim.state() == BeadState::InReview && !has_error);
        if cause == Some(HoldCause::Rejected) {
            Some(Self::new(Ending::Failed, ""))
        } else if record.land_outcome() == Some(LandOutcome::NoChange) {
            Some(Self::new(Ending::Unchanged, "no change"))
        } else if cause == Some(HoldCause::NoChange) && !has_error {
            Some(Self::new(Ending::Unchanged, ""))
        } else if is_landed && cause.is_none() {
            Some(Self::new(
                Ending::Landed,
                match record.pr.as_ref().and_then(Pr::name) {
                    Some(name) => format!("pull request {name}"),
                    None => format!("pushed {}", observed.place.branch),
                },
            ))
        } else if has_error || cause.is_some() {
            Some(Self::new(Ending::Failed, ""))
        } else {
            None
        }
    }

    fn add_words(&mut self, joint: &str, words: &str) {
        if !self.words.is_empty() {
            self.words += joint;
        }
        self.words += words;
    }

    fn add_error(&mut self, error: &JobError) {
        self.add_words(", but ", &format!("{} ({})", error.message, error.code));
        self.severity = Some(error.severity());
        self.hint.clone_from(&error.hint);
    }

    fn add_hold(&mut self, cause: HoldCause, reason: &str, error: Option<&JobError>) {
        use HoldCause::{Budget, Quarantine, Rejected, Rounds};
        // The reason may end in the very words of the error, which have just been said.
        let repeated = error.map(|error| format!(", and {}", error.message)).unwrap_or_default();
        self.add_words(
            "; ",
            &format!("held, as {}", reason.strip_suffix(&repeated).unwrap_or(reason)),
        );
        let is_unexplained = self.ending == Ending::Failed && error.is_none();
        if is_unexplained || matches!(cause, Rounds | Budget | Quarantine | Rejected) {
            self.severity = self.severity.max(Some(Severity::Failure));
        }
    }
}

fn where_to_look(observed: &Observed, cause: HoldCause, error: Option<&JobError>) -> String {
    let record = &observed.record;
    match (record.land.as_ref().and_then(|land| land.verify_log.as_ref()), error) {
        (Some(log), Some(_)) => format!("{} has verify's output; ", log.display()),
        _ if cause == HoldCause::Rejected => String::new(),
        _ if cause == HoldCause::SessionClosed => {
            format!("`grid-land {}` lands its work all the same; ", record.id)
        }
        _ => format!("`grid-spawn logs {}` shows the agent's output; ", record.id),
    }
}

//! What a session bead's metadata says about the session's job.

use std::collections::BTreeMap;

use grid_model::report::{Exit, ExitOutcome, Land, Pr, Reap, Session, Worktree, word};
use grid_model::{Bead, Job, Problem};

use crate::change::shortened_value;
use crate::state::{self, CLOSED};

/// The metadata that the job gives the session bead. A key that is left out keeps its value.
pub(crate) fn from_job(bead: &Bead, job: &Job) -> Result<BTreeMap<String, String>, Problem> {
    let mut metadata = Metadata::default();
    if let Some(attempt) = AttemptReport::of(job)? {
        // Jobs arrive in any order, and an old one must not undo a newer.
        if attempt.is_older_than(bead) {
            return Ok(BTreeMap::new());
        }
        if attempt.is_newer_than(bead) {
            metadata.set_attempt(bead, attempt)?;
        }
    }
    if let Some(worktree) = job.get::<Worktree>()? {
        metadata.set("worktree", &worktree.path.to_string_lossy());
        metadata.set("branch", &worktree.branch);
    }
    if let Some(land) = job.get::<Land>()? {
        metadata.set("land_outcome", &word(land.outcome));
        metadata.set_or_clear("head", land.head);
    }
    if let Some(pr) = job.get::<Pr>()? {
        metadata.set_or_clear("pr_number", pr.number);
        metadata.set_or_clear("pr_url", pr.url);
        metadata.set("pr_state", &word(pr.state));
    }
    if let Some(reap) = job.get::<Reap>()? {
        metadata.set("reap_outcome", &word(reap.outcome));
    }
    let error = job.error().unwrap_or_default();
    metadata.set("error_code", &error.code);
    metadata.set("error_message", &error.message);
    Ok(metadata.0)
}

/// What a job says about its latest attempt.
struct AttemptReport {
    id: String,
    epoch: u32,
    started_at: Option<String>,
    exit: Option<Exit>,
}

impl AttemptReport {
    fn of(job: &Job) -> Result<Option<Self>, Problem> {
        let Some(Session { attempt_id: Some(id), epoch, started_at, .. }) = job.get()? else {
            return Ok(None);
        };
        Ok(Some(Self {
            id: id.to_string(),
            epoch: epoch.unwrap_or(1),
            started_at: started_at.map(|at| format!("{at:.3}")),
            exit: job.get()?,
        }))
    }

    /// Whether the bead has a later attempt, or the end of this one while the job does not.
    fn is_older_than(&self, bead: &Bead) -> bool {
        let has_later_attempt =
            bead.meta("runtime_epoch").parse().is_ok_and(|epoch: u32| epoch > self.epoch);
        has_later_attempt || (self.exit.is_none() && self.has_ended_in(bead))
    }

    /// Whether the bead lacks this attempt, or lacks its end while the job has it.
    fn is_newer_than(&self, bead: &Bead) -> bool {
        bead.meta("attempt_id") != self.id || (self.exit.is_some() && !self.has_ended_in(bead))
    }

    fn has_ended_in(&self, bead: &Bead) -> bool {
        bead.meta("attempt_id") == self.id && !bead.meta("exit_outcome").is_empty()
    }
}

#[derive(Default)]
struct Metadata(BTreeMap<String, String>);

impl Metadata {
    fn set(&mut self, key: &str, value: &str) {
        self.0.insert(key.into(), shortened_value(value));
    }

    fn set_or_clear(&mut self, key: &str, value: Option<impl ToString>) {
        self.set(key, &value.map(|value| value.to_string()).unwrap_or_default());
    }

    fn set_attempt(&mut self, bead: &Bead, attempt: AttemptReport) -> Result<(), Problem> {
        if bead.meta("state") != CLOSED {
            let state = if attempt.exit.is_some() { "asleep" } else { "active" };
            state::check_path(bead.meta("state"), state)?;
            self.set("state", state);
        }
        self.set("attempt_id", &attempt.id);
        self.set("runtime_epoch", &attempt.epoch.to_string());
        if bead.meta("started_at").is_empty() {
            self.set_or_clear("started_at", attempt.started_at);
        }
        // These were about the attempt before.
        self.set("land_outcome", "");
        self.set("reap_outcome", "");

        self.set_or_clear("exit_outcome", attempt.exit.as_ref().map(|exit| word(exit.outcome)));
        let exit = attempt.exit.unwrap_or_default();
        self.set("exit_class", &word(exit.class));
        self.set_or_clear("exit_code", exit.code);
        self.set_or_clear("exit_signal", exit.signal);
        match exit.outcome {
            ExitOutcome::Succeeded => {
                self.set("crash_count", "0");
                self.set("crash_reason", "");
            }
            ExitOutcome::Failed | ExitOutcome::Lost => {
                let earlier_crashes: u64 = bead.meta("crash_count").parse().unwrap_or(0);
                self.set("crash_count", &(earlier_crashes + 1).to_string());
                self.set_or_clear("crash_reason", exit.reason);
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::change::Change;

    /// The session bead after these jobs, each given as its epoch and its outcome if it has one.
    fn after(jobs: &[(u32, Option<&str>)]) -> Bead {
        let mut bead = Bead::named("a-s1");
        bead.set("metadata", json!({ "state": "start_pending" }));
        for (epoch, outcome) in jobs {
            let session =
                json!({ "id": "a-s1", "attempt_id": format!("{epoch:026}"), "epoch": epoch });
            let exit = outcome.map(|outcome| json!({ "outcome": outcome }));
            let job = Job::parse(
                &json!({ "bead": { "id": "a-1" }, "session": session, "exit": exit }).to_string(),
            );
            let metadata = from_job(&bead, &job.unwrap()).unwrap();
            bead = Change { metadata, ..Change::default() }.apply(&bead);
        }
        bead
    }

    #[test]
    fn a_crash_is_counted_once_however_often_it_is_told() {
        let bead =
            after(&[(1, None), (1, Some("failed")), (1, Some("failed")), (2, Some("failed"))]);
        assert_eq!((bead.meta("state"), bead.meta("crash_count")), ("asleep", "2"));
    }

    #[test]
    fn a_restart_keeps_the_count_and_a_clean_exit_clears_it() {
        let restarted = after(&[(1, Some("failed")), (2, None)]);
        assert_eq!((restarted.meta("state"), restarted.meta("crash_count")), ("active", "1"));
        assert_eq!(after(&[(1, Some("failed")), (2, Some("succeeded"))]).meta("crash_count"), "0");
    }

    #[test]
    fn a_late_record_undoes_nothing() {
        let bead = after(&[(2, Some("succeeded")), (2, None), (1, Some("failed"))]);
        assert_eq!((bead.meta("state"), bead.meta("exit_outcome")), ("asleep", "succeeded"));
    }
}

//! Session beads: each tells the story of one agent's engagement with one work bead.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use grid_model::report::{Exit, ExitOutcome, Land, Pr, Reap, Session, Worktree, word};
use grid_model::{Bead, BeadId, Code, Job, Problem, text};
use jiff::{SignedDuration, Timestamp};

use crate::state::{self, CLOSE, CREATE};
use crate::{Change, Draft, Ledger, now};

const MAX_VALUE_BYTES: usize = 1000;

/// Why a bead is closed. The reason that goes with it is only for people to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseCause {
    /// The bead's change is in the base branch.
    Merged,
    Other,
}

impl Ledger<'_> {
    pub(crate) fn mint(&self, session: &BeadId, work: &Bead) -> Result<()> {
        let metadata = [
            ("state", CREATE.apply("")?),
            ("rig", self.owner(work)?),
            ("work_bead", work.text("id")),
            ("station", &self.station.id()?),
        ];
        let draft = Draft {
            title: text::head(
                &format!("Session for {}: {}", work.text("id"), work.text("title")),
                200,
            )
            .into(),
            issue_type: "session".into(),
            priority: 4,
            metadata: metadata
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
            ..Draft::default()
        };
        let mut bead = draft.into_bead(session);
        // This keeps it out of the user's own `bd ready`.
        bead.set(
            "defer_until",
            format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(24 * 3650)),
        );
        self.insert(&bead)
    }

    /// Brings a session bead up to date with its job, and with what has been decided about it.
    pub fn record(&self, session: &BeadId, job: &Job, decided: &[(&str, String)]) -> Result<Bead> {
        self.edit(session, |bead| {
            ensure_session(bead)?;
            if bead.meta("work_bead") != job.id()?.as_str() {
                bail!(
                    Code::NotOurClaim
                        .error(format!("{session} is the session of {}", bead.meta("work_bead")))
                );
            }
            let mut metadata = story(bead, job)?;
            for (key, value) in decided.iter().filter(|_| bead.meta("state") != CLOSE.to) {
                if *key == "state" {
                    state::check_path(bead.meta("state"), value)?;
                }
                metadata.insert(key.to_string(), text::head(value, MAX_VALUE_BYTES).into());
            }
            metadata.retain(|key, value| bead.meta(key) != value);
            Ok(Change { metadata, ..Change::default() })
        })
    }

    /// Closes a bead, and with it the session that this station has for it.
    pub fn close(&self, id: &BeadId, reason: &str, cause: CloseCause) -> Result<Bead> {
        let bead = self.require(id)?;
        match self.session_of(&bead)? {
            _ if bead.issue_type() == "session" => self.close_session(id, None, reason, cause)?,
            Some(session) => self.close_session(&session, Some(id), reason, cause)?,
            None => self.shut(&[id], reason)?,
        }
        self.require(id)
    }

    /// Closes a session whose work is not done.
    pub fn void(&self, session: &BeadId, reason: &str) -> Result<()> {
        self.close_session(session, None, reason, CloseCause::Other)
    }

    /// Closes a session bead, and `done` if its work is. One that was never made, or was deleted,
    /// needs no closing.
    fn close_session(
        &self,
        session: &BeadId,
        done: Option<&BeadId>,
        reason: &str,
        cause: CloseCause,
    ) -> Result<()> {
        let found = self.get(session)?;
        found.iter().try_for_each(ensure_session)?;
        let ids: Vec<_> = done.into_iter().chain(found.as_ref().map(|_| session)).collect();
        self.shut(&ids, reason)?;
        let metadata = [
            ("state", CLOSE.to),
            ("closed_at", &now()),
            ("disposition", if done.is_some() { "done" } else { "voided" }),
            ("state_reason", text::head(reason, MAX_VALUE_BYTES)),
        ];
        let merged = (cause == CloseCause::Merged).then_some(("pr_state", "merged"));
        let metadata = metadata
            .into_iter()
            .chain(merged)
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        if found.is_some_and(|bead| bead.meta("state") != CLOSE.to) {
            self.edit(session, |_| Ok(Change { metadata, ..Change::default() }))?;
        }
        Ok(())
    }
}

pub(crate) fn ensure_session(bead: &Bead) -> Result<(), Problem> {
    if bead.issue_type() == "session" {
        return Ok(());
    }
    Err(Code::NoSession.error(format!("{} is not a session bead", bead.text("id"))))
}

/// The metadata that a session bead should have, given what its job says.
fn story(bead: &Bead, job: &Job) -> Result<BTreeMap<String, String>, Problem> {
    let mut story = BTreeMap::new();
    let mut tell = |key: &str, value: &str| {
        story.insert(key.to_owned(), text::head(value, MAX_VALUE_BYTES).to_owned())
    };
    let shown = |number: Option<i32>| number.map(|number| number.to_string()).unwrap_or_default();

    if let Some(Session { attempt_id: Some(attempt), epoch, started_at, .. }) = job.get()? {
        let (attempt, epoch, exit) = (attempt.to_string(), epoch.unwrap_or(1), job.get::<Exit>()?);
        let is_new = bead.meta("attempt_id") != attempt;
        let was_over = !is_new && !bead.meta("exit_outcome").is_empty();
        // Records arrive in any order, and an old one must not undo a newer.
        if bead.meta("runtime_epoch").parse().is_ok_and(|known: u32| known > epoch)
            || was_over && exit.is_none()
        {
            return Ok(BTreeMap::new());
        }
        if is_new || !was_over && exit.is_some() {
            let state = if exit.is_some() { "asleep" } else { "active" };
            if bead.meta("state") != CLOSE.to {
                state::check_path(bead.meta("state"), state)?;
                tell("state", state);
            }
            tell("attempt_id", &attempt);
            tell("runtime_epoch", &epoch.to_string());
            if bead.meta("started_at").is_empty() {
                tell("started_at", &started_at.map(|at| format!("{at:.3}")).unwrap_or_default());
            }
            tell("exit_outcome", &exit.as_ref().map(|exit| word(exit.outcome)).unwrap_or_default());
            let exit = exit.unwrap_or_default();
            tell("exit_class", &word(exit.class));
            tell("exit_code", &shown(exit.code));
            tell("exit_signal", &shown(exit.signal));
            tell("land_outcome", "");
            tell("reap_outcome", "");
            if exit.outcome == ExitOutcome::Succeeded {
                tell("crash_count", "0");
                tell("crash_reason", "");
            } else if matches!(exit.outcome, ExitOutcome::Failed | ExitOutcome::Lost) {
                tell(
                    "crash_count",
                    &(bead.meta("crash_count").parse().unwrap_or(0u64) + 1).to_string(),
                );
                tell("crash_reason", exit.reason.as_deref().unwrap_or(""));
            }
        }
    }
    if let Some(worktree) = job.get::<Worktree>()? {
        tell("worktree", &worktree.path.to_string_lossy());
        tell("branch", &worktree.branch);
    }
    if let Some(land) = job.get::<Land>()? {
        tell("land_outcome", &word(land.outcome));
        tell("head", land.head.as_deref().unwrap_or(""));
    }
    if let Some(pr) = job.get::<Pr>()? {
        tell("pr_number", &pr.number.map(|number| number.to_string()).unwrap_or_default());
        tell("pr_url", pr.url.as_deref().unwrap_or(""));
        tell("pr_state", &word(pr.state));
    }
    if let Some(reap) = job.get::<Reap>()? {
        tell("reap_outcome", &word(reap.outcome));
    }
    let error = job.error().unwrap_or_default();
    tell("error_code", &error.code);
    tell("error_message", &error.message);
    Ok(story)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
            bead = Change { metadata: story(&bead, &job.unwrap()).unwrap(), ..Change::default() }
                .apply(&bead);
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

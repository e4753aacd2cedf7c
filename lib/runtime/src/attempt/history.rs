//! An attempt's files as records: the job's `session`, and entries for the trajectory.

use anyhow::Result;
use grid_model::report::{Exit, ExitOutcome, Nullable, Session, Worktree};
use grid_model::{BeadId, text, time};
use grid_trajectory::{About, Effect, Entry, Kind, Topic};
use serde_json::{Value, json};

use super::batch_job::BatchJob;
use super::files::Attempt;
use super::layout::Halt;

pub fn session_started(bead: &BeadId, session: &BeadId, title: &str) -> Entry {
    let payload = json!({ "title": text::head(title, 500) });
    Entry::new(Kind::SessionStarted, session, &About::session(bead, session), payload)
}

pub fn provisioned(about: &About, worktree: &Worktree) -> Entry {
    let Worktree { id, path, branch, base, base_sha, .. } = worktree;
    let payload =
        json!({ "id": id, "path": path, "branch": branch, "base": base, "base_sha": base_sha });
    let about = About { attempt: None, ..about.clone() };
    Entry::new(Kind::WorktreeProvisioned, id, &about, payload).opens(Topic::Worktree, id)
}

/// Whether nobody saw how the agent ended.
fn is_unseen(exit: &Exit) -> bool {
    exit.inferred || exit.outcome == ExitOutcome::Unknown
}

impl Attempt {
    /// The job's `session`.
    pub fn record(&self) -> Session {
        let plan = &self.plan;
        let started = self.started();
        let started = started.as_ref();
        let mut session = Session {
            attempt_id: Some(plan.attempt),
            epoch: Some(plan.epoch),
            provider: Some(plan.provider),
            pid: started.map(|started| started.pid).into(),
            pgid: started.map(|started| started.pid).into(),
            supervisor_pid: started.map(|started| started.supervisor.pid).into(),
            agent: Some(plan.agent),
            mode: Some(plan.mode),
            slot: started.and_then(|started| started.slot).into(),
            resumed: Some(started.is_some_and(|started| started.is_resumed)),
            started_at: Some(plan.began.at),
            parent: plan.parent.clone(),
            no_hooks: plan.no_hooks_reason.clone(),
            sandboxed: Some(self.is_sandboxed()),
            ..Session::named(plan.session.clone())
        };
        if let Some(guest) = &plan.guest {
            session.pid = Nullable::Value(guest.process.pid);
            session.pgid = Nullable::Null;
        }
        if let Some(job) = BatchJob::of(self) {
            session.job_id = job.id().into();
            session.host = job.host().into();
        }
        session
    }

    pub fn about(&self) -> About {
        About { attempt: Some(self.id()), ..About::session(self.bead(), self.session()) }
    }

    /// All that the attempt's files say so far. The entries are the same whoever appends them.
    pub fn history(&self) -> Result<Vec<Entry>> {
        let exit = self.exit()?;
        let has_started = self.started().is_some();
        if exit.is_none() && !has_started && !self.is_batch_job() {
            return Ok(Vec::new());
        }
        let began = self.plan.began.at;
        let spawned = Effect::keyed("spawn", &self.about(), self.id()).done(json!({})).at(began);
        let mut entries =
            vec![session_started(self.bead(), self.session(), self.title()).at(began)];
        if has_started {
            entries.extend([spawned, self.process_started()]);
        } else if self.is_batch_job() {
            entries.push(spawned);
        } else {
            let basis = "a supervisor took the attempt, and left no word of its agent";
            entries.extend([spawned.inferred(basis), self.process_started().inferred(basis)]);
        }
        if let Some(exit) = exit {
            let at = exit.ended_at.unwrap_or(began);
            entries.extend(self.end_entries(&exit)?.into_iter().map(|entry| entry.at(at)));
        }
        Ok(entries)
    }

    /// What shows that an attempt with no recorded exit is over.
    pub fn proof_of_end(&self) -> &'static str {
        if self.is_batch_job() {
            "Slurm has finished with its job"
        } else {
            "its lock is free, and no process carries its token"
        }
    }

    fn entry(&self, kind: Kind, payload: Value) -> Entry {
        Entry::new(kind, self.id(), &self.about(), payload)
    }

    fn process_started(&self) -> Entry {
        let mut payload = json!(Session { attempt_id: None, epoch: None, ..self.record() });
        // The entry itself names the session and the attempt.
        if let Some(fields) = payload.as_object_mut() {
            fields.shift_remove("id");
        }
        payload["epoch"] = self.epoch().into();
        self.entry(Kind::ProcessStarted, payload)
            .closes(Topic::Held, self.bead())
            .at(self.started_at())
    }

    fn end_entries(&self, exit: &Exit) -> Result<Vec<Entry>> {
        let Exit { code, signal, ended_by, .. } = exit;
        let mut entries = Vec::new();
        if !is_unseen(exit) && (code.is_some() || signal.is_some()) {
            let payload = json!({ "code": code, "signal": signal, "ended_by": ended_by });
            entries.push(self.entry(Kind::ProcessExited, payload));
        }
        if let Some(usage) = exit.usage {
            entries.push(self.entry(Kind::Usage, json!(usage)));
        }
        entries.push(self.terminal_entry(exit)?.closes(Topic::Stall, self.id()));
        Ok(entries)
    }

    fn terminal_entry(&self, exit: &Exit) -> Result<Entry> {
        let with_outcome = |outcome| self.terminal_payload(&Exit { outcome, ..exit.clone() });
        if let Some(Halt::SessionClosed { basis }) = self.halted()?
            && (is_unseen(exit) || exit.outcome == ExitOutcome::Cancelled)
        {
            let mut payload = with_outcome(ExitOutcome::Cancelled);
            payload["reason"] = "its session was closed".into();
            return Ok(self.entry(Kind::Terminal, payload).reconstructed(basis));
        }
        let unknown = || self.entry(Kind::Terminal, with_outcome(ExitOutcome::Unknown));
        Ok(if self.plan.guest.is_some() {
            // A guest has no worktree of grid's, so there is nothing to settle.
            unknown().inferred("its owner has ended")
        } else if is_unseen(exit) {
            // The agent may have finished its work. A later settlement says what a probe finds.
            unknown().inferred(self.proof_of_end()).opens(Topic::Unknown, self.id())
        } else {
            self.entry(Kind::Terminal, self.terminal_payload(exit))
        })
    }

    fn terminal_payload(&self, exit: &Exit) -> Value {
        let duration_ms = match exit.ended_at {
            Some(at) if !exit.inferred => {
                Some(time::since(self.started_at(), at).as_millis() as u64)
            }
            _ => None,
        };
        let mut payload = json!({
            "outcome": exit.outcome,
            "class": exit.class,
            "code": exit.code,
            "signal": exit.signal,
            "reason": exit.reason,
            "epoch": self.epoch(),
            "duration_ms": duration_ms,
            "output_head": exit.output_head,
        });
        if let Some(eviction) = exit.eviction {
            payload["eviction"] = json!(eviction);
        }
        payload
    }
}

//! Taking what supervisors wrote to plain files into the trajectory.

use anyhow::Result;
use grid_model::report::{Exit, ExitOutcome, Worktree};
use grid_model::{BeadId, time};
use grid_trajectory::{About, Effect, Entry, Kind, Topic};
use serde_json::json;

use crate::{Attempt, Halt};

pub fn session_started(bead: &BeadId, session: &BeadId, title: &str) -> Entry {
    let payload = json!({ "title": grid_model::text::head(title, 500) });
    Entry::new(Kind::SessionStarted, session, &About::session(bead, session), payload)
}

pub fn provisioned(about: &About, worktree: &Worktree) -> Entry {
    let Worktree { id, path, branch, base, base_sha, .. } = worktree;
    let payload =
        json!({ "id": id, "path": path, "branch": branch, "base": base, "base_sha": base_sha });
    let about = About { attempt: None, ..about.clone() };
    Entry::new(Kind::WorktreeProvisioned, id, &about, payload).opens(Topic::Worktree, id)
}

impl Attempt {
    pub fn about(&self) -> About {
        About { attempt: Some(self.id()), ..About::session(self.bead(), self.session()) }
    }

    /// All that its files say so far, as records. Whoever appends them, they are the same.
    pub fn history(&self) -> Result<Vec<Entry>> {
        let (plan, about) = (&self.plan, self.about());
        let (exit, started) = (self.exit()?, self.started());
        if exit.is_none() && started.is_none() && self.job().is_none() {
            return Ok(Vec::new());
        }
        let mut payload = json!(self.record());
        if let Some(fields) = payload.as_object_mut() {
            fields.retain(|key, _| !["id", "attempt_id", "epoch"].contains(&key.as_str()));
        }
        payload["epoch"] = plan.epoch.into();
        let spawned =
            Effect::keyed("spawn", &about, plan.attempt).done(json!({})).at(plan.began.at);
        let running = Entry::new(Kind::ProcessStarted, plan.attempt, &about, payload)
            .closes(Topic::Held, self.bead())
            .at(self.started_at());
        let mut entries =
            vec![session_started(self.bead(), self.session(), &plan.title).at(plan.began.at)];
        match (started, self.job()) {
            (Some(_), _) => entries.extend([spawned, running]),
            (None, Some(_)) => entries.push(spawned),
            (None, None) => entries.extend([spawned, running].map(|entry| {
                entry.inferred("a supervisor took the attempt, and left no word of its agent")
            })),
        }
        if let Some(exit) = exit {
            let at = exit.ended_at.unwrap_or(plan.began.at);
            entries.extend(self.ending(&exit)?.into_iter().map(|entry| entry.at(at)));
        }
        Ok(entries)
    }

    /// What shows that an attempt with no recorded exit is over.
    pub fn proof_of_end(&self) -> &'static str {
        match self.job() {
            Some(_) => "Slurm has finished with its job",
            None => "its lock is free, and no process carries its token",
        }
    }

    fn ending(&self, exit: &Exit) -> Result<Vec<Entry>> {
        let (plan, about) = (&self.plan, self.about());
        let entry = |kind, payload| Entry::new(kind, plan.attempt, &about, payload);
        let Exit { outcome, class, code, signal, ended_by, reason, output_head, .. } = exit;
        let lasted =
            exit.ended_at.filter(|_| !exit.inferred).map(|at| time::since(self.started_at(), at));
        let mut payload = json!({
            "outcome": outcome, "class": class, "code": code, "signal": signal, "reason": reason,
            "epoch": plan.epoch, "duration_ms": lasted.map(|time| time.as_millis() as u64),
            "output_head": output_head,
        });
        if let Some(eviction) = exit.eviction {
            payload["eviction"] = json!(eviction);
        }
        let is_unknown = exit.inferred || *outcome == ExitOutcome::Unknown;
        let terminal = match self.halted()? {
            Some(Halt::SessionClosed { basis })
                if is_unknown || *outcome == ExitOutcome::Cancelled =>
            {
                payload["outcome"] = json!(ExitOutcome::Cancelled);
                payload["reason"] = "its session was closed".into();
                entry(Kind::Terminal, payload).reconstructed(basis)
            }
            // It has no worktree of grid's, so there is nothing to settle.
            _ if plan.guest.is_some() => {
                payload["outcome"] = json!(ExitOutcome::Unknown);
                entry(Kind::Terminal, payload).inferred("its owner has ended")
            }
            // The agent may have finished its work. A settlement says what a probe finds.
            _ if is_unknown => {
                payload["outcome"] = json!(ExitOutcome::Unknown);
                entry(Kind::Terminal, payload)
                    .inferred(self.proof_of_end())
                    .opens(Topic::Unknown, plan.attempt)
            }
            _ => entry(Kind::Terminal, payload),
        };
        let exited = json!({ "code": code, "signal": signal, "ended_by": ended_by });
        let exited =
            (!is_unknown && code.or(*signal).is_some()).then(|| entry(Kind::ProcessExited, exited));
        let usage = exit.usage.map(|usage| entry(Kind::Usage, json!(usage)));
        Ok(exited
            .into_iter()
            .chain(usage)
            .chain([terminal.closes(Topic::Stall, plan.attempt)])
            .collect())
    }
}

//! Telling what a person has done to a claimed bead from what its agent has.
//!
//! A bead does not say who changed it, so a change is a person's unless there is evidence that an
//! agent made it. An agent's `grid-beadw` signs the bead's metadata, and its `bd` writes a line into
//! bd's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::{Bead, BeadId, derived_name, time};
use grid_station::AGENT_ACTOR_PREFIX;
use grid_sys::store;
use jiff::Timestamp;
use serde::Deserialize;

use crate::change::Change;
use crate::ledger::Ledger;
use crate::store::ACTOR;

/// The metadata key with the signature of a status that an agent set through `grid-beadw`.
const SIGNATURE_KEY: &str = "grid_agent_status";
/// The metadata key that names the last entry of the audit log which grid has undone.
const UNDONE_KEY: &str = "grid_undone_entry";

const AUDIT_LOG: &str = "interactions.jsonl";
/// bd writes its audit log after its database. An entry is waited for until the change is this old.
const AUDIT_DELAY: Duration = Duration::from_secs(2);

/// A change from outside that ends the work on a bead.
#[derive(Clone, Debug, PartialEq)]
pub enum Intervention {
    Closed {
        reason: String,
    },
    /// It has a status such as `blocked` or `deferred`.
    SetAside {
        status: String,
    },
    /// It is someone else's, or nobody's.
    Reassigned,
    Deleted,
}

impl Intervention {
    /// What has happened to a bead, whoever did it. `None` stands for a bead that is gone.
    pub fn seen_in(bead: Option<&Bead>) -> Option<Self> {
        let Some(bead) = bead else { return Some(Self::Deleted) };
        match bead.text("status") {
            "closed" => Some(Self::Closed { reason: bead.text("close_reason").into() }),
            status @ ("blocked" | "deferred") => Some(Self::SetAside { status: status.into() }),
            _ if !["", ACTOR].contains(&bead.text("assignee")) => Some(Self::Reassigned),
            _ => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Closed { reason } if reason.is_empty() => "its bead was closed".into(),
            Self::Closed { reason } => format!("its bead was closed: {reason}"),
            Self::SetAside { status } => format!("its bead was {status}"),
            Self::Reassigned => "its bead is no longer this station's".into(),
            Self::Deleted => "its bead was deleted".into(),
        }
    }
}

#[derive(Deserialize)]
struct AuditEntry {
    id: String,
    issue_id: String,
    created_at: Timestamp,
    #[serde(default)]
    actor: String,
    extra: FieldChange,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldChange {
    field: String,
    old_value: String,
    new_value: String,
    reason: String,
}

impl Ledger<'_> {
    /// What a person has done to a bead that this station claimed at `claimed_at`, if anything.
    pub fn intervention(
        &self,
        bead: Option<&Bead>,
        claimed_at: Timestamp,
    ) -> Result<Option<Intervention>> {
        let (Some(bead), Some(seen)) = (bead, Intervention::seen_in(bead)) else {
            return Ok(Intervention::seen_in(bead));
        };
        let is_agents = if seen == Intervention::Reassigned {
            self.is_logged_as_agents(bead, "assignee", claimed_at)?
        } else {
            is_signed(bead) || self.is_logged_as_agents(bead, "status", claimed_at)?
        };
        Ok(if is_agents { None } else { Some(seen) })
    }

    /// Puts a bead back in progress after its agent changed its status, since it is not done until
    /// its change is merged. The caller has found no [intervention](Self::intervention).
    pub fn hold_open(&self, id: &BeadId, session: &BeadId) -> Result<Bead> {
        self.modify(id, |bead| {
            let mut change = Change::default();
            if matches!(bead.text("status"), "closed" | "open" | "blocked" | "deferred")
                && self.is_held_for(bead, session)?
            {
                change.status = Some("in_progress".into());
                // The same evidence must not explain a later change by a person.
                if !bead.meta(SIGNATURE_KEY).is_empty() {
                    change.unset_metadata.push(SIGNATURE_KEY.into());
                }
                if let Some(entry) = self.audit_entries(bead, "status")?.pop() {
                    change.metadata.insert(UNDONE_KEY.into(), entry.id);
                }
            }
            Ok(change)
        })
    }

    /// Whether this tool was run by the bead's own agent.
    pub fn is_run_by_agent_of(&self, bead: &str) -> bool {
        self.station.env.get("GRID_BEAD_ID").is_some_and(|own| own == bead)
    }

    /// Adds the signature to a change of status that the bead's own agent is making.
    pub(crate) fn sign_if_agents(&self, seen: &Bead, change: &mut Change) {
        if let Some(status) = change.status.clone() {
            self.sign(seen, &status, "", change);
        }
    }

    /// The change that goes before a close. It is empty unless the bead's own agent is closing.
    pub(crate) fn signature_for_close(&self, seen: &Bead, reason: &str) -> Change {
        let mut change = Change::default();
        self.sign(seen, "closed", reason, &mut change);
        change
    }

    fn sign(&self, seen: &Bead, status: &str, reason: &str, change: &mut Change) {
        // An agent cannot overrule a person who has closed or blocked the bead already.
        let was_its_own = Intervention::seen_in(Some(seen)).is_none() || is_signed(seen);
        if self.is_run_by_agent_of(seen.text("id")) && seen.text("status") != status && was_its_own
        {
            change.metadata.insert(SIGNATURE_KEY.into(), signature(status, reason));
        }
    }

    /// Whether bd's audit log shows that an agent gave the field the value that it has now.
    fn is_logged_as_agents(&self, bead: &Bead, field: &str, claimed_at: Timestamp) -> Result<bool> {
        let is_current = |entry: &AuditEntry| {
            let FieldChange { new_value, reason, .. } = &entry.extra;
            entry.id != bead.meta(UNDONE_KEY)
                && new_value == bead.text(field)
                // A second `bd close` replaces the reason, and logs nothing.
                && (reason.is_empty() || reason == bead.text("close_reason"))
        };
        let age =
            bead.time("updated_at").map_or(AUDIT_DELAY, |at| time::since(at, Timestamp::now()));
        let deadline = Instant::now() + AUDIT_DELAY.saturating_sub(age);
        loop {
            let mut entries = self.audit_entries(bead, field)?;
            entries.retain(|entry| entry.created_at >= claimed_at);
            if entries.last().is_some_and(is_current) {
                return Ok(are_last_changes_agents(&entries));
            }
            if self.station.bd_workspace().is_none() || Instant::now() >= deadline {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// The changes of a bead's field in bd's audit log, oldest first.
    fn audit_entries(&self, bead: &Bead, field: &str) -> Result<Vec<AuditEntry>> {
        let mut entries = Vec::new();
        let Some(workspace) = self.station.bd_workspace() else { return Ok(entries) };
        let path = workspace.join(AUDIT_LOG);
        let Some(log) = store::found(File::open(&path), &path)? else { return Ok(entries) };
        for line in BufReader::new(log).split(b'\n') {
            // The log has other kinds of entry too.
            if let Ok(entry) = serde_json::from_slice::<AuditEntry>(&line?)
                && entry.issue_id == bead.text("id")
                && entry.extra.field == field
            {
                entries.push(entry);
            }
        }
        // git may have merged the log out of order.
        entries.sort_by_key(|entry| entry.created_at);
        Ok(entries)
    }
}

/// Whether an agent made each change since the bead was last in progress. One that closes a bead which
/// a person has blocked does not overrule that person.
fn are_last_changes_agents(entries: &[AuditEntry]) -> bool {
    let Some((last, earlier)) = entries.split_last() else { return false };
    let before = &*last.extra.old_value;
    if !last.actor.starts_with(AGENT_ACTOR_PREFIX) {
        return false;
    }
    if !matches!(before, "closed" | "blocked" | "deferred") {
        return true;
    }
    earlier.last().is_some_and(|entry| entry.extra.new_value == before)
        && are_last_changes_agents(earlier)
}

fn signature(status: &str, reason: &str) -> String {
    format!("{status}-{}", derived_name(&[reason], 8))
}

fn is_signed(bead: &Bead) -> bool {
    bead.meta(SIGNATURE_KEY) == signature(bead.text("status"), bead.text("close_reason"))
}

//! Parents and their children, and the beads that agents file.

use std::collections::HashSet;

use anyhow::Result;
use grid_model::{Bead, BeadId};
use grid_station::AGENT_ACTOR_PREFIX;

use crate::ledger::Ledger;

/// The label with which a person says that a bead which an agent filed is work.
const ACCEPTED: &str = "accepted";
/// The metadata key that names the bead whose agent filed this one through `grid-beadw`.
pub(crate) const FILED_BY_KEY: &str = "grid_filed_by";

/// Why a bead that an agent filed is no work yet. Agents file their own steps, and their ideas.
pub(crate) fn awaits_acceptance(bead: &Bead) -> Option<String> {
    let filer = bead.text("created_by").strip_prefix(AGENT_ACTOR_PREFIX);
    let filer = filer.unwrap_or(bead.meta(FILED_BY_KEY));
    if filer.is_empty() || bead.labels().any(|label| label.eq_ignore_ascii_case(ACCEPTED)) {
        return None;
    }
    let id = bead.text("id");
    Some(format!(
        "the agent of {filer} filed it; `grid-beadw update {id} --add-label {ACCEPTED}` makes it work"
    ))
}

impl Ledger<'_> {
    /// The ids of the beads that have a child which is still to be done.
    pub fn unfinished_parents(&self) -> Result<HashSet<String>> {
        let mut children = self.store.unfinished_children()?;
        children.retain(|child| awaits_acceptance(child).is_none());
        Ok(children.iter().flat_map(Bead::parents).map(String::from).collect())
    }

    /// Closes each ancestor of a merged bead that nobody works on, and that has no other child left.
    pub fn close_finished_parents(&self, merged: &Bead) -> Result<()> {
        let mut finished = vec![merged.clone()];
        while let Some(child) = finished.pop() {
            for parent in self.get_all(&child.parents().collect::<Vec<_>>())? {
                let is_idle = parent.text("status") == "open" && parent.text("assignee").is_empty();
                if !is_idle || self.ensure_owned(&parent).is_err() {
                    continue;
                }
                let is_left = |other: &Bead| {
                    !other.is_closed()
                        && other.text("id") != child.text("id")
                        && awaits_acceptance(other).is_none()
                };
                if !self.store.children(parent.text("id"))?.iter().any(is_left) {
                    let id: BeadId = parent.id()?;
                    self.shut(&[&id], &format!("its last child, {}, is done", child.text("id")))?;
                    finished.push(parent);
                }
            }
        }
        Ok(())
    }
}

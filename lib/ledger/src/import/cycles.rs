//! Refusing the lines of an import, or an update, that would wait for each other, and so never start.

use std::collections::HashMap;

use anyhow::{Result, bail};
use grid_model::cycle::{describe_cycle, find_cycle};
use grid_model::{Bead, Code};

use super::merge::Merge;
use super::{BeadsById, ImportedLine, bad_input, is_copy};
use crate::ledger::Ledger;

fn awaited_by(bead: &Bead) -> Vec<String> {
    if bead.is_closed() {
        return Vec::new();
    }
    bead.dependencies().filter(|edge| edge.can_hold_back()).map(|edge| edge.on.into()).collect()
}

impl Ledger<'_> {
    /// A copy of a ledger is taken as it is, since refusing a part of it would lose beads.
    pub(super) fn refuse_cycles(
        &self,
        lines: &mut [ImportedLine],
        stored: &BeadsById,
    ) -> Result<()> {
        let mut edges: HashMap<String, Vec<String>> = HashMap::new();
        let mut typed = HashMap::new();
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_refused()) {
            let awaited = match stored.get(line.id()) {
                Some(stored) => awaited_by(&Merge::of(&line.bead, stored).change.apply(stored)),
                None => awaited_by(&line.bead),
            };
            if !is_copy(&line.bead) && !awaited.is_empty() {
                typed.insert(line.id().to_owned(), index);
            }
            edges.insert(line.id().into(), awaited);
        }
        if typed.is_empty() {
            return Ok(());
        }
        for (id, bead) in stored {
            edges.entry(id.clone()).or_insert_with(|| awaited_by(bead));
        }
        self.add_awaited_beads(&mut edges, stored)?;

        let mut starts = Vec::from_iter(typed.iter());
        starts.sort_by_key(|(_, index)| **index);
        loop {
            let awaited =
                |id: &str| edges.get(id).into_iter().flatten().map(String::as_str).collect();
            let Some(cycle) = find_cycle(starts.iter().map(|(id, _)| id.as_str()), awaited) else {
                return Ok(());
            };
            let cycle = Vec::from_iter(cycle.into_iter().map(String::from));
            for id in &cycle {
                edges.remove(id);
                if let Some(index) = typed.get(id) {
                    lines[*index].refuse(bad_input(describe_cycle(&cycle)));
                }
            }
        }
    }

    /// Refuses a changed bead that would never start, since it waits for itself through others.
    pub(crate) fn ensure_no_cycle(&self, changed: Bead) -> Result<()> {
        let id = changed.text("id").to_owned();
        let mut edges = HashMap::from([(id.clone(), awaited_by(&changed))]);
        self.add_awaited_beads(&mut edges, &BeadsById::from([(id.clone(), changed)]))?;
        let awaited = |id: &str| edges.get(id).into_iter().flatten().map(String::as_str).collect();
        if let Some(cycle) = find_cycle([id.as_str()], awaited) {
            let cycle = Vec::from_iter(cycle.into_iter().map(String::from));
            bail!(Code::BadInput.error(describe_cycle(&cycle)));
        }
        Ok(())
    }

    /// Follows the stored beads' own dependencies to their end.
    fn add_awaited_beads(
        &self,
        edges: &mut HashMap<String, Vec<String>>,
        stored: &BeadsById,
    ) -> Result<()> {
        let mut wanted: Vec<String> = stored.values().flat_map(awaited_by).collect();
        loop {
            wanted.retain(|id| !edges.contains_key(id) && Bead::named(id).id().is_ok());
            wanted.sort();
            wanted.dedup();
            if wanted.is_empty() {
                return Ok(());
            }
            let found = self.get_all(&Vec::from_iter(wanted.iter().map(String::as_str)))?;
            wanted = found.iter().flat_map(awaited_by).collect();
            edges.extend(found.iter().map(|bead| (bead.text("id").into(), awaited_by(bead))));
        }
    }
}

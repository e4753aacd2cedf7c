//! The beads that others wait for.
//!
//! A store's own list of unblocked beads is not enough. From 1.0.5 on, bd takes an edge between two
//! prefixes to lead to another database, and ignores it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use grid_model::{Bead, Dependency};

use crate::ledger::Ledger;
use crate::store::is_deferred;

/// The types of bead whose work is usually done in their children.
const GROUPS: [&str; 2] = ["epic", "feature"];

/// The ancestors of some beads, and all that those beads and their ancestors wait for.
pub struct Prerequisites {
    by_id: HashMap<String, Bead>,
    /// The ids of the children of those that stand for their children's work.
    children: HashMap<String, Vec<String>>,
}

/// A prerequisite that is not closed, by its id.
pub enum Blocker<'a> {
    Unfinished(&'a str),
    /// The ledger has no such bead. It may be unfinished elsewhere.
    Missing(&'a str),
}

impl Ledger<'_> {
    /// Reads the prerequisites of all these beads together.
    pub fn prerequisites(&self, beads: &[Bead]) -> Result<Prerequisites> {
        let mut by_id = self.ancestors(beads)?;
        let wanted: BTreeSet<&str> = beads.iter().chain(by_id.values()).flat_map(awaited).collect();
        for found in self.get_all(&Vec::from_iter(wanted))? {
            by_id.insert(found.text("id").to_owned(), found);
        }
        // A `waits-for` edge waits for the other bead's children.
        let waited_for =
            beads.iter().chain(by_id.values()).flat_map(|it| it.depends_on("waits-for"));
        let is_closed_group =
            |bead: &&Bead| bead.is_closed() && GROUPS.contains(&bead.issue_type());
        let groups = by_id.values().filter(is_closed_group).map(|bead| bead.text("id"));
        let mut children = HashMap::new();
        for parent in waited_for.chain(groups).collect::<BTreeSet<_>>() {
            let ids =
                self.store.children(parent)?.iter().map(|it| it.text("id").to_owned()).collect();
            children.insert(parent.to_owned(), ids);
        }
        Ok(Prerequisites { by_id, children })
    }

    /// The parents of these beads, and theirs, by id.
    fn ancestors(&self, beads: &[Bead]) -> Result<HashMap<String, Bead>> {
        let mut found = HashMap::new();
        let mut wanted = parents_of(beads);
        while !wanted.is_empty() {
            let ids: Vec<&str> = wanted.iter().map(String::as_str).collect();
            let generation = self.store.get(&ids)?;
            wanted = parents_of(&generation);
            found.extend(generation.into_iter().map(|bead| (bead.text("id").to_owned(), bead)));
            wanted.retain(|id| !found.contains_key(id));
        }
        Ok(found)
    }
}

impl Prerequisites {
    /// The ids of all that a bead waits for, which includes all that its ancestors wait for.
    pub fn of<'a>(&'a self, bead: &'a Bead) -> impl Iterator<Item = &'a str> {
        let direct = |member| awaited(member).chain(member.depends_on("waits-for"));
        self.with_ancestors(bead).into_iter().flat_map(direct).flat_map(|id| {
            let children = self.children.get(id).into_iter().flatten();
            [id].into_iter().chain(children.map(String::as_str))
        })
    }

    /// What holds the bead back, if anything does. An ancestor that is closed waits for nothing.
    pub fn blocker_of<'a>(&'a self, bead: &'a Bead) -> Option<Blocker<'a>> {
        let waiting = self.with_ancestors(bead).into_iter().filter(|member| !member.is_closed());
        waiting.flat_map(awaited).find_map(|id| match self.by_id.get(id) {
            Some(prerequisite) if prerequisite.is_closed() => None,
            Some(_) => Some(Blocker::Unfinished(id)),
            None => Some(Blocker::Missing(id)),
        })
    }

    /// The bead's own prerequisites that are not closed, if nothing else holds it back. Only such a
    /// bead can be built on work that is not merged.
    pub fn only_unfinished<'a>(&'a self, bead: &'a Bead) -> Option<Vec<&'a str>> {
        let is_closed = |id: &str| self.by_id.get(id).is_some_and(Bead::is_closed);
        for member in self.with_ancestors(bead).into_iter().filter(|member| !member.is_closed()) {
            let is_own = |edge: &Dependency| {
                edge.kind == "blocks" && member == bead && self.by_id.contains_key(edge.on)
            };
            let holds_back = |edge: Dependency| {
                edge.can_hold_back()
                    && edge.kind != "parent-child"
                    && !is_own(&edge)
                    && !is_closed(edge.on)
            };
            if is_deferred(member) || member.dependencies().any(holds_back) {
                return None;
            }
        }
        let unfinished: Vec<_> = bead.prerequisites().filter(|id| !is_closed(id)).collect();
        if unfinished.is_empty() { None } else { Some(unfinished) }
    }

    fn with_ancestors<'a>(&'a self, bead: &'a Bead) -> Vec<&'a Bead> {
        let mut family = Vec::new();
        let mut unvisited = vec![bead];
        let mut seen = HashSet::new();
        while let Some(member) = unvisited.pop() {
            family.push(member);
            for parent in member.depends_on("parent-child") {
                if seen.insert(parent) {
                    unvisited.extend(self.by_id.get(parent));
                }
            }
        }
        family
    }
}

/// The beads that must be closed before this one starts.
fn awaited(bead: &Bead) -> impl Iterator<Item = &str> {
    bead.prerequisites().chain(bead.depends_on("conditional-blocks"))
}

fn parents_of(beads: &[Bead]) -> BTreeSet<String> {
    beads.iter().flat_map(|bead| bead.depends_on("parent-child")).map(String::from).collect()
}

//! Whether a bead can begin on prerequisites that are still in review.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use grid_git::Repo;
use grid_ledger::Ledger;
use grid_lifecycle::{BeadRecord, Layer};
use grid_model::{Bead, BeadId, Code, Problem};
use grid_station::{Station, Substation};

use super::fold::fold_cleanly;

pub(crate) enum Beginning {
    /// It can be stacked on these beads.
    On(Vec<BeadId>),
    /// Its prerequisites are in review, and it still has to wait, for this reason.
    Waits(String),
    /// A prerequisite has not landed, or is not this substation's.
    TooEarly,
}

/// Judges beads, and asks each forge only once whether it can have stacks.
pub(crate) struct Beginnings<'a> {
    station: &'a Station,
    began: Instant,
    forge_obstacles: HashMap<String, Option<String>>,
}

impl<'a> Beginnings<'a> {
    pub(crate) fn new(station: &'a Station) -> Self {
        Self { station, began: Instant::now(), forge_obstacles: HashMap::new() }
    }

    /// `unfinished` are the bead's prerequisites that are not closed.
    pub(crate) fn judge(&mut self, bead: &Bead, unfinished: &[&str]) -> Result<Beginning> {
        let station = self.station;
        let Ok(on) = unfinished.iter().map(|id| id.parse()).collect::<Result<Vec<BeadId>, _>>()
        else {
            return Ok(Beginning::TooEarly);
        };
        let mut record = BeadRecord::new(bead.id()?);
        record.bead = bead.clone();
        record.stack.layers = on.iter().cloned().map(Layer::dependency).collect();
        let beneath = grid_records::beneath(station, &record)?;
        let owner = |bead: &Bead| station.settings.owner(bead).map(|owner| owner.name.to_string());
        let can_carry =
            |below: &BeadRecord| below.is_in_review() && owner(&below.bead) == owner(bead);
        if !on.iter().all(|id| beneath.get(id).is_some_and(can_carry)) {
            return Ok(Beginning::TooEarly);
        }
        if let Some(reason) = beneath.why_not_to_begin(&record, station.settings.stack.depth) {
            return Ok(Beginning::Waits(reason));
        }
        let substation = station.place(bead)?.substation;
        if let Some(obstacle) = self.forge_obstacle(&substation)? {
            let reason = format!("it is not stacked, and begins after a merge, since {obstacle}");
            return Ok(Beginning::Waits(reason));
        }
        let repo = Repo::open(station, &substation)?;
        let base = repo.fetch_branches(self.began.elapsed())?;
        match fold_cleanly(&repo, &base, &beneath.unmerged(&record)) {
            Ok(_) => Ok(Beginning::On(on)),
            Err(error) if Problem::of(&error).code == Code::StackConflict => {
                Ok(Beginning::Waits(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    /// Why the substation's forge can have no stacks, if it cannot.
    pub(crate) fn forge_obstacle(&mut self, substation: &Substation) -> Result<Option<String>> {
        if let Some(known) = self.forge_obstacles.get(&substation.name) {
            return Ok(known.clone());
        }
        let urls = Repo::open(self.station, substation)?.urls()?;
        let obstacle = match grid_forge::choose(self.station, &urls)? {
            Some(forge) => forge.obstacle_to_stacks()?,
            None => None,
        };
        self.forge_obstacles.insert(substation.name.clone(), obstacle.clone());
        Ok(obstacle)
    }
}

/// The beads on which this one is stacked if it is claimed now. With none, the ledger's rules hold.
pub(crate) fn layers_for_claim(station: &Station, id: &BeadId) -> Result<Vec<BeadId>> {
    let ledger = Ledger::of(station);
    if !station.settings.stack.is_on() {
        return Ok(Vec::new());
    }
    let Some(bead) = ledger.get(id)? else { return Ok(Vec::new()) };
    let prerequisites = ledger.prerequisites(std::slice::from_ref(&bead))?;
    let Some(unfinished) = prerequisites.only_unfinished(&bead) else { return Ok(Vec::new()) };
    match Beginnings::new(station).judge(&bead, &unfinished)? {
        Beginning::On(beads) => Ok(beads),
        Beginning::Waits(reason) => {
            Err(Code::NotReady.error(format!("{id} is not ready: {reason}")).into())
        }
        Beginning::TooEarly => Ok(Vec::new()),
    }
}

/// For each of these beads, the length of the longest chain among them that waits for it.
pub(crate) fn chain_lengths(beads: &[Bead]) -> HashMap<String, usize> {
    let by_id: HashMap<&str, &Bead> = beads.iter().map(|bead| (bead.text("id"), bead)).collect();
    let mut unmeasured_dependents: HashMap<&str, usize> = HashMap::new();
    for prerequisite in beads.iter().flat_map(Bead::prerequisites) {
        *unmeasured_dependents.entry(prerequisite).or_default() += 1;
    }
    let mut lengths = HashMap::new();
    let mut measured: Vec<&str> = by_id.keys().copied().collect();
    measured.retain(|id| !unmeasured_dependents.contains_key(id));
    while let Some(id) = measured.pop() {
        let with_this_one = lengths.get(id).unwrap_or(&0) + 1;
        for prerequisite in by_id.get(id).into_iter().flat_map(|bead| bead.prerequisites()) {
            let length = lengths.entry(prerequisite.to_owned()).or_insert(0);
            *length = with_this_one.max(*length);
            let left = unmeasured_dependents.entry(prerequisite).or_insert(1);
            *left -= 1;
            if *left == 0 {
                measured.push(prerequisite);
            }
        }
    }
    lengths
}

/// Why the substation's forge can have no stacks, if it cannot.
pub fn obstacle_to_stacks(station: &Station, substation: &Substation) -> Result<Option<String>> {
    Beginnings::new(station).forge_obstacle(substation)
}

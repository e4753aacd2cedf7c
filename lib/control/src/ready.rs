//! The beads that can start: ready in the ledger, and with their prerequisites' changes in the base.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::Result;
use grid_git::Repo;
use grid_ledger::Ledger;
use grid_model::report::{Land, LandOutcome, Pr, PrState};
use grid_model::{Bead, BeadId, Problem};
use grid_station::Station;

use crate::life::Claim;
use crate::reap::merged_heads;

/// The key of a noted job under which a person has said that its change is in the base.
const VOUCHED: &str = "merged_by_hand";

pub enum Readiness {
    Ready,
    /// The ledger has this prerequisite closed, but its change is not in the base.
    Waits {
        on: BeadId,
        /// Whether a claim still follows that change.
        is_followed: bool,
    },
    Unknown(Problem),
}

/// The beads that the ledger has ready, the most urgent first. Each is judged when it is asked for.
pub fn ready(station: &Station) -> Result<impl Iterator<Item = (Bead, Readiness)>> {
    let (began, mut known, ledger) = (Instant::now(), HashMap::new(), Ledger::of(station));
    let beads = ledger.ready()?;
    let ancestors = ledger.ancestors(&beads)?;
    Ok(beads.into_iter().map(move |bead| {
        let hindrance = prerequisites(&bead, &ancestors).into_iter().find_map(|id| {
            let look = || is_outstanding(station, &id, began).map_err(|error| Problem::of(&error));
            match known.entry(id.to_string()).or_insert_with(look) {
                Ok(false) => None,
                Ok(true) => {
                    let is_followed = Claim::of(station, &id).is_ok_and(|claim| claim.is_some());
                    Some(Readiness::Waits { on: id, is_followed })
                }
                Err(problem) => Some(Readiness::Unknown(problem.clone())),
            }
        });
        (bead, hindrance.unwrap_or(Readiness::Ready))
    }))
}

/// Takes a person's word for a merge that git cannot prove. It holds until the bead is claimed anew.
pub(crate) fn vouch_for(station: &Station, id: &BeadId) -> Result<()> {
    station.remember(id, |known| known.set_key(VOUCHED, &true))
}

/// A bead waits for all that its parents wait for.
fn prerequisites(bead: &Bead, ancestors: &HashMap<String, Bead>) -> Vec<BeadId> {
    let (mut family, mut seen, mut found) = (vec![bead], HashSet::new(), Vec::new());
    while let Some(member) = family.pop() {
        found.extend(member.prerequisites().filter_map(|id| id.parse::<BeadId>().ok()));
        let parents = member.depends_on("parent-child").filter(|id| seen.insert(*id));
        family.extend(parents.filter_map(|id| ancestors.get(id)));
    }
    found
}

fn is_outstanding(station: &Station, id: &BeadId, began: Instant) -> Result<bool> {
    let land = station.recall_part::<Land>(id)?;
    // An agent may close its own bead long before its work is on any branch.
    if let Some(claim) = Claim::of(station, id)?.filter(|claim| !claim.is_settled())
        && claim.has_attempt()
        && (claim.by == crate::Claimant::Dispatcher
            || claim.is_attended(station)?
            || land.is_none())
    {
        return Ok(true);
    }
    let place =
        station.place(&station.recall_part(id)?.unwrap_or_else(|| Bead::named(id.as_str())))?;
    let head = land.filter(|land| land.outcome == LandOutcome::Landed).and_then(|land| land.head);
    let repo = Repo::open(station, &place.substation)?;
    if station.recall(id)?.is_some_and(|known| known.key(VOUCHED) == Some(true)) {
        // Its dependents must not start from a base that was fetched before the merge.
        return repo.fetch(began.elapsed()).map(|_| false);
    }
    // What a person merged may have replaced the commit that landed.
    if let Some(Pr { state: PrState::Merged, report: Some(report), .. }) =
        station.recall_part(id)?
        && repo.fetch(began.elapsed())?.branch == report.base
    {
        return Ok(false);
    }
    repo.has_unmerged_work(&place, head.as_deref(), began.elapsed(), &merged_heads(station))
}

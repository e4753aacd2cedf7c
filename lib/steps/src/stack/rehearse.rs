//! Trying the morning's merges in advance: all open branches folded onto the base, and verified once.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use grid_git::{FetchedBase, Merged, Repo, TrialOutcome};
use grid_lifecycle::{BeadRecord, Blame, Layer, MergeOrder, RestackCause, StackEvent};
use grid_model::rehearsal::{Clash, LeftOut, Rehearsal, RehearsalOutcome, Rehearsed, Tested};
use grid_model::report::Pr;
use grid_station::{Station, Substation};

use super::beginning::Beginnings;
use super::fold::{ensure_base_holds, fold, own_change};
use super::{store, trial};
use crate::wakeup::wake_dispatcher;

/// Rehearses each substation that has landed work. With `mends`, each bead that does not go with an
/// earlier one is stacked on that, and the next restack starts its round.
pub fn rehearse(station: &Station, mends: bool) -> Result<Vec<Rehearsal>> {
    let mut rehearsals = Vec::new();
    for (name, records) in landed_by_substation(station)? {
        let substation = station.substation(&name)?;
        let repo = Repo::open(station, &substation)?;
        let base = repo.fetch_branches(Duration::ZERO)?;
        let mut rehearsal =
            RehearsalRun::new(station, &repo, &substation, &base).rehearse(&records)?;
        if mends && station.settings.stack.is_on() {
            for clash in &mut rehearsal.clashes {
                clash.mended = mend(station, &substation, clash)?;
            }
        }
        grid_records::rehearsals::keep(station, &rehearsal)?;
        super::notes::store_rehearsal(station, &rehearsal, &records)?;
        rehearsals.push(rehearsal);
    }
    Ok(rehearsals)
}

/// What a rehearsal's worktree and logs are named after, in the place of a bead's id.
pub fn rehearsal_name(substation: &str) -> String {
    format!("{substation}-grid.rehearsal")
}

fn landed_by_substation(station: &Station) -> Result<BTreeMap<String, Vec<BeadRecord>>> {
    let mut landed: BTreeMap<String, Vec<BeadRecord>> = BTreeMap::new();
    for active in grid_records::active(station)? {
        let record = active.record?;
        if record.claim.is_some() && record.pushed_head().is_some() && !record.is_merged() {
            landed.entry(station.place(&record.bead)?.substation.name).or_default().push(record);
        }
    }
    Ok(landed)
}

/// Says whether the bead is now due for a restack.
fn mend(station: &Station, substation: &Substation, clash: &Clash) -> Result<bool> {
    let mut event = StackEvent::FellBehind;
    if let Some(earlier) = &clash.with {
        let mut tied = grid_records::read(station, &clash.bead)?;
        tied.stack.layers.push(Layer { is_tie: true, ..Layer::dependency(earlier.clone()) });
        let beneath = grid_records::beneath(station, &tied)?;
        // Another rehearsal may have tied the two the other way round.
        if beneath.get(&tied.id).is_some()
            || beneath.unmerged(&tied).len() > station.settings.stack.depth as usize
            || Beginnings::new(station).forge_obstacle(substation)?.is_some()
        {
            return Ok(false);
        }
        event = StackEvent::Tied(earlier.clone());
    }
    store(station, &clash.bead, [event])?;
    wake_dispatcher(station);
    Ok(true)
}

/// One substation's rehearsal, with what it has found so far.
struct RehearsalRun<'a> {
    station: &'a Station,
    repo: &'a Repo<'a>,
    substation: &'a Substation,
    base: &'a FetchedBase,
    tested: Vec<Tested>,
    clashes: Vec<Clash>,
    left_out: Vec<LeftOut>,
}

impl<'a> RehearsalRun<'a> {
    fn new(
        station: &'a Station,
        repo: &'a Repo<'a>,
        substation: &'a Substation,
        base: &'a FetchedBase,
    ) -> Self {
        let (tested, clashes, left_out) = Default::default();
        Self { station, repo, substation, base, tested, clashes, left_out }
    }

    fn rehearse(mut self, records: &[BeadRecord]) -> Result<Rehearsal> {
        let mut order = MergeOrder::of(records.iter().collect());
        let tree = self.fold_all(&mut order)?;
        let outcome = self.verify_all(&order, &tree)?;
        let mut rehearsed = Vec::new();
        for record in order.records() {
            let report = record.pr.as_ref().and_then(|pr| pr.report.as_ref());
            rehearsed.push(Rehearsed {
                bead: record.id.clone(),
                head: own_change(record)?.head.into(),
                proposal: record.pr.as_ref().and_then(Pr::name).unwrap_or(record.branch()),
                has_checks: report.is_some_and(|report| !report.checks.is_empty()),
            });
        }
        Ok(Rehearsal {
            substation: self.substation.name.clone(),
            base: self.base.base.branch.clone(),
            base_sha: self.base.tip.clone(),
            order: rehearsed,
            tree,
            outcome,
            tested: self.tested,
            clashes: self.clashes,
            left_out: self.left_out,
        })
    }

    /// Gives the tree with all changes that fit, and takes the other beads out of the order.
    fn fold_all(&mut self, order: &mut MergeOrder) -> Result<String> {
        let mut tree = self.base.tree.clone();
        let mut index = 0;
        while let Some(&record) = order.records().get(index) {
            if let Some(reason) = self.why_not_to_fold(record)? {
                self.leave_out(order, index, reason);
                continue;
            }
            match self.repo.apply_change(&tree, self.base, own_change(record)?)? {
                Merged::Tree(merged) => {
                    tree = merged;
                    index += 1;
                }
                Merged::Conflict(paths) => {
                    let blame = order.blame(index, |beads| {
                        anyhow::Ok(matches!(
                            fold(self.repo, self.base, beads)?,
                            Merged::Conflict(_)
                        ))
                    })?;
                    self.note_clash(record, blame, paths);
                    self.leave_out(order, index, "it has a conflict".into());
                }
            }
        }
        Ok(tree)
    }

    fn why_not_to_fold(&self, record: &BeadRecord) -> Result<Option<String>> {
        if !record.is_in_review() {
            return Ok(Some("it is not in review".into()));
        }
        let beneath = grid_records::beneath(self.station, record)?;
        if let Some(below) = beneath.unmerged(record).iter().find(|below| !below.is_in_review()) {
            return Ok(Some(format!("it is stacked on {}, which is not in review", below.id)));
        }
        if let Some(cause) = beneath.restack_cause(record)
            && cause != RestackCause::Turn
        {
            return Ok(Some(format!("it has yet to be restacked, as {cause}")));
        }
        let mut direct = beneath.supporting(record);
        direct.retain(|below| record.stack.layers.iter().any(|layer| layer.bead == below.id));
        Ok(ensure_base_holds(self.repo, self.base, &direct).err().map(|error| error.to_string()))
    }

    fn leave_out(&mut self, order: &mut MergeOrder, index: usize, reason: String) {
        let bead = order.records()[index].id.clone();
        let of_others = format!("it is stacked on {bead}, which is left out");
        self.left_out.push(LeftOut { bead, reason });
        for above in order.remove_with_all_above(index) {
            self.left_out.push(LeftOut { bead: above.id.clone(), reason: of_others.clone() });
        }
    }

    fn note_clash(&mut self, record: &BeadRecord, blame: Blame, conflicts: Vec<String>) {
        let with = match blame {
            Blame::Base => None,
            Blame::Bead(earlier) => Some(earlier),
        };
        self.clashes.push(Clash { bead: record.id.clone(), with, conflicts, mended: false });
    }

    fn verify_all(&mut self, order: &MergeOrder, tree: &str) -> Result<RehearsalOutcome> {
        if self.station.settings.land.verify.is_none() || order.records().is_empty() {
            return Ok(RehearsalOutcome::Unverified);
        }
        if self.passes(order.records(), tree)? {
            return Ok(RehearsalOutcome::Green);
        }
        if self.is_red(&[])? {
            return Ok(RehearsalOutcome::BaseRed);
        }
        let index = order.first_bad(|beads| self.is_red(beads))?;
        let blame = order.blame(index, |beads| self.is_red(beads))?;
        self.note_clash(order.records()[index], blame, Vec::new());
        Ok(RehearsalOutcome::Red)
    }

    /// Beads that do not merge without the others cannot be tried, and are not red.
    fn is_red(&mut self, beads: &[&BeadRecord]) -> Result<bool> {
        match fold(self.repo, self.base, beads)? {
            Merged::Tree(tree) => Ok(!self.passes(beads, &tree)?),
            Merged::Conflict(_) => Ok(false),
        }
    }

    fn passes(&mut self, beads: &[&BeadRecord], tree: &str) -> Result<bool> {
        if let Some(earlier) = self.tested.iter().find(|tested| tested.tree == tree) {
            return Ok(earlier.passed);
        }
        let name = rehearsal_name(&self.substation.name);
        let place = trial::place_for(self.station, self.substation, &name, beads)?;
        let outcome = self.repo.verify_tree(&place, self.base, tree)?;
        let passed = outcome != TrialOutcome::Failed;
        let beads = beads.iter().map(|record| record.id.clone()).collect();
        let ran = outcome != TrialOutcome::AlreadyPassed;
        self.tested.push(Tested { beads, tree: tree.into(), passed, ran });
        Ok(passed)
    }
}

//! Judging whether the change of a closed prerequisite is in the base.
//!
//! A backlog can have thousands of these, so git is asked once for each repository.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use grid_git::{OwnTips, Repo};
use grid_lifecycle::BeadRecord;
use grid_model::{BeadId, Problem};
use grid_station::{Station, Substation};

use crate::merges::{is_merged_into, merged_heads};
use crate::ready::Readiness;

pub(crate) struct ClosedPrerequisites<'a> {
    station: &'a Station,
    /// Only what is fetched after this counts, so that no dependent starts from an older base.
    began: Instant,
    judged: HashMap<BeadId, Readiness>,
    /// By the name of their substation.
    repositories: HashMap<String, Result<(Repo<'a>, OwnTips), Problem>>,
}

impl<'a> ClosedPrerequisites<'a> {
    pub(crate) fn new(station: &'a Station) -> Self {
        Self {
            station,
            began: Instant::now(),
            judged: HashMap::new(),
            repositories: HashMap::new(),
        }
    }

    /// What these prerequisites mean for the bead that comes after them.
    pub(crate) fn judge<'i>(&mut self, prerequisites: impl Iterator<Item = &'i str>) -> Readiness {
        for id in prerequisites.filter_map(|id| id.parse::<BeadId>().ok()) {
            if !self.judged.contains_key(&id) {
                let readiness = self
                    .readiness_after(&id)
                    .unwrap_or_else(|error| Readiness::Unknown(Problem::of(&error)));
                self.judged.insert(id.clone(), readiness);
            }
            if !matches!(self.judged[&id], Readiness::Ready) {
                return self.judged[&id].clone();
            }
        }
        Readiness::Ready
    }

    fn readiness_after(&mut self, id: &BeadId) -> Result<Readiness> {
        let record = grid_records::read(self.station, id)?;
        if !is_still_worked_on(self.station, &record)? && !self.has_unmerged_work(&record)? {
            return self.readiness_after_beneath(&record);
        }
        let mut reason = format!("the change of {id} is not in the base");
        if record.claim.is_none() {
            reason +=
                &format!("; if it is there in another form, run `grid-beadw close {id} --merged`");
        }
        Ok(Readiness::Waits(reason))
    }

    /// A stacked bead that is closed with no change of its own still stands for the work beneath it.
    fn readiness_after_beneath(&mut self, record: &BeadRecord) -> Result<Readiness> {
        if record.is_merged() {
            return Ok(Readiness::Ready);
        }
        for below in grid_records::beneath(self.station, record)?.unmerged(record) {
            if self.has_unmerged_work(below)? {
                let reason = format!(
                    "it comes after {}, which was built on {}, and that is not merged",
                    record.id, below.id
                );
                return Ok(Readiness::Waits(reason));
            }
        }
        Ok(Readiness::Ready)
    }

    fn has_unmerged_work(&mut self, record: &BeadRecord) -> Result<bool> {
        let station = self.station;
        let place = station.place(&record.bead)?;
        let (repo, own) = self.repository(&place.substation)?;
        // What a person merged may have replaced the commit that landed.
        let is_merged = own.base.as_ref().is_some_and(|base| is_merged_into(record, base));
        if record.is_merged_by_hand || is_merged {
            return Ok(false);
        }
        let proven = record.proven_head.as_deref();
        repo.has_unmerged_work(own, &place, record.unproven_head(), proven, &merged_heads(station))
    }

    fn repository(&mut self, substation: &Substation) -> Result<&(Repo<'a>, OwnTips), Problem> {
        let open = || -> Result<_> {
            let repo = Repo::open(self.station, substation)?;
            let own = repo.own_tips(self.began.elapsed())?;
            Ok((repo, own))
        };
        let entry = self.repositories.entry(substation.name.clone());
        let opened = entry.or_insert_with(|| open().map_err(|error| Problem::of(&error)));
        opened.as_ref().map_err(Problem::clone)
    }
}

/// An agent may close its own bead long before its work is on any branch.
fn is_still_worked_on(station: &Station, record: &BeadRecord) -> Result<bool> {
    let Some(claim) = &record.claim else { return Ok(false) };
    if claim.is_settled() || !claim.has_attempt() {
        return Ok(false);
    }
    // A script may have landed the work and left it at that.
    Ok(!claim.is_by_script()
        || record.land.is_none()
        || grid_records::observe_record(station, record.clone())?.is_worktree_busy()?)
}

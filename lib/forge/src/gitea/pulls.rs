//! Finding pull requests on Gitea, whose lists cannot be narrowed to a branch or to numbers.

use anyhow::Result;
use grid_model::Code;
use grid_model::pr::{Mergeable, Pr, PrState};
use serde::Deserialize;

use super::api::unless;
use super::{Gitea, Label};
use crate::last_of_each;

/// How many of those that have ended are searched for a branch, most recently changed first.
const ENDED_SEARCHED: usize = 200;

#[derive(Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) head: Side,
    pub(super) base: Side,
    pub(super) labels: Option<Vec<Label>>,
    html_url: String,
    state: String,
    merged: bool,
    mergeable: bool,
    #[serde(default)]
    draft: bool,
}

#[derive(Deserialize)]
pub(super) struct Side {
    /// The branch's name. Unlike `ref`, it outlives the branch.
    pub(super) label: String,
    pub(super) sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Reference {
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
}

impl Pull {
    pub(super) fn pr(&self) -> Pr {
        let state = match (self.merged, &*self.state) {
            (true, _) => PrState::Merged,
            (_, "closed") => PrState::Closed,
            _ => PrState::Open,
        };
        Pr { number: Some(self.number), url: Some(self.html_url.clone()), state, report: None }
    }

    /// Gitea has one "no" for a conflict, for a draft, and for a trial merge that is under way.
    pub(super) fn mergeability(&self) -> Mergeable {
        match (self.mergeable, self.draft) {
            (true, _) => Mergeable::Clean,
            (false, true) => Mergeable::Unknown,
            (false, false) => Mergeable::Conflict,
        }
    }
}

impl Gitea<'_> {
    pub(super) fn pulls_from(&self, branch: &str) -> Result<Vec<Pull>> {
        // In this order, one that ends between the two requests is not missed.
        let mut pulls: Vec<Pull> = self.api.list(&self.api.repo("/pulls?state=open"))?;
        let ended = self.api.repo("/pulls?state=closed&sort=recentupdate");
        pulls.extend(self.api.pages(
            &ended,
            |page: Vec<_>| page,
            |it| it.len() < ENDED_SEARCHED,
        )?);
        // Anyone can open one from a fork's branch of the same name.
        pulls.retain(|pull| pull.head.label == branch && pull.head.repo_id == pull.base.repo_id);
        Ok(last_of_each(pulls, |pull| pull.number))
    }

    pub(super) fn pulls_numbered(&self, numbers: &[u64]) -> Result<Vec<Pull>> {
        let missing = |pulls: &[Pull]| -> Vec<u64> {
            let is_missing = |number: &u64| pulls.iter().all(|pull| pull.number != *number);
            numbers.iter().copied().filter(is_missing).collect()
        };
        // The list is newest first. It is read while it may save requests.
        let mut pages = 0;
        let pays = |pulls: &[Pull]| {
            pages += 1;
            let reached = pulls.last().map_or(u64::MAX, |pull| pull.number);
            missing(pulls).iter().filter(|number| **number < reached).count() > pages
        };
        let mut pulls = self.api.pages(&self.api.repo("/pulls?state=all"), |page| page, pays)?;
        for number in missing(&pulls) {
            pulls.extend(self.pull(number)?);
        }
        pulls.retain(|pull| numbers.contains(&pull.number));
        Ok(pulls)
    }

    fn pull(&self, number: u64) -> Result<Option<Pull>> {
        let path = self.api.repo(format!("/pulls/{number}"));
        let Some(mut pull) = unless(&[404], self.api.get::<Pull>(&path))? else {
            // A repository that is gone or hidden gives the same answer.
            return self.repository().map(|_| None);
        };
        // Here, unlike in the list, the head follows the branch even after the end, and would
        // make later commits look merged.
        if pull.pr().state != PrState::Open {
            let path = self.api.repo(format!("/git/refs/pull/{number}/head"));
            let lost = || Code::ForgeFailed.error(format!("{} has no head", pull.html_url));
            pull.head.sha =
                self.api.get::<Vec<Reference>>(&path)?.pop().ok_or_else(lost)?.object.sha;
        }
        Ok(Some(pull))
    }
}

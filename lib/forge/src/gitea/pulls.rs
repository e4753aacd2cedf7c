//! Finding pull requests on Gitea, whose lists cannot be narrowed to a branch or to numbers.

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::pr::{Mergeable, Pr, PrState};
use serde::Deserialize;

use super::api::none_on_status;
use super::client::Gitea;
use super::labels::Label;
use crate::interface::Found;
use crate::latest::last_of_each;

/// How many ended pull requests are searched for a branch, most recently changed first.
const MAX_ENDED_SEARCHED: usize = 200;

/// A pull request as Gitea describes it.
#[derive(Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) head: PullBranch,
    pub(super) base: PullBranch,
    labels: Option<Vec<Label>>,
    html_url: String,
    state: String,
    merged: bool,
    mergeable: bool,
    #[serde(default)]
    draft: bool,
}

/// The head or the base of a pull request.
#[derive(Deserialize)]
pub(super) struct PullBranch {
    /// The branch's name. Unlike Gitea's `ref`, its `label` outlives the branch.
    #[serde(rename = "label")]
    pub(super) branch: String,
    pub(super) sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct GitRef {
    object: GitObject,
}

#[derive(Deserialize)]
struct GitObject {
    sha: String,
}

impl Pull {
    pub(super) fn state(&self) -> PrState {
        if self.merged {
            PrState::Merged
        } else if self.state == "closed" {
            PrState::Closed
        } else {
            PrState::Open
        }
    }

    /// The pull request with no report.
    pub(super) fn pr(&self) -> Pr {
        let url = Some(self.html_url.clone());
        Pr { number: Some(self.number), url, state: self.state(), report: None }
    }

    pub(super) fn into_found(self) -> Found {
        Found {
            pr: self.pr(),
            head: self.head.sha,
            base: self.base.branch,
            labels: self.labels.unwrap_or_default().into_iter().map(|label| label.name).collect(),
        }
    }

    /// Gitea has one "no" for a conflict, for a draft, and for a trial merge that is under way.
    pub(super) fn mergeability(&self) -> Mergeable {
        if self.mergeable {
            Mergeable::Clean
        } else if self.draft {
            Mergeable::Unknown
        } else {
            Mergeable::Conflict
        }
    }
}

impl Gitea<'_> {
    /// The pull requests from a branch of the repository itself.
    pub(super) fn pulls_from(&self, branch: &str) -> Result<Vec<Pull>> {
        // In this order, a pull request that ends between the two requests is not missed.
        let mut pulls: Vec<Pull> = self.api.list(&self.api.repo_path("/pulls?state=open"))?;
        let ended = self.api.repo_path("/pulls?state=closed&sort=recentupdate");
        pulls.extend(self.api.list_while::<Pull>(&ended, |seen| seen.len() < MAX_ENDED_SEARCHED)?);
        // Anyone can open a pull request from a fork's branch of the same name.
        pulls.retain(|pull| pull.head.branch == branch && pull.head.repo_id == pull.base.repo_id);
        Ok(last_of_each(pulls, |pull| pull.number))
    }

    /// Those of these pull requests that exist.
    pub(super) fn pulls_numbered(&self, numbers: &[u64]) -> Result<Vec<Pull>> {
        // The list is newest first. It is read for as long as more numbers may still come in it
        // than pages have been spent on it, and the rest are asked for one by one.
        let mut page = 0;
        let may_save_requests = |seen: &[Pull]| {
            page += 1;
            let reached = seen.last().map_or(u64::MAX, |pull| pull.number);
            missing_from(seen, numbers).iter().filter(|number| **number < reached).count() > page
        };
        let all = self.api.repo_path("/pulls?state=all");
        let mut pulls = self.api.list_while(&all, may_save_requests)?;
        for number in missing_from(&pulls, numbers) {
            if let Some(pull) = self.pull(number)? {
                pulls.push(pull);
            }
        }
        pulls.retain(|pull| numbers.contains(&pull.number));
        Ok(pulls)
    }

    fn pull(&self, number: u64) -> Result<Option<Pull>> {
        let path = self.api.repo_path(format!("/pulls/{number}"));
        let Some(mut pull) = none_on_status(&[404], self.api.get::<Pull>(&path))? else {
            // A repository that is gone or hidden gives the same answer, and is an error.
            self.repository()?;
            return Ok(None);
        };
        // Here, unlike in the list, the head follows the branch even after the pull request has
        // ended, which would make later commits look merged.
        if pull.state() != PrState::Open {
            let path = self.api.repo_path(format!("/git/refs/pull/{number}/head"));
            let Some(head) = self.api.get::<Vec<GitRef>>(&path)?.pop() else {
                bail!(Code::ForgeFailed.error(format!("{} has no head", pull.html_url)));
            };
            pull.head.sha = head.object.sha;
        }
        Ok(Some(pull))
    }
}

/// The numbers that none of the pull requests has.
fn missing_from(pulls: &[Pull], numbers: &[u64]) -> Vec<u64> {
    let is_missing = |number: &u64| pulls.iter().all(|pull| pull.number != *number);
    numbers.iter().copied().filter(is_missing).collect()
}

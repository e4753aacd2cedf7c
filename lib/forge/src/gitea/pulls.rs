//! Finding pull requests on Gitea, whose lists cannot be narrowed to a branch or to numbers.

use std::collections::HashMap;

use anyhow::Result;
use grid_model::pr::{Mergeable, Pr, PrState};
use serde::Deserialize;

use super::api::none_on_status;
use super::client::{Gitea, Named};
use super::labels::Label;
use crate::interface::Found;
use crate::latest::last_of_each;

/// How many ended pull requests are searched for a branch, most recently changed first.
const MAX_ENDED_SEARCHED: usize = 200;
/// For more ended pull requests than this, the refs of all pull requests are read in one request.
const MAX_HEADS_ASKED_SINGLY: usize = 10;

/// A pull request as Gitea describes it.
#[derive(Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) head: PullBranch,
    pub(super) base: PullBranch,
    #[serde(default)]
    pub(super) title: String,
    #[serde(default)]
    pub(super) body: String,
    /// How many plain comments it has.
    #[serde(default)]
    pub(super) comments: u64,
    #[serde(default)]
    pub(super) updated_at: String,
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
    repo: Option<Named>,
}

#[derive(Deserialize)]
struct GitRef {
    #[serde(rename = "ref")]
    name: String,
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

/// An item of a list. Forgejo gives `null` for a pull request that it cannot load.
type Listed = Option<Pull>;

impl Gitea<'_> {
    /// The pull requests from a branch of the remote.
    pub(super) fn pulls_from(&self, branch: &str) -> Result<Vec<Pull>> {
        // In this order, a pull request that ends between the two requests is not missed.
        let mut listed: Vec<Listed> = self.api.list(&self.api.repo_path("/pulls?state=open"))?;
        let ended = self.api.repo_path("/pulls?state=closed&sort=recentupdate");
        listed
            .extend(self.api.list_while::<Listed>(&ended, |seen| seen.len() < MAX_ENDED_SEARCHED)?);
        // Anyone can open a pull request from a fork's branch of the same name.
        let is_from_remote = |Pull { head, base, .. }: &Pull| match &self.fork_owner {
            Some(own) => {
                let owner = head.repo.as_ref().and_then(|repo| repo.full_name.split('/').next());
                owner.is_some_and(|owner| owner.eq_ignore_ascii_case(own))
            }
            None => head.repo_id == base.repo_id,
        };
        let is_from_branch = |pull: &Pull| pull.head.branch == branch && is_from_remote(pull);
        let pulls = listed.into_iter().flatten().filter(is_from_branch);
        self.with_final_heads(last_of_each(pulls, |pull| pull.number))
    }

    /// Those of these pull requests that exist.
    pub(super) fn pulls_numbered(&self, numbers: &[u64]) -> Result<Vec<Pull>> {
        // The list is newest first. It is read for as long as more numbers may still come in it
        // than pages have been spent on it, and the rest are asked for one by one.
        let mut page = 0;
        let may_save_requests = |seen: &[Listed]| {
            page += 1;
            let reached = seen.iter().flatten().next_back().map_or(u64::MAX, |pull| pull.number);
            missing_from(seen, numbers).iter().filter(|number| **number < reached).count() > page
        };
        let all = self.api.repo_path("/pulls?state=all");
        let mut listed = self.api.list_while(&all, may_save_requests)?;
        for number in missing_from(&listed, numbers) {
            listed.push(self.pull(number)?);
        }
        let pulls = listed.into_iter().flatten().filter(|pull| numbers.contains(&pull.number));
        self.with_final_heads(pulls.collect())
    }

    fn pull(&self, number: u64) -> Result<Listed> {
        let path = self.api.repo_path(format!("/pulls/{number}"));
        let Some(pull) = none_on_status(&[404], self.api.get(&path))? else {
            // A repository that is gone or hidden gives the same answer, and is an error.
            self.repository()?;
            return Ok(None);
        };
        Ok(pull)
    }

    /// Gives each ended pull request the head that it had at its end. The API's own `head` goes on
    /// following the branch, which would make later commits look merged.
    fn with_final_heads(&self, mut pulls: Vec<Pull>) -> Result<Vec<Pull>> {
        let head_ref = |pull: &Pull| format!("refs/pull/{}/head", pull.number);
        let ended: Vec<&mut Pull> =
            pulls.iter_mut().filter(|pull| pull.state() != PrState::Open).collect();
        let mut commits = HashMap::new();
        if ended.len() > MAX_HEADS_ASKED_SINGLY {
            commits = self.refs_starting_with("refs/pull")?;
        } else {
            for pull in &ended {
                commits.extend(self.refs_starting_with(&head_ref(pull))?);
            }
        }
        for pull in ended {
            pull.head.sha = commits.get(&head_ref(pull)).cloned().unwrap_or_default();
        }
        Ok(pulls)
    }

    /// The commit of each such ref, by the ref's name.
    fn refs_starting_with(&self, start: &str) -> Result<HashMap<String, String>> {
        let path = self.api.repo_path(format!("/git/{start}"));
        let refs: Vec<GitRef> = none_on_status(&[404], self.api.get(&path))?.unwrap_or_default();
        Ok(refs.into_iter().map(|found| (found.name, found.object.sha)).collect())
    }
}

/// The numbers that none of the pull requests has.
fn missing_from(listed: &[Listed], numbers: &[u64]) -> Vec<u64> {
    let is_missing = |number: &u64| listed.iter().flatten().all(|pull| pull.number != *number);
    numbers.iter().copied().filter(is_missing).collect()
}

//! Gitea, through its API.

mod api;
mod checks;
mod pulls;
mod reviews;
mod site;
mod writers;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::pr::{Pr, PrState, Report};
use grid_station::Station;
use serde::Deserialize;
use serde_json::json;

use crate::{Forge, Found, Proposal, at_most};
use api::{Api, has_status, unless};
use pulls::Pull;
use site::{Site, step};
use writers::Writers;

const MAX_TITLE_CHARS: usize = 255;
/// Gitea has no other way to make a draft.
const DRAFT_PREFIX: &str = "WIP: ";
const PUSH_PATIENCE: Duration = Duration::from_secs(20);
const PUSH_POLL: Duration = Duration::from_millis(250);

pub(crate) struct Gitea<'a> {
    station: &'a Station,
    api: Api,
    repository: OnceLock<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    has_pull_requests: bool,
    archived: bool,
    permissions: Permissions,
}

#[derive(Deserialize)]
struct Permissions {
    admin: bool,
    push: bool,
}

#[derive(Deserialize)]
struct Label {
    id: u64,
    name: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

impl<'a> Gitea<'a> {
    pub(crate) fn new(station: &'a Station, urls: &[String]) -> Result<Self> {
        let settings = &station.settings.land;
        let api = Api::new(Site::of(settings, &station.env, urls)?, settings.forge_timeout.0);
        Ok(Self { station, api, repository: OnceLock::new() })
    }

    fn address(&self) -> String {
        let Site { root, owner, name, .. } = &self.api.site;
        format!("{root}/{owner}/{name}")
    }

    /// The repository, which must be there and have pull requests.
    fn repository(&self) -> Result<&Repository> {
        if let Some(repository) = self.repository.get() {
            return Ok(repository);
        }
        let repository: Repository = self.api.get(&self.api.repo(""))?;
        if !repository.has_pull_requests {
            bail!(Code::ForgeFailed.error(format!("{} takes no pull requests", self.address())));
        }
        Ok(self.repository.get_or_init(|| repository))
    }

    /// Gitea takes in a push some time after git has finished, and answers 404 until then.
    fn after_push<T>(&self, call: impl Fn() -> Result<T>) -> Result<T> {
        let patience = PUSH_PATIENCE.min(self.station.settings.land.forge_timeout.0);
        let began = Instant::now();
        loop {
            match call() {
                Err(error) if has_status(&error, &[404]) && began.elapsed() < patience => {
                    self.repository()?;
                    std::thread::sleep(PUSH_POLL);
                }
                result => return result,
            }
        }
    }

    /// Gitea would pass over a label that it does not know, and say nothing.
    fn label_ids(&self, names: &[String]) -> Result<Vec<u64>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let id_in = |labels: &[Label], name: &str| {
            labels.iter().find(|label| label.name.eq_ignore_ascii_case(name)).map(|label| label.id)
        };
        let mut labels = self.api.list(&self.api.repo("/labels"))?;
        if names.iter().any(|name| id_in(&labels, name).is_none()) {
            let shared = self.api.list(&format!("orgs/{}/labels", step(&self.api.site.owner)));
            labels.extend(unless(&[403, 404], shared)?.unwrap_or_default());
        }
        let missing = |name| {
            Code::ForgeFailed.error(format!("label '{name}' not found in {}", self.address()))
        };
        names.iter().map(|name| Ok(id_in(&labels, name).ok_or_else(|| missing(name))?)).collect()
    }
}

impl Forge for Gitea<'_> {
    fn check(&self) -> Result<String> {
        let repository = self.repository()?;
        if !repository.permissions.push || repository.archived {
            bail!(
                Code::ForgeAuth
                    .error(format!("the token's account may not write to {}", self.address()))
                    .hint("use an account with write access, or a fork as the remote")
            );
        }
        Ok(self.address())
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let found = |pull: Pull| Found {
            pr: pull.pr(),
            head: pull.head.sha,
            base: pull.base.label,
            labels: pull.labels.into_iter().flatten().map(|label| label.name).collect(),
        };
        Ok(self.after_push(|| self.pulls_from(branch))?.into_iter().map(found).collect())
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let prefix = if proposal.draft { DRAFT_PREFIX } else { "" };
        let request = json!({
            "head": proposal.branch,
            "base": proposal.base,
            "title": at_most(&format!("{prefix}{}", proposal.title), MAX_TITLE_CHARS),
            "body": proposal.body,
            "labels": self.label_ids(proposal.labels)?,
        });
        let reply = self.after_push(|| self.api.send(&self.api.repo("/pulls"), Some(&request)))?;
        Ok(reply.json::<Pull>()?.pr())
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        let path = self.api.repo(format!("/issues/{number}/labels"));
        self.api.send(&path, Some(&json!({ "labels": self.label_ids(labels)? }))).map(drop)
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        let (mut writers, mut prs) = (Writers::of(self), Vec::new());
        for pull in self.pulls_numbered(numbers)? {
            let (pr, head, base) = (pull.pr(), pull.head.sha.clone(), pull.base.label.clone());
            let mut report = Report { head, base, ..Report::default() };
            if pr.state == PrState::Open {
                report.mergeable = pull.mergeability();
                report.checks = self.checks(&report.head)?;
                (report.reviews, report.threads) = self.reviews(&pull, &mut writers)?;
            }
            prs.push(Pr { report: Some(report), ..pr });
        }
        Ok(prs)
    }
}

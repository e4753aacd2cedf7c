//! One repository on a Gitea server.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Station;
use serde::Deserialize;

use super::api::{Api, has_status};
use super::site::Site;

/// How long Gitea is given to notice a push.
const PUSH_TIMEOUT: Duration = Duration::from_secs(20);
const PUSH_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Gitea<'a> {
    pub(super) station: &'a Station,
    pub(super) api: Api,
    /// The owner of the fork that has the branches, if they are not in the repository itself.
    pub(super) fork_owner: Option<String>,
    repository: OnceLock<Repository>,
}

#[derive(Deserialize)]
pub(super) struct Repository {
    has_pull_requests: bool,
    pub(super) archived: bool,
    pub(super) allow_merge_commits: Option<bool>,
    pub(super) allow_squash_merge: Option<bool>,
    /// What the token's account may do.
    pub(super) permissions: Permissions,
    pub(super) parent: Option<Named>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    /// `OWNER/NAME`.
    pub(super) full_name: String,
}

#[derive(Deserialize)]
pub(super) struct Permissions {
    pub(super) admin: bool,
    pub(super) push: bool,
}

impl<'a> Gitea<'a> {
    pub(crate) fn new(
        station: &'a Station,
        urls: &[String],
        fork_owner: Option<String>,
    ) -> Result<Self> {
        let settings = &station.settings.land;
        let site = Site::of(settings, &station.env, urls)?;
        let api = Api::new(site, settings.forge_timeout.0);
        Ok(Self { station, api, fork_owner, repository: OnceLock::new() })
    }

    /// The URL of the repository's page.
    pub(super) fn address(&self) -> String {
        let Site { root, owner, name, .. } = &self.api.site;
        format!("{root}/{owner}/{name}")
    }

    /// The repository, which must exist and take pull requests. Gitea is asked only once.
    pub(super) fn repository(&self) -> Result<&Repository> {
        if let Some(repository) = self.repository.get() {
            return Ok(repository);
        }
        let repository: Repository = self.api.get(&self.api.repo_path(""))?;
        if !repository.has_pull_requests {
            bail!(Code::ForgeFailed.error(format!("{} takes no pull requests", self.address())));
        }
        Ok(self.repository.get_or_init(|| repository))
    }

    /// Gitea notices a push some time after git has finished, and answers 404 until then.
    pub(super) fn retry_until_push_is_seen<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        let timeout = PUSH_TIMEOUT.min(self.station.settings.land.forge_timeout.0);
        let began = Instant::now();
        loop {
            match request() {
                Err(error) if has_status(&error, &[404]) && began.elapsed() < timeout => {
                    // A repository that is gone gives the same answer, and is not waited for.
                    self.repository()?;
                    std::thread::sleep(PUSH_POLL_INTERVAL);
                }
                result => return result,
            }
        }
    }
}

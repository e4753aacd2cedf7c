//! A commit's statuses on Gitea, and the logs of those that Gitea Actions made.

use anyhow::{Context, Result};
use grid_model::pr::{Check, CheckState};
use serde::Deserialize;

use super::Gitea;
use super::site::step;
use crate::{last_of_each, logs};

#[derive(Deserialize)]
struct Combined {
    statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    status: String,
    description: String,
    target_url: String,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(alias = "workflow_runs")]
    jobs: Vec<Listed>,
}

/// A run of a workflow, or a job in one.
#[derive(Deserialize)]
struct Listed {
    id: u64,
    html_url: String,
}

/// The part of a link that names a run and its job. What precedes it may or may not have a host.
fn in_actions(url: &str) -> Option<&str> {
    url.split_once("/actions/runs/").map(|(_, rest)| rest)
}

impl Gitea<'_> {
    pub(super) fn checks(&self, head: &str) -> Result<Vec<Check>> {
        let path = self.api.repo(format!("/commits/{}/status", step(head)));
        let mut statuses =
            self.api.pages(&path, |page: Combined| page.statuses.unwrap_or_default(), |_| true)?;
        statuses.sort_by_key(|status| status.id);
        let latest = last_of_each(statuses, |status| status.context.clone());
        Ok(latest.into_iter().map(|status| self.check_of(head, status)).collect())
    }

    fn check_of(&self, head: &str, status: Status) -> Check {
        let job = in_actions(&status.target_url);
        let is_cancelled = ["Has been cancelled", "Canceled", "Cancelled"]
            .iter()
            .any(|words| status.description.starts_with(words));
        let state = match &*status.status {
            "success" => CheckState::Passed,
            // Actions tells a cancelled job from a failed one in no other way.
            "failure" if job.is_some() && is_cancelled => CheckState::Neutral,
            "failure" | "error" => CheckState::Failed,
            "skipped" | "warning" => CheckState::Neutral,
            _ => CheckState::Pending,
        };
        let log = job.filter(|_| state == CheckState::Failed).and_then(|job| {
            let run = format!("{} {head} {}", self.address(), status.id);
            logs::tail(self.station, &run, || self.job_log(head, job))
        });
        let url = match &*status.target_url {
            "" => None,
            path if path.starts_with('/') => Some(format!("{}{path}", self.api.site.origin())),
            url => Some(url.into()),
        };
        let detail = logs::detail(&status.description, &log.unwrap_or_default());
        Check { name: status.context, state, url, detail }
    }

    /// A status links to its job by position, and the API wants ids. The link itself, which
    /// anyone who sets statuses can write, is never followed.
    fn job_log(&self, head: &str, job: &str) -> Result<Vec<u8>> {
        let id_of = |list: String, link: Option<&str>| -> Result<u64> {
            let all = self.api.pages(&self.api.repo(list), |page: Listing| page.jobs, |_| true)?;
            let linked = all.iter().find(|listed| in_actions(&listed.html_url) == link);
            linked.map(|listed| listed.id).context("the job is not listed")
        };
        let run = id_of(format!("/actions/runs?head_sha={}", step(head)), job.split('/').next())?;
        let job = id_of(format!("/actions/runs/{run}/jobs"), Some(job))?;
        Ok(self.api.send(&self.api.repo(format!("/actions/jobs/{job}/logs")), None)?.body)
    }
}

//! A commit's statuses on Gitea, and the logs of those that Gitea Actions made.

use anyhow::{Context, Result};
use grid_model::pr::{Check, CheckState};
use serde::Deserialize;

use super::client::Gitea;
use super::site::encode_segment;
use crate::check_logs;
use crate::interface::BaseChecks;
use crate::latest::last_of_each;

/// How the description of a cancelled job starts. Actions tells such a job from a failed one in no
/// other way.
const CANCELLED_DESCRIPTIONS: [&str; 3] = ["Has been cancelled", "Canceled", "Cancelled"];

#[derive(Deserialize)]
struct CombinedStatus {
    statuses: Option<Vec<CommitStatus>>,
}

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    /// The check's name.
    context: String,
    status: String,
    description: String,
    target_url: String,
}

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
    #[serde(default)]
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

/// A page of the runs of workflows, or of the jobs in one run.
#[derive(Deserialize)]
struct ActionsPage {
    #[serde(rename = "jobs", alias = "workflow_runs")]
    items: Vec<RunOrJob>,
}

#[derive(Deserialize)]
struct RunOrJob {
    id: u64,
    html_url: String,
}

/// The end of a link into Actions: `RUN` for a run, and `RUN/jobs/JOB` for a job. Only the ends can
/// be compared, since a link may or may not have a host.
fn actions_path(link: &str) -> Option<&str> {
    link.split_once("/actions/runs/").map(|(_, path)| path)
}

impl CommitStatus {
    fn state(&self) -> CheckState {
        match self.status.as_str() {
            "success" => CheckState::Passed,
            "failure" if self.is_cancelled_job() => CheckState::Neutral,
            "failure" | "error" => CheckState::Failed,
            "skipped" | "warning" => CheckState::Neutral,
            _ => CheckState::Pending,
        }
    }

    fn is_cancelled_job(&self) -> bool {
        actions_path(&self.target_url).is_some()
            && CANCELLED_DESCRIPTIONS.iter().any(|start| self.description.starts_with(start))
    }
}

impl Gitea<'_> {
    pub(super) fn checks_with_logs(&self, head: &str) -> Result<Vec<Check>> {
        let statuses = self.latest_statuses(head)?.into_iter();
        Ok(statuses.map(|status| self.check_of(head, status)).collect())
    }

    pub(super) fn checks_of_base(&self, branch: &str) -> Result<BaseChecks> {
        let path: Vec<_> = branch.split('/').map(encode_segment).collect();
        let branch: Branch =
            self.api.get(&self.api.repo_path(format!("/branches/{}", path.join("/"))))?;
        let mut base = BaseChecks::default();
        if branch.enable_status_check {
            base.required = branch.status_check_contexts.unwrap_or_default();
        }
        for status in self.latest_statuses(&branch.commit.id)? {
            base.checks.push(Check::new(
                status.context.clone(),
                status.state(),
                None,
                String::new(),
            ));
        }
        Ok(base)
    }

    /// The latest status of each check on the commit `head`.
    fn latest_statuses(&self, head: &str) -> Result<Vec<CommitStatus>> {
        let path = self.api.repo_path(format!("/commits/{}/status", encode_segment(head)));
        let mut statuses = self
            .api
            .list_within(&path, |page: CombinedStatus| page.statuses.unwrap_or_default())?;
        statuses.sort_by_key(|status| status.id);
        Ok(last_of_each(statuses, |status| status.context.clone()))
    }

    fn check_of(&self, head: &str, status: CommitStatus) -> Check {
        let state = status.state();
        let mut log = None;
        if state == CheckState::Failed
            && let Some(job_path) = actions_path(&status.target_url)
        {
            let run_key = format!("{} {head} {}", self.address(), status.id);
            log = check_logs::excerpt(self.station, &run_key, || self.job_log(head, job_path));
        }
        let url = if status.target_url.is_empty() {
            None
        } else if status.target_url.starts_with('/') {
            Some(format!("{}{}", self.api.site.origin, status.target_url))
        } else {
            Some(status.target_url)
        };
        let detail = check_logs::detail(&status.description, &log.unwrap_or_default());
        Check::new(status.context, state, url, detail)
    }

    /// A status links to its job by position, and the API wants ids. The link itself is never
    /// followed, since anyone who sets statuses can write it.
    fn job_log(&self, head: &str, job_path: &str) -> Result<Vec<u8>> {
        let run_path = job_path.split('/').next().unwrap_or(job_path);
        let runs = format!("/actions/runs?head_sha={}", encode_segment(head));
        let run = self.id_in_actions_list(&runs, run_path)?;
        let job = self.id_in_actions_list(&format!("/actions/runs/{run}/jobs"), job_path)?;
        self.api.get_bytes(&self.api.repo_path(format!("/actions/jobs/{job}/logs")))
    }

    /// The id of the run or job in `list` whose [`actions_path`] is `wanted`.
    fn id_in_actions_list(&self, list: &str, wanted: &str) -> Result<u64> {
        let items =
            self.api.list_within(&self.api.repo_path(list), |page: ActionsPage| page.items)?;
        let item = items.iter().find(|item| actions_path(&item.html_url) == Some(wanted));
        Ok(item.context("the job is not listed")?.id)
    }
}

//! GitHub's two kinds of check: commit statuses, and the check runs of apps such as Actions.

use grid_model::pr::{Check, CheckState};
use serde::Deserialize;

use super::gh::Github;
use crate::check_logs;
use crate::latest::last_of_each;

#[derive(Deserialize)]
#[serde(tag = "__typename")]
pub(super) enum CheckNode {
    StatusContext(CommitStatus),
    CheckRun(CheckRun),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommitStatus {
    /// The check's name.
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CheckRun {
    database_id: Option<u64>,
    name: String,
    /// A run that has not finished has no conclusion.
    conclusion: Option<String>,
    details_url: Option<String>,
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
    check_suite: CheckSuite,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckSuite {
    app: Option<App>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct App {
    slug: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct WorkflowRun {
    event: String,
    workflow: Workflow,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Workflow {
    name: String,
}

/// Reads the state of a status, or the conclusion of a run.
fn check_state(word: Option<&str>) -> CheckState {
    match word {
        Some("SUCCESS") => CheckState::Passed,
        Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE") => CheckState::Failed,
        Some("NEUTRAL" | "SKIPPED" | "CANCELLED" | "STALE") => CheckState::Neutral,
        // ACTION_REQUIRED is pending too: it waits for a person, and no change of the code mends
        // it.
        _ => CheckState::Pending,
    }
}

/// Stands for the checks that GitHub would not show. They must not be taken for passed.
fn unreadable_checks() -> Check {
    Check {
        name: "checks that gh's token may not read".into(),
        state: CheckState::Pending,
        url: None,
        detail: "A fine-grained token cannot read check runs. Log in with `gh auth login`.".into(),
    }
}

impl Github<'_> {
    /// The latest run of each check. A node is `None` where the token may not read it.
    pub(super) fn latest_checks(&self, nodes: Vec<Option<CheckNode>>) -> Vec<Check> {
        let mut checks = Vec::new();
        if nodes.iter().any(Option::is_none) {
            checks.push(unreadable_checks());
        }
        let mut runs = Vec::new();
        for node in nodes.into_iter().flatten() {
            match node {
                CheckNode::StatusContext(status) => checks.push(Check {
                    name: status.context,
                    state: check_state(Some(&status.state)),
                    url: status.target_url,
                    detail: status.description.unwrap_or_default(),
                }),
                CheckNode::CheckRun(run) => runs.push(run),
            }
        }
        // The id gives the order, since a run that is still queued has no time of its start.
        runs.sort_by_key(|run| run.database_id);
        // Jobs of one name in two workflows are two checks.
        for run in last_of_each(runs, |run| (run.name.clone(), run.check_suite.clone())) {
            checks.push(self.check_of(run));
        }
        checks
    }

    fn check_of(&self, run: CheckRun) -> Check {
        let state = check_state(run.conclusion.as_deref());
        let mut output = String::new();
        if state == CheckState::Failed {
            output = self.log_tail(&run).or(run.text).unwrap_or_default();
        }
        let summary: Vec<String> = [run.title, run.summary].into_iter().flatten().collect();
        let detail = check_logs::detail(summary.join("\n").trim(), &output);
        let name = match run.check_suite.workflow_run {
            Some(workflow_run) => format!("{} / {}", workflow_run.workflow.name, run.name),
            None => run.name,
        };
        Check { name, state, url: run.details_url, detail }
    }

    /// The end of the run's log. Only a job of GitHub Actions has a log.
    fn log_tail(&self, run: &CheckRun) -> Option<String> {
        if run.check_suite.app.as_ref()?.slug != "github-actions" {
            return None;
        }
        let job = run.database_id?;
        let run_key = format!("{} {job}", self.repository);
        check_logs::tail(self.station, &run_key, || self.job_log(job))
    }
}

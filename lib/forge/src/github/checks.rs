//! GitHub's two kinds of check: commit statuses, and the check runs of apps such as Actions.

use anyhow::Result;
use grid_model::log_excerpt;
use grid_model::pr::{Check, CheckState};
use serde::Deserialize;
use serde_json::Value;

use super::gh::{Github, ROLLUP, unreadable_answer};
use super::query::{CHECKS, Page};
use crate::check_logs;
use crate::interface::BaseChecks;
use crate::latest::last_of_each;

/// What Actions says of a job that it has cancelled for running too long.
const TIMED_OUT: &str = "exceeded the maximum execution time";

/// All of a commit's checks.
#[derive(Deserialize)]
pub(super) struct CheckRollup {
    id: String,
    /// A node is `None` where the token may not read it.
    contexts: Page<Option<CheckNode>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logs {
    Wanted,
    Unwanted,
}

#[derive(Deserialize)]
#[serde(tag = "__typename")]
enum CheckNode {
    StatusContext(CommitStatus),
    CheckRun(CheckRun),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitStatus {
    /// The check's name.
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRun {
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckSuite {
    app: Option<App>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Deserialize)]
struct App {
    slug: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkflowRun {
    database_id: Option<u64>,
    event: String,
    workflow: Workflow,
}

#[derive(Deserialize)]
struct Workflow {
    name: String,
}

impl CheckRun {
    /// What its runs have in common. Jobs of one name in two workflows are two checks.
    fn identity(&self) -> [String; 4] {
        let CheckSuite { app, workflow_run: run } = &self.check_suite;
        let parts = [
            Some(&self.name),
            app.as_ref().map(|app| &app.slug),
            run.as_ref().map(|run| &run.event),
            run.as_ref().map(|run| &run.workflow.name),
        ];
        parts.map(|part| part.cloned().unwrap_or_default())
    }

    /// Its id, if it is a job of GitHub Actions. Only those have logs.
    fn job_of_actions(&self) -> Option<u64> {
        if self.check_suite.app.as_ref()?.slug == "github-actions" {
            self.database_id
        } else {
            None
        }
    }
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
    let name = "checks that gh's token may not read".into();
    let detail = "The token needs to read Checks and Commit statuses. A fine-grained token cannot read \
        Checks, so log in with `gh auth login`.";
    Check::new(name, CheckState::Pending, None, detail.into())
}

impl Github<'_> {
    /// The latest run of each check.
    pub(super) fn latest_checks(&self, rollup: CheckRollup, logs: Logs) -> Result<Vec<Check>> {
        let nodes = self.all_pages(&CHECKS, &rollup.id, rollup.contexts)?;
        let mut checks = Vec::new();
        if nodes.iter().any(Option::is_none) {
            checks.push(unreadable_checks());
        }
        let mut runs = Vec::new();
        for node in nodes.into_iter().flatten() {
            match node {
                CheckNode::StatusContext(CommitStatus {
                    context,
                    state,
                    description,
                    target_url,
                }) => {
                    let state = check_state(Some(&state));
                    checks.push(Check::new(
                        context,
                        state,
                        target_url,
                        description.unwrap_or_default(),
                    ));
                }
                CheckNode::CheckRun(run) => runs.push(run),
            }
        }
        // The id gives the order, since a run that is still queued has no time of its start.
        runs.sort_by_key(|run| run.database_id);
        for run in last_of_each(runs, CheckRun::identity) {
            checks.push(self.check_of(run, logs));
        }
        Ok(checks)
    }

    fn check_of(&self, run: CheckRun, logs: Logs) -> Check {
        let mut state = check_state(run.conclusion.as_deref());
        let mut summary: Vec<String> =
            [&run.title, &run.summary].into_iter().flatten().cloned().collect();
        if let Some(words) = self.time_out_of(&run) {
            state = CheckState::Failed;
            summary.push(words);
        }
        let mut output = String::new();
        if state == CheckState::Failed && logs == Logs::Wanted {
            let own_text = || log_excerpt::of(run.text.as_deref().unwrap_or("").as_bytes());
            output = self.log_excerpt(&run).unwrap_or_else(own_text);
        }
        let detail = check_logs::detail(summary.join("\n").trim(), &output);
        let (name, rerun) = match run.check_suite.workflow_run {
            Some(WorkflowRun { workflow, database_id, .. }) => {
                (format!("{} / {}", workflow.name, run.name), database_id.map(|id| id.to_string()))
            }
            None => (run.name, None),
        };
        Check { rerun, ..Check::new(name, state, run.details_url, detail) }
    }

    /// A job that passes its time limit ends as cancelled, and only an annotation says why.
    fn time_out_of(&self, run: &CheckRun) -> Option<String> {
        if run.conclusion.as_deref() != Some("CANCELLED") {
            return None;
        }
        let job = run.job_of_actions()?;
        let fetch = || {
            let annotations = self.rest("GET", &format!("/check-runs/{job}/annotations"), &[])?;
            let messages =
                items(&annotations).filter_map(|annotation| annotation["message"].as_str());
            Ok(messages.filter(|message| message.contains(TIMED_OUT)).collect::<String>().into())
        };
        let words =
            check_logs::excerpt(self.station, &format!("{} {job} why", self.repository), fetch)?;
        if words.is_empty() { None } else { Some(words) }
    }

    fn log_excerpt(&self, run: &CheckRun) -> Option<String> {
        let job = run.job_of_actions()?;
        let run_key = format!("{} {job}", self.repository);
        check_logs::excerpt(self.station, &run_key, || self.job_log(job))
    }

    /// Checks can be required by the branch's protection, and by rulesets.
    pub(super) fn checks_of_base(&self, branch: &str) -> Result<BaseChecks> {
        let base = self.query_base(branch)?;
        let by_protection = items(&base["refUpdateRule"]["requiredStatusCheckContexts"]);
        let by_rules = items(&base["rules"]["nodes"])
            .flat_map(|rule| items(&rule["parameters"]["requiredStatusChecks"]))
            .map(|check| &check["context"]);
        let required = by_protection.chain(by_rules).filter_map(Value::as_str).map(String::from);
        let rollup = Option::deserialize(&base["target"][ROLLUP]).map_err(unreadable_answer)?;
        let checks = rollup.map(|rollup| self.latest_checks(rollup, Logs::Unwanted)).transpose()?;
        Ok(BaseChecks { required: required.collect(), checks: checks.unwrap_or_default() })
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

//! GitHub's two kinds of check: commit statuses, and the check runs of apps such as Actions.

use grid_model::pr::{Check, CheckState};
use serde::Deserialize;

use super::Github;
use crate::{last_of_each, logs};

#[derive(Deserialize)]
#[serde(tag = "__typename")]
pub(super) enum Context {
    StatusContext(Status),
    CheckRun(Run),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    database_id: Option<u64>,
    name: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
    check_suite: Suite,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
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

fn state_of(word: Option<&str>) -> CheckState {
    match word {
        Some("SUCCESS") => CheckState::Passed,
        Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE") => CheckState::Failed,
        Some("NEUTRAL" | "SKIPPED" | "CANCELLED" | "STALE") => CheckState::Neutral,
        // ACTION_REQUIRED too: it waits for a person, and no change of the code would mend it.
        _ => CheckState::Pending,
    }
}

/// The latest run of each check. One that is absent was refused to the token.
pub(super) fn latest(github: &Github, contexts: Vec<Option<Context>>) -> Vec<Check> {
    let unreadable = contexts.iter().any(Option::is_none).then(|| Check {
        name: "checks that gh's token may not read".into(),
        state: CheckState::Pending,
        url: None,
        detail: "A fine-grained token cannot read check runs. Log in with `gh auth login`.".into(),
    });
    let (mut statuses, mut runs) = (Vec::from_iter(unreadable), Vec::new());
    for context in contexts.into_iter().flatten() {
        match context {
            Context::StatusContext(status) => statuses.push(Check {
                name: status.context,
                state: state_of(Some(&status.state)),
                url: status.target_url,
                detail: status.description.unwrap_or_default(),
            }),
            Context::CheckRun(run) => runs.push(run),
        }
    }
    // A run that is still queued has an id, but no time of its start.
    runs.sort_by_key(|run| run.database_id);
    // Jobs of one name in two workflows are two checks.
    let runs = last_of_each(runs, |run| (run.name.clone(), run.check_suite.clone()));
    statuses.into_iter().chain(runs.into_iter().map(|run| check_of(github, run))).collect()
}

fn check_of(github: &Github, run: Run) -> Check {
    let state = state_of(run.conclusion.as_deref());
    let is_job = run.check_suite.app.is_some_and(|app| app.slug == "github-actions");
    let log = |id| {
        logs::tail(github.station, &format!("{} {id}", github.repository), || github.job_log(id))
    };
    let output = match state {
        CheckState::Failed => run.database_id.filter(|_| is_job).and_then(log).or(run.text),
        _ => None,
    };
    let summary = [run.title, run.summary].into_iter().flatten().collect::<Vec<_>>().join("\n");
    let name = match run.check_suite.workflow_run {
        Some(WorkflowRun { workflow, .. }) => format!("{} / {}", workflow.name, run.name),
        None => run.name,
    };
    let detail = logs::detail(summary.trim(), &output.unwrap_or_default());
    Check { name, state, url: run.details_url, detail }
}

//! The repository's issues, with who labelled and edited them.

use serde_json::{Value, json};

use super::web_url;

const PAGE_SIZE: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub title: String,
    pub body: String,
    pub is_closed: bool,
    pub labels: Vec<String>,
    pub blocked_by: Vec<u64>,
    /// What people did, in order.
    pub acts: Vec<IssueAct>,
}

/// Each names the login that did it.
#[derive(Clone, Debug)]
pub enum IssueAct {
    Labelled { by: String, label: String },
    Edited { by: String },
}

/// Issues are numbered from this on, so that the numbers of pull requests stay small.
pub const FIRST_ISSUE: u64 = 1001;

fn url(number: u64) -> String {
    format!("{}/issues/{number}", web_url())
}

/// Each act is a second after the one before.
fn time_of(act: usize) -> String {
    format!("2026-01-01T00:{:02}:{:02}Z", act / 60, act % 60)
}

fn node(number: u64, issue: &Issue) -> Value {
    let mut events = Vec::new();
    let mut edits = Vec::new();
    for (index, act) in issue.acts.iter().enumerate() {
        let at = time_of(index);
        match act {
            IssueAct::Labelled { by, label } => {
                events.push(json!({ "at": at, "by": { "login": by }, "label": { "name": label } }));
            }
            IssueAct::Edited { by } => edits.insert(0, json!({ "at": at, "by": { "login": by } })),
        }
    }
    let labels = Vec::from_iter(issue.labels.iter().map(|name| json!({ "name": name })));
    json!({
        "number": number,
        "url": url(number),
        "title": issue.title,
        "body": issue.body,
        "updatedAt": time_of(issue.acts.len()),
        "labels": { "nodes": labels },
        "timelineItems": { "nodes": events },
        "userContentEdits": { "nodes": edits },
    })
}

/// The answer to `GridIssues`.
pub fn labelled(issues: &[Issue], variables: &Value) -> Value {
    let mut nodes = Vec::new();
    for (number, issue) in (FIRST_ISSUE..).zip(issues) {
        if !issue.is_closed && issue.labels.iter().any(|label| variables["label"] == *label) {
            nodes.push(node(number, issue));
        }
    }
    let start: usize = variables["after"].as_str().unwrap_or("0").parse().unwrap();
    let end = nodes.len().min(start + PAGE_SIZE);
    let page = json!({ "hasNextPage": end < nodes.len(), "endCursor": end.to_string() });
    json!({ "repository": { "issues": { "pageInfo": page, "nodes": nodes[start..end] } } })
}

/// The answer of the REST API at `/issues/NUMBER` and below.
pub fn rest(issues: &[Issue], number: u64, below: &[&str]) -> Option<Value> {
    let find = |number: u64| issues.get(number.checked_sub(FIRST_ISSUE)? as usize);
    let summary = |number: u64| {
        let state = if find(number)?.is_closed { "closed" } else { "open" };
        Some(json!({ "number": number, "html_url": url(number), "state": state }))
    };
    match below {
        [] => summary(number),
        ["dependencies", "blocked_by"] => {
            find(number)?.blocked_by.iter().map(|it| summary(*it)).collect()
        }
        _ => None,
    }
}

//! The GraphQL operations that gh sends, told apart by name.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::repository::{Pull, PullState, Repository};
use super::{NAME, OWNER, TOKEN, issues, report, web_url};
use crate::http::{Handler, Request, Response};

/// The `data` of a success, or the whole response of a failure.
pub type Answer = Result<Value, Response>;

impl Handler for Mutex<Repository> {
    fn handle(&self, request: &Request) -> Response {
        let mut repository = self.lock().unwrap();
        repository.requests += 1;
        let credentials = request.header("authorization").unwrap_or_default();
        if credentials.split(' ').nth(1) != Some(TOKEN) {
            return http_error(401, "Bad credentials");
        }
        if let Some(limit) = repository.limit {
            return limit.response();
        }
        if request.path == "/graphql" {
            return match graphql(&mut repository, &request.body) {
                Ok(data) => Response::json(200, json!({ "data": data })),
                Err(response) => response,
            };
        }
        if request.path.ends_with("/actions/runs/7/rerun-failed-jobs") {
            repository.activity.reruns += 1;
            return Response::new(201, "application/json", String::new());
        }
        if let Some(answer) = rest(&mut repository, request) {
            return Response::json(200, answer);
        }
        match repository.activity.log_at(&request.path) {
            Some(log) => Response::new(200, "text/plain", log.into()),
            None => http_error(404, "Not Found"),
        }
    }
}

/// The answer to a call of the REST API about the repository or a pull request.
fn rest(repository: &mut Repository, request: &Request) -> Option<Value> {
    let path = request.path.strip_prefix(&format!("/repos/{OWNER}/{NAME}"))?;
    let body = &request.body;
    let parts: Vec<&str> = path.split('/').skip(1).collect();
    let [kind, number, rest @ ..] = &parts[..] else {
        let is_allowed = !repository.merges_only_by_rebase;
        return Some(json!({ "allow_merge_commit": is_allowed, "allow_squash_merge": is_allowed }));
    };
    if (*kind, rest) == ("collaborators", &["permission"]) {
        return Some(json!({ "permission": if *number == "stranger" { "read" } else { "write" } }));
    }
    let number = number.parse().ok()?;
    if number >= issues::FIRST_ISSUE {
        return issues::rest(&repository.issues, number, rest);
    }
    match (*kind, rest) {
        ("issues", ["comments"]) => {
            repository.activity.add_comment(number, "grid", &text(&body["body"]))
        }
        ("pulls", ["comments", first, "replies"]) => {
            repository.activity.add_reply(first, &text(&body["body"]))?;
        }
        _ => {}
    }
    let pull = repository.pull(number)?;
    match (*kind, rest) {
        ("issues", ["labels"]) => pull.labels.extend(body["labels"].as_array()?.iter().map(text)),
        ("issues", ["comments"]) | ("pulls", ["comments", _, "replies"]) => {
            pull.comments.push(text(&body["body"]))
        }
        ("pulls", ["requested_reviewers"]) if body["reviewers"] != json!(["grid"]) => {
            pull.requested.extend(body["reviewers"].as_array()?.iter().map(text));
        }
        ("pulls", []) if body["body"].is_string() => pull.body = text(&body["body"]),
        ("pulls", []) if body["state"] == "closed" => pull.state = PullState::Closed,
        ("pulls", []) if body["base"].is_string() => pull.base = text(&body["base"]),
        ("pulls", []) => {}
        _ => return None,
    }
    let id = format!("PR_{}", pull.number);
    Some(
        json!({ "node_id": id, "draft": pull.draft, "body": pull.body, "base": { "ref": pull.base } }),
    )
}

fn graphql(repository: &mut Repository, request: &Value) -> Answer {
    let query = text(&request["query"]);
    let variables = &request["variables"];
    let input = &variables["input"];
    check_repository(variables)?;

    match operation_name(&query) {
        "GridReport" => report::pulls(repository, &query),
        "GridBase" => Ok(report::base(repository, &query, &text(&variables["ref"]))),
        "GridIssues" => Ok(issues::labelled(&repository.issues, variables)),
        "GridPage" => Ok(report::next_page(repository, &query, variables)),
        name @ ("GridReady" | "GridDraft") => {
            let number = text(&variables["id"]).trim_start_matches("PR_").parse().ok();
            find(repository, number)?.draft = name == "GridDraft";
            Ok(json!({}))
        }
        "RepositoryInfo" => Ok(repository_info(repository)),
        "RepositoryLabelList" => Ok(json!({ "repository": { "labels": {
            "nodes": label_nodes(&repository.labels),
            "pageInfo": { "hasNextPage": false },
        } } })),
        "PullRequestList" | "PullRequestForBranch" => Ok(list(repository, variables)),
        "PullRequestByNumber" => {
            let pull = find(repository, variables["pr_number"].as_u64())?;
            Ok(json!({ "repository": { "pullRequest": pull_node(pull) } }))
        }
        "PullRequestProjectItems" => Ok(json!({ "repository": { "pullRequest": {
            "projectItems": { "nodes": [], "pageInfo": { "hasNextPage": false } },
        } } })),
        "PullRequestCreate" => create(repository, input),
        "PullRequestCreateMetadata" | "PullRequestUpdate" => {
            add_labels(repository, &input["pullRequestId"], &input["labelIds"])?;
            Ok(json!({ "updatePullRequest": {} }))
        }
        _ => {
            let message = format!("The scripted GitHub does not serve: {query}");
            Err(refusal("UNPROCESSABLE", &[], &[message]))
        }
    }
}

fn operation_name(query: &str) -> &str {
    let words = query.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut words = words.skip_while(|word| !matches!(*word, "query" | "mutation"));
    words.nth(1).unwrap_or_default()
}

fn check_repository(variables: &Value) -> Result<(), Response> {
    let owner = variables["owner"].as_str().unwrap_or(OWNER);
    let name = variables["name"].as_str().or(variables["repo"].as_str());
    let name = name.unwrap_or(NAME);
    if (owner, name) == (OWNER, NAME) {
        return Ok(());
    }
    let message = format!("Could not resolve to a Repository with the name '{owner}/{name}'.");
    Err(refusal("NOT_FOUND", &["repository"], &[message]))
}

fn repository_info(repository: &Repository) -> Value {
    json!({ "repository": {
        "id": "R_1",
        "name": NAME,
        "owner": { "login": OWNER },
        "nameWithOwner": format!("{OWNER}/{NAME}"),
        "url": web_url(),
        "viewerPermission": repository.permission,
        "defaultBranchRef": { "name": repository.branches.default_branch() },
    } })
}

fn list(repository: &mut Repository, variables: &Value) -> Value {
    // The two operations give their filters different names.
    let allows = |names: [&str; 2], value: &str| {
        names.iter().all(|name| match &variables[name] {
            Value::Array(wanted) => wanted.iter().any(|one| one == value),
            Value::String(wanted) => wanted == value,
            _ => true,
        })
    };
    let newest_first = repository.pulls().iter().rev();
    let nodes: Vec<Value> = newest_first
        .filter(|pull| allows(["headBranch", "headRefName"], &pull.head))
        .filter(|pull| allows(["baseBranch", "baseRefName"], &pull.base))
        .filter(|pull| allows(["state", "states"], state_name(pull.state)))
        .map(pull_node)
        .collect();
    // One page will do, because gh stops reading at its own limit.
    json!({ "repository": {
        "defaultBranchRef": { "name": repository.branches.default_branch() },
        "pullRequests": {
            "totalCount": nodes.len(),
            "nodes": nodes,
            "pageInfo": { "hasNextPage": false },
        },
    } })
}

fn create(repository: &mut Repository, input: &Value) -> Answer {
    let head = text(&input["headRefName"]);
    let pull = Pull {
        fork_owner: head.split_once(':').map(|(owner, _)| owner.into()),
        head: head.rsplit(':').next().unwrap().into(),
        base: text(&input["baseRefName"]),
        title: text(&input["title"]),
        body: text(&input["body"]),
        draft: input["draft"] == true,
        ..Pull::default()
    };
    let number = repository
        .open(pull)
        .map_err(|reasons| refusal("UNPROCESSABLE", &["createPullRequest"], &reasons))?;
    if std::mem::take(&mut repository.fail_after_next_create) {
        return Err(Response::new(
            502,
            "text/html",
            "<html><h1>502 Bad Gateway</h1></html>".into(),
        ));
    }
    let created = json!({ "id": format!("PR_{number}"), "url": pull_url(number) });
    Ok(json!({ "createPullRequest": { "pullRequest": created } }))
}

fn add_labels(repository: &mut Repository, id: &Value, label_ids: &Value) -> Result<(), Response> {
    let number = text(id).trim_start_matches("PR_").parse().ok();
    let pull = find(repository, number)?;
    let label_ids = label_ids.as_array().into_iter().flatten();
    for name in label_ids.filter_map(|id| id.as_str()?.strip_prefix("LA_")) {
        if !pull.labels.iter().any(|label| label == name) {
            pull.labels.push(name.into());
        }
    }
    Ok(())
}

fn find(repository: &mut Repository, number: Option<u64>) -> Result<&mut Pull, Response> {
    let number = number.unwrap_or_default();
    repository.pull(number).ok_or_else(|| {
        let message = format!("Could not resolve to a PullRequest with the number of {number}.");
        refusal("NOT_FOUND", &["repository", "pullRequest"], &[message])
    })
}

pub fn pull_node(pull: &Pull) -> Value {
    json!({
        "id": format!("PR_{}", pull.number),
        "number": pull.number,
        "url": pull_url(pull.number),
        "state": state_name(pull.state),
        "title": pull.title,
        "body": pull.body,
        "isDraft": pull.draft,
        "baseRefName": pull.base,
        "headRefName": pull.head,
        "headRefOid": pull.head_oid,
        "isCrossRepository": pull.from_fork || pull.fork_owner.is_some(),
        "headRepositoryOwner": { "login": if pull.from_fork { "stranger" } else { pull.fork_owner.as_deref().unwrap_or(OWNER) } },
        "labels": { "totalCount": pull.labels.len(), "nodes": label_nodes(&pull.labels) },
    })
}

fn label_nodes(names: &[String]) -> Value {
    let node = |name| json!({ "id": format!("LA_{name}"), "name": name });
    names.iter().map(node).collect()
}

fn pull_url(number: u64) -> String {
    format!("{}/pull/{number}", web_url())
}

fn state_name(state: PullState) -> &'static str {
    match state {
        PullState::Open => "OPEN",
        PullState::Closed => "CLOSED",
        PullState::Merged => "MERGED",
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn refusal(kind: &str, path: &[&str], reasons: &[String]) -> Response {
    let error = json!({ "type": kind, "path": path, "message": reasons.join(", ") });
    Response::json(200, json!({ "data": null, "errors": [error] }))
}

pub fn http_error(status: u16, message: &str) -> Response {
    Response::json(status, json!({ "message": message, "status": status.to_string() }))
}

//! The queries that grid itself sends through `gh api graphql`.

use serde_json::{Map, Value, json};

use super::activity::Activity;
use super::api::{Answer, pull_node};
use super::repository::{Pull, Repository};
use crate::http::Response;

/// Fewer than were asked for, so that small tests have several pages.
const PAGE: usize = 10;

pub fn pulls(repository: &mut Repository, query: &str) -> Answer {
    let (mut found, mut errors) = (Map::new(), Vec::new());
    let pulls = repository.pulls().to_vec();
    let parts: Vec<_> = query.split(": pullRequest(number: ").collect();
    for pair in parts.windows(2) {
        let alias = pair[0].rsplit(' ').next().unwrap();
        let number: i32 = pair[1].split(')').next().unwrap().parse().expect("a number is an Int");
        let pull = pulls.iter().find(|pull| pull.number == number as u64);
        found.insert(alias.into(), pull.map(|pull| in_full(repository, pull, query)).into());
        let path = "/commits/nodes/0/commit/statusCheckRollup/contexts/nodes";
        let contexts = found[alias].pointer_mut(path).and_then(Value::as_array_mut);
        for (at, node) in contexts.into_iter().flatten().enumerate() {
            if repository.activity.hides_runs && node["__typename"] == "CheckRun" {
                let path = format!("repository/{alias}{path}/{at}");
                let message = "Resource not accessible by personal access token";
                errors.push(json!({ "type": "FORBIDDEN", "path": Vec::from_iter(path.split('/')), "message": message }));
                node.take();
            }
        }
        if repository.activity.hides_rollup
            && let Some(rollup) =
                found[alias].pointer_mut("/commits/nodes/0/commit/statusCheckRollup")
        {
            rollup.take();
            let path =
                json!(["repository", alias, "commits", "nodes", 0, "commit", "statusCheckRollup"]);
            errors.push(
                json!({ "type": "FORBIDDEN", "path": path, "message": "Resource not accessible" }),
            );
        }
        if pull.is_none() {
            let message =
                format!("Could not resolve to a PullRequest with the number of {number}.");
            let path = ["repository", alias];
            errors.push(json!({ "type": "NOT_FOUND", "path": path, "message": message }));
        }
    }
    let data = json!({ "repository": found });
    if let Some((most, overload)) = repository.overload
        && parts.len() - 1 > most
    {
        return Err(overload.response(data));
    }
    if errors.is_empty() {
        Ok(data)
    } else {
        Err(Response::json(200, json!({ "data": data, "errors": errors })))
    }
}

pub fn base(repository: &Repository, query: &str, name: &str) -> Value {
    let tip = repository.branches.tip(name.trim_start_matches("refs/heads/")).unwrap();
    let id = format!("SCR_{tip}");
    let contexts = page(&repository.activity, query, &id, "contexts", 0);
    let required = repository.activity.required.iter().map(|name| json!({ "context": name }));
    let rule = json!({ "parameters": { "requiredStatusChecks": Value::from_iter(required) } });
    json!({ "repository": { "ref": {
        "refUpdateRule": null,
        "rules": { "nodes": [{ "parameters": null }, rule] },
        "target": { "statusCheckRollup": { "id": id, "contexts": contexts } },
    } } })
}

pub fn next_page(repository: &Repository, query: &str, variables: &Value) -> Value {
    let fields = ["contexts", "reviews", "reviewThreads", "comments"];
    let is_asked = |field: &&str| query.contains(&format!(" {field}(first: 100, after: $after"));
    let field = fields.into_iter().find(is_asked).expect("the query asks for a later page");
    let from = variables["after"].as_str().unwrap().parse().unwrap();
    let id = variables["id"].as_str().unwrap();
    json!({ "node": { field: page(&repository.activity, query, id, field, from) } })
}

fn in_full(repository: &Repository, pull: &Pull, query: &str) -> Value {
    let first = |id: &str, field| page(&repository.activity, query, id, field, 0);
    let (id, rollup) = (format!("PR_{}", pull.number), format!("SCR_{}", pull.head_oid));
    let contexts = first(&rollup, "contexts");
    let rollup =
        (contexts["nodes"] != json!([])).then(|| json!({ "id": rollup, "contexts": contexts }));
    let is_clean = repository.branches.merges_cleanly(&pull.base, &pull.head_oid);

    let mut node = pull_node(pull);
    node["mergeable"] = if is_clean { "MERGEABLE" } else { "CONFLICTING" }.into();
    node["commits"] =
        json!({ "nodes": [{ "commit": { "oid": pull.head_oid, "statusCheckRollup": rollup } }] });
    node["comments"] = first(&id, "comments");
    node["reviews"] = first(&id, "reviews");
    node["reviewThreads"] = first(&id, "reviewThreads");
    node
}

fn page(activity: &Activity, query: &str, id: &str, field: &str, from: usize) -> Value {
    let of_pull = |nodes: &[(u64, Value)]| -> Vec<Value> {
        let own = nodes.iter().filter(|(number, _)| id == format!("PR_{number}"));
        own.map(|(_, node)| node.clone()).collect()
    };
    let mut all = match field {
        "contexts" => {
            let own = activity.contexts.iter().filter(|(commit, _)| id == format!("SCR_{commit}"));
            own.map(|(_, node)| node.clone()).collect()
        }
        "comments" if id.starts_with("PR_") => of_pull(&activity.comments),
        "reviews" => of_pull(&activity.reviews),
        "reviewThreads" => of_pull(&activity.threads),
        _ => {
            let (_, thread) = activity.threads.iter().find(|(_, it)| it["id"] == id).unwrap();
            thread["comments"].as_array().unwrap().clone()
        }
    };
    if let Some((_, states)) = query.split_once("states: [").filter(|_| field == "reviews") {
        let states = states.split(']').next().unwrap();
        all.retain(|review| states.contains(review["state"].as_str().unwrap()));
    }
    let end = all.len().min(from + PAGE);
    for thread in all[from..end].iter_mut().filter(|_| field == "reviewThreads") {
        thread["comments"] = page(activity, query, thread["id"].as_str().unwrap(), "comments", 0);
    }
    json!({
        "pageInfo": { "hasNextPage": end < all.len(), "endCursor": end.to_string() },
        "nodes": all[from..end],
    })
}

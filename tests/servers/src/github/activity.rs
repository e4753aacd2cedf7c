//! What checks and reviewers have done, kept as the nodes that GraphQL gives.

use serde_json::{Value, json};

use super::{GitHub, NAME, OWNER, web_url};

/// One run of a job of GitHub Actions.
#[derive(Clone, Copy, Default)]
pub struct CheckRun<'a> {
    pub workflow: Option<&'a str>,
    pub name: &'a str,
    /// `None` while it runs.
    pub conclusion: Option<&'a str>,
    pub summary: Option<&'a str>,
    /// `None` once it has expired.
    pub log: Option<&'a str>,
    pub annotation: Option<&'a str>,
}

/// Each node is beside the commit or the pull request that it belongs to.
#[derive(Default)]
pub struct Activity {
    pub contexts: Vec<(String, Value)>,
    pub reviews: Vec<(u64, Value)>,
    pub threads: Vec<(u64, Value)>,
    pub comments: Vec<(u64, Value)>,
    /// Whether check runs are refused, as they are to a fine-grained token.
    pub hides_runs: bool,
    /// Whether the whole field with a commit's checks is refused.
    pub hides_rollup: bool,
    /// The checks that a ruleset requires.
    pub required: Vec<String>,
    /// How often the failed jobs of a run were asked to be run again.
    pub reruns: usize,
    logs: Vec<(String, String)>,
}

impl Activity {
    pub fn add_comment(&mut self, number: u64, login: &str, body: &str) {
        let id = format!("IC_{}", self.comments.len());
        self.comments
            .push((number, json!({ "id": id, "body": body, "author": { "login": login } })));
    }

    /// Add to the thread that begins with this comment. GitHub refuses while the login has a review pending.
    pub fn add_reply(&mut self, first: &str, body: &str) -> Option<()> {
        if self.reviews.iter().any(|(_, review)| review["state"] == "PENDING") {
            return None;
        }
        let is_it = |thread: &Value| thread["comments"][0]["fullDatabaseId"] == first;
        let (_, thread) = self.threads.iter_mut().find(|(_, thread)| is_it(thread))?;
        let comments = thread["comments"].as_array_mut()?;
        let id = format!("PRRC_{first}_{}", comments.len());
        let author = json!({ "login": "grid" });
        let review = json!({ "author": author, "authorCanPushToRepository": true });
        comments.push(json!({
            "id": id, "state": "SUBMITTED", "body": body, "author": author, "pullRequestReview": review,
        }));
        Some(())
    }

    pub fn log_at(&self, path: &str) -> Option<&str> {
        self.logs.iter().find(|(at, _)| at == path).map(|(_, log)| &**log)
    }
}

impl GitHub {
    /// Add a run. Earlier runs of the same check stay in the list, as they do on GitHub.
    pub fn add_check_run(&self, commit: &str, run: CheckRun) {
        let activity = &mut self.repository().activity;
        let id = 50_000_000_000 + activity.contexts.len() as u64;
        let path = format!("/repos/{OWNER}/{NAME}/actions/jobs/{id}/logs");
        activity.logs.extend(run.log.map(|log| (path, log.into())));
        let annotations =
            Vec::from_iter(run.annotation.map(|message| json!({ "message": message })));
        let path = format!("/repos/{OWNER}/{NAME}/check-runs/{id}/annotations");
        activity.logs.push((path, json!(annotations).to_string()));
        let origin = run
            .workflow
            .map(|name| json!({ "databaseId": 7, "event": "push", "workflow": { "name": name } }));
        let node = json!({
            "__typename": "CheckRun",
            "databaseId": id,
            "name": run.name,
            "conclusion": run.conclusion,
            "detailsUrl": format!("{}/runs/{id}", web_url()),
            "title": null,
            "summary": run.summary,
            "text": null,
            "checkSuite": { "app": { "slug": "github-actions" }, "workflowRun": origin },
        });
        // Newest first, so that a reader cannot go by the order.
        activity.contexts.insert(0, (commit.into(), node));
    }

    pub fn require_check(&self, name: &str) {
        self.repository().activity.required.push(name.into());
    }

    pub fn reruns(&self) -> usize {
        self.repository().activity.reruns
    }

    /// Keep all checks from the token.
    pub fn hide_checks(&self) {
        self.repository().activity.hides_rollup = true;
    }

    pub fn add_status(&self, commit: &str, context: &str, state: &str, description: &str) {
        let node = json!({
            "__typename": "StatusContext",
            "context": context,
            "state": state,
            "description": description,
            "targetUrl": null,
        });
        self.repository().activity.contexts.push((commit.into(), node));
    }

    /// Add a review in one of GraphQL's states. Its comments on one line make one thread.
    pub fn add_review(
        &self,
        number: u64,
        (login, can_push): (&str, bool),
        state: &str,
        body: &str,
        comments: &[(&str, u64, &str)],
    ) {
        let Activity { reviews, threads, .. } = &mut self.repository().activity;
        let id = format!("PRR_{}", reviews.len());
        let review = json!({
            "id": id,
            "state": state,
            "body": body,
            "author": { "login": login },
            "authorCanPushToRepository": can_push,
        });
        for (index, (path, line, body)) in comments.iter().enumerate() {
            let thread = format!("PRRT_{id}_{path}_{line}");
            let at = threads.iter().position(|(_, it)| it["id"] == thread).unwrap_or(threads.len());
            if at == threads.len() {
                let node = json!({
                    "id": thread, "isResolved": false, "path": path, "line": line, "comments": [],
                });
                threads.push((number, node));
            }
            threads[at].1["comments"].as_array_mut().unwrap().push(json!({
                "id": format!("PRRC_{id}_{index}"),
                "fullDatabaseId": (9_000_000_000 + 1000 * reviews.len() + index).to_string(),
                "state": if state == "PENDING" { state } else { "SUBMITTED" },
                "body": body,
                "author": { "login": login },
                "pullRequestReview": review,
            }));
        }
        reviews.push((number, review));
    }

    pub fn add_comment(&self, number: u64, login: &str, body: &str) {
        self.repository().activity.add_comment(number, login, body);
    }

    pub fn set_body(&self, number: u64, body: &str) {
        self.repository().pull(number).expect("the pull request exists").body = body.into();
    }

    /// Dismiss a reviewer's latest review.
    pub fn dismiss_review(&self, number: u64, login: &str) {
        let reviews = &mut self.repository().activity.reviews;
        let latest =
            reviews.iter_mut().rfind(|(on, it)| *on == number && it["author"]["login"] == login);
        latest.expect("there is such a review").1["state"] = "DISMISSED".into();
    }

    pub fn resolve_threads(&self, number: u64, path: &str, line: u64) {
        for (on, thread) in &mut self.repository().activity.threads {
            if *on == number && thread["path"] == path && thread["line"] == line {
                thread["isResolved"] = true.into();
            }
        }
    }
}

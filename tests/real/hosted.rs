//! People's acts on the scripted GitHub and on the real Gitea.

use grid_model::pr::{CheckState, PrState, Verdict};
use grid_test_servers::{CheckRun, GitHub, Gitea, Limit, PullState};
use serde_json::{Value, json};

use crate::support::{Forge, Method, Pull, Reviewer, eventually, git, merge_into, squash};

impl Forge for GitHub {
    fn pulls(&self) -> Vec<Pull> {
        let pull = |pull: grid_test_servers::Pull| {
            let state = match pull.state {
                PullState::Open => PrState::Open,
                PullState::Merged => PrState::Merged,
                PullState::Closed => PrState::Closed,
            };
            Pull { number: pull.number, branch: pull.head, head: pull.head_oid, state }
        };
        GitHub::pulls(self).into_iter().map(pull).collect()
    }

    fn set_check(&self, head: &str, name: &str, state: CheckState, text: &str) {
        let conclusion = match state {
            CheckState::Pending => None,
            CheckState::Passed => Some("SUCCESS"),
            CheckState::Failed => Some("FAILURE"),
            CheckState::Neutral => Some("SKIPPED"),
        };
        let run = CheckRun { name, conclusion, log: Some(text), ..CheckRun::default() };
        self.add_check_run(head, run);
    }

    fn review(
        &self,
        number: u64,
        by: Reviewer,
        verdict: Option<Verdict>,
        body: &str,
        comments: &[(&str, u64, &str)],
    ) {
        let state = match verdict {
            Some(Verdict::Approved) => "APPROVED",
            Some(Verdict::ChangesRequested) => "CHANGES_REQUESTED",
            None => "COMMENTED",
        };
        self.add_review(number, (by.login(), by != Reviewer::Stranger), state, body, comments);
    }

    fn say(&self, number: u64, by: Reviewer, text: &str) {
        self.add_comment(number, by.login(), text);
    }

    fn posted(&self, number: u64) -> Vec<String> {
        GitHub::pulls(self).remove(number as usize - 1).comments
    }

    fn body(&self, number: u64) -> String {
        GitHub::pulls(self).remove(number as usize - 1).body
    }

    fn edit_body(&self, number: u64, body: &str) {
        self.set_body(number, body);
    }

    fn requested(&self, number: u64) -> Vec<String> {
        GitHub::pulls(self).remove(number as usize - 1).requested
    }

    fn dismiss(&self, number: u64, by: Reviewer) {
        self.dismiss_review(number, by.login());
    }

    fn resolve(&self, number: u64, path: &str, line: u64) {
        self.resolve_threads(number, path, line);
    }

    fn target(&self, number: u64) -> (String, bool) {
        let pull = GitHub::pulls(self).remove(number as usize - 1);
        (pull.base, pull.draft)
    }

    fn try_merge_by(&self, number: u64, method: Method) -> bool {
        let pull = &GitHub::pulls(self)[number as usize - 1];
        let is_merged = merge_into(&self.git_dir(), &pull.base, &pull.head_oid, method);
        if is_merged {
            self.mark_merged(number);
        }
        is_merged
    }

    fn close(&self, number: u64) {
        GitHub::close(self, number);
    }

    fn limit(&self, seconds: Option<u64>) {
        self.set_limit(Some(Limit::Secondary(seconds)));
    }

    fn lift_limit(&self) {
        self.set_limit(None);
    }

    fn requests(&self) -> usize {
        GitHub::requests(self)
    }
}

fn get(gitea: &Gitea, path: &str) -> Value {
    gitea.ok("owner", "GET", path, Value::Null)
}

/// Waits until a pull request has caught up with its branch, as it has before a person acts.
fn await_head(gitea: &Gitea, number: u64) {
    eventually("Gitea to take in the push", || {
        let taken = get(gitea, &format!("git/refs/pull/{number}/head"));
        get(gitea, &format!("pulls/{number}"))["head"]["sha"] == taken[0]["object"]["sha"]
    });
}

impl Forge for Gitea {
    fn pulls(&self) -> Vec<Pull> {
        let pull = |pull: &Value| Pull {
            number: pull["number"].as_u64().unwrap(),
            branch: pull["head"]["label"].as_str().unwrap().into(),
            head: pull["head"]["sha"].as_str().unwrap().into(),
            state: match pull["merged"] == true {
                true => PrState::Merged,
                false => serde_json::from_value(pull["state"].clone()).unwrap(),
            },
        };
        let mut pulls: Vec<_> = self.list("pulls?state=all&sort=oldest").iter().map(pull).collect();
        pulls.sort_by_key(|pull| pull.number);
        pulls.dedup_by_key(|pull| pull.number);
        pulls
    }

    fn set_check(&self, head: &str, name: &str, state: CheckState, text: &str) {
        let state = match state {
            CheckState::Pending => "pending",
            CheckState::Passed => "success",
            CheckState::Failed => "failure",
            CheckState::Neutral => "skipped",
        };
        let status = json!({ "context": name, "state": state, "description": text });
        self.ok("writer", "POST", &format!("statuses/{head}"), status);
    }

    fn review(
        &self,
        number: u64,
        by: Reviewer,
        verdict: Option<Verdict>,
        body: &str,
        comments: &[(&str, u64, &str)],
    ) {
        let event = match verdict {
            Some(Verdict::Approved) => "APPROVED",
            Some(Verdict::ChangesRequested) => "REQUEST_CHANGES",
            None => "COMMENT",
        };
        let comments: Vec<_> = comments
            .iter()
            .map(|(path, line, body)| json!({ "path": path, "new_position": line, "body": body }))
            .collect();
        await_head(self, number);
        let review = json!({ "event": event, "body": body, "comments": comments });
        self.ok(by.login(), "POST", &format!("pulls/{number}/reviews"), review);
    }

    fn say(&self, number: u64, by: Reviewer, text: &str) {
        self.ok(by.login(), "POST", &format!("issues/{number}/comments"), json!({ "body": text }));
    }

    fn posted(&self, number: u64) -> Vec<String> {
        let mut lists = vec![get(self, &format!("issues/{number}/comments"))];
        for review in self.list(&format!("pulls/{number}/reviews")) {
            if review["state"] != "PENDING" {
                lists.push(get(self, &format!("pulls/{number}/reviews/{}/comments", review["id"])));
            }
        }
        let comments = lists.iter().flat_map(|list| list.as_array().unwrap());
        let bodies = comments.map(|comment| comment["body"].as_str().unwrap().to_owned());
        bodies.filter(|body| body.ends_with("-->")).collect()
    }

    fn body(&self, number: u64) -> String {
        get(self, &format!("pulls/{number}"))["body"].as_str().unwrap().into()
    }

    fn edit_body(&self, number: u64, body: &str) {
        self.ok("grid", "PATCH", &format!("pulls/{number}"), json!({ "body": body }));
    }

    fn requested(&self, number: u64) -> Vec<String> {
        let pull = get(self, &format!("pulls/{number}"));
        let users = pull["requested_reviewers"].as_array().into_iter().flatten();
        users.map(|user| user["login"].as_str().unwrap().into()).collect()
    }

    fn dismiss(&self, number: u64, by: Reviewer) {
        let reviews = self.list(&format!("pulls/{number}/reviews"));
        let id = &reviews.iter().rfind(|it| it["user"]["login"] == by.login()).unwrap()["id"];
        let path = format!("pulls/{number}/reviews/{id}/dismissals");
        self.ok("owner", "POST", &path, json!({ "message": "Out of date." }));
    }

    fn resolve(&self, number: u64, path: &str, line: u64) {
        for review in self.list(&format!("pulls/{number}/reviews")) {
            let comments = get(self, &format!("pulls/{number}/reviews/{}/comments", review["id"]));
            let comments = comments.as_array().unwrap().iter();
            let there = comments.filter(|it| it["path"] == path && it["position"] == line);
            if let Some(first) = there.min_by_key(|comment| comment["id"].as_u64()) {
                self.resolve_conversation(&first["id"]);
            }
        }
    }

    fn target(&self, number: u64) -> (String, bool) {
        let pull = get(self, &format!("pulls/{number}"));
        (pull["base"]["label"].as_str().unwrap().into(), pull["draft"] == true)
    }

    fn try_merge_by(&self, number: u64, method: Method) -> bool {
        let method = match method {
            Method::Squash => "squash",
            Method::MergeCommit => "merge",
            Method::Rebase => "rebase",
        };
        await_head(self, number);
        let (mut is_merged, mut said) = (false, Value::Null);
        eventually("Gitea's trial merge", || {
            let path = format!("pulls/{number}/merge");
            let (status, answer) = self.call("writer", "POST", &path, json!({ "Do": method }));
            // Right after a rival's merge it can fail inside, and does not say how far it got.
            assert!(matches!(status, 200 | 405 | 409 | 500), "{path} gave {status}: {answer}");
            if std::mem::replace(&mut said, answer) != said {
                println!("{path} gave {status}: {said}");
            }
            is_merged = status == 200 || get(self, &format!("pulls/{number}"))["merged"] == true;
            is_merged || conflicts(self, number)
        });
        is_merged
    }

    fn close(&self, number: u64) {
        await_head(self, number);
        self.ok("writer", "PATCH", &format!("pulls/{number}"), json!({ "state": "closed" }));
    }

    fn limit(&self, seconds: Option<u64>) {
        let headers = seconds.map(|seconds| ("retry-after", seconds.to_string()));
        self.refuse(Some((429, headers.into_iter().collect())));
    }

    fn lift_limit(&self) {
        self.refuse(None);
    }

    fn requests(&self) -> usize {
        Gitea::requests(self)
    }
}

/// Gitea refuses a merge in the same words while it checks and when it has found a conflict.
fn conflicts(gitea: &Gitea, number: u64) -> bool {
    let pull = get(gitea, &format!("pulls/{number}"));
    let [base, head] = ["base", "head"].map(|side| pull[side]["label"].as_str().unwrap());
    let scratch = tempfile::tempdir().unwrap();
    let (url, dir) = (gitea.remote_url(), scratch.path());
    let clone = ["clone", "--quiet", "--bare", &url, dir.to_str().unwrap()];
    git(dir, &clone).expect("the repository can be cloned");
    !squash(dir, base, head)
}

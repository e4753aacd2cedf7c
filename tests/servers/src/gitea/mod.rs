//! A repository of its own on the real Gitea.
//!
//! It belongs to `owner`. `grid` and `writer` may push, and `stranger` may only read.

mod front;
mod server;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use ureq::http::Request;

use front::Front;
use server::Server;

pub struct Gitea {
    /// `OWNER/NAME`.
    pub repository: String,
    server: &'static Server,
    front: Front,
}

impl Gitea {
    /// Make an empty repository, after starting `bin_dir/gitea` if no other test has.
    pub fn start(bin_dir: &Path) -> Self {
        let (gitea, name) = Self::unmade(bin_dir, |name| format!("owner/{name}"));
        gitea.ok("owner", "POST", "/user/repos", json!({ "name": name, "default_branch": "main" }));
        for user in ["grid", "writer"] {
            let path = format!("collaborators/{user}");
            gitea.ok("owner", "PUT", &path, json!({ "permission": "write" }));
        }
        gitea
    }

    /// The same in an organisation, where each of the three has their rights through a team.
    pub fn start_in_organisation(bin_dir: &Path) -> Self {
        let (gitea, name) = Self::unmade(bin_dir, |name| format!("{name}/r"));
        gitea.ok("owner", "POST", "/orgs", json!({ "username": name }));
        let repository = json!({ "name": "r", "default_branch": "main" });
        gitea.ok("owner", "POST", &format!("/orgs/{name}/repos"), repository);
        for (user, right) in [("grid", "write"), ("writer", "write"), ("stranger", "read")] {
            let units = json!({ "repo.code": right, "repo.pulls": right, "repo.issues": right });
            let team =
                json!({ "name": user, "includes_all_repositories": true, "units_map": units });
            let id = &gitea.ok("owner", "POST", &format!("/orgs/{name}/teams"), team)["id"];
            gitea.ok("owner", "PUT", &format!("/teams/{id}/members/{user}"), Value::Null);
        }
        gitea
    }

    fn unmade(bin_dir: &Path, repository: impl Fn(&str) -> String) -> (Self, String) {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let server = Server::shared(&bin_dir.join("gitea"));
        (Self { repository: repository(&name), server, front: Front::start(server.address) }, name)
    }

    /// Give the address of the site, which has a sub-path.
    pub fn url(&self) -> String {
        format!("http://{}", self.front.place)
    }

    /// Give the token of `grid`.
    pub fn token(&self) -> &str {
        &self.server.token
    }

    pub fn admin_token(&self) -> &str {
        &self.server.admin_token
    }

    /// Give the URL for git, with the token of `grid` in it.
    pub fn remote_url(&self) -> String {
        format!("http://grid:{}@{}/{}.git", self.token(), self.front.place, self.repository)
    }

    /// Count the requests that have come to the API at `url`.
    pub fn requests(&self) -> usize {
        self.front.state.lock().unwrap().requests
    }

    /// Answer each of those with this status and these headers, or with `None` serve them again.
    pub fn refuse(&self, refusal: Option<(u16, Vec<(&'static str, String)>)>) {
        self.front.state.lock().unwrap().refusal = refusal;
    }

    /// Change the answer to each GET at `url`. `edit` also gets its path, such as `/version`.
    pub fn edit_answers(&self, edit: impl Fn(&str, &mut Value) + Send + Sync + 'static) {
        self.front.state.lock().unwrap().edit = Some(Arc::new(edit));
    }

    /// Call the API as a user. A path that does not start with a slash is in the repository.
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let within =
            if path.starts_with('/') { "".into() } else { format!("/repos/{}/", self.repository) };
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}/api/v1{within}{path}", self.server.address))
            .header("authorization", format!("token {}", self.admin_token()))
            .header("sudo", user)
            .header("content-type", "application/json");
        let sent = match method {
            "GET" => self.server.agent.run(request.body(()).unwrap()),
            _ => self.server.agent.run(request.body(body.to_string()).unwrap()),
        };
        let mut reply = sent.expect("gitea answers");
        let text = reply.body_mut().read_to_string().expect("gitea answers");
        (reply.status().as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
    }

    /// The same, for a call that must succeed.
    #[track_caller]
    pub fn ok(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(user, method, path, body);
        assert!(status < 300, "{method} {path} gave {status}: {answer}");
        answer
    }

    /// Give all of a paged list. Pull requests are not found until the first push is taken in.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        for page in 1.. {
            let path = format!("{path}{joint}limit=10&page={page}");
            match self.call("owner", "GET", &path, Value::Null) {
                (200, Value::Array(more)) if more.len() == 10 => items.extend(more),
                (200, Value::Array(last)) => return [items, last].concat(),
                (404, _) => break,
                other => panic!("{path} gave {other:?}"),
            }
        }
        items
    }

    /// Resolve a comment's conversation. Only the web pages can, so this logs in as a browser does.
    pub fn resolve_conversation(&self, comment: &Value) {
        let mut jar = BTreeMap::<String, String>::new();
        let resolve = format!("{}/issues/resolve_conversation", self.repository);
        let form = format!("origin=timeline&action=Resolve&comment_id={comment}");
        let login = "user_name=writer&password=made-up-password";
        for (path, form) in [("user/login", Some(login)), ("", None), (&resolve, Some(&form))] {
            let url = format!("http://{}/{path}", self.server.address);
            let cookies: String =
                jar.iter().map(|(key, value)| format!("{key}={value}; ")).collect();
            let reply = match form {
                None => self.server.agent.get(url).header("cookie", cookies).call(),
                Some(form) => (self.server.agent.post(url).header("cookie", cookies))
                    .content_type("application/x-www-form-urlencoded")
                    .send(format!("{form}&_csrf={}", jar.get("_csrf").map_or("", |it| it))),
            };
            let reply = reply.expect("gitea answers");
            assert!(reply.status().as_u16() < 400, "{path} gave {}", reply.status());
            for cookie in reply.headers().get_all("set-cookie") {
                let pair = cookie.to_str().unwrap().split(';').next().unwrap();
                jar.extend(pair.split_once('=').map(|(key, value)| (key.into(), value.into())));
            }
        }
    }
}

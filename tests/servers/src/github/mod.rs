//! A GitHub with the one repository `o/r`, for the real gh.

mod activity;
mod api;
mod branches;
mod issues;
mod limit;
mod overload;
mod report;
mod repository;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{env, fs, process};

use serde_json::json;

use crate::http::Server;
pub use activity::CheckRun;
use issues::FIRST_ISSUE;
pub use issues::{Issue, IssueAct};
pub use limit::Limit;
pub use overload::Overload;
use repository::Repository;
pub use repository::{Pull, PullState};

const HOST: &str = "github.localhost";
const OWNER: &str = "o";
const NAME: &str = "r";
const TOKEN: &str = "made-up-github-token";

/// A scripted GitHub whose branches are those of a bare repository.
///
/// gh reaches it through a Unix socket, because a proxy variable would also redirect git and the
/// agents.
pub struct GitHub {
    socket: PathBuf,
    repository: Arc<Mutex<Repository>>,
    _server: Server,
}

impl GitHub {
    pub fn start(bare_repo: &Path) -> Self {
        let socket = fresh_socket_path();
        let repository = Arc::new(Mutex::new(Repository::new(bare_repo)));
        let server = Server::on_socket(&socket, repository.clone());
        Self { socket, repository, _server: server }
    }

    /// Write gh's settings into `config_dir`, and give the variables that log gh in here.
    ///
    /// `GH_HOST` is left out: with it, gh does not notice that it has no token.
    pub fn gh_env(&self, config_dir: &Path) -> Vec<(String, String)> {
        // JSON is YAML, and quotes any path.
        let config = json!({ "version": "1", "http_unix_socket": self.socket });
        fs::create_dir_all(config_dir).expect("make gh's folder");
        fs::write(config_dir.join("config.yml"), config.to_string()).expect("write gh's settings");
        [
            ("GH_CONFIG_DIR", config_dir.to_str().expect("the path is UTF-8")),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("GH_PROMPT_DISABLED", "1"),
            ("GH_TELEMETRY", "0"),
            ("GH_TOKEN", TOKEN),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
    }

    /// Give the URL that `url.<bare repository>.insteadOf` should map, as git is not served.
    pub fn remote_url(&self) -> String {
        format!("{}.git", web_url())
    }

    /// Give the bare repository that holds the branches.
    pub fn git_dir(&self) -> PathBuf {
        self.repository().branches.git_dir.clone()
    }

    /// List every pull request, oldest first.
    pub fn pulls(&self) -> Vec<Pull> {
        self.repository().pulls().to_vec()
    }

    /// Open an issue, and return its number.
    pub fn open_issue(&self, issue: Issue) -> u64 {
        let issues = &mut self.repository().issues;
        issues.push(issue);
        FIRST_ISSUE + issues.len() as u64 - 1
    }

    pub fn change_issue(&self, number: u64, change: impl FnOnce(&mut Issue)) {
        change(&mut self.repository().issues[(number - FIRST_ISSUE) as usize]);
    }

    pub fn define_label(&self, name: &str) {
        self.repository().labels.push(name.into());
    }

    /// End a pull request as merged. No branch moves.
    pub fn mark_merged(&self, number: u64) {
        self.repository().end(number, PullState::Merged);
    }

    pub fn close(&self, number: u64) {
        self.repository().end(number, PullState::Closed);
    }

    /// Open a pull request from a stranger's branch of this name, and return its number.
    pub fn open_from_fork(&self, head: &str) -> u64 {
        self.repository().open_from_fork(head)
    }

    /// Make the next pull request, but answer 502.
    pub fn fail_after_next_create(&self) {
        self.repository().fail_after_next_create = true;
    }

    /// Change the `viewerPermission` that is reported, `WRITE` at first. It is not enforced.
    pub fn set_permission(&self, permission: &str) {
        self.repository().permission = permission.into();
    }

    /// Report that pull requests can be merged in no other way. It is not enforced.
    pub fn allow_only_rebase(&self) {
        self.repository().merges_only_by_rebase = true;
    }

    /// Count the requests so far, refused ones too.
    pub fn requests(&self) -> usize {
        self.repository().requests
    }

    /// Keep check runs from the token, as GitHub does with a fine-grained one.
    pub fn hide_check_runs(&self) {
        self.repository().activity.hides_runs = true;
    }

    /// Refuse every request with this limit, or with `None` serve them again.
    pub fn set_limit(&self, limit: Option<Limit>) {
        self.repository().limit = limit;
    }

    /// Give up in this way on each query for more than `most` pull requests.
    pub fn overload_beyond(&self, most: usize, how: Overload) {
        self.repository().overload = Some((most, how));
    }

    fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap()
    }
}

fn web_url() -> String {
    format!("http://{HOST}/{OWNER}/{NAME}")
}

// A socket's path is limited to about 100 bytes, which a test's own folder may exceed.
fn fresh_socket_path() -> PathBuf {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    loop {
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let path = env::temp_dir().join(format!("grid-gh-{}-{serial}", process::id()));
        if !path.exists() {
            return path;
        }
    }
}

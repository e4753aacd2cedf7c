//! What an agent needs inside a sandbox.
//!
//! Its own folder is empty there, and thrown away afterwards. It is given its settings to read, and
//! the place where its transcripts go.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::{Env, store};
use jiff::Timestamp;

use crate::credentials::ProviderSetup;

/// Inside a sandbox, a request to this port goes on to the model with the real key.
pub const KEY_PORT: u16 = 47_814;

/// What the agent has in the place of a key or a token that stays outside.
pub const PLACEHOLDER: &str = "kept-outside-the-sandbox";

/// What an agent's needs can be told from.
pub struct NeedsSetup<'a> {
    /// Its `env` has the credentials too.
    pub provider: ProviderSetup<'a>,
    pub worktree: &'a Path,
}

#[derive(Default)]
pub struct Needs {
    /// The agent's own folder.
    pub folder: Option<PathBuf>,
    pub read: Vec<PathBuf>,
    /// Folders that are made if they are missing.
    pub write: Vec<PathBuf>,
    /// The folder of its transcripts, if all projects have theirs in one.
    pub shared_transcripts: Option<PathBuf>,
    /// The folder of its conversations, if the sandbox is to have one for this session alone.
    pub conversations: Option<PathBuf>,
    /// Files that the agent gets a copy of, each with its text.
    pub files: Vec<(PathBuf, String)>,
    /// Variables to set. An empty value removes one.
    pub variables: Vec<(String, String)>,
    /// Hosts in the form of `sandbox.allow`, separated by blanks.
    pub hosts: String,
    /// Settings in which the addresses of its model, and of its other servers, may stand.
    pub settings: String,
    pub key_route: Option<KeyRoute>,
    pub login: Option<Box<dyn Login>>,
}

/// How an API key stays outside: the agent is told that its model is at [`KEY_PORT`].
pub struct KeyRoute {
    /// The variable that holds the key.
    pub variable: String,
    /// The address at which the model really is.
    pub url: String,
}

impl KeyRoute {
    /// The route, if the variable has a key and the address is one of the web's.
    pub(crate) fn of(env: &Env, variable: &str, url: &str) -> Option<Self> {
        env.get(variable)?;
        grid_model::Address::of_url(url)?;
        Some(Self { variable: variable.into(), url: url.trim_end_matches('/').into() })
    }

    /// The address that the agent is given.
    pub(crate) fn inner_url() -> String {
        format!("http://127.0.0.1:{KEY_PORT}")
    }
}

/// A subscription's login. Its file stays outside, where the agent's own program renews it under its
/// own locks. The sandbox gets the short-lived access token, and never the token that renews it.
pub trait Login: Send {
    fn file(&self) -> &Path;

    /// The file's text without the tokens that renew it, unless the text cannot be understood.
    fn for_sandbox(&self, text: &str) -> Option<String>;

    /// From when on the login in this text is to be renewed, if it ever is.
    fn renewal_time(&self, text: &str) -> Option<Timestamp>;

    /// Has the agent's program renew the login. That starts no turn, and costs nothing.
    fn renew(&self, command: &[String], env: &Env) -> Result<()>;
}

impl Needs {
    pub(crate) fn in_folder(folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::default() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.as_deref().unwrap_or(Path::new("/nonexistent")).join(name)
    }

    /// Lets the agent read these entries of its folder, and those with one of these endings.
    pub(crate) fn read_in_folder(&mut self, names: &str, endings: &[&str]) {
        for name in store::names(&self.path("")).unwrap_or_default() {
            if names.split_whitespace().any(|listed| listed == name)
                || endings.iter().any(|ending| name.ends_with(ending))
            {
                self.read.push(self.path(&name));
            }
        }
    }

    /// Gives the agent a copy of a file that it writes to, if there is such a file.
    pub(crate) fn copy(&mut self, path: PathBuf) {
        if let Ok(text) = std::fs::read_to_string(&path) {
            self.files.push((path, text));
        }
    }
}

/// Prepares a run of the agent's program outside the sandbox, where no project's settings apply.
pub(crate) fn outside(command: &[String], env: &Env) -> grid_sys::Run {
    let program = command.first().map_or("", String::as_str);
    let timeout = std::time::Duration::from_secs(90);
    grid_sys::Run::new(program, Path::new("/"), env.clone(), timeout).args(command.iter().skip(1))
}

/// Replaces the value of each of these keys, at any depth.
pub(crate) fn without_tokens(
    text: &str,
    keys: &[&str],
    stand_in: &serde_json::Value,
) -> Option<String> {
    let mut login: serde_json::Value = serde_json::from_str(text).ok()?;
    let mut waiting = vec![&mut login];
    while let Some(value) = waiting.pop() {
        for (key, inner) in value.as_object_mut().into_iter().flatten() {
            if keys.contains(&key.as_str()) {
                *inner = stand_in.clone();
            } else {
                waiting.push(inner);
            }
        }
    }
    Some(login.to_string())
}

//! What runs in a sandbox, and the command line that puts it there.
//!
//! `grid-sandbox` keeps each sandbox. It reads no settings, since a [`SandboxPlan`] has all of that.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::settings::AgentKind;
use grid_model::{Address, BeadId, Code, HostRule, text};
use grid_sys::{guard, program, store};
use serde::{Deserialize, Serialize};

use crate::place::{Place, resolved};
use crate::station::Station;

/// The first argument with which `grid-sandbox` takes a plan, and then a command.
pub const SANDBOX_ROLE: &str = "--internal-sandbox";

/// The exit status of a sandbox that could not start, as `env` and `docker run` have it.
pub const SANDBOX_FAILED: u8 = 125;

/// The words with which the keeper begins to say why.
pub const SANDBOX_FAILURE_WORDS: &str = "grid-sandbox failed: ";

const DENIED_FILE: &str = "denied";

/// What a sandbox is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Agent(SandboxedAgent),
    /// Set-up, tear-down or verify, under a guard.
    Script,
    /// One of git's hooks.
    Hook,
    /// A person's command.
    ByHand,
    /// A filter or a merge driver. git runs it with git's own environment and in the midst of its
    /// work, so nothing that it does to the repository is kept.
    Filter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxedAgent {
    pub kind: AgentKind,
    /// The program and its first arguments.
    pub command: Vec<String>,
    /// The conversation that it goes on with.
    pub conversation: Option<String>,
    /// The session's folder for conversations that are not kept with the agent's others.
    #[serde(default)]
    pub conversations: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxPlan {
    pub purpose: Purpose,
    pub worktree: PathBuf,
    pub branch: String,
    pub root: PathBuf,
    /// The git directory that all worktrees share.
    pub common: PathBuf,
    /// Folders that stay out of sight even where they lie in one that can be read.
    pub hidden: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub allow: Vec<HostRule>,
    /// The folder with the toolchains' caches, which all sandboxes of the repository share.
    pub caches: PathBuf,
    /// The file in which denied addresses are noted.
    pub denied: PathBuf,
    pub bubblewrap: PathBuf,
    /// How long the processes that the command leaves get between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub git_timeout: Duration,
}

impl SandboxPlan {
    /// The words with which `keeper` runs a command by this plan. A plan with a path that is not
    /// UTF-8 comes out empty, and the keeper refuses it.
    pub fn words(&self, keeper: &Path) -> [String; 3] {
        let plan = serde_json::to_string(self).unwrap_or_default();
        [keeper.to_string_lossy().into(), SANDBOX_ROLE.into(), plan]
    }
}

impl Place {
    /// This exists once the bead has been given to an agent that is contained.
    fn sandbox_folder(&self) -> PathBuf {
        self.substation.repository.state().join("sandboxed").join(self.bead.as_str())
    }
}

impl Station {
    /// Whether an agent of this kind runs in a sandbox.
    pub fn contains(&self, agent: AgentKind) -> bool {
        self.settings.sandbox.enabled.unwrap_or(agent != AgentKind::Command)
    }

    /// Notes that the bead's code is an agent's that is contained. Whatever runs that code from now
    /// on is contained too, in this worktree and in later ones.
    pub fn contain(&self, place: &Place) -> Result<()> {
        if !place.sandbox_folder().exists() {
            store::write_bytes(&place.sandbox_folder().join(DENIED_FILE), b"")?;
        }
        Ok(())
    }

    /// Whether set-up, verify, hooks and filters run in a sandbox in this worktree.
    pub fn is_contained(&self, place: &Place) -> bool {
        let is_noted = || store::exists(&place.sandbox_folder()).unwrap_or(true);
        self.settings.sandbox.enabled.unwrap_or_else(is_noted)
    }

    pub fn sandbox_plan(&self, place: &Place, purpose: Purpose) -> SandboxPlan {
        let repository = &place.substation.repository;
        let settings = &self.settings.sandbox;
        let home = Path::new(self.env.get("HOME").unwrap_or_default());
        let in_full = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => home.join(rest),
            Err(_) if path.is_absolute() => path.clone(),
            Err(_) => resolved(&repository.root.join(path)),
        };
        let mut hidden = vec![resolved(&self.home), repository.state()];
        hidden.extend(place.substation.in_each_folder().into_iter().map(|one| one.worktrees));
        let user_cache = match self.env.get("XDG_CACHE_HOME").map(Path::new) {
            Some(folder) if folder.is_absolute() => folder.into(),
            _ if home.is_absolute() => home.join(".cache"),
            _ => self.home.join("cache"),
        };
        let name = repository.root.file_name().unwrap_or_default().to_string_lossy();
        let digest = text::digest(repository.common.as_os_str().as_encoded_bytes());
        let caches = format!("grid/{name}-{}", text::head(&digest.unwrap_or_default(), 8));
        let is_agent = matches!(purpose, Purpose::Agent(_));
        SandboxPlan {
            purpose,
            worktree: place.path.clone(),
            branch: place.branch.clone(),
            root: repository.root.clone(),
            common: repository.common.clone(),
            hidden,
            read: settings.read.iter().map(in_full).collect(),
            write: settings.write.iter().map(in_full).collect(),
            allow: settings.allow.clone(),
            caches: user_cache.join(caches),
            denied: place.sandbox_folder().join(DENIED_FILE),
            bubblewrap: self.bubblewrap().unwrap_or("bwrap".into()),
            grace: if is_agent { self.settings.spawn.stop_grace.0 } else { guard::GRACE },
            git_timeout: self.settings.git.timeout.0,
        }
    }

    /// The words to put before a command, so that it runs in the sandbox.
    pub fn sandbox_words(&self, plan: &SandboxPlan) -> [String; 3] {
        plan.words(&program::sibling(&self.exe, "grid-sandbox", &self.env))
    }

    /// Fails if this output of a command that has failed shows that its sandbox is to blame, and so
    /// says nothing about the work.
    pub fn ensure_sandbox_held(&self, output: &str) -> Result<()> {
        if let Some((_, cause)) = output.split_once(SANDBOX_FAILURE_WORDS) {
            self.ensure_sandbox_can_start()?;
            bail!(
                Code::StepFailed.error(format!("the sandbox failed: {}", text::head(cause, 500)))
            );
        }
        Ok(())
    }

    /// Forgets what earlier attempts were denied.
    pub fn clear_denials(&self, place: &Place) -> Result<()> {
        store::remove(&place.sandbox_folder().join(DENIED_FILE))
    }

    /// The words, and then the [`denials`](Self::denials) that may be their cause.
    pub fn with_denials(&self, bead: &BeadId, words: &str) -> String {
        match self.denials(bead) {
            Some(denials) if words.is_empty() => denials,
            Some(denials) if !words.contains(&denials) => format!("{words} ({denials})"),
            _ => words.into(),
        }
    }

    /// A sentence on the addresses that the bead's sandboxes were denied since its latest attempt
    /// began, unless the settings now allow them all.
    pub fn denials(&self, bead: &BeadId) -> Option<String> {
        let place = self.place(&grid_model::Bead::named(bead.as_str())).ok()?;
        let noted = std::fs::read_to_string(place.sandbox_folder().join(DENIED_FILE)).ok()?;
        let mut denied = Vec::new();
        for address in noted.lines().filter_map(|line| Address::parse(line, 443)) {
            let is_allowed = self.settings.sandbox.allow.iter().any(|rule| rule.allows(&address));
            if !is_allowed && !denied.contains(&address.to_string()) {
                denied.push(address.to_string());
            }
        }
        let example = denied.first()?;
        Some(format!(
            "the sandbox denied {}; sandbox.allow = [\"{example}\"] in grid.toml would allow that",
            text::some_of(&denied)
        ))
    }
}

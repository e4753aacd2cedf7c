//! The agents, where each keeps its transcripts, and how one transcript is named.

use std::path::{Path, PathBuf};

use grid_model::settings::AgentKind;
use grid_model::{Code, Problem, text};
use grid_sys::Env;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Harness {
    ClaudeCode,
    Codex,
    Pi,
}

impl Harness {
    pub const ALL: [Self; 3] = [Self::ClaudeCode, Self::Codex, Self::Pi];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Pi => "pi",
        }
    }

    /// An agent that the protocol has and grid does not is unsupported; any other name is a mistake.
    pub fn named(name: &str) -> Result<Self, Problem> {
        const OTHERS: &str = "opencode grok gemini goose hermes openclaw orchestrator supercode";
        let full = if matches!(name, "claude" | "claude_code") { "claude-code" } else { name };
        Self::ALL.into_iter().find(|harness| harness.name() == full).ok_or_else(|| {
            let is_other = OTHERS.split(' ').any(|other| other == name);
            let code = if is_other { Code::Unsupported } else { Code::BadUsage };
            code.error(format!("{:?} is not claude-code, codex or pi", text::head(name, 100)))
        })
    }

    pub fn agent(self) -> AgentKind {
        match self {
            Self::ClaudeCode => AgentKind::Claude,
            Self::Codex => AgentKind::Codex,
            Self::Pi => AgentKind::Pi,
        }
    }

    pub fn of(agent: AgentKind) -> Option<Self> {
        Self::ALL.into_iter().find(|harness| harness.agent() == agent)
    }
}

impl TryFrom<String> for Harness {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self, Problem> {
        Self::named(&name)
    }
}

/// The folder that holds each agent's transcripts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Homes {
    pub claude_code: Option<PathBuf>,
    pub codex: Option<PathBuf>,
    pub pi: Option<PathBuf>,
}

impl Homes {
    /// Where agents that have this environment write.
    pub fn of(env: &Env) -> Self {
        let named = |variable| env.get(variable).map(PathBuf::from);
        let folder = |variable, usual, inner| {
            Some(named(variable).or_else(|| Some(named("HOME")?.join(usual)))?.join(inner))
        };
        Self {
            claude_code: folder("CLAUDE_CONFIG_DIR", ".claude", "projects"),
            codex: folder("CODEX_HOME", ".codex", "sessions"),
            pi: named("PI_CODING_AGENT_SESSION_DIR")
                .or_else(|| folder("PI_CODING_AGENT_DIR", ".pi/agent", "sessions")),
        }
    }

    /// These, with `others` for those that are not given.
    pub fn or(&self, others: &Self) -> Self {
        let pick = |harness| {
            let root = self.root(harness).or(others.root(harness))?;
            std::path::absolute(root).ok()
        };
        let [claude_code, codex, pi] = Harness::ALL.map(pick);
        Self { claude_code, codex, pi }
    }

    pub fn root(&self, harness: Harness) -> Option<&Path> {
        match harness {
            Harness::ClaudeCode => self.claude_code.as_deref(),
            Harness::Codex => self.codex.as_deref(),
            Harness::Pi => self.pi.as_deref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    pub harness: Harness,
    pub session_id: String,
    storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Storage {
    File { path: PathBuf },
}

impl Locator {
    pub fn new(harness: Harness, session_id: String, path: PathBuf) -> Self {
        Self { harness, session_id, storage: Storage::File { path } }
    }

    pub fn path(&self) -> &Path {
        let Storage::File { path } = &self.storage;
        path
    }
}

//! The agents, where each keeps its transcripts, and how one transcript is identified.

use std::path::{Path, PathBuf};

use grid_model::settings::AgentKind;
use grid_model::{Code, Problem, text};
use grid_sys::Env;
use serde::{Deserialize, Serialize};

/// Agents that the protocol knows, and whose transcripts grid does not read.
const UNSUPPORTED: [&str; 8] =
    ["opencode", "grok", "gemini", "goose", "hermes", "openclaw", "orchestrator", "supercode"];

/// An agent whose transcripts grid reads. "Harness" is the protocol's word for an agent's program.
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

    /// Parses a name. Another agent that the protocol knows is `Unsupported`, and the rest `BadUsage`.
    pub fn named(name: &str) -> Result<Self, Problem> {
        let full = if matches!(name, "claude" | "claude_code") { "claude-code" } else { name };
        Self::ALL.into_iter().find(|harness| harness.name() == full).ok_or_else(|| {
            let code = if UNSUPPORTED.contains(&name) { Code::Unsupported } else { Code::BadUsage };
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
    /// The folders to which agents with this environment write.
    pub fn of(env: &Env) -> Self {
        let path_in = |variable| env.get(variable).map(PathBuf::from);
        let config_dir = |variable, default| match path_in(variable) {
            Some(dir) => Some(dir),
            None => path_in("HOME").map(|home| home.join(default)),
        };
        let pi_sessions =
            config_dir("PI_CODING_AGENT_DIR", ".pi/agent").map(|dir| dir.join("sessions"));
        Self {
            claude_code: config_dir("CLAUDE_CONFIG_DIR", ".claude").map(|dir| dir.join("projects")),
            codex: config_dir("CODEX_HOME", ".codex").map(|dir| dir.join("sessions")),
            pi: path_in("PI_CODING_AGENT_SESSION_DIR").or(pi_sessions),
        }
    }

    /// Fills in the missing folders from `defaults`, and makes all of them absolute.
    pub fn or(&self, defaults: &Self) -> Self {
        let pick = |harness| {
            let root = self.root(harness).or(defaults.root(harness))?;
            std::path::absolute(root).ok()
        };
        Self {
            claude_code: pick(Harness::ClaudeCode),
            codex: pick(Harness::Codex),
            pi: pick(Harness::Pi),
        }
    }

    pub fn root(&self, harness: Harness) -> Option<&Path> {
        match harness {
            Harness::ClaudeCode => self.claude_code.as_deref(),
            Harness::Codex => self.codex.as_deref(),
            Harness::Pi => self.pi.as_deref(),
        }
    }
}

/// Says where a conversation is stored.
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

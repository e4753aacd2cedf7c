//! Which conversations are open in a process, by the agents' own registries and the process table.
//!
//! A registry alone proves nothing, since an agent that is killed leaves its entry behind.

use std::collections::HashMap;
use std::path::Path;

use grid_sys::process::Identity;
use grid_sys::{os, store};
use serde::{Deserialize, Serialize};

use crate::homes::{Harness, Homes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnState {
    Unknown,
    Idle,
    Working,
    NeedsInput,
}

/// A live process that has a conversation open.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveProcess {
    pub turn: TurnState,
    /// The protocol's name for the evidence.
    pub source: &'static str,
    /// The agent's own word for what it is doing.
    pub native_state: Option<String>,
    /// The version of the agent's program.
    pub version: Option<String>,
}

/// The live processes at one moment, by their conversations' ids. Pi keeps no registry.
#[derive(Default)]
pub struct Registry {
    claude_code: HashMap<String, LiveProcess>,
    codex: HashMap<String, LiveProcess>,
}

impl Registry {
    pub fn read(homes: &Homes) -> Self {
        let mut registry = Self::default();
        if let Some(root) = &homes.claude_code {
            registry.claude_code = read_claude_registry(&root.with_file_name("sessions"));
        }
        if let Some(root) = &homes.codex {
            registry.codex = read_codex_locks(&root.with_file_name("thread-writer-locks"));
        }
        registry
    }

    pub fn find(&self, harness: Harness, session_id: &str) -> Option<&LiveProcess> {
        match harness {
            Harness::ClaudeCode => self.claude_code.get(session_id),
            Harness::Codex => self.codex.get(session_id),
            Harness::Pi => None,
        }
    }
}

/// The file that each process of Claude Code keeps about itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeEntry {
    pid: u32,
    session_id: String,
    proc_start: Option<String>,
    status: Option<String>,
    version: Option<String>,
}

impl ClaudeEntry {
    fn read(path: &Path) -> Option<Self> {
        let read = || serde_json::from_str(&store::read_text(path).ok()?).ok();
        // The file is rewritten in place, so the first read can find it empty.
        read().or_else(read)
    }

    /// Whether the process still runs, and is not a later one with the same pid.
    fn is_alive(&self) -> bool {
        let Ok(Some(process)) = Identity::of(self.pid) else { return false };
        self.proc_start.as_ref().is_none_or(|start| process.has_start(start))
    }
}

fn read_claude_registry(dir: &Path) -> HashMap<String, LiveProcess> {
    let mut processes = HashMap::new();
    for name in store::names(dir).unwrap_or_default() {
        let path = dir.join(&name);
        if !name.ends_with(".json") || !path.is_file() {
            continue;
        }
        let Some(entry) = ClaudeEntry::read(&path).filter(ClaudeEntry::is_alive) else { continue };
        let turn = match entry.status.as_deref() {
            Some("busy") => TurnState::Working,
            Some("idle") => TurnState::Idle,
            Some("waiting") => TurnState::NeedsInput,
            _ => TurnState::Unknown,
        };
        let process = LiveProcess {
            turn,
            source: "claude_registry",
            native_state: entry.status,
            version: entry.version,
        };
        processes.insert(entry.session_id, process);
    }
    processes
}

/// Looks for Codex's lock files among the open files of its processes. Trying a lock, even for an
/// instant, could make Codex think that the thread is taken.
fn read_codex_locks(dir: &Path) -> HashMap<String, LiveProcess> {
    let mut processes = HashMap::new();
    if store::names(dir).unwrap_or_default().is_empty() {
        return processes;
    }
    let dir = grid_station::resolved(dir);
    for file in os::files_open_in("codex") {
        if file.parent() == Some(&dir)
            && let Some(session_id) = file.file_stem().and_then(|stem| stem.to_str())
        {
            let process = LiveProcess {
                turn: TurnState::Unknown,
                source: "codex_writer_lock",
                native_state: None,
                version: None,
            };
            processes.insert(session_id.into(), process);
        }
    }
    processes
}

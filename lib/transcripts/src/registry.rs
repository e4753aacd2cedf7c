//! Which conversations are open in a process, by the agents' own registries and the process table.
//!
//! A registry alone proves nothing: an agent that is killed leaves its entry behind.

use std::collections::HashMap;
use std::path::Path;

use grid_sys::process::Identity;
use grid_sys::{os, store};
use serde::{Deserialize, Serialize};

use crate::{Harness, Homes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    Unknown,
    Idle,
    Working,
    NeedsInput,
}

/// A live process that has a conversation open.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub turn: Turn,
    /// What shows it.
    pub source: &'static str,
    /// The agent's own word for what it is doing.
    pub native_state: Option<String>,
    pub version: Option<String>,
}

/// The registries at one moment. Pi keeps none.
pub struct Registry(HashMap<Harness, HashMap<String, Sighting>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    pid: u32,
    session_id: String,
    proc_start: Option<String>,
    status: Option<String>,
    version: Option<String>,
}

impl Registry {
    pub fn read(homes: &Homes) -> Self {
        let beside = |harness, name| Some(homes.root(harness)?.with_file_name(name));
        let claude = beside(Harness::ClaudeCode, "sessions").map(|dir| of_claude(&dir));
        let codex = beside(Harness::Codex, "thread-writer-locks").map(|dir| of_codex(&dir));
        let all = [(Harness::ClaudeCode, claude), (Harness::Codex, codex)];
        Self(all.into_iter().map(|(harness, seen)| (harness, seen.unwrap_or_default())).collect())
    }

    pub fn find(&self, harness: Harness, session_id: &str) -> Option<&Sighting> {
        self.0.get(&harness)?.get(session_id)
    }
}

fn of_claude(dir: &Path) -> HashMap<String, Sighting> {
    let sight = |name: String| {
        let path =
            Some(dir.join(&name)).filter(|path| name.ends_with(".json") && path.is_file())?;
        let read = || serde_json::from_str::<Entry>(&store::read_text(&path).ok()?).ok();
        // It is rewritten in place, so a reader can meet it empty.
        let entry = read().or_else(read)?;
        let process = Identity::of(entry.pid).ok()??;
        if entry.proc_start.is_some_and(|start| !process.has_start(&start)) {
            return None;
        }
        let turn = match entry.status.as_deref() {
            Some("busy") => Turn::Working,
            Some("idle") => Turn::Idle,
            Some("waiting") => Turn::NeedsInput,
            _ => Turn::Unknown,
        };
        let (native_state, version) = (entry.status, entry.version);
        Some((
            entry.session_id,
            Sighting { turn, source: "claude_registry", native_state, version },
        ))
    };
    store::names(dir).unwrap_or_default().into_iter().filter_map(sight).collect()
}

/// Trying one of its locks, even for an instant, could make Codex think that the thread is taken.
fn of_codex(dir: &Path) -> HashMap<String, Sighting> {
    if store::names(dir).unwrap_or_default().is_empty() {
        return HashMap::new();
    }
    let (dir, source) = (grid_station::resolved(dir), "codex_writer_lock");
    let sighting = Sighting { turn: Turn::Unknown, source, native_state: None, version: None };
    let locks = os::files_open_in("codex").into_iter().filter(|file| file.parent() == Some(&dir));
    locks.filter_map(|lock| Some((lock.file_stem()?.to_str()?.into(), sighting.clone()))).collect()
}

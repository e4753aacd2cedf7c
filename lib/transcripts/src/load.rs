//! Making a [`Session`] of a transcript, and adding the sessions of its subagents.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;
use serde_json::{Value, json};

use crate::format::{Facts, non_empty};
use crate::homes::{Harness, Locator};
use crate::session::{Session, Trigger, View, Workspace};
use crate::transcript::{Transcript, Trim};
use crate::walk::{self, SubagentFile};

/// How many generations of subagents are loaded.
const MAX_SUBAGENT_DEPTH: usize = 8;

/// Loads as much of a conversation as the view asks for.
pub fn load(locator: &Locator, view: View) -> Result<Session> {
    let mut transcript = Transcript::read(locator, view.compacted(), view.caching())?;
    session_in_view(&mut transcript, view)
}

pub(crate) fn session_in_view(transcript: &mut Transcript, view: View) -> Result<Session> {
    let trim: Trim = &|message| view.trim(message);
    let range = view.range(transcript.message_count());
    let mut session = session_in_range(transcript, range, trim)?;
    if view.include_subagents {
        add_subagents(&mut session, transcript, view, trim);
    }
    Ok(session)
}

/// The session with these of its messages, and without subagents.
pub(crate) fn session_in_range(
    transcript: &mut Transcript,
    range: Range<usize>,
    trim: Trim,
) -> Result<Session> {
    let messages = transcript.messages(range, trim)?;
    let Transcript { locator, rows, .. } = &*transcript;
    let facts = &rows.facts;
    let mut session = Session {
        source: match locator.harness {
            Harness::ClaudeCode => "claude_code",
            other => other.name(),
        },
        session_id: transcript.session_id(),
        model: non_empty(&facts.model),
        cwd: non_empty(&facts.cwd),
        system_prompt: facts.system_prompt(),
        agent_id: None,
        parent_tool_use_id: None,
        lineage: BTreeMap::new(),
        protocol_fields: protocol_fields(facts),
        bead: None,
        usage: rows.usage(),
        raw_record_count: rows.count,
        total_message_count: transcript.message_count(),
        parse_error_lines: rows.error_count(),
        messages,
        subagents: Vec::new(),
    };
    if let Some(parent) = non_empty(&facts.parent) {
        session.agent_id = Some(session.session_id.trim_start_matches("agent-").into());
        session.parent_tool_use_id = spawning_call(locator.path());
        session.lineage.insert("parent_session_id", parent);
    }
    if let Some(source) = non_empty(&facts.forked_from) {
        session.lineage.insert("forked_from", source);
    }
    Ok(session)
}

/// Most of these fields are for the protocol's other agents. No transcript that grid reads says that
/// its session has ended.
fn protocol_fields(facts: &Facts) -> Value {
    json!({
        "ended_at": null,
        "end_reason": null,
        "surface": null,
        "profile": null,
        "recurrence": null,
        "cross_surface": null,
        "trigger": if facts.parent.is_empty() { Trigger::Unknown } else { Trigger::Parent },
        "workspace": Workspace::of(non_empty(&facts.cwd)),
        "fidelity": "semantic",
        "residue": [],
        "resolved_profile": null,
        "resolved_profile_history": [],
    })
}

/// The id of the call that started a subagent, which Claude Code writes beside its transcript.
fn spawning_call(transcript: &Path) -> Option<String> {
    let path = transcript.with_extension("meta.json");
    if !path.is_file() {
        return None;
    }
    let meta: Value = serde_json::from_str(&store::read_text(&path).ok()?).ok()?;
    meta["toolUseId"].as_str().map(String::from)
}

/// Loads the subagents of a transcript's session, and theirs in turn.
pub(crate) fn add_subagents(
    session: &mut Session,
    transcript: &Transcript,
    view: View,
    trim: Trim,
) {
    for index in 0..transcript.rows.inline_subagents.len() {
        let loaded =
            transcript.read_inline_subagent(index, view.compacted()).and_then(|mut subagent| {
                let range = view.range(subagent.message_count());
                session_in_range(&mut subagent, range, trim)
            });
        match loaded {
            Ok(subagent) => session.subagents.push(subagent),
            Err(_) => session.parse_error_lines += 1,
        }
    }
    let locator = &transcript.locator;
    let harness = locator.harness;
    let candidates = walk::subagent_candidates(harness, locator.path(), &session.session_id);
    SubagentLoader { harness, view, trim, candidates }.add_children(session, MAX_SUBAGENT_DEPTH);
}

struct SubagentLoader<'a> {
    harness: Harness,
    view: View,
    trim: Trim<'a>,
    /// The files that have not been placed. Each is placed once, which ends a cycle of parents.
    candidates: Vec<SubagentFile>,
}

impl SubagentLoader<'_> {
    fn add_children(&mut self, parent: &mut Session, depth_left: usize) {
        let files: Vec<_> =
            self.candidates.extract_if(.., |file| file.parent_id == parent.session_id).collect();
        for file in files {
            let Ok(mut child) = self.load(file.path) else {
                parent.parse_error_lines += 1;
                continue;
            };
            if depth_left > 1 {
                self.add_children(&mut child, depth_left - 1);
            }
            parent.subagents.push(child);
        }
        let began_at =
            |child: &Session| child.messages.first()?.meta("timestamp").map(String::from);
        parent.subagents.sort_by_cached_key(began_at);
    }

    fn load(&self, path: PathBuf) -> Result<Session> {
        let locator = Locator::new(self.harness, String::new(), path);
        let mut transcript =
            Transcript::read(&locator, self.view.compacted(), self.view.caching())?;
        let range = self.view.range(transcript.message_count());
        session_in_range(&mut transcript, range, self.trim)
    }
}

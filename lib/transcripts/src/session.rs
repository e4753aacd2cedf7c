//! A conversation as a client gets it, with its subagents under it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::BeadId;
use grid_model::report::Usage;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::format::known;
use crate::transcript::Transcript;
use crate::{Harness, Locator, Message, catalog, glance};

const HISTORY_TAIL: usize = 500;
/// Subagents of subagents are followed so far.
const DEEPEST: usize = 8;

/// How much of a conversation is wanted.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct View {
    pub tail_messages: Option<usize>,
    pub include_subagents: bool,
    /// Whether to keep what compaction has taken from the model.
    pub display_history: bool,
    pub max_message_chars: Option<usize>,
}

impl View {
    /// All that the model has.
    pub const WHOLE: Self = Self {
        tail_messages: None,
        include_subagents: true,
        display_history: false,
        max_message_chars: None,
    };

    /// The view within the protocol's bounds.
    pub fn clamped(self) -> Self {
        let tail = self.tail_messages.or(self.display_history.then_some(HISTORY_TAIL));
        Self {
            tail_messages: tail.map(|count| count.clamp(1, 5000)),
            max_message_chars: self.max_message_chars.map(|count| count.clamp(256, 64_000)),
            ..self
        }
    }

    pub(crate) fn trim(&self, message: &mut Message) {
        self.max_message_chars.inspect(|most| message.cut(*most));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Session {
    source: &'static str,
    pub session_id: String,
    pub model: Option<String>,
    pub cwd: Option<String>,
    system_prompt: Option<String>,
    /// Set for a subagent.
    pub agent_id: Option<String>,
    pub parent_tool_use_id: Option<String>,
    lineage: BTreeMap<&'static str, String>,
    #[serde(flatten)]
    setting: Value,
    /// The bead that grid ran it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bead: Option<BeadId>,
    pub usage: Option<Usage>,
    raw_record_count: usize,
    pub total_message_count: usize,
    /// Corrupt lines, cycles of parents, and subagents' files that could not be read.
    pub parse_error_lines: usize,
    pub messages: Vec<Message>,
    pub subagents: Vec<Session>,
}

pub(crate) fn trigger(is_subagent: bool) -> &'static str {
    if is_subagent { "parent" } else { "unknown" }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Workspace {
    kind: &'static str,
    value: Option<String>,
}

impl Workspace {
    pub(crate) fn of(cwd: Option<String>) -> Self {
        Self { kind: if cwd.is_some() { "repo" } else { "none" }, value: cwd }
    }
}

pub fn load(locator: &Locator, view: View) -> Result<Session> {
    let mut transcript = Transcript::open(locator, view.display_history)?;
    transcript.read(view.tail_messages.is_none())?;
    transcript.viewed(view)
}

impl Transcript {
    pub(crate) fn id(&self) -> String {
        glance::session_id(self.locator.harness, self.locator.path(), &self.tally.facts)
    }

    pub(crate) fn viewed(&mut self, view: View) -> Result<Session> {
        let trim = |message: &mut Message| view.trim(message);
        let mut session = self.session(self.tail(view), &trim)?;
        if view.include_subagents {
            self.add_subagents(&mut session, view, &trim);
        }
        Ok(session)
    }

    fn tail(&self, view: View) -> Range<usize> {
        let count = self.slots().len();
        view.tail_messages.map_or(0, |tail| count.saturating_sub(tail))..count
    }

    pub(crate) fn session(
        &mut self,
        range: Range<usize>,
        trim: &dyn Fn(&mut Message),
    ) -> Result<Session> {
        let (messages, session_id) = (self.messages(range, trim)?, self.id());
        let (facts, harness) = (&self.tally.facts, self.locator.harness);
        let is_subagent = !facts.parent.is_empty();
        let lineage = [("parent_session_id", &facts.parent), ("forked_from", &facts.forked_from)];
        // The protocol's other agents have these. No transcript of ours says that it has ended.
        let setting = json!({
            "ended_at": null, "end_reason": null, "surface": null, "profile": null,
            "recurrence": null, "cross_surface": null, "trigger": trigger(is_subagent),
            "workspace": Workspace::of(known(&facts.cwd)), "fidelity": "semantic", "residue": [],
            "resolved_profile": null, "resolved_profile_history": [],
        });
        Ok(Session {
            source: if harness == Harness::ClaudeCode { "claude_code" } else { harness.name() },
            model: known(&facts.model),
            cwd: known(&facts.cwd),
            system_prompt: facts.system_prompt(),
            agent_id: is_subagent.then(|| session_id.trim_start_matches("agent-").into()),
            parent_tool_use_id: is_subagent.then(|| spawning_call(self.locator.path())).flatten(),
            lineage: lineage.into_iter().filter_map(|(key, id)| Some((key, known(id)?))).collect(),
            session_id,
            setting,
            bead: None,
            usage: self.tally.usage(),
            raw_record_count: self.tally.records,
            total_message_count: self.slots().len(),
            parse_error_lines: self.tally.flaws(),
            messages,
            subagents: Vec::new(),
        })
    }

    pub(crate) fn add_subagents(
        &self,
        session: &mut Session,
        view: View,
        trim: &dyn Fn(&mut Message),
    ) {
        let (harness, path) = (self.locator.harness, self.locator.path());
        let mut unplaced = catalog::kin(harness, path, &session.session_id);
        let load = |path| {
            let locator = Locator::new(harness, String::new(), path);
            let mut child = Transcript::open(&locator, view.display_history)?;
            child.read(view.tail_messages.is_none())?;
            child.session(child.tail(view), trim)
        };
        adopt(session, &mut unplaced, &load, DEEPEST);
    }
}

/// Each file is placed once, so subagents that name each other as parents come to an end.
fn adopt(
    parent: &mut Session,
    unplaced: &mut Vec<(String, PathBuf)>,
    load: &dyn Fn(PathBuf) -> Result<Session>,
    depth: usize,
) {
    let own: Vec<_> = unplaced.extract_if(.., |(id, _)| *id == parent.session_id).collect();
    for (_, path) in own {
        let Ok(mut child) = load(path) else {
            parent.parse_error_lines += 1;
            continue;
        };
        if depth > 1 {
            adopt(&mut child, unplaced, load, depth - 1);
        }
        parent.subagents.push(child);
    }
    let began = |child: &Session| child.messages.first()?.meta("timestamp").map(String::from);
    parent.subagents.sort_by_cached_key(began);
}

/// Claude Code notes it in a file beside the subagent's.
fn spawning_call(path: &Path) -> Option<String> {
    let note = Some(path.with_extension("meta.json")).filter(|note| note.is_file())?;
    let note: Value = serde_json::from_str(&grid_sys::store::read_text(&note).ok()?).ok()?;
    note["toolUseId"].as_str().map(String::from)
}

//! Codex's transcripts, which it calls rollouts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_sys::Env;
use serde_json::{Value, json};

use crate::environment::{config_dir, find_file};
use crate::json::string;
use crate::output::safe_conversation_id;
use crate::transcript::{NewConversation, RowInfo, TranscriptFile, TranscriptFormat};

/// A transcript lies in folders for the year, the month and the day.
const DATE_FOLDERS: usize = 3;

/// The starts of the messages that Codex itself adds in the user's role.
const CONTEXT_PREFIXES: [&str; 3] =
    ["<environment_context>", "<turn_aborted>", "# AGENTS.md instructions"];

/// The fields of the header that a new conversation inherits. Among the others are the folders that
/// the sandbox lets the parent write to.
const INHERITED_HEADER_FIELDS: [&str; 8] = [
    "timestamp",
    "originator",
    "cli_version",
    "source",
    "thread_source",
    "model_provider",
    "history_mode",
    "base_instructions",
];

pub(super) fn find(env: &Env, conversation: &str) -> Option<PathBuf> {
    let suffix = format!("-{}.jsonl", safe_conversation_id(conversation)?);
    let sessions = config_dir(env, "CODEX_HOME", ".codex")?.join("sessions");
    find_file(&sessions, DATE_FOLDERS, &suffix)
}

/// The transcripts that were begun on the day of this one, or later.
pub(super) fn later_than(transcript: &Path) -> Vec<PathBuf> {
    let mut ancestors = transcript.ancestors().skip(1).take(DATE_FOLDERS + 1).collect::<Vec<_>>();
    let mut found = Vec::from_iter(ancestors.pop().map(Path::to_owned));
    // The folders' names sort as their dates do.
    for earliest in ancestors.into_iter().rev().map(Some).chain([None]) {
        let entries = found.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| !path.is_symlink() && earliest.is_none_or(|earliest| path >= earliest));
        found = paths;
    }
    found
}

pub(super) struct CodexTranscript;

impl TranscriptFormat for CodexTranscript {
    fn classify<'a>(&self, row: &'a Value) -> RowInfo<'a> {
        let item = &row["payload"];
        let mut info = RowInfo {
            link: None,
            is_message: row["type"] == "response_item" && !is_added_context(item),
            is_prompt: item["role"] == "user",
            calls: Vec::new(),
            results: Vec::new(),
        };
        if let Some(call) = item["call_id"].as_str() {
            if string(&item["type"]).ends_with("_output") {
                info.results.push(call);
            } else {
                info.calls.push(call);
            }
        }
        info
    }

    fn rewrite(&self, new: &NewConversation, mut rows: Vec<Value>) -> Result<TranscriptFile> {
        let mut header = new.source_header()?;
        let fields = header["payload"].as_object_mut().context("the transcript has no header")?;
        fields.retain(|key, _| INHERITED_HEADER_FIELDS.contains(&key.as_str()));
        fields.insert("id".into(), json!(new.id));
        fields.insert("session_id".into(), json!(new.id));
        fields.insert("cwd".into(), json!(new.dir));
        rows.insert(0, header);
        for (index, row) in rows.iter_mut().enumerate() {
            if let Some(ordinal) = row.get_mut("ordinal") {
                *ordinal = index.into();
            }
        }
        // The time in the name is the source's, so that staging again replaces the file.
        let source_name = new.source.file_name().unwrap_or_default().to_string_lossy();
        let prefix = source_name.get(.."rollout-2000-01-01T00-00-00".len()).unwrap_or("rollout");
        let path = new.source.with_file_name(format!("{prefix}-{}.jsonl", new.id));
        Ok(TranscriptFile { path, rows })
    }
}

/// Whether Codex itself added this item. It adds such context anew in the child's folder.
fn is_added_context(item: &Value) -> bool {
    let text = string(&item["content"][0]["text"]);
    match string(&item["role"]) {
        "developer" => true,
        "user" => CONTEXT_PREFIXES.iter().any(|prefix| text.starts_with(prefix)),
        _ => false,
    }
}

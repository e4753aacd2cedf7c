//! Pi's transcripts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_sys::Env;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::environment::{config_dir, find_file};
use crate::json::string;
use crate::output::safe_conversation_id;
use crate::transcript::{
    Link, NewConversation, RowInfo, TranscriptFile, TranscriptFormat, block_ids, link_in_order,
};

/// The variable that names one folder for all transcripts, in place of a folder for each project.
pub(super) const FLAT_DIR_VARIABLE: &str = "PI_CODING_AGENT_SESSION_DIR";

pub(super) fn find(env: &Env, conversation: &str) -> Option<PathBuf> {
    let suffix = format!("_{}.jsonl", safe_conversation_id(conversation)?);
    match env.get(FLAT_DIR_VARIABLE) {
        Some(dir) => find_file(dir.as_ref(), 0, &suffix),
        None => find_file(&projects_dir(env)?, 1, &suffix),
    }
}

fn projects_dir(env: &Env) -> Option<PathBuf> {
    Some(config_dir(env, "PI_CODING_AGENT_DIR", ".pi/agent")?.join("sessions"))
}

pub(super) struct PiTranscript;

impl TranscriptFormat for PiTranscript {
    fn classify<'a>(&self, row: &'a Value) -> RowInfo<'a> {
        let message = &row["message"];
        RowInfo {
            link: row["id"].as_str().map(|id| Link { id, parent: string(&row["parentId"]) }),
            is_message: row["type"] == "message",
            is_prompt: message["role"] == "user",
            calls: block_ids(&message["content"], "toolCall", "id"),
            results: Vec::from_iter(message["toolCallId"].as_str()),
        }
    }

    fn rewrite(&self, new: &NewConversation, mut rows: Vec<Value>) -> Result<TranscriptFile> {
        let mut header = new.source_header()?;
        let began_at: Timestamp = string(&header["timestamp"]).parse().unwrap_or_default();
        header["id"] = json!(new.id);
        header["cwd"] = json!(new.dir);
        link_in_order(&mut rows, "id", "parentId");
        rows.insert(0, header);
        let name = format!("{}_{}.jsonl", began_at.strftime("%FT%H-%M-%S"), new.id);
        Ok(TranscriptFile {
            path: folder_for(new.env, new.dir).context("Pi has no home")?.join(name),
            rows,
        })
    }
}

/// Pi asks before it resumes a conversation, unless that lies in the folder for its working directory.
pub(super) fn folder_for(env: &Env, dir: &Path) -> Option<PathBuf> {
    if let Some(folder) = env.get(FLAT_DIR_VARIABLE) {
        return Some(folder.into());
    }
    let project = dir.to_string_lossy().trim_start_matches('/').replace(['/', '\\', ':'], "-");
    Some(projects_dir(env)?.join(format!("--{project}--")))
}

//! Claude Code's transcripts.

use std::path::PathBuf;

use anyhow::Result;
use grid_sys::Env;
use serde_json::{Value, json};

use super::output::SYNTHETIC_MODEL;
use crate::environment::config_dir;
use crate::json::string;
use crate::output::safe_conversation_id;
use crate::transcript::{
    Link, NewConversation, RowInfo, TranscriptFile, TranscriptFormat, block_ids, link_in_order,
    read_rows,
};

/// Looks in every project's folder, since the rule that names a worktree's folder hashes long paths.
pub(super) fn find(env: &Env, conversation: &str) -> Option<PathBuf> {
    let name = format!("{}.jsonl", safe_conversation_id(conversation)?);
    let projects = config_dir(env, "CLAUDE_CONFIG_DIR", ".claude")?.join("projects");
    let mut files = projects.read_dir().ok()?.flatten().map(|project| project.path().join(&name));
    files.find(|file| file.is_file() && !file.is_symlink())
}

/// The cost of the whole conversation, if Claude Code wrote that down after its last answer.
pub(super) fn final_cost(env: &Env, conversation: &str) -> Option<f64> {
    let mut cost = None;
    for (_, row) in read_rows(&find(env, conversation)?).ok()? {
        match string(&row["type"]) {
            "cost-state" => cost = row["totalCostUSD"].as_f64(),
            "assistant" if row["message"]["model"] != SYNTHETIC_MODEL => cost = None,
            _ => {}
        }
    }
    cost
}

pub(super) struct ClaudeTranscript;

impl TranscriptFormat for ClaudeTranscript {
    fn classify<'a>(&self, row: &'a Value) -> RowInfo<'a> {
        let row_type = string(&row["type"]);
        let content = &row["message"]["content"];
        let results = block_ids(content, "tool_result", "tool_use_id");
        let is_main_message =
            matches!(row_type, "user" | "assistant") && row["isSidechain"] != true;
        let is_queued_input = row["attachment"]["type"] == "queued_command";
        let is_inserted = row["isMeta"] == true
            || string(&content[0]["text"]).starts_with("[Request interrupted");
        RowInfo {
            link: row["uuid"].as_str().map(|id| Link { id, parent: string(&row["parentUuid"]) }),
            is_message: is_main_message || is_queued_input,
            is_prompt: row_type == "user" && results.is_empty() && !is_inserted,
            calls: block_ids(content, "tool_use", "id"),
            results,
        }
    }

    fn rewrite(&self, new: &NewConversation, mut rows: Vec<Value>) -> Result<TranscriptFile> {
        link_in_order(&mut rows, "uuid", "parentUuid");
        for row in &mut rows {
            row["sessionId"] = json!(new.id);
            row["cwd"] = json!(new.dir);
        }
        // Claude Code finds a conversation by its id in any project's folder.
        let path = new.source.with_file_name(format!("{}.jsonl", new.id));
        Ok(TranscriptFile { path, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exchange_has_each_call_with_its_result_and_nothing_of_a_branch_that_was_left() {
        let call = |id| json!([{ "type": "tool_use", "id": id }]);
        let result = |id| json!([{ "type": "tool_result", "tool_use_id": id }]);
        let rows = [
            ("1", "", "user", json!("first")),
            ("1", "", "user", json!("first")),
            ("2", "1", "assistant", call("a")),
            ("3", "2", "assistant", call("b")),
            ("4", "2", "user", result("a")),
            ("5", "3", "user", result("b")),
            ("6", "5", "user", json!("taken back")),
            ("7", "5", "user", json!("second")),
            ("8", "7", "assistant", call("c")),
        ];
        let lines = rows.map(|(id, parent, kind, content)| {
            let message = json!({ "content": content });
            let row = json!({ "uuid": id, "parentUuid": parent, "type": kind, "message": message });
            format!("{row}\n")
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.concat() + "{\"half").unwrap();

        let format: &dyn TranscriptFormat = &ClaudeTranscript;
        let exchanges = format.exchanges(file.path()).unwrap();
        let line_numbers: Vec<Vec<_>> =
            exchanges.iter().map(|rows| rows.iter().map(|(number, _)| *number).collect()).collect();
        assert_eq!(line_numbers, [vec![1, 3, 4, 5, 6], vec![8]]);
    }
}

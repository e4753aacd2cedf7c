//! Naming an ACP agent's call as the other agents name theirs, so that one rule fits all.

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1::{self as acp, ContentBlock, ToolCallContent, ToolKind};
use serde_json::Value;

use crate::protocol::ToolCall;
use crate::show;

const PATH_KEYS: [&str; 4] = ["path", "file_path", "filePath", "filepath"];

/// The files that a call is about, one on each line.
fn paths_of(call: &acp::ToolCall, input: &Value, dir: &Path) -> String {
    let mut paths = Vec::from_iter(call.locations.iter().map(|location| location.path.as_path()));
    paths.extend(diffs(call).map(|diff| diff.path.as_path()));
    paths.extend(PATH_KEYS.iter().filter_map(|key| input[key].as_str()).map(Path::new));
    let absolute = |path| dir.join(path).components().collect::<PathBuf>().display().to_string();
    let mut paths = Vec::from_iter(paths.into_iter().map(absolute));
    paths.sort();
    paths.dedup();
    paths.join("\n")
}

fn diffs(call: &acp::ToolCall) -> impl Iterator<Item = &acp::Diff> {
    call.content.iter().filter_map(|content| match content {
        ToolCallContent::Diff(diff) => Some(diff),
        _ => None,
    })
}

pub(super) fn named(call: &acp::ToolCall, dir: &Path) -> ToolCall {
    let input = call.raw_input.clone().unwrap_or_default();
    let paths = paths_of(call, &input, dir);
    let command = match &input["command"] {
        Value::Array(words) => {
            Some(Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" "))
        }
        command => command.as_str().map(String::from),
    };
    let writes_whole = input["content"].is_string()
        || diffs(call).any(|diff| diff.old_text.as_deref().unwrap_or("").is_empty());
    let tool = match call.kind {
        ToolKind::Execute => "Bash",
        // goose gives no call a kind.
        ToolKind::Other if command.is_some() && paths.is_empty() => "Bash",
        ToolKind::Edit if writes_whole => "Write",
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => "Edit",
        ToolKind::Read => "Read",
        ToolKind::Search => "Grep",
        ToolKind::Fetch => "WebFetch",
        _ => call.title.split([' ', ':']).next().unwrap_or(""),
    };
    let subject = if tool == "Bash" {
        // Gemini CLI has the command only in the title.
        command.unwrap_or(call.title.clone())
    } else if !paths.is_empty() {
        paths
    } else if input.is_null() {
        call.title.clone()
    } else {
        show::subject(&input)
    };
    ToolCall { id: call.tool_call_id.to_string(), tool: tool.into(), subject, input }
}

pub(super) fn text_of(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(content) => &content.text,
        _ => "",
    }
}

pub(super) fn output_of(call: &acp::ToolCall) -> String {
    let texts = call.content.iter().filter_map(|content| match content {
        ToolCallContent::Content(content) => Some(text_of(&content.content)),
        _ => None,
    });
    Vec::from_iter(texts).join("\n")
}

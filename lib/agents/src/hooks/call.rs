//! What an agent passes to a hook.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::json::{items, string};
use crate::output::safe_conversation_id;
use crate::protocol::ToolCall;

/// The lines that name a file in a patch of Codex's.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// One call of a hook. All three agents use this format, Pi through grid's extension.
pub struct HookCall {
    /// The hook's event, such as `PreToolUse`.
    pub event: String,
    pub call: ToolCall,
    /// The tool's output or error, if the tool has run.
    pub output: String,
    /// The agent's own id for the conversation.
    pub session: Option<String>,
    pub transcript: Option<PathBuf>,
    /// The agent's working folder.
    pub dir: Option<PathBuf>,
}

impl HookCall {
    /// Reads the JSON that the agent wrote to the hook's stdin.
    pub fn of(input: &Value) -> Self {
        let mut call =
            ToolCall::new(&input["tool_use_id"], string(&input["tool_name"]), &input["tool_input"]);
        let paths = absolute_paths(&call, Path::new(string(&input["cwd"])));
        if !paths.is_empty() {
            call.subject = paths;
        }
        Self {
            event: string(&input["hook_event_name"]).into(),
            call,
            output: tool_output(input),
            session: input["session_id"].as_str().and_then(safe_conversation_id),
            transcript: input["transcript_path"].as_str().map(PathBuf::from),
            dir: input["cwd"].as_str().map(PathBuf::from),
        }
    }
}

/// The text of the tool's response or error. A response that holds no text is given as JSON.
fn tool_output(input: &Value) -> String {
    let mut response = &input["tool_response"];
    if response.is_null() {
        response = &input["error"];
    }
    let mut fields = vec![response, &response["stdout"], &response["stderr"]];
    fields.extend(items(response).map(|block| &block["text"]));
    let texts: Vec<_> = fields.into_iter().filter_map(Value::as_str).collect();
    if texts.is_empty() && !response.is_null() { response.to_string() } else { texts.concat() }
}

/// The files that a call is about, one on each line, so that one rule fits every agent's spelling.
fn absolute_paths(call: &ToolCall, dir: &Path) -> String {
    let mut paths = Vec::new();
    if call.tool == "apply_patch" {
        paths.extend(call.subject.lines().filter_map(path_in_patch_header));
    }
    for key in ["file_path", "notebook_path", "path"] {
        if call.input[key] == call.subject {
            paths.push(&call.subject);
        }
    }
    let absolute: Vec<_> = paths
        .into_iter()
        .map(|path| dir.join(path).components().collect::<PathBuf>().display().to_string())
        .collect();
    absolute.join("\n")
}

fn path_in_patch_header(line: &str) -> Option<&str> {
    PATCH_HEADERS.iter().find_map(|header| line.trim().strip_prefix(header))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_agents_files_are_named_alike() {
        let patch = "*** Update File: a\n*** Move to: b/.env\n+x";
        for (tool, input, subject) in [
            ("Write", json!({ "file_path": "/w/.env" }), "/w/.env"),
            ("write", json!({ "path": "./.env" }), "/w/.env"),
            ("apply_patch", json!({ "command": patch }), "/w/a\n/w/b/.env"),
            ("Bash", json!({ "command": "echo '*** Add File: a'" }), "echo '*** Add File: a'"),
        ] {
            let hook =
                HookCall::of(&json!({ "cwd": "/w", "tool_name": tool, "tool_input": input }));
            assert_eq!(hook.call.subject, subject);
        }
    }
}

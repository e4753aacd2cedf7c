//! The common text format in which every agent's messages and tool calls are shown.

use grid_model::text;
use serde_json::Value;

use crate::json::{self, items, string};

const MAX_RESULT_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 200;

/// The keys of a tool's input that can say what the call is about, best first.
const SUBJECT_KEYS: [&str; 9] = [
    "command",
    "cmd",
    "file_path",
    "notebook_path",
    "path",
    "url",
    "pattern",
    "query",
    "description",
];

/// Shows a line of output. `show_event` formats an event, and any other line is shown as it is.
pub(crate) fn line(line: &str, show_event: impl Fn(&Value) -> Vec<String>) -> Option<String> {
    match json::parse::<Value>(line) {
        Some(event) if event["type"].is_string() => join(show_event(&event)),
        _ => Some(line.into()),
    }
}

/// Joins the parts of an event that are not blank, if there are any.
pub(crate) fn join(mut parts: Vec<String>) -> Option<String> {
    parts.retain(|part| !part.trim().is_empty());
    if parts.is_empty() { None } else { Some(parts.join("\n")) }
}

/// Shows text that the model wrote.
pub(crate) fn message(text: &Value) -> String {
    string(text).trim().into()
}

/// Shows a shell command.
pub(crate) fn command(command: &Value) -> String {
    format!("$ {}", string(command).trim())
}

/// Shows a tool's name, with the argument that says most about the call.
pub(crate) fn call(name: &str, input: &Value) -> String {
    if name.eq_ignore_ascii_case("bash") {
        return command(&input["command"]);
    }
    let argument = match input["pattern"].as_str() {
        Some(pattern) => pattern.into(),
        None => subject(input),
    };
    format!("> {name} {}", shorten(&text::one_line(&argument)))
}

/// What a tool's input is about: its command, path or address, or else the whole input.
pub fn subject(input: &Value) -> String {
    let subject = SUBJECT_KEYS.iter().find_map(|key| input[key].as_str()).or(input.as_str());
    match subject {
        Some(subject) => subject.into(),
        None => input.to_string(),
    }
}

/// Shows the first lines of a tool's result, which is a string or a list of blocks.
pub(crate) fn result(content: &Value, has_failed: bool) -> String {
    let texts: Vec<_> = match content.as_str() {
        Some(text) => vec![text],
        None => items(content).map(|block| string(&block["text"])).collect(),
    };
    let mut lines = texts.into_iter().flat_map(str::lines).filter(|line| !line.trim().is_empty());
    let mut shown: Vec<_> = lines.by_ref().take(MAX_RESULT_LINES).map(shorten).collect();
    let omitted = lines.count();
    if omitted > 0 {
        shown.push(format!("({omitted} more)"));
    }
    if has_failed {
        shown.push("(failed)".into());
    }
    let indented: Vec<_> = shown.iter().map(|line| format!("  {line}")).collect();
    indented.join("\n")
}

/// Shows an error, a warning or a retry.
pub(crate) fn warning(message: &str) -> String {
    format!("! {}", text::one_line(message))
}

fn shorten(line: &str) -> String {
    let head = text::head(line, MAX_LINE_BYTES);
    if head.len() < line.len() { format!("{head}...") } else { head.into() }
}

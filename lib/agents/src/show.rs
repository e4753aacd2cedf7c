//! The one form in which every agent's messages and tool calls are shown.

use grid_model::text;
use serde_json::Value;

use crate::stream;

const RESULT_LINES: usize = 5;
const LINE_BYTES: usize = 200;

/// Shows the parts that `parts` finds in an event, and any other line as it is.
pub(crate) fn line(line: &str, parts: impl Fn(&Value) -> Vec<String>) -> Option<String> {
    let Some(event) = stream::parse::<Value>(line).filter(|event| event["type"].is_string()) else {
        return Some(line.into());
    };
    let mut parts = parts(&event);
    parts.retain(|part| !part.trim().is_empty());
    Some(parts.join("\n")).filter(|shown| !shown.is_empty())
}

pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn message(text: &Value) -> String {
    string(text).trim().into()
}

pub(crate) fn command(command: &Value) -> String {
    format!("$ {}", string(command).trim())
}

/// A tool's name, with the argument that says most about the call.
pub(crate) fn call(name: &str, input: &Value) -> String {
    if name.eq_ignore_ascii_case("bash") {
        return command(&input["command"]);
    }
    let about = input["pattern"].as_str().map_or_else(|| subject(input), String::from);
    format!("> {name} {}", shortened(&text::one_line(&about)))
}

/// What a tool's input is about: its command, path or address.
pub fn subject(input: &Value) -> String {
    let telling = [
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
    let about = telling.iter().find_map(|key| input[key].as_str()).or(input.as_str());
    about.map_or_else(|| input.to_string(), String::from)
}

/// The first lines of a tool's result, which is a text or a list of blocks.
pub(crate) fn result(content: &Value, failed: bool) -> String {
    let texts =
        content.as_str().into_iter().chain(items(content).map(|block| string(&block["text"])));
    let mut lines = texts.flat_map(str::lines).filter(|line| !line.trim().is_empty());
    let mut shown: Vec<_> = lines.by_ref().take(RESULT_LINES).map(shortened).collect();
    match lines.count() {
        0 => {}
        more => shown.push(format!("({more} more)")),
    }
    shown.extend(failed.then(|| "(failed)".into()));
    shown.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

/// An error, a warning or a retry.
pub(crate) fn trouble(what: &str) -> String {
    format!("! {}", text::one_line(what))
}

fn shortened(line: &str) -> String {
    let head = text::head(line, LINE_BYTES);
    if head.len() < line.len() { format!("{head}...") } else { head.into() }
}

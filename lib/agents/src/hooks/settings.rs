//! The format of hook settings and answers that Claude Code and Codex share.

use anyhow::Result;
use serde_json::{Value, json};

use super::splice;
use crate::json::{items, string};

/// The name of the program that agents run as their hook.
pub const PROGRAM: &str = "grid-hook";

/// An hour longer than an approval may wait, since an agent runs the tool when its hook times out.
pub(crate) const TIMEOUT_SECONDS: u32 = 90_000;

const EMPTY_FILE: &str = "{}\n";

/// The shell command for a hook in a session that grid starts.
pub(crate) fn session_command(program: &str, agent: &str, event: &str) -> String {
    let command = format!("{} {agent}", shell_quote(program));
    // Only status 2 blocks the tool. After any other failure of the hook, the agent would run it.
    if event == "PreToolUse" { format!("{command} || exit 2") } else { command }
}

/// An entry in the list of an event's hooks.
pub(crate) fn entry(command: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS }] })
}

/// Implements [`Hooks::edit`](super::Hooks::edit) for a JSON file of settings.
pub(crate) fn edit(
    agent: &str,
    events: &[&str],
    text: Option<&str>,
    program: Option<&str>,
) -> Result<Option<String>> {
    let mut text = text.filter(|text| !text.trim().is_empty()).unwrap_or(EMPTY_FILE).to_owned();
    for event in events.iter().chain(&["SessionStart"]) {
        let path = ["hooks", event];
        text = splice::remove(&text, &path, &|entry| is_installed_entry(entry, agent))?;
        if let Some(program) = program {
            // With `exec`, the hook's parent process is the agent.
            let command = format!("exec {} {agent}", shell_quote(program));
            text = splice::append(&text, &path, entry(&command))?;
        }
    }
    Ok(if text == EMPTY_FILE { None } else { Some(text) })
}

/// Whether [`edit`] wrote this entry, for a grid-hook at any path.
fn is_installed_entry(entry: &Value, agent: &str) -> bool {
    let hooks: Vec<_> = items(&entry["hooks"]).collect();
    let [hook] = hooks[..] else { return false };
    let command = string(&hook["command"]).replace('\'', "");
    command.starts_with("exec ") && command.ends_with(&format!("{PROGRAM} {agent}"))
}

/// The answer of a `PreToolUse` hook. Without a `denial`, it allows the call.
pub(crate) fn permission_decision(denial: Option<&str>) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": if denial.is_some() { "deny" } else { "allow" },
            "permissionDecisionReason": denial.unwrap_or("grid allows this call"),
        },
    })
}

fn shell_quote(program: &str) -> String {
    if program == PROGRAM { program.into() } else { grid_sys::shell::quoted(program) }
}

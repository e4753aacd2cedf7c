//! grid's hooks: giving them to an agent, and the form of its calls and of their answers.

mod codex;
mod splice;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Code, derived_name, text};
use grid_sys::{Env, store};
use serde_json::{Value, json};

use crate::claude::Claude;
use crate::pi::Pi;
use crate::show::{items, string};
use crate::{Choice, ToolCall};

pub const PROGRAM: &str = "grid-hook";
/// An hour more than a question may wait. An agent runs the tool of a hook that has timed out.
const TIMEOUT_SECONDS: u32 = 90_000;
const EXTENSION: &str = include_str!("grid.ts");
const EXTENSION_PROGRAM: &str = r#""grid-hook""#;

/// What it takes to give one run its hooks.
pub struct HookSetup<'a> {
    pub choice: &'a Choice,
    /// The path of grid-hook.
    pub program: &'a str,
    /// A folder for what can be worked out again.
    pub cache: &'a Path,
    pub env: &'a Env,
    pub worktree: &'a Path,
    /// Whether a rule could stop a call.
    pub is_needed: bool,
}

pub trait Hooks: Sync {
    /// The arguments that give a run the hooks, with no change to the worktree or the user's settings.
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>>;

    /// The file of a project that holds installed hooks.
    fn file(&self) -> &'static str;

    /// That file's text with the hooks of `program` or, given none, without any of grid's. No text
    /// stands for no file.
    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>>;

    /// What a hook prints to deny a call, or to let it skip the agent's own prompt.
    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        let decision = if denial.is_some() { "deny" } else { "allow" };
        let reason = denial.unwrap_or("grid allows this call");
        Some(
            json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason } }),
        )
    }
}

/// One call of a hook. All three agents, Pi through its extension, give it in one form.
pub struct HookCall {
    pub event: String,
    pub call: ToolCall,
    pub output: String,
    pub session: Option<String>,
    pub transcript: Option<PathBuf>,
    pub dir: Option<PathBuf>,
}

impl HookCall {
    pub fn of(given: &Value) -> Self {
        let response = Some(&given["tool_response"])
            .filter(|response| !response.is_null())
            .unwrap_or(&given["error"]);
        let texts = [response, &response["stdout"], &response["stderr"]]
            .into_iter()
            .chain(items(response).map(|block| &block["text"]));
        let texts: Vec<_> = texts.filter_map(Value::as_str).collect();
        let mut call =
            ToolCall::new(&given["tool_use_id"], string(&given["tool_name"]), &given["tool_input"]);
        call.subject = paths(&call, Path::new(string(&given["cwd"]))).unwrap_or(call.subject);
        Self {
            event: string(&given["hook_event_name"]).into(),
            call,
            output: if texts.is_empty() && !response.is_null() {
                response.to_string()
            } else {
                texts.concat()
            },
            session: given["session_id"].as_str().and_then(crate::stream::conversation),
            transcript: given["transcript_path"].as_str().map(PathBuf::from),
            dir: given["cwd"].as_str().map(PathBuf::from),
        }
    }
}

/// The files that a call is about, whole and one on each line, however the agent has named them.
fn paths(call: &ToolCall, dir: &Path) -> Option<String> {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let patch = Some(&call.subject)
        .filter(|_| call.tool == "apply_patch")
        .into_iter()
        .flat_map(|patch| patch.lines());
    let patched =
        patch.filter_map(|line| headers.iter().find_map(|header| line.trim().strip_prefix(header)));
    let named = ["file_path", "notebook_path", "path"]
        .iter()
        .filter_map(|key| call.input[key].as_str())
        .filter(|path| *path == call.subject);
    let whole =
        |path| dir.join(path).components().collect::<PathBuf>().to_string_lossy().into_owned();
    Some(patched.chain(named).map(whole).collect::<Vec<_>>().join("\n"))
        .filter(|paths| !paths.is_empty())
}

fn quoted(program: &str) -> String {
    if program == PROGRAM {
        program.into()
    } else {
        format!("'{}'", program.replace('\'', r"'\''"))
    }
}

/// An agent runs the tool if the hook fails in any way but this one.
fn session_command(program: &str, agent: &str, event: &str) -> String {
    format!("{} {agent}{}", quoted(program), if event == "PreToolUse" { " || exit 2" } else { "" })
}

fn entry(command: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS }] })
}

/// Claude Code and Codex keep their hooks in one form. With `exec`, the hook's parent is the agent.
fn edit_json(
    agent: &str,
    events: &[&str],
    text: Option<&str>,
    program: Option<&str>,
) -> Result<Option<String>> {
    let is_ours = |entry: &Value| {
        let commands: Vec<_> =
            items(&entry["hooks"]).map(|hook| string(&hook["command"]).replace('\'', "")).collect();
        matches!(&commands[..], [only] if only.starts_with("exec ") && only.ends_with(&format!("{PROGRAM} {agent}")))
    };
    let mut text = text.filter(|text| !text.trim().is_empty()).unwrap_or("{}\n").to_owned();
    for event in events.iter().chain(&["SessionStart"]) {
        text = splice::remove(&text, &["hooks", event], &is_ours)?;
        if let Some(program) = program {
            text = splice::append(
                &text,
                &["hooks", event],
                entry(&format!("exec {} {agent}", quoted(program))),
            )?;
        }
    }
    Ok(Some(text).filter(|text| text != "{}\n"))
}

const CLAUDE_EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];

impl Hooks for Claude {
    fn arguments(
        &self,
        HookSetup { choice, program, is_needed, .. }: &HookSetup,
    ) -> Result<Vec<String>> {
        let given = choice.command.iter().chain(&choice.args);
        if let Some(rival) =
            given.into_iter().find(|word| *word == "--bare" || word.starts_with("--settings"))
        {
            bail!(Code::Unsupported.error(format!(
                "Claude Code's {} would turn off grid's hooks",
                text::head(rival, 10)
            )));
        }
        let hooks = CLAUDE_EVENTS.map(|event| {
            (event.into(), json!([entry(&session_command(program, "claude", event))]))
        });
        let mut settings = json!({ "hooks": serde_json::Map::from_iter(hooks) });
        if *is_needed {
            settings["disableAllHooks"] = false.into();
        }
        Ok(vec![format!("--settings={settings}")])
    }

    fn file(&self) -> &'static str {
        ".claude/settings.json"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        edit_json("claude", &CLAUDE_EVENTS, text, program)
    }
}

fn extension(program: &str) -> String {
    EXTENSION.replacen(EXTENSION_PROGRAM, &json!(program).to_string(), 1)
}

impl Hooks for Pi {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        let source = extension(setup.program);
        let path = setup.cache.join(format!("grid-{}.ts", derived_name(&[&source], 12)));
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&source) {
            store::write_private(&path, source.as_bytes())?;
        }
        Ok(vec!["--extension".into(), path.to_string_lossy().into()])
    }

    fn file(&self) -> &'static str {
        ".pi/extensions/grid.ts"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        if text.is_some_and(|text| text.lines().next() != EXTENSION.lines().next()) {
            bail!(Code::PathOccupied.error("it is not grid's extension"));
        }
        Ok(program.map(extension))
    }

    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        denial.map(|reason| json!({ "block": true, "reason": reason }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_agents_files_are_named_alike() {
        for (tool, input, subject) in [
            ("Write", json!({ "file_path": "/w/.env" }), "/w/.env"),
            ("write", json!({ "path": "./.env" }), "/w/.env"),
            (
                "apply_patch",
                json!({ "command": "*** Update File: a\n*** Move to: b/.env\n+x" }),
                "/w/a\n/w/b/.env",
            ),
            ("Bash", json!({ "command": "echo '*** Add File: a'" }), "echo '*** Add File: a'"),
        ] {
            assert_eq!(
                HookCall::of(&json!({ "cwd": "/w", "tool_name": tool, "tool_input": input }))
                    .call
                    .subject,
                subject
            );
        }
    }
}

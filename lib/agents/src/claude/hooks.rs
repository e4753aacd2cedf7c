//! Claude Code's hooks, which are part of its settings.

use anyhow::{Result, bail};
use grid_model::Code;
use serde_json::{Map, Value, json};

use crate::environment::first_set;
use crate::hooks::{HookSetup, Hooks, settings};

const EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];

const OPTIONS_WITHOUT_HOOKS: [&str; 3] = ["--bare", "--safe-mode", "--settings"];
/// These stand for `--bare` and `--safe-mode`.
const VARIABLES_WITHOUT_HOOKS: [&str; 2] = ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"];

pub(super) struct ClaudeHooks;

impl Hooks for ClaudeHooks {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        for argument in setup.choice.command.iter().chain(&setup.choice.args) {
            let option = argument.split('=').next().unwrap_or(argument);
            if OPTIONS_WITHOUT_HOOKS.contains(&option) {
                let message = format!("Claude Code's {option} would turn off grid's hooks");
                bail!(Code::Unsupported.error(message));
            }
        }
        if let Some(variable) = first_set(setup.env, &VARIABLES_WITHOUT_HOOKS) {
            bail!(Code::Unsupported.error(format!("{variable} would turn off grid's hooks")));
        }
        let mut hooks = Map::new();
        for event in EVENTS {
            let command = settings::session_command(setup.program, "claude", event);
            hooks.insert(event.into(), json!([settings::entry(&command)]));
        }
        let mut overrides = json!({ "hooks": hooks });
        if setup.is_needed {
            overrides["disableAllHooks"] = false.into();
            // The user's own settings may set them too.
            overrides["env"] = Value::from_iter(VARIABLES_WITHOUT_HOOKS.map(|name| (name, "")));
        }
        Ok(vec![format!("--settings={overrides}")])
    }

    fn file(&self) -> &'static str {
        ".claude/settings.json"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        settings::edit("claude", &EVENTS, text, program)
    }

    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        Some(settings::permission_decision(denial))
    }
}

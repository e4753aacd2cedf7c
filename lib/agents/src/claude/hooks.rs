//! Claude Code's hooks, which are part of its settings.

use anyhow::{Result, bail};
use grid_model::{Code, text};
use serde_json::{Map, Value, json};

use crate::hooks::{HookSetup, Hooks, settings};

const EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];

pub(super) struct ClaudeHooks;

impl Hooks for ClaudeHooks {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        for argument in setup.choice.command.iter().chain(&setup.choice.args) {
            if argument == "--bare" || argument.starts_with("--settings") {
                let option = text::head(argument, "--settings".len());
                let message = format!("Claude Code's {option} would turn off grid's hooks");
                bail!(Code::Unsupported.error(message));
            }
        }
        let mut hooks = Map::new();
        for event in EVENTS {
            let command = settings::session_command(setup.program, "claude", event);
            hooks.insert(event.into(), json!([settings::entry(&command)]));
        }
        let mut overrides = json!({ "hooks": hooks });
        if setup.is_needed {
            overrides["disableAllHooks"] = false.into();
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

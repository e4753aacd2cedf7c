//! Codex's hooks.
//!
//! Codex silently skips a hook unless the hook's hash is marked as trusted, and only Codex can compute
//! that hash. So grid asks a short-lived server for the hashes, and caches the answer.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
use grid_model::{Code, derived_name};
use grid_sys::store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::server_call;
use crate::hooks::settings::{self, TIMEOUT_SECONDS};
use crate::hooks::{HookSetup, Hooks};
use crate::json::items;

const EVENTS: [&str; 2] = ["PreToolUse", "PostToolUse"];

/// What is cached: the argument that marks grid's hooks as trusted.
#[derive(Serialize, Deserialize)]
struct Trust {
    argument: String,
}

impl grid_model::Versioned for Trust {
    const VERSION: u64 = 1;
}

pub(super) struct CodexHooks;

impl Hooks for CodexHooks {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        let own = [&setup.choice.command[..], &setup.choice.args].concat().join(" ");
        if let Some(option) = option_without_hooks(&own) {
            bail!(Code::Unsupported.error(format!("Codex's {option} would turn off grid's hooks")));
        }
        let mut commands = Vec::new();
        let mut arguments = Vec::new();
        if setup.is_needed {
            arguments.push("--config=features.hooks=true".into());
        }
        for event in EVENTS {
            // A JSON string is a valid TOML string.
            let command = json!(settings::session_command(setup.program, "codex", event));
            let hook = format!(r#"{{type="command",command={command},timeout={TIMEOUT_SECONDS}}}"#);
            arguments.push(format!("--config=hooks.{event}=[{{hooks=[{hook}]}}]"));
            commands.push(command);
        }
        let trust = cached_trust(setup, &arguments, &commands)?;
        arguments.push(trust.argument);
        Ok(arguments)
    }

    fn file(&self) -> &'static str {
        ".codex/hooks.json"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        settings::edit("codex", &EVENTS, text, program)
    }

    // Only a denial is printed, since an answer that allows the call skips none of Codex's prompts.
    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        denial.map(|reason| settings::permission_decision(Some(reason)))
    }
}

/// The user's arguments come after grid's, and win.
fn option_without_hooks(arguments: &str) -> Option<&'static str> {
    let plain = arguments.replace([' ', '=', '"', '\''], "").replace("codex_hooks", "hooks");
    if plain.contains("--disablehooks") {
        Some("--disable hooks")
    } else if plain.contains("hooksfalse") {
        Some("features.hooks = false")
    } else {
        None
    }
}

/// Gets the trust for the hooks that `arguments` define. Codex is asked again when its binary or the
/// hooks have changed.
fn cached_trust(setup: &HookSetup, arguments: &[String], commands: &[Value]) -> Result<Trust> {
    let (name, first_args) = setup.choice.command.split_first().context("Codex has no command")?;
    let program = setup.env.which(name, setup.worktree).context("Codex was not found")?;
    let file = program.metadata()?;
    let version = format!("{} {} {} {first_args:?}", file.ino(), file.size(), file.ctime());
    let cache_key = derived_name(&[&version, &arguments.concat()], 12);
    let cache = setup.cache.join(format!("codex-{cache_key}.json"));
    if let Some(trust) = store::read_cache(&cache) {
        return Ok(trust);
    }
    let command = [&[program.to_string_lossy().into()], first_args].concat();
    let listing = server_call::ask(&command, arguments, setup.env, "hooks/list", json!({}))?;
    let trust = trust_from_listing(&listing, commands)?;
    store::write_cache(&cache, &trust)?;
    Ok(trust)
}

/// Trusts the listed hooks that run one of grid's `commands`, and no others.
fn trust_from_listing(listing: &Value, commands: &[Value]) -> Result<Trust> {
    let states: Vec<_> = items(&listing["result"]["data"][0]["hooks"])
        .filter(|hook| hook["source"] == "sessionFlags" && commands.contains(&hook["command"]))
        .map(|hook| format!("{}={{trusted_hash={}}}", hook["key"], hook["currentHash"]))
        .collect();
    if states.len() != commands.len() {
        bail!(Code::Unsupported.error("Codex did not list grid's hooks"));
    }
    Ok(Trust { argument: format!("--config=hooks.state={{{}}}", states.join(",")) })
}

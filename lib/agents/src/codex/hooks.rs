//! Codex's hooks.
//!
//! Codex silently skips a hook unless the hook's hash is marked as trusted, and only Codex can compute
//! that hash. So grid asks a short-lived server for the hashes, and caches the answer.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::{Code, derived_name};
use grid_sys::os::{self, Lifetime};
use grid_sys::process::{self, Identity};
use grid_sys::store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::app_server::{self, INITIALIZE_ID};
use crate::hooks::settings::{self, TIMEOUT_SECONDS};
use crate::hooks::{HookSetup, Hooks};
use crate::json::{items, string};

const EVENTS: [&str; 2] = ["PreToolUse", "PostToolUse"];
/// The id of the `hooks/list` request.
const LIST_ID: &str = "hooks";
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const SERVER_EXIT_GRACE: Duration = Duration::from_secs(2);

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
        let mut commands = Vec::new();
        let mut arguments = Vec::new();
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
    let mut server = Command::new(program);
    server.args(first_args).arg("app-server").args(arguments);
    server.current_dir(setup.worktree).env_clear().envs(setup.env.iter());
    let trust = trust_from_listing(&list_hooks(server)?, commands)?;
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

/// Runs the server until it has listed its hooks. Returns null if it gives no answer in time.
fn list_hooks(mut server: Command) -> Result<Value> {
    server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    os::isolate(&mut server, Lifetime::EndsWithParent);
    let mut child = server.spawn().context("cannot run Codex")?;
    let identity = Identity::of(child.id())?;
    let stdin = child.stdin.take().context("Codex has no pipes")?;
    let stdout = child.stdout.take().context("Codex has no pipes")?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(request_listing(stdin, stdout)));
    let listing = receiver.recv_timeout(LIST_TIMEOUT).unwrap_or_default();
    let family = || match &identity {
        Some(identity) => identity.family(),
        None => Ok(Vec::new()),
    };
    process::end(family, SERVER_EXIT_GRACE)?;
    child.wait()?;
    Ok(listing)
}

/// The server drops a request when its stdin closes, so `stdin` stays open until the answer has come.
/// A write fails only if the server has gone, and then its stdout ends too.
fn request_listing(mut stdin: ChildStdin, stdout: ChildStdout) -> Value {
    let _ = writeln!(stdin, "{}", app_server::initialize());
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
        match string(&message["id"]) {
            INITIALIZE_ID => {
                let list = app_server::request(LIST_ID, "hooks/list", json!({}));
                let _ = writeln!(stdin, "{}\n{list}", app_server::initialized());
            }
            LIST_ID => return message,
            _ => {}
        }
    }
    Value::Null
}

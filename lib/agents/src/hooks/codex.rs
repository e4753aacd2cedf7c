//! Codex passes over a hook in silence unless its hash is trusted, and only Codex can tell that hash.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use grid_model::{Code, derived_name};
use grid_sys::os::{self, Lifetime};
use grid_sys::process::{self, Identity};
use grid_sys::store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HookSetup, Hooks, TIMEOUT_SECONDS, edit_json, session_command};
use crate::codex::Codex;
use crate::live::codex::{hello, request};
use crate::show::items;

const EVENTS: [&str; 2] = ["PreToolUse", "PostToolUse"];
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Trust {
    argument: String,
}

impl grid_model::Versioned for Trust {
    const VERSION: u64 = 1;
}

impl Hooks for Codex {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        let commands = EVENTS.map(|event| json!(session_command(setup.program, "codex", event)));
        let hook = |(event, command)| {
            format!(
                r#"--config=hooks.{event}=[{{hooks=[{{type="command",command={command},timeout={TIMEOUT_SECONDS}}}]}}]"#
            )
        };
        let mut arguments: Vec<_> = EVENTS.iter().zip(&commands).map(hook).collect();
        let (name, first) = setup.choice.command.split_first().context("Codex has no command")?;
        let program = setup.env.which(name, setup.worktree).context("Codex was not found")?;
        let file = program.metadata()?;
        let binary = format!("{} {} {} {first:?}", file.ino(), file.size(), file.ctime());
        let cache = setup
            .cache
            .join(format!("codex-{}.json", derived_name(&[&binary, &arguments.concat()], 12)));
        let trust = match store::read_cache(&cache) {
            Some(known) => known,
            None => {
                let mut server = Command::new(program);
                server
                    .args(first)
                    .arg("app-server")
                    .args(&arguments)
                    .current_dir(setup.worktree)
                    .env_clear()
                    .envs(setup.env.iter());
                let trust = trust(&list_hooks(server)?, &commands)?;
                store::write_cache(&cache, &trust).map(|()| trust)?
            }
        };
        arguments.push(trust.argument);
        Ok(arguments)
    }

    fn file(&self) -> &'static str {
        ".codex/hooks.json"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        edit_json("codex", &EVENTS, text, program)
    }

    // An allowing answer skips none of its prompts.
    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        denial.and_then(|_| crate::claude::Claude.verdict(denial))
    }
}

fn trust(listed: &Value, commands: &[Value]) -> Result<Trust> {
    let is_ours =
        |hook: &&Value| hook["source"] == "sessionFlags" && commands.contains(&hook["command"]);
    let ours = items(&listed["result"]["data"][0]["hooks"]).filter(is_ours);
    let states: Vec<_> = ours
        .map(|hook| format!("{}={{trusted_hash={}}}", hook["key"], hook["currentHash"]))
        .collect();
    anyhow::ensure!(
        states.len() == commands.len(),
        Code::Unsupported.error("Codex did not list grid's hooks")
    );
    Ok(Trust { argument: format!("--config=hooks.state={{{}}}", states.join(",")) })
}

/// The server drops a request when its input closes, so that stays open until the answer has come.
fn list_hooks(mut server: Command) -> Result<Value> {
    os::isolate(
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()),
        Lifetime::EndsWithParent,
    );
    let mut child = server.spawn().context("cannot run Codex")?;
    let (identity, (answer, answered)) = (Identity::of(child.id())?, mpsc::channel());
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).context("Codex has no pipes")?;
    std::thread::spawn(move || {
        let _ = writeln!(input, "{}", hello());
        for message in BufReader::new(output)
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
        {
            match message["id"].as_str() {
                Some("hello") => drop(writeln!(
                    input,
                    "{}\n{}",
                    json!({ "method": "initialized" }),
                    request("hooks", "hooks/list", json!({}))
                )),
                Some("hooks") => return drop(answer.send(message)),
                _ => {}
            }
        }
    });
    let listed = answered.recv_timeout(PATIENCE).unwrap_or_default();
    process::end(
        || identity.as_ref().map_or(Ok(Vec::new()), Identity::family),
        Duration::from_secs(2),
    )?;
    child.wait()?;
    Ok(listed)
}

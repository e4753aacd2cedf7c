//! Asking one question of a short-lived `codex app-server`.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use grid_sys::Env;
use grid_sys::os::{self, Lifetime};
use grid_sys::process::{self, Identity};
use serde_json::Value;

use super::app_server::{self, INITIALIZE_ID};
use crate::json::string;

const REQUEST_ID: &str = "question";
const TIMEOUT: Duration = Duration::from_secs(60);
const SERVER_EXIT_GRACE: Duration = Duration::from_secs(2);

/// Returns the server's answer, or null if it gives none in time.
///
/// The server runs in no project's folder, since it would obey the settings there.
pub(super) fn ask(
    command: &[String],
    arguments: &[String],
    env: &Env,
    method: &str,
    params: Value,
) -> Result<Value> {
    let (name, first_args) = command.split_first().context("Codex has no command")?;
    let mut server = Command::new(env.which(name, "/".as_ref()).context("Codex was not found")?);
    server.args(first_args).arg("app-server").args(arguments);
    server.current_dir("/").env_clear().envs(env.iter());
    server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    os::isolate(&mut server, Lifetime::EndsWithParent);
    let mut child = server.spawn().context("cannot run Codex")?;
    let identity = Identity::of(child.id())?;
    let stdin = child.stdin.take().context("Codex has no pipes")?;
    let stdout = child.stdout.take().context("Codex has no pipes")?;
    let request = app_server::request(REQUEST_ID, method, params);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(exchange(stdin, stdout, &request)));
    let answer = receiver.recv_timeout(TIMEOUT).unwrap_or_default();
    let family = || match &identity {
        Some(identity) => identity.family(),
        None => Ok(Vec::new()),
    };
    process::end(family, SERVER_EXIT_GRACE)?;
    child.wait()?;
    Ok(answer)
}

/// The server drops a request when its stdin closes, so `stdin` stays open until the answer has come.
/// A write fails only if the server has gone, and then its stdout ends too.
fn exchange(mut stdin: ChildStdin, stdout: ChildStdout, request: &Value) -> Value {
    let _ = writeln!(stdin, "{}", app_server::initialize());
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
        match string(&message["id"]) {
            INITIALIZE_ID => {
                let _ = writeln!(stdin, "{}\n{request}", app_server::initialized());
            }
            REQUEST_ID => return message,
            _ => {}
        }
    }
    Value::Null
}

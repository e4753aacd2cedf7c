//! What Claude Code needs inside a sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Code;
use grid_sys::{Env, store};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::CLOUDS;
use crate::credentials::{is_providers_variable, settings_text};
use crate::environment::{config_dir, first_set};
use crate::needs::{KeyRoute, Login, Needs, NeedsSetup, PLACEHOLDER, outside, without_tokens};

const READ: &str = "agents commands skills rules hooks scripts bin plugins output-styles workflows themes keybindings.json";

/// A longer name of a project's folder is cut, and gets a hash.
const LONGEST_PROJECT_NAME: usize = 200;

/// Claude Code renews a login only in its last five minutes.
const RENEWAL_AHEAD: SignedDuration = SignedDuration::from_secs(280);

pub(super) fn needs(setup: &NeedsSetup) -> Needs {
    let env = setup.provider.env;
    let mut needs = Needs::in_folder(config_dir(env, "CLAUDE_CONFIG_DIR", ".claude"));
    needs.read_in_folder(READ, &[".md", ".sh", ".py", ".js"]);
    needs.read.push(needs.path("projects").join(project_name(setup.provider.root)).join("memory"));
    needs.write.push(needs.path("projects").join(project_name(setup.worktree)));
    let state_file = config_dir(env, "CLAUDE_CONFIG_DIR", "").map(|dir| dir.join(".claude.json"));
    for path in [needs.path("settings.json"), state_file.unwrap_or_default()] {
        needs.files.extend(without_other_logins(&path).map(|text| (path, text)));
    }
    needs.variables.push(("ENABLE_CLAUDEAI_MCP_SERVERS".into(), "false".into()));
    needs.variables.push(("CLAUDE_CODE_TMPDIR".into(), String::new()));
    for switch in ["DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"] {
        needs.variables.push((switch.into(), "1".into()));
    }
    needs.hosts = "platform.claude.com claude.ai".into();
    needs.settings = super::settings(&setup.provider).join(" ");

    let is_redirected = |name| needs.settings.contains(name);
    let has_own_way = is_redirected("ANTHROPIC_BASE_URL")
        || CLOUDS.iter().any(|(switch, _)| env.get(switch).is_some() || is_redirected(switch));
    let key = first_set(env, &["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"]);
    if let Some(key) = key
        && !has_own_way
    {
        keep_key_outside(&mut needs, env, key);
    }
    // A screen asks whether to use a key, and falls back on the login.
    let is_headless = setup.provider.choice.args.iter().any(|argument| argument == "-p");
    let may_use_login = key.is_none() || !is_headless;
    if may_use_login && !settings_text(needs.folder.as_ref(), ".credentials.json").is_empty() {
        needs.login = Some(Box::new(ClaudeLogin(needs.path(".credentials.json"))));
    }
    needs
}

/// One of Claude Code's files without the MCP servers, which often hold the forge's login, and without
/// any secret that is not the model's. Its own sandbox is left off, since that cannot reach grid's proxy.
fn without_other_logins(path: &Path) -> Option<String> {
    let mut file: Value = serde_json::from_str(&store::read_text(path).ok()?).ok()?;
    let settings = file.as_object_mut()?;
    settings.retain(|key, _| key != "mcpServers" && key != "sandbox");
    for (_, project) in
        settings.get_mut("projects").and_then(Value::as_object_mut).into_iter().flatten()
    {
        *project = json!({ "hasTrustDialogAccepted": project["hasTrustDialogAccepted"] == true });
    }
    if let Some(variables) = settings.get_mut("env").and_then(Value::as_object_mut) {
        variables.retain(|name, value| {
            let variable = Env::from_iter([(name, value.as_str().unwrap_or(""))]);
            is_providers_variable(name)
                || name.starts_with("CLAUDE_")
                || variable.secrets().is_empty()
        });
    }
    Some(file.to_string())
}

fn keep_key_outside(needs: &mut Needs, env: &Env, variable: &str) {
    let url = env.get("ANTHROPIC_BASE_URL").and_then(|url| url.to_str());
    needs.key_route = KeyRoute::of(env, variable, url.unwrap_or("https://api.anthropic.com"));
    if needs.key_route.is_none() {
        return;
    }
    needs.variables.push(("ANTHROPIC_BASE_URL".into(), KeyRoute::inner_url()));
    // Claude Code remembers by their last twenty characters the keys that a person has accepted.
    let key = env.get(variable).unwrap_or_default().to_string_lossy();
    let [end, stand_in] =
        [&*key, PLACEHOLDER].map(|it| format!("\"{}\"", grid_model::text::tail(it, 20)));
    for (_, text) in &mut needs.files {
        *text = text.replace(&end, &stand_in);
    }
}

/// The name of the folder in which Claude Code keeps what it knows of a working directory.
fn project_name(dir: &Path) -> String {
    let units: Vec<u16> = dir.to_string_lossy().encode_utf16().collect();
    let plain = |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric);
    let name: String = units.iter().map(|unit| char::from(plain(unit).unwrap_or(b'-'))).collect();
    if name.len() <= LONGEST_PROJECT_NAME {
        return name;
    }
    let hash =
        units.iter().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add((*unit).into()));
    let mut rest = hash.unsigned_abs();
    let mut digits = String::new();
    while rest > 0 {
        digits.insert(0, char::from_digit(rest % 36, 36).unwrap_or('0'));
        rest /= 36;
    }
    format!("{}-{digits}", &name[..LONGEST_PROJECT_NAME])
}

struct ClaudeLogin(PathBuf);

impl Login for ClaudeLogin {
    fn file(&self) -> &Path {
        &self.0
    }

    fn for_sandbox(&self, text: &str) -> Option<String> {
        // The file also has the logins of MCP servers.
        let own = json!({ "claudeAiOauth": serde_json::from_str::<Value>(text).ok()?.get("claudeAiOauth")? });
        without_tokens(&own.to_string(), &["refreshToken"], &Value::Null)
    }

    fn renewal_time(&self, text: &str) -> Option<Timestamp> {
        let login: Value = serde_json::from_str(text).ok()?;
        let ends_at = Timestamp::from_millisecond(login["claudeAiOauth"]["expiresAt"].as_i64()?);
        ends_at.ok()?.checked_sub(RENEWAL_AHEAD).ok()
    }

    // Claude Code renews a login as it starts, and answers `/cost` without the model.
    fn renew(&self, command: &[String], env: &Env) -> Result<()> {
        let options = "-p /cost --no-session-persistence --setting-sources= --strict-mcp-config";
        outside(command, env).args(options.split(' ')).checked(Code::AgentFailed)?;
        Ok(())
    }
}

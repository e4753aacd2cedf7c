//! What Codex needs inside a sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use grid_sys::Env;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::server_call;
use crate::credentials::settings_text;
use crate::environment::config_dir;
use crate::needs::{KeyRoute, Login, Needs, NeedsSetup, without_tokens};

/// With one of these among its arguments, Codex may use another provider than its settings name.
const PROVIDER_OPTIONS: [&str; 5] = ["-p", "--profile", "--oss", "model_provider", "base_url"];

const RENEWAL_AHEAD: SignedDuration = SignedDuration::from_mins(30);

/// Codex itself renews a login after eight days, if its token names no end.
const RENEWAL_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) fn needs(setup: &NeedsSetup) -> Needs {
    let env = setup.provider.env;
    let mut needs = Needs::in_folder(config_dir(env, "CODEX_HOME", ".codex"));
    needs.read_in_folder("hooks.json hooks rules skills prompts agents", &[".md", ".config.toml"]);
    needs.read.extend(env.get("HOME").map(|home| Path::new(home).join(".agents/skills")));
    needs.copy(needs.path(".env"));
    needs.variables.push(("CODEX_SQLITE_HOME".into(), String::new()));
    needs.shared_transcripts = Some(needs.path("sessions"));
    needs.hosts = "chatgpt.com *.chatgpt.com".into();
    let text = settings_text(needs.folder.as_ref(), "config.toml");
    needs.settings = setup.provider.choice.args.join(" ");
    if needs.path("auth.json").exists() {
        needs.login = Some(Box::new(CodexLogin(needs.path("auth.json"))));
    }
    match text.parse::<toml::Table>() {
        Ok(mut config) => {
            // An MCP server often holds the forge's login.
            config.remove("mcp_servers");
            needs.settings += &format!("\n{config}");
            needs.key_route = route_key(&mut config, setup, needs.login.is_some());
            // Plugins come from GitHub, and apps act on the user's accounts.
            if let Some(features) = table_in(&mut config, "features") {
                features.extend(["plugins", "apps"].map(|name| (name.into(), false.into())));
            }
            needs.files.push((needs.path("config.toml"), config.to_string()));
        }
        // Codex says best what is wrong with it.
        Err(_) => needs.copy(needs.path("config.toml")),
    }
    needs
}

fn table_in<'a>(table: &'a mut toml::Table, name: &str) -> Option<&'a mut toml::Table> {
    table.entry(name).or_insert(toml::Table::new().into()).as_table_mut()
}

/// Points the settings at the route, if it is certain which provider and which key Codex will use.
fn route_key(config: &mut toml::Table, setup: &NeedsSetup, has_login: bool) -> Option<KeyRoute> {
    let is_about_provider = |argument: &String| {
        PROVIDER_OPTIONS.iter().any(|it| argument == it || (it.len() > 2 && argument.contains(it)))
    };
    if config.contains_key("profile") || setup.provider.choice.args.iter().any(is_about_provider) {
        return None;
    }
    let text_in = |table: &toml::Table, key: &str| Some(table.get(key)?.as_str()?.to_owned());
    let env = setup.provider.env;
    let provider = text_in(config, "model_provider").filter(|name| name != "openai");
    let Some(provider) = provider else {
        let url = text_in(config, "openai_base_url").unwrap_or("https://api.openai.com/v1".into());
        let route = if has_login { None } else { KeyRoute::of(env, "CODEX_API_KEY", &url) }?;
        config.insert("openai_base_url".into(), KeyRoute::inner_url().into());
        return Some(route);
    };
    let table = config.get_mut("model_providers")?.get_mut(&provider)?.as_table_mut()?;
    let route = KeyRoute::of(env, &text_in(table, "env_key")?, &text_in(table, "base_url")?)?;
    table.insert("base_url".into(), KeyRoute::inner_url().into());
    Some(route)
}

struct CodexLogin(PathBuf);

impl Login for CodexLogin {
    fn file(&self) -> &Path {
        &self.0
    }

    fn for_sandbox(&self, text: &str) -> Option<String> {
        without_tokens(text, &["refresh_token"], &json!(""))
    }

    fn renewal_time(&self, text: &str) -> Option<Timestamp> {
        let login: Value = serde_json::from_str(text).ok()?;
        if let Some(ends_at) = end_of_token(login["tokens"]["access_token"].as_str()?) {
            return ends_at.checked_sub(RENEWAL_AHEAD).ok();
        }
        login["last_refresh"].as_str()?.parse::<Timestamp>().ok()?.checked_add(RENEWAL_AGE).ok()
    }

    fn renew(&self, command: &[String], env: &Env) -> Result<()> {
        // As it starts, the server renews by itself a login that is at its end.
        for is_forced in [false, true] {
            let due_at = self.renewal_time(&std::fs::read_to_string(&self.0)?);
            if due_at.is_some_and(|time| time <= Timestamp::now()) {
                server_call::ask(
                    command,
                    &[],
                    env,
                    "account/read",
                    json!({ "refreshToken": is_forced }),
                )?;
            }
        }
        Ok(())
    }
}

/// The time at which a JSON Web Token ends.
fn end_of_token(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
}

//! What Pi needs inside a sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Code;
use grid_sys::Env;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::transcript::{self, FLAT_DIR_VARIABLE};
use crate::credentials::settings_text;
use crate::environment::config_dir;
use crate::needs::{KeyRoute, Login, Needs, NeedsSetup, outside, without_tokens};

const READ: &str = "bin extensions git npm prompts skills themes tools keybindings.json";

/// The providers whose key can stay outside, each with its variable and its usual address.
const ROUTED: [(&str, &str, &str); 3] = [
    ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
    ("openai", "OPENAI_API_KEY", "https://api.openai.com/v1"),
    ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
];

/// Some providers' tokens last for half an hour.
const RENEWAL_AHEAD: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn needs(setup: &NeedsSetup) -> Needs {
    let env = setup.provider.env;
    let mut needs = Needs::in_folder(config_dir(env, "PI_CODING_AGENT_DIR", ".pi/agent"));
    needs.read_in_folder(READ, &[".md"]);
    needs.read.extend(env.get("PI_PACKAGE_DIR").map(PathBuf::from));
    needs.copy(needs.path("settings.json"));
    needs.copy(needs.path("models-store.json"));
    needs.variables.push(("PI_OFFLINE".into(), "1".into()));
    match env.get(FLAT_DIR_VARIABLE) {
        Some(folder) => needs.shared_transcripts = Some(folder.into()),
        None => needs.write.extend(transcript::folder_for(env, setup.worktree)),
    }
    needs.settings = settings_text(needs.folder.as_ref(), "models.json");
    let provider = super::provider_of(&setup.provider, needs.folder.as_ref());
    let logins = settings_text(needs.folder.as_ref(), "auth.json");
    if let Some(provider) =
        provider.as_ref().filter(|name| !logins.contains(&format!("\"{name}\"")))
        && let Some((route, models)) = route_key(provider, &needs.settings, env)
    {
        needs.key_route = Some(route);
        needs.files.push((needs.path("models.json"), models));
    } else {
        needs.copy(needs.path("models.json"));
    }
    if !logins.is_empty() {
        needs.login = Some(Box::new(PiLogin { file: needs.path("auth.json"), provider }));
    }
    needs
}

/// The route, and the text of `models.json` with the provider pointed at it.
fn route_key(provider: &str, models: &str, env: &Env) -> Option<(KeyRoute, String)> {
    let (_, variable, usual_url) = ROUTED.iter().find(|(name, ..)| *name == provider)?;
    let mut models: Value =
        if models.is_empty() { json!({}) } else { serde_json::from_str(models).ok()? };
    let providers = models.as_object_mut()?.entry("providers").or_insert(json!({}));
    let own = providers.as_object_mut()?.entry(provider).or_insert(json!({})).as_object_mut()?;
    // A model of one's own may have an address of its own.
    if own.contains_key("models") || own.contains_key("apiKey") {
        return None;
    }
    let route = KeyRoute::of(
        env,
        variable,
        own.get("baseUrl").and_then(Value::as_str).unwrap_or(usual_url),
    )?;
    own.insert("baseUrl".into(), KeyRoute::inner_url().into());
    Some((route, models.to_string()))
}

/// Pi keeps the logins of all providers in one file.
struct PiLogin {
    file: PathBuf,
    /// The one that is in use, if that is known.
    provider: Option<String>,
}

impl PiLogin {
    fn in_use(&self, text: &str) -> Option<serde_json::Map<String, Value>> {
        let mut logins: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
        logins.retain(|name, _| self.provider.as_ref().is_none_or(|provider| provider == name));
        Some(logins)
    }
}

impl Login for PiLogin {
    fn file(&self) -> &Path {
        &self.file
    }

    fn for_sandbox(&self, text: &str) -> Option<String> {
        without_tokens(&Value::from(self.in_use(text)?).to_string(), &["refresh"], &json!(""))
    }

    fn renewal_time(&self, text: &str) -> Option<Timestamp> {
        let ends_at =
            self.in_use(text)?.values().filter_map(|login| login["expires"].as_i64()).min()?;
        Timestamp::from_millisecond(ends_at).ok()?.checked_sub(RENEWAL_AHEAD).ok()
    }

    fn renew(&self, command: &[String], env: &Env) -> Result<()> {
        let logins = self.in_use(&std::fs::read_to_string(&self.file)?).unwrap_or_default();
        let mut renewed = Ok(());
        for (provider, _) in logins.iter().filter(|(_, login)| login["type"] == "oauth") {
            let print =
                ["auth", "print-bearer-token", "--min-expiry", "11m", "--provider", provider];
            renewed =
                renewed.and(outside(command, env).args(print).checked(Code::AgentFailed).map(drop));
        }
        renewed
    }
}

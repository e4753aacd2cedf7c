//! The credentials that an ACP agent gets, and what it needs inside a sandbox.

use std::path::PathBuf;

use grid_sys::{Env, store};
use serde_json::json;

use super::profile::Profile;
use crate::credentials::{Credentials, ProviderSetup, settings_text};
use crate::environment::config_dir;
use crate::needs::{KeyRoute, Needs, NeedsSetup, without_tokens};

/// What these agents have in their folders to extend them.
const READ: &str = ".goosehints agent agents command commands custom_providers extensions plugin plugins \
    policies skill skills tool tools";

/// Where a profile's path is, given the variables that move the usual folders.
fn located(env: &Env, path: &str) -> Option<PathBuf> {
    for (variable, usual) in [("XDG_CONFIG_HOME", ".config/"), ("XDG_DATA_HOME", ".local/share/")] {
        if let Some(rest) = path.strip_prefix(usual) {
            return Some(config_dir(env, variable, usual)?.join(rest));
        }
    }
    if path.is_empty() { None } else { Some(PathBuf::from(env.get("HOME")?).join(path)) }
}

fn settings_of(profile: &Profile, env: &Env) -> String {
    let folder = located(env, profile.folder);
    let mut texts =
        Vec::from_iter(profile.settings.iter().map(|name| settings_text(folder.as_ref(), name)));
    texts.extend(env.get("OPENCODE_CONFIG_CONTENT").map(|text| text.to_string_lossy().into()));
    texts.join("\n")
}

fn provider_of(profile: &Profile, env: &Env, settings: &str) -> Option<String> {
    if let Some(provider) = profile.provider {
        return Some(provider.into());
    }
    if let Some(provider) = env.get("GOOSE_PROVIDER") {
        return Some(provider.to_string_lossy().into());
    }
    let mut pairs = settings.lines().filter_map(|line| line.split_once(':'));
    let (_, provider) =
        pairs.find(|(key, _)| ["GOOSE_PROVIDER", "active_provider"].contains(key))?;
    Some(provider.trim().trim_matches(['"', '\'']).into())
}

pub(super) fn credentials(setup: &ProviderSetup) -> Credentials {
    let profile = Profile::of(&setup.choice.command);
    let settings = settings_of(profile, setup.env);
    match provider_of(profile, setup.env, &settings) {
        Some(provider) => Credentials::Of { providers: vec![provider], settings },
        None => Credentials::OfEveryProvider,
    }
}

pub(super) fn needs(setup: &NeedsSetup) -> Needs {
    let env = setup.provider.env;
    let profile = Profile::of(&setup.provider.choice.command);
    let mut needs = Needs::in_folder(located(env, profile.folder));
    needs.read_in_folder(READ, &[".md"]);
    for name in profile.settings {
        needs.copy(needs.path(name));
    }
    needs.conversations = located(env, profile.conversations);
    needs.settings = settings_of(profile, env);
    for (name, value) in profile.sandbox_variables {
        needs.variables.push((name.to_string(), value.to_string()));
    }
    if let Some(file) = profile.logins.and_then(|path| located(env, path))
        && let Ok(logins) = store::read_text(&file)
        && let Some(logins) = without_tokens(&logins, &["refresh"], &json!(""))
    {
        needs.variables.push(("OPENCODE_AUTH_CONTENT".into(), logins));
    }
    route_key(profile, env, &mut needs);
    needs
}

fn route_key(profile: &Profile, env: &Env, needs: &mut Needs) {
    let provider = provider_of(profile, env, &needs.settings);
    let Some(names) = profile.key_routes.iter().find(|it| Some(it.provider) == provider.as_deref())
    else {
        return;
    };
    let url = match env.get(names.url) {
        Some(url) => url.to_string_lossy(),
        // The key may be meant for an address that the agent's own settings name.
        None if needs.settings.contains("://") => return,
        None => names.usual_url.into(),
    };
    needs.key_route = KeyRoute::of(env, names.key, &url);
    if needs.key_route.is_some() {
        needs.variables.push((names.url.into(), KeyRoute::inner_url()));
    }
}

//! The settings that `grid init` writes for an agent.

use std::path::Path;

use grid_agents::acp::{PROFILES, Profile};
use grid_model::report::word;
use grid_model::settings::{AgentKind, Settings};
use grid_station::Station;
use toml::Value;

/// A table, a key in it, and its value.
pub(crate) type Setting = (&'static str, &'static str, Value);

pub(crate) fn first_installed(station: &Station) -> &'static str {
    let mut names = ["claude", "codex", "pi"].into_iter().chain(PROFILES.iter().map(|it| it.name));
    names
        .find(|name| station.env.which(name, &station.repository.root).is_some())
        .unwrap_or("claude")
}

fn profile_named(name: &str) -> Option<&'static Profile> {
    PROFILES.iter().find(|profile| profile.name == name)
}

pub(crate) fn kind_of(name: &str) -> String {
    if profile_named(name).is_some() { word(AgentKind::Acp) } else { name.into() }
}

pub(crate) fn is_chosen(name: &str, settings: &Settings) -> bool {
    kind_of(name) == word(settings.agent.kind())
        && (profile_named(name).is_none() || Profile::of(&settings.agent.command).name == name)
}

/// What an ACP agent needs beside its kind.
pub(crate) fn of(name: &str, station: &Station) -> Vec<Setting> {
    let Some(profile) = profile_named(name) else { return Vec::new() };
    let mut settings = vec![("agent", "command", [&[name], profile.arguments].concat().into())];
    let mut hosts = profile.hosts.to_vec();
    if let (Some((file, host)), Some(home)) = (profile.login, station.env.get("HOME"))
        && Path::new(home).join(file).exists()
    {
        hosts.push(host);
        settings.push(("sandbox", "read", vec![format!("~/{file}")].into()));
    }
    if !hosts.is_empty() {
        settings.push(("sandbox", "allow", hosts.into()));
    }
    settings
}

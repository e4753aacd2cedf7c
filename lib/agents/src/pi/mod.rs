//! Pi. It has no sandbox and no approvals of its own, so `unrestricted` changes nothing.

mod hooks;
mod live;
mod needs;
mod output;
mod transcript;

use std::path::PathBuf;

use grid_model::report::Usage;
use grid_sys::Env;

use crate::agent::{Agent, Launch};
use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup, settings_text};
use crate::environment::config_dir;
use crate::hooks::Hooks;
use crate::needs::{Needs, NeedsSetup};
use crate::output::OutputReader;
use crate::protocol::{Protocol, ProtocolSetup};
use crate::show;
use crate::transcript::TranscriptFormat;

pub(crate) struct Pi;

impl Agent for Pi {
    // Pi knows neither `--name=value` nor `--`. An option takes the next word, whatever that is.
    fn argv(&self, launch: &Launch) -> Vec<String> {
        let mode: &[&str] = if launch.screen_prompt.is_some() {
            &[]
        } else if launch.speaks_protocol {
            &["--mode", "rpc"]
        } else {
            &["--print", "--mode", "json"]
        };
        let mut argv = launch.base_argv(mode);
        if let Some(conversation) = launch.resume {
            argv.extend(["--session".into(), conversation.into()]);
        }
        if let Some(model) = &launch.choice.model {
            argv.extend(["--model".into(), model.clone()]);
        }
        if let Some(file) = launch.screen_prompt {
            argv.extend([format!("@{}", file.display()), "Do the task in this file.".into()]);
        }
        argv.extend_from_slice(&launch.choice.args);
        argv
    }

    fn variables(&self, _: &Choice) -> &'static [&'static str] {
        &[
            "PI_CODING_AGENT_DIR",
            "PI_CODING_AGENT_SESSION_DIR",
            "PI_PACKAGE_DIR",
            "PI_OFFLINE",
            "PI_TELEMETRY",
            "PI_SKIP_VERSION_CHECK",
            "PI_CACHE_RETENTION",
        ]
    }

    fn credentials(&self, setup: &ProviderSetup) -> Credentials {
        let folder = config_dir(setup.env, "PI_CODING_AGENT_DIR", ".pi/agent");
        let Some(provider) = provider_of(setup, folder.as_ref()) else {
            return Credentials::OfEveryProvider;
        };
        let settings =
            ["models.json", "auth.json"].map(|name| settings_text(folder.as_ref(), name));
        Credentials::Of { providers: vec![provider], settings: settings.join(" ") }
    }

    fn needs(&self, setup: &NeedsSetup) -> Needs {
        needs::needs(setup)
    }

    fn install_hint(&self) -> &'static str {
        "install Pi (npm install -g @earendil-works/pi-coding-agent), or choose another agent in grid.toml"
    }

    // Each message reports only its own usage, so there is nothing earlier to subtract.
    fn reader(&self, _earlier: Usage) -> Box<dyn OutputReader> {
        Box::<output::PiReader>::default()
    }

    fn show(&self, line: &str) -> Option<String> {
        show::line(line, output::show_event)
    }

    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        transcript::find(env, conversation)
    }

    fn protocol(&self, _: &ProtocolSetup) -> Option<Box<dyn Protocol>> {
        Some(Box::<live::PiProtocol>::default())
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&hooks::PiHooks)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&transcript::PiTranscript)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let keys: Vec<_> = env
            .iter()
            .filter_map(|(name, _)| name.to_str())
            .filter(|name| name.ends_with("_API_KEY") || *name == "ANTHROPIC_OAUTH_TOKEN")
            .filter(|name| env.get(name).is_some())
            .collect();
        let login = "Pi's own login for the model's provider";
        if keys.is_empty() {
            return Some(login.into());
        }
        Some(format!("{login}, or without one that provider's key among {}", keys.join(", ")))
    }
}

/// The provider that Pi is told to use. Without one, Pi chooses by the keys that it finds.
fn provider_of(setup: &ProviderSetup, folder: Option<&PathBuf>) -> Option<String> {
    let choice = setup.choice;
    let words = [&choice.command[..], &choice.args].concat();
    let option = |name: &str| words.windows(2).rfind(|pair| pair[0] == name).map(|pair| &pair[1]);
    if let Some(provider) = option("--provider") {
        return Some(provider.clone());
    }
    if let Some(model) = option("--model").or(choice.model.as_ref()) {
        return model.split_once('/').map(|(provider, _)| provider.into());
    }
    [Some(&setup.root.join(".pi")), folder].into_iter().find_map(|folder| {
        let settings: serde_json::Value =
            serde_json::from_str(&settings_text(folder, "settings.json")).ok()?;
        Some(settings["defaultProvider"].as_str()?.into())
    })
}

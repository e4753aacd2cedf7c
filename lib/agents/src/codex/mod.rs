//! Codex. A run of one turn uses `codex exec`, and a live run uses `codex app-server`.

mod app_server;
mod hooks;
mod live;
mod needs;
mod output;
mod server_call;
mod transcript;
mod usage;

use std::path::PathBuf;

use grid_model::report::Usage;
use grid_sys::Env;
use serde_json::json;

use crate::agent::{Agent, Launch};
use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup, settings_text};
use crate::environment::{config_dir, first_set, key_overrides_login};
use crate::hooks::Hooks;
use crate::needs::{Needs, NeedsSetup};
use crate::output::OutputReader;
use crate::protocol::{Protocol, ProtocolSetup};
use crate::transcript::TranscriptFormat;

pub(crate) struct Codex;

impl Agent for Codex {
    fn argv(&self, launch: &Launch) -> Vec<String> {
        if launch.speaks_protocol {
            return app_server_argv(launch);
        }
        let mut mode = Vec::new();
        if launch.screen_prompt.is_none() {
            mode.extend(["exec", "--json", "--config=approval_policy=\"never\""]);
            // Otherwise it waits for a provider that cannot be reached until its deadline, unseen.
            mode.push("--config=features.unbounded_connection_retries=false");
        } else {
            if launch.resume.is_some() {
                mode.push("resume");
            }
            // Without `--no-daemon`, the screen hands its work to a server that other sessions share
            // and that outlives this one.
            mode.extend(["--no-daemon", "--ask-for-approval=never"]);
        }
        let mut argv = launch.base_argv(&mode);
        argv.push(format!("--sandbox={}", sandbox_mode(launch)));
        if !launch.choice.unrestricted {
            // The sandbox keeps a worktree's own git folder read-only unless that is named too.
            argv.extend(launch.writable.iter().map(|dir| format!("--add-dir={}", dir.display())));
        }
        if let Some(model) = &launch.choice.model {
            argv.push(format!("--model={model}"));
        }
        argv.extend_from_slice(&launch.choice.args);
        // `exec` takes the sandbox's options only before the word `resume`.
        if launch.resume.is_some() && launch.screen_prompt.is_none() {
            argv.push("resume".into());
        }
        argv.push("--".into());
        if let Some(conversation) = launch.resume {
            argv.push(conversation.into());
        }
        argv.push(match launch.screen_prompt {
            Some(file) => format!("Read the file {} and do the task in it.", file.display()),
            None => "-".into(),
        });
        argv
    }

    // Passing all of `CODEX_*` would pass on the session of a Codex that is running grid.
    fn variables(&self, _: &Choice) -> &'static [&'static str] {
        &[
            "CODEX_HOME",
            "CODEX_SQLITE_HOME",
            "CODEX_API_KEY",
            "CODEX_ACCESS_TOKEN",
            "CODEX_CA_CERTIFICATE",
        ]
    }

    // Any other provider has its variables named in Codex's settings.
    fn credentials(&self, setup: &ProviderSetup) -> Credentials {
        let folder = config_dir(setup.env, "CODEX_HOME", ".codex");
        let settings =
            settings_text(folder.as_ref(), "config.toml") + " " + &setup.choice.args.join(" ");
        let mut providers = vec!["openai".into()];
        if settings.contains("amazon-bedrock") {
            providers.push("bedrock".into());
        }
        Credentials::Of { providers, settings }
    }

    fn needs(&self, setup: &NeedsSetup) -> Needs {
        needs::needs(setup)
    }

    fn install_hint(&self) -> &'static str {
        "install Codex (npm install -g @openai/codex), or choose another agent in grid.toml"
    }

    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader> {
        Box::new(output::CodexReader::new(earlier))
    }

    fn show(&self, line: &str) -> Option<String> {
        output::show_line(line)
    }

    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        transcript::find(env, conversation)
    }

    fn protocol(&self, setup: &ProtocolSetup) -> Option<Box<dyn Protocol>> {
        Some(Box::new(live::CodexProtocol::new(setup.resume)))
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&hooks::CodexHooks)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&transcript::CodexTranscript)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let login = "Codex's own login, or the key that its config.toml names";
        Some(match first_set(env, &["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY"]) {
            Some(key @ "CODEX_API_KEY") => key_overrides_login(key),
            Some(key @ "OPENAI_API_KEY") => format!("{login}; {key} alone is not used"),
            Some(token) => format!("the account of {token}"),
            None => login.into(),
        })
    }
}

fn sandbox_mode(launch: &Launch) -> &'static str {
    if launch.choice.unrestricted { "danger-full-access" } else { "workspace-write" }
}

/// The server takes as settings what `exec` takes as options. The values are TOML, for which JSON's
/// strings and lists are valid too.
fn app_server_argv(launch: &Launch) -> Vec<String> {
    let mut settings = vec![
        ("approval_policy", json!("on-request")),
        ("sandbox_mode", json!(sandbox_mode(launch))),
        ("sandbox_workspace_write.writable_roots", json!(launch.writable)),
    ];
    if let Some(model) = &launch.choice.model {
        settings.push(("model", json!(model)));
    }
    let mut argv = launch.base_argv(&["app-server"]);
    argv.extend(settings.iter().map(|(key, value)| format!("--config={key}={value}")));
    argv.extend_from_slice(&launch.choice.args);
    argv
}

//! Claude Code.

mod hooks;
mod live;
mod needs;
mod output;
mod transcript;

use std::path::PathBuf;

use grid_model::NOTIONAL_DOLLARS;
use grid_model::report::Usage;
use grid_sys::Env;

use crate::agent::{Agent, Launch};
use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup, settings_text};
use crate::environment::{config_dir, first_set};
use crate::hooks::Hooks;
use crate::needs::{Needs, NeedsSetup};
use crate::output::{OutputReader, round_cost};
use crate::protocol::{Protocol, ProtocolSetup};
use crate::show;
use crate::transcript::TranscriptFormat;

/// The variables that send Claude Code to a cloud's account, each with that provider.
const CLOUDS: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", "bedrock"),
    ("CLAUDE_CODE_USE_VERTEX", "vertex"),
    ("CLAUDE_CODE_USE_FOUNDRY", "azure"),
];

const KEYS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];

pub(crate) struct Claude;

impl Agent for Claude {
    // Each value is joined to its option with `=`, so that an option that takes a list cannot swallow
    // the arguments after it.
    fn argv(&self, launch: &Launch) -> Vec<String> {
        let mut mode = Vec::new();
        if launch.screen_prompt.is_none() {
            mode.extend(["-p", "--output-format=stream-json", "--verbose"]);
            if launch.speaks_protocol {
                mode.extend(["--input-format=stream-json", "--permission-prompt-tool=stdio"]);
            }
        }
        let mut argv = launch.base_argv(&mode);
        if launch.choice.unrestricted {
            argv.push("--permission-mode=bypassPermissions".into());
        } else {
            // `acceptEdits` alone denies `git commit` and the tests.
            argv.extend(["--permission-mode=acceptEdits".into(), "--allowedTools=Bash".into()]);
        }
        argv.push(match launch.resume {
            Some(conversation) => format!("--resume={conversation}"),
            None => format!("--session-id={}", launch.attempt.as_uuid()),
        });
        if let Some(model) = &launch.choice.model {
            argv.push(format!("--model={model}"));
        }
        // Claude Code reports its cost only at the end, so it has to enforce the cap itself. A cap
        // among the user's own arguments comes later, and wins.
        if launch.screen_prompt.is_none() {
            argv.push(format!("--max-budget-usd={}", round_cost(launch.max_usd)));
        }
        argv.extend_from_slice(&launch.choice.args);
        if let Some(file) = launch.screen_prompt {
            // An `@` mention attaches only the start of a long file, so the agent must be allowed to
            // read the rest. In a rule, `//` is the root of the file system.
            argv.push(format!("--allowedTools=Read(/{})", file.display()));
            argv.extend(["--".into(), format!("Do the task in @\"{}\"", file.display())]);
        }
        argv
    }

    // Passing all of `CLAUDE_*` would pass on the session of a Claude Code that is running grid.
    fn variables(&self, _: &Choice) -> &'static [&'static str] {
        &[
            "CLAUDE_CONFIG_DIR",
            "CLAUDE_CODE_TMPDIR",
            "CLAUDE_CODE_MAX_RETRIES",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_CLIENT_CERT",
            "CLAUDE_CODE_CLIENT_KEY",
            "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
            "CLAUDE_CODE_USE_BEDROCK",
            "CLAUDE_CODE_USE_VERTEX",
            "CLAUDE_CODE_USE_FOUNDRY",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
            "CLAUDE_CODE_SKIP_VERTEX_AUTH",
            "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
            "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
            "CLAUDE_CODE_SUBAGENT_MODEL",
            "MAX_THINKING_TOKENS",
            "DISABLE_PROMPT_CACHING",
            "API_TIMEOUT_MS",
            "CLOUD_ML_REGION",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ]
    }

    fn credentials(&self, setup: &ProviderSetup) -> Credentials {
        let settings = settings(setup);
        let mut providers = vec!["anthropic".into()];
        for (switch, provider) in CLOUDS {
            if setup.env.get(switch).is_some() || settings.iter().any(|text| text.contains(switch))
            {
                providers.push(provider.into());
            }
        }
        Credentials::Of { providers, settings: String::new() }
    }

    fn needs(&self, setup: &NeedsSetup) -> Needs {
        needs::needs(setup)
    }

    fn install_hint(&self) -> &'static str {
        "install Claude Code, or choose another agent in grid.toml"
    }

    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader> {
        Box::new(output::ClaudeReader::new(earlier))
    }

    fn show(&self, line: &str) -> Option<String> {
        show::line(line, output::show_event)
    }

    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        transcript::find(env, conversation)
    }

    fn protocol(&self, _: &ProtocolSetup) -> Option<Box<dyn Protocol>> {
        Some(Box::<live::ClaudeProtocol>::default())
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&hooks::ClaudeHooks)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&transcript::ClaudeTranscript)
    }

    // In its headless mode Claude Code prefers a key, which bills a subscriber on top of their plan.
    fn spared_key(&self, env: &Env) -> Option<&'static str> {
        // A gateway on another host must never get the login in place of its key.
        let address = env.get("ANTHROPIC_BASE_URL").unwrap_or_default().to_string_lossy();
        let host = address.split_once("://").map_or("", |(_, rest)| rest);
        let host = host.split([':', '/']).next().unwrap_or(host);
        let is_own_host = ["", "api.anthropic.com", "localhost", "127.0.0.1"].contains(&host);
        (is_own_host && has_subscription(env)).then_some("ANTHROPIC_API_KEY")
    }

    fn is_on_subscription(&self, env: &Env) -> bool {
        let others = CLOUDS.map(|(switch, _)| switch);
        first_set(env, &others).or(first_set(env, &KEYS)).is_none() && has_subscription(env)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let clouds = CLOUDS.map(|(switch, _)| switch);
        Some(if let Some(cloud) = first_set(env, &clouds) {
            format!("the cloud account that {cloud} selects")
        } else if let Some(key) = first_set(env, &KEYS) {
            key.into()
        } else if env.get("CLAUDE_CODE_OAUTH_TOKEN").is_some() {
            format!("the subscription of CLAUDE_CODE_OAUTH_TOKEN; {NOTIONAL_DOLLARS}")
        } else if has_subscription(env) {
            format!("Claude Code's own login; {NOTIONAL_DOLLARS}")
        } else {
            "Claude Code's own login".into()
        })
    }
}

/// On macOS the login itself is in the keychain, and only its account is in a file.
fn has_subscription(env: &Env) -> bool {
    let folder = config_dir(env, "CLAUDE_CONFIG_DIR", ".claude");
    let state_folder = config_dir(env, "CLAUDE_CONFIG_DIR", "");
    env.get("CLAUDE_CODE_OAUTH_TOKEN").is_some()
        || settings_text(folder.as_ref(), ".credentials.json").contains("claudeAiOauth")
        || settings_text(state_folder.as_ref(), ".claude.json").contains("_subscription\"")
}

/// The text of each place in which Claude Code has settings.
fn settings(setup: &ProviderSetup) -> [String; 5] {
    let own = config_dir(setup.env, "CLAUDE_CONFIG_DIR", ".claude");
    let project = setup.root.join(".claude");
    [
        settings_text(own.as_ref(), "settings.json"),
        settings_text(Some(&project), "settings.json"),
        settings_text(Some(&project), "settings.local.json"),
        settings_text(Some(&"/etc/claude-code".into()), "managed-settings.json"),
        setup.choice.args.join(" "),
    ]
}

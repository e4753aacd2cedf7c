//! What the protocol leaves open, for each agent that grid knows. Paths are from the home folder.

use std::path::Path;

/// Programs that only start the one that they are given.
const LAUNCHERS: [&str; 4] = ["npx", "bunx", "pnpx", "node"];

pub struct Profile {
    /// The name of its program.
    pub name: &'static str,
    /// The arguments that make it speak the protocol.
    pub arguments: &'static [&'static str],
    /// What `grid init` adds to `sandbox.allow`.
    pub hosts: &'static [&'static str],
    /// A login that it can renew only by itself, and the host that does so. `grid init` opens both.
    pub login: Option<(&'static str, &'static str)>,
    pub(super) counting: Counting,
    /// Its own variables, which are passed on.
    pub(super) variables: &'static [&'static str],
    /// Those that make it ask before it acts, where no mode does.
    pub(super) asking_variables: &'static [(&'static str, &'static str)],
    pub(super) sandbox_variables: &'static [(&'static str, &'static str)],
    /// The provider of its models, if it has only one.
    pub(super) provider: Option<&'static str>,
    pub(super) key_routes: &'static [KeyVariables],
    pub(super) folder: &'static str,
    /// The files in that folder that it gets a copy of.
    pub(super) settings: &'static [&'static str],
    /// A file of logins, which it gets without the tokens that renew them.
    pub(super) logins: Option<&'static str>,
    /// Where it keeps its conversations.
    pub(super) conversations: &'static str,
    /// Words with which it reports a failure as if that were its answer.
    pub(super) failure_phrases: &'static [&'static str],
}

/// How an agent reports what it uses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counting {
    /// With each request to the model, in a field of its own.
    EachRequest,
    /// For each turn at its end, and meanwhile the size of each request.
    TurnAndSizes,
    /// At a turn's end, and perhaps only for a part of it.
    AtTurnsEnd,
    /// At a turn's end, for the whole conversation.
    ConversationAtTurnsEnd,
}

/// The variables through which a provider's key can stay outside the sandbox.
pub(super) struct KeyVariables {
    pub(super) provider: &'static str,
    pub(super) key: &'static str,
    pub(super) url: &'static str,
    /// The address without that variable, or empty if that is not known.
    pub(super) usual_url: &'static str,
}

const UNKNOWN: Profile = Profile {
    name: "",
    arguments: &[],
    hosts: &[],
    login: None,
    counting: Counting::AtTurnsEnd,
    variables: &[],
    asking_variables: &[],
    sandbox_variables: &[],
    provider: None,
    key_routes: &[],
    folder: "",
    settings: &[],
    logins: None,
    conversations: "",
    failure_phrases: &[],
};

pub const PROFILES: [Profile; 5] = [
    Profile {
        name: "gemini",
        arguments: &["--acp"],
        login: Some((".gemini/oauth_creds.json", "oauth2.googleapis.com")),
        counting: Counting::TurnAndSizes,
        sandbox_variables: &[("GEMINI_CLI_TRUST_WORKSPACE", "true")],
        provider: Some("google"),
        key_routes: &[KeyVariables {
            provider: "google",
            key: "GEMINI_API_KEY",
            url: "GOOGLE_GEMINI_BASE_URL",
            usual_url: "https://generativelanguage.googleapis.com",
        }],
        folder: ".gemini",
        settings: &["settings.json", "google_accounts.json", "installation_id"],
        conversations: ".gemini/tmp",
        ..UNKNOWN
    },
    Profile {
        name: "goose",
        arguments: &["acp", "--with-builtin", "developer"],
        counting: Counting::EachRequest,
        variables: &["GOOSE_*"],
        sandbox_variables: &[("GOOSE_DISABLE_KEYRING", "1")],
        key_routes: &[
            KeyVariables {
                provider: "openai",
                key: "OPENAI_API_KEY",
                url: "OPENAI_HOST",
                usual_url: "https://api.openai.com",
            },
            KeyVariables {
                provider: "anthropic",
                key: "ANTHROPIC_API_KEY",
                url: "ANTHROPIC_HOST",
                usual_url: "https://api.anthropic.com",
            },
        ],
        folder: ".config/goose",
        settings: &["config.yaml", "permission.yaml"],
        conversations: ".local/share/goose/sessions",
        failure_phrases: &[
            "Ran into this error",
            "Please resend your message",
            "reached the maximum number of actions",
            "Context limit still exceeded",
        ],
        ..UNKNOWN
    },
    Profile {
        name: "opencode",
        arguments: &["acp"],
        hosts: &["models.dev"],
        variables: &["OPENCODE_CONFIG_CONTENT", "OPENCODE_DISABLE_*", "OPENCODE_PERMISSION"],
        asking_variables: &[(
            "OPENCODE_PERMISSION",
            r#"{"bash":"ask","edit":"ask","webfetch":"ask"}"#,
        )],
        sandbox_variables: &[("OPENCODE_DISABLE_AUTOUPDATE", "1")],
        folder: ".config/opencode",
        settings: &["opencode.json", "opencode.jsonc", "config.json"],
        logins: Some(".local/share/opencode/auth.json"),
        conversations: ".local/share/opencode",
        ..UNKNOWN
    },
    Profile {
        name: "qwen",
        arguments: &["--acp"],
        hosts: &[
            "dashscope.aliyuncs.com",
            "dashscope-intl.aliyuncs.com",
            "*.dashscope.aliyuncs.com",
        ],
        counting: Counting::EachRequest,
        variables: &["DASHSCOPE_API_KEY", "QWEN_MODEL"],
        provider: Some("openai"),
        key_routes: &[KeyVariables {
            provider: "openai",
            key: "OPENAI_API_KEY",
            url: "OPENAI_BASE_URL",
            usual_url: "",
        }],
        folder: ".qwen",
        settings: &["settings.json"],
        conversations: ".qwen/projects",
        ..UNKNOWN
    },
    Profile {
        name: "copilot",
        arguments: &["--acp"],
        hosts: &["api.github.com"],
        counting: Counting::ConversationAtTurnsEnd,
        variables: &["COPILOT_MODEL", "COPILOT_OFFLINE", "COPILOT_PROVIDER_*"],
        sandbox_variables: &[("COPILOT_AUTO_UPDATE", "false")],
        provider: Some("copilot"),
        folder: ".copilot",
        // Its config.json can hold a token that may push.
        settings: &["settings.json"],
        conversations: ".copilot/session-state",
        ..UNKNOWN
    },
];

impl Profile {
    /// The profile of the program that a command starts.
    pub fn of(command: &[String]) -> &'static Self {
        let words = command.iter().filter(|word| !word.starts_with('-'));
        let mut names = words.filter_map(|word| Path::new(word).file_name()?.to_str());
        let program = names.find(|name| !LAUNCHERS.contains(name)).unwrap_or("");
        PROFILES.iter().find(|profile| program.starts_with(profile.name)).unwrap_or(&UNKNOWN)
    }

    /// Whether a cap on spending can end one of its turns.
    pub fn reports_as_it_works(&self) -> bool {
        matches!(self.counting, Counting::EachRequest | Counting::TurnAndSizes)
    }
}

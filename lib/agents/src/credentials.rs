//! The keys and endpoints of model providers. An agent gets those of its own provider alone.

use std::path::{Path, PathBuf};

use grid_sys::{Env, store};

use crate::choice::Choice;

const AWS: &str = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN \
    AWS_BEARER_TOKEN_BEDROCK AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN \
    AWS_WEB_IDENTITY_TOKEN_FILE AWS_REGION AWS_DEFAULT_REGION AWS_ENDPOINT_URL \
    AWS_ENDPOINT_URL_BEDROCK_RUNTIME AWS_CA_BUNDLE AWS_ROLE_SESSION_NAME AWS_BEDROCK_* \
    AWS_CONTAINER_CREDENTIALS_* AWS_CONTAINER_AUTHORIZATION_TOKEN*";

/// A word in a provider's name, and that provider's variables. The first row that fits counts.
const PROVIDERS: [(&str, &str); 29] = [
    ("anthropic", "ANTHROPIC_*"),
    ("bedrock", AWS),
    ("azure", "AZURE_*"),
    ("vertex", "GOOGLE_* VERTEX_* GCLOUD_PROJECT"),
    ("google", "GEMINI_* GOOGLE_*"),
    ("openai", "OPENAI_*"),
    ("cerebras", "CEREBRAS_*"),
    ("cohere", "COHERE_*"),
    ("deepseek", "DEEPSEEK_*"),
    ("fireworks", "FIREWORKS_*"),
    ("groq", "GROQ_*"),
    ("mistral", "MISTRAL_*"),
    ("ollama", "OLLAMA_*"),
    ("openrouter", "OPENROUTER_*"),
    ("together", "TOGETHER_*"),
    ("xai", "XAI_*"),
    ("ai-gateway", "AI_GATEWAY_API_KEY"),
    ("kimi", "KIMI_API_KEY"),
    ("minimax", "MINIMAX_API_KEY MINIMAX_CN_API_KEY"),
    ("moonshot", "MOONSHOT_API_KEY"),
    ("opencode", "OPENCODE_API_KEY"),
    ("xiaomi", "XIAOMI_*"),
    ("zai", "ZAI_*"),
    ("ant-ling", "ANT_LING_API_KEY"),
    ("baseten", "BASETEN_API_KEY"),
    ("nvidia", "NVIDIA_API_KEY"),
    ("radius", "RADIUS_API_KEY"),
    ("typesafe", "TYPESAFE_API_KEY"),
    ("meta", "META_API_KEY"),
];

/// The same for keys that may open more than a model. Only an agent that is known to use that
/// provider gets them. GH_TOKEN is never among them, since it can push.
const WIDE_PROVIDERS: [(&str, &str); 3] = [
    ("cloudflare", "CLOUDFLARE_API_KEY CLOUDFLARE_ACCOUNT_ID CLOUDFLARE_GATEWAY_ID"),
    ("huggingface", "HF_TOKEN"),
    ("copilot", "COPILOT_GITHUB_TOKEN"),
];

/// A word in a provider's name, and the hosts at which that provider usually has its models.
const HOSTS: [(&str, &str); 30] = [
    ("anthropic", "api.anthropic.com"),
    ("bedrock", "bedrock*.amazonaws.com sts*.amazonaws.com portal.sso.*.amazonaws.com"),
    ("azure", "*.azure.com login.microsoftonline.com"),
    ("vertex", "*aiplatform.googleapis.com oauth2.googleapis.com sts.googleapis.com"),
    ("google", "generativelanguage.googleapis.com *cloudcode-pa.googleapis.com"),
    ("codex", "chatgpt.com"),
    ("chatgpt", "chatgpt.com"),
    ("openai", "api.openai.com"),
    ("copilot", "*.githubcopilot.com"),
    ("cerebras", "api.cerebras.ai"),
    ("cohere", "api.cohere.com api.cohere.ai"),
    ("deepseek", "api.deepseek.com"),
    ("fireworks", "api.fireworks.ai"),
    ("groq", "api.groq.com"),
    ("mistral", "api.mistral.ai"),
    ("ollama", "ollama.com localhost:11434"),
    ("openrouter", "openrouter.ai"),
    ("together", "api.together.ai api.together.xyz"),
    ("xai", "api.x.ai"),
    ("ai-gateway", "ai-gateway.vercel.sh"),
    ("kimi", "api.kimi.com"),
    ("minimax", "api.minimax.io api.minimaxi.com"),
    ("moonshot", "api.moonshot.ai api.moonshot.cn"),
    ("opencode", "opencode.ai"),
    ("xiaomi", "*.xiaomimimo.com"),
    ("zai", "api.z.ai"),
    ("baseten", "inference.baseten.co"),
    ("cloudflare", "gateway.ai.cloudflare.com"),
    ("huggingface", "router.huggingface.co"),
    ("nvidia", "integrate.api.nvidia.com"),
];

/// The providers whose credentials are files in the home folder, each with those files.
const FILES: [(&str, &str); 2] =
    [("bedrock", ".aws"), ("vertex", ".config/gcloud/application_default_credentials.json")];

/// The variables that name a file with credentials or a certificate, which an agent must read.
pub const FILE_VARIABLES: [&str; 9] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CA_BUNDLE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CODEX_CA_CERTIFICATE",
];

pub fn is_providers_variable(name: &str) -> bool {
    let mut patterns = PROVIDERS.iter().flat_map(|(_, variables)| variables.split_whitespace());
    patterns.any(|pattern| name.starts_with(pattern.trim_end_matches('*')))
}

/// What an agent's provider can be told from.
pub struct ProviderSetup<'a> {
    pub choice: &'a Choice,
    /// The agent's environment, without any credential of a provider.
    pub env: &'a Env,
    pub root: &'a Path,
}

/// The credentials that an agent needs.
pub enum Credentials {
    /// Its provider cannot be known.
    OfEveryProvider,
    Of {
        providers: Vec<String>,
        /// The agent's own settings. A provider's variable that they name is needed too.
        settings: String,
    },
}

impl Credentials {
    /// The usual hosts of the providers, in the form of `sandbox.allow`. A provider that cannot be
    /// known gets no port of this machine.
    pub fn hosts(&self) -> Vec<&'static str> {
        let mut hosts = Vec::new();
        for (word, listed) in HOSTS {
            match self {
                Self::OfEveryProvider => {
                    hosts.extend(listed.split(' ').filter(|host| !host.starts_with("localhost")));
                }
                Self::Of { .. } if self.is_of(word) => hosts.extend(listed.split(' ')),
                Self::Of { .. } => {}
            }
        }
        hosts
    }

    /// The files of the providers that are known to be in use, as paths from the home folder.
    pub fn files(&self) -> Vec<&'static str> {
        FILES.iter().filter(|(word, _)| self.is_of(word)).map(|(_, file)| *file).collect()
    }

    fn is_of(&self, word: &str) -> bool {
        let Self::Of { providers, .. } = self else { return false };
        providers.iter().any(|provider| provider.to_lowercase().contains(word))
    }

    pub fn pass(&self, from: &Env, to: &mut Env) {
        let mut all = Env::default();
        all.pass(from, PROVIDERS.iter().flat_map(|(_, variables)| variables.split_whitespace()));
        let Self::Of { providers, settings } = self else { return to.pass(&all, ["*"]) };
        to.pass(
            from,
            providers.iter().filter_map(|name| variables_of(name)).flat_map(str::split_whitespace),
        );
        let words = settings.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        to.pass(&all, words.filter(|word| !word.is_empty()));
    }
}

fn variables_of(provider: &str) -> Option<&'static str> {
    let provider = provider.to_lowercase();
    let mut rows = WIDE_PROVIDERS.iter().chain(&PROVIDERS);
    rows.find(|(word, _)| provider.contains(word)).map(|(_, variables)| *variables)
}

/// The text of one of an agent's own files. One that cannot be read selects nothing.
pub(crate) fn settings_text(folder: Option<&PathBuf>, name: &str) -> String {
    folder.and_then(|folder| store::read_text(&folder.join(name)).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use grid_model::settings::AgentKind;

    use super::*;

    const KEYS: [&str; 5] = [
        "ANTHROPIC_API_KEY",
        "AWS_ACCESS_KEY_ID",
        "GEMINI_API_KEY",
        "GROQ_API_KEY",
        "OPENAI_API_KEY",
    ];

    /// The first words of the keys that the agent gets, with these arguments and this file in its home.
    fn passed(kind: AgentKind, args: &str, file: &str, content: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        store::write_private(&home.path().join(file), content.as_bytes()).unwrap();
        let args = args.split_whitespace().map(String::from).collect();
        let choice = Choice { kind, args, ..Choice::command(&[]) };
        let env = Env::from_iter([("HOME", home.path())]);
        let mut passed = Env::default();
        let setup = ProviderSetup { choice: &choice, env: &env, root: "/nowhere".as_ref() };
        crate::agent(kind)
            .credentials(&setup)
            .pass(&KEYS.iter().map(|key| (key, "x")).collect(), &mut passed);
        let names =
            passed.iter().map(|(name, _)| name.to_str().unwrap().split('_').next().unwrap());
        names.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_agent_gets_the_keys_of_its_own_provider() {
        use AgentKind::{Claude, Codex, Command, Pi};
        let all = "ANTHROPIC AWS GEMINI GROQ OPENAI";
        for (kind, args, file, content, expected) in [
            (Claude, "", "x", "", "ANTHROPIC"),
            (
                Claude,
                "",
                ".claude/settings.json",
                r#"{"env":{"CLAUDE_CODE_USE_BEDROCK":"1"}}"#,
                "ANTHROPIC AWS",
            ),
            (Codex, "", "x", "", "OPENAI"),
            (
                Codex,
                "",
                ".codex/config.toml",
                "[model_providers.g]\nenv_key = 'GROQ_API_KEY'",
                "GROQ OPENAI",
            ),
            (Pi, "--model google/gemini", "x", "", "GEMINI"),
            (Pi, "--provider amazon-bedrock", "x", "", "AWS"),
            (Pi, "", ".pi/agent/settings.json", r#"{"defaultProvider":"groq"}"#, "GROQ"),
            (
                Pi,
                "--provider mine",
                ".pi/agent/models.json",
                r#"{"apiKey":"$OPENAI_API_KEY"}"#,
                "OPENAI",
            ),
            (Pi, "--model sonnet", ".pi/agent/settings.json", r#"{"defaultProvider":"groq"}"#, all),
            (Command, "", "x", "", all),
        ] {
            assert_eq!(passed(kind, args, file, content), expected, "{kind:?} {args} {content}");
        }
    }
}

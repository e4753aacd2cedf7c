//! Claude Code.

use std::collections::BTreeMap;
use std::path::PathBuf;

use grid_model::report::{FailureClass, Usage};
use grid_sys::Env;
use serde::Deserialize;
use serde_json::Value;

use crate::home::{first_set, folder, key_before_login};
use crate::hooks::Hooks;
use crate::show::{self, items, string};
use crate::{
    Agent, Failure, Launch, OutputReader, Protocol, RunReport, TranscriptFormat, failure, live,
    stream,
};

/// Without these no bead can be done.
const WORKING_TOOLS: [&str; 5] = ["Bash", "Edit", "MultiEdit", "NotebookEdit", "Write"];

/// The model named in messages that Claude Code makes up itself, such as an API error.
const NO_MODEL: &str = "<synthetic>";

pub(crate) struct Claude;

impl Agent for Claude {
    // Each value is joined on with `=`, so that a list cannot swallow the arguments after it.
    fn argv(&self, launch: &Launch) -> Vec<String> {
        let mut argv = launch.start(match launch.screen_prompt {
            None if launch.is_live => "-p --output-format=stream-json --verbose --input-format=stream-json --permission-prompt-tool=stdio",
            None => "-p --output-format=stream-json --verbose",
            Some(_) => "",
        });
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
        argv.extend(launch.choice.model.iter().map(|model| format!("--model={model}")));
        // It tells its cost only at the end. A cap among the user's own arguments comes later, and wins.
        if launch.screen_prompt.is_none() {
            argv.push(format!("--max-budget-usd={}", stream::dollars(launch.max_usd)));
        }
        argv.extend(launch.choice.args.iter().cloned());
        if let Some(file) = launch.screen_prompt.map(|file| file.display()) {
            // The mention attaches only the start of a long file. In a rule, `//` is the root.
            argv.push(format!("--allowedTools=Read(/{file})"));
            argv.extend(["--".into(), format!("Do the task in @\"{file}\"")]);
        }
        argv
    }

    // Not `CLAUDE_*`: that would pass on the session of a Claude that happens to be running grid.
    fn variables(&self) -> &'static [&'static str] {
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
            "CLOUD_ML_REGION",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ]
    }

    fn install_hint(&self) -> &'static str {
        "install Claude Code, or choose another agent in grid.toml"
    }

    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader> {
        Box::new(Stream { earlier, ..Stream::default() })
    }

    fn show(&self, line: &str) -> Option<String> {
        show::line(line, shown)
    }

    // The folder is named after the worktree, by a rule that hashes long paths.
    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        let name = format!("{}.jsonl", stream::conversation(conversation)?);
        let projects = folder(env, "CLAUDE_CONFIG_DIR", ".claude")?.join("projects");
        let mut files =
            projects.read_dir().ok()?.flatten().map(|project| project.path().join(&name));
        files.find(|file| file.is_file())
    }

    fn protocol(&self, _: Option<&str>) -> Option<Box<dyn Protocol>> {
        Some(Box::<live::claude::Talk>::default())
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&Self)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&Self)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let clouds = "CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY";
        Some(if let Some(cloud) = first_set(env, clouds) {
            format!("the cloud account that {cloud} selects")
        } else if let Some(key) = first_set(env, "ANTHROPIC_AUTH_TOKEN ANTHROPIC_API_KEY") {
            key_before_login(key)
        } else if env.get("CLAUDE_CODE_OAUTH_TOKEN").is_some() {
            "the subscription of CLAUDE_CODE_OAUTH_TOKEN".into()
        } else {
            "Claude Code's own login".into()
        })
    }
}

fn shown(event: &Value) -> Vec<String> {
    let blocks = items(&event["message"]["content"]);
    match (string(&event["type"]), string(&event["subtype"])) {
        // The result repeats an API error.
        ("assistant", _) if event["error"].is_string() => Vec::new(),
        ("assistant", _) => blocks
            .map(|block| match string(&block["type"]) {
                "tool_use" => show::call(string(&block["name"]), &block["input"]),
                _ => show::message(&block["text"]),
            })
            .collect(),
        ("user", _) => blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| show::result(&block["content"], block["is_error"] == true))
            .collect(),
        ("system", "api_retry") => {
            let why = match (&event["error_status"], string(&event["error"])) {
                (Value::Null, "unknown") => "no answer from the model's provider",
                (_, error) => error,
            };
            vec![show::trouble(&format!(
                "retry {} of {}: {why}",
                event["attempt"], event["max_retries"]
            ))]
        }
        ("result", _) => {
            let error = Outcome::deserialize(event).ok().and_then(|outcome| outcome.error());
            error.iter().map(|failure| show::trouble(&failure.reason)).collect()
        }
        _ => Vec::new(),
    }
}

#[derive(Deserialize)]
struct System {
    subtype: String,
    session_id: String,
}

#[derive(Deserialize)]
struct Assistant {
    message: Message,
    uuid: Option<String>,
    /// Set for a subagent, which has a transcript of its own.
    parent_tool_use_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: String,
    model: String,
    content: Vec<Block>,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    id: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    subtype: String,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    permission_denials: Vec<Denial>,
    /// Of this turn's main conversation.
    usage: Tokens,
    /// Of this turn, for each model. Older versions lack it.
    model_usage_since_last_result: BTreeMap<String, Tokens>,
    /// Of the whole conversation.
    total_cost_usd: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_use_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        let written = self.cache_creation_input_tokens.unwrap_or(0);
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_add(written),
            cached_tokens: self.cache_read_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }
}

impl Outcome {
    fn tokens(&self) -> Usage {
        let by_model = self.model_usage_since_last_result.values().map(Tokens::usage);
        by_model.reduce(|sum, one| sum + one).unwrap_or(self.usage.usage())
    }

    fn error(&self) -> Option<Failure> {
        if !self.is_error && !self.subtype.starts_with("error") {
            return None;
        }
        let said = self.result.as_ref().or(self.errors.first()).unwrap_or(&self.subtype);
        let Failure { class, reason } = failure::classify(self.api_error_status, said);
        let at_a_cap = self.subtype.starts_with("error_max_");
        Some(Failure { class: if at_a_cap { FailureClass::Budget } else { class }, reason })
    }
}

#[derive(Default)]
struct Stream {
    earlier: Usage,
    session: Option<String>,
    has_begun: bool,
    finished: bool,
    is_capped: bool,
    failure: Option<Failure>,
    summary: Option<String>,
    /// The id of the latest call of each working tool.
    last_calls: BTreeMap<String, String>,
    last_message: String,
    last_row: Option<String>,
    /// What the messages since the last result began with. It stands in if no result follows.
    open_turn: Usage,
    closed_turns: Usage,
    cost: Option<f64>,
}

impl OutputReader for Stream {
    fn line(&mut self, line: &str) {
        match stream::kind(line).as_deref() {
            Some("system") => stream::parse(line).map(|event| self.system(event)),
            Some("assistant") => stream::parse(line).map(|event| self.assistant(event)),
            Some("result") => stream::parse(line).map(|event| self.result(event)),
            Some(_) => None,
            // A result gives its type near its end, which a long one loses.
            None => stream::parse::<Outcome>(line)
                .filter(|outcome| outcome.total_cost_usd.is_some())
                .map(|event| self.result(event)),
        };
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn report(&self) -> RunReport {
        let usage = Usage { cost_usd: self.cost, ..self.closed_turns + self.open_turn };
        RunReport {
            failure: self.failure.clone(),
            is_capped: self.is_capped && self.failure.is_some(),
            cut_short: !self.finished,
            has_begun: self.has_begun,
            summary: self.summary.clone(),
            session: self.session.clone(),
            last_row: self.last_row.clone(),
            usage: self.has_begun.then_some(usage),
        }
    }
}

impl Stream {
    /// A background task that ends can wake the agent for another turn.
    fn reopen(&mut self) {
        (self.finished, self.failure, self.summary) = (false, None, None);
    }

    fn system(&mut self, event: System) {
        if event.subtype == "init" {
            self.session = stream::conversation(&event.session_id);
            self.reopen();
        }
    }

    fn assistant(&mut self, Assistant { message, uuid, parent_tool_use_id }: Assistant) {
        self.reopen();
        if parent_tool_use_id.is_none() {
            self.last_row = uuid;
        }
        self.has_begun |= message.model != NO_MODEL;
        // Each block of a message has a line of its own, and each line repeats the usage.
        if message.id != self.last_message {
            self.open_turn = self.open_turn + message.usage.usage();
            self.last_message = message.id;
        }
        let calls = message.content.into_iter().filter(|block| block.r#type == "tool_use");
        let working = calls.filter(|call| WORKING_TOOLS.contains(&&*call.name));
        self.last_calls.extend(working.map(|call| (call.name, call.id)));
    }

    fn result(&mut self, outcome: Outcome) {
        let error = outcome.error();
        self.is_capped = outcome.subtype.starts_with("error_max_");
        self.summary =
            outcome.result.as_deref().filter(|_| error.is_none()).and_then(stream::summary);
        self.failure = error.or_else(|| self.denial(&outcome));
        self.closed_turns = self.closed_turns + outcome.tokens();
        self.open_turn = Usage::default();
        let cost = outcome.total_cost_usd.map(|total| stream::cost_since(total, self.earlier));
        self.cost = cost.or(self.cost);
        self.finished = true;
    }

    /// Claude exits 0 with its tools denied. A denial that it got past is no failure.
    fn denial(&self, outcome: &Outcome) -> Option<Failure> {
        let was_final = |denial: &&Denial| {
            self.last_calls.is_empty()
                || self.last_calls.get(&denial.tool_name) == Some(&denial.tool_use_id)
        };
        let denial = outcome.permission_denials.iter().find(was_final)?;
        Some(Failure {
            class: FailureClass::Denied,
            reason: format!("it was denied the tool {}", denial.tool_name),
        })
    }
}

//! Pi. It has no sandbox and no approvals of its own, so there is no wider mode to select.

use std::path::PathBuf;

use grid_model::report::Usage;
use grid_sys::Env;
use serde::Deserialize;
use serde_json::Value;

use crate::home::{find_file, folder};
use crate::hooks::Hooks;
use crate::show::{self, items, string};
use crate::{
    Agent, Launch, OutputReader, Protocol, RunReport, TranscriptFormat, failure, live, stream,
};

pub(crate) struct Pi;

impl Agent for Pi {
    // Pi knows neither `--name=value` nor `--`. An option takes the next word, whatever it is.
    fn argv(&self, launch: &Launch) -> Vec<String> {
        let mut argv = launch.start(match launch.screen_prompt {
            None if launch.is_live => "--mode rpc",
            None => "--print --mode json",
            Some(_) => "",
        });
        argv.extend(launch.resume.iter().flat_map(|id| ["--session", id]).map(String::from));
        argv.extend(
            launch.choice.model.iter().flat_map(|name| ["--model", name]).map(String::from),
        );
        if let Some(file) = launch.screen_prompt {
            argv.extend([format!("@{}", file.display()), "Do the task in this file.".into()]);
        }
        argv.extend(launch.choice.args.iter().cloned());
        argv
    }

    // Pi can also use GH_TOKEN, HF_TOKEN and CLOUDFLARE_API_KEY, but those open more than a model.
    fn variables(&self) -> &'static [&'static str] {
        &[
            "PI_CODING_AGENT_DIR",
            "PI_CODING_AGENT_SESSION_DIR",
            "PI_PACKAGE_DIR",
            "PI_OFFLINE",
            "PI_TELEMETRY",
            "PI_SKIP_VERSION_CHECK",
            "PI_CACHE_RETENTION",
            "AI_GATEWAY_API_KEY",
            "KIMI_API_KEY",
            "MINIMAX_API_KEY",
            "MINIMAX_CN_API_KEY",
            "MOONSHOT_API_KEY",
            "OPENCODE_API_KEY",
            "XIAOMI_API_KEY",
            "ZAI_API_KEY",
        ]
    }

    fn install_hint(&self) -> &'static str {
        "install Pi (npm install -g @earendil-works/pi-coding-agent), or choose another agent in grid.toml"
    }

    // Each message tells its own usage, so nothing earlier is in it.
    fn reader(&self, _: Usage) -> Box<dyn OutputReader> {
        Box::new(Stream::default())
    }

    fn show(&self, line: &str) -> Option<String> {
        show::line(line, shown)
    }

    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        let ending = format!("_{}.jsonl", stream::conversation(conversation)?);
        match env.get("PI_CODING_AGENT_SESSION_DIR") {
            Some(flat) => find_file(flat.as_ref(), 0, &ending),
            None => find_file(
                &folder(env, "PI_CODING_AGENT_DIR", ".pi/agent")?.join("sessions"),
                1,
                &ending,
            ),
        }
    }

    fn protocol(&self, _: Option<&str>) -> Option<Box<dyn Protocol>> {
        Some(Box::<live::pi::Talk>::default())
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&Self)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&Self)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let names = env.iter().filter_map(|(name, _)| name.to_str());
        let keys: Vec<_> = names
            .filter(|name| name.ends_with("_API_KEY") || *name == "ANTHROPIC_OAUTH_TOKEN")
            .filter(|name| env.get(name).is_some())
            .collect();
        let own = "Pi's own login for the model's provider";
        Some(match keys[..] {
            [] => own.into(),
            _ => format!("{own}, or without one that provider's key among {}", keys.join(", ")),
        })
    }
}

fn shown(event: &Value) -> Vec<String> {
    let message = &event["message"];
    match string(&event["type"]) {
        "message_end" if message["role"] == "assistant" => items(&message["content"])
            .map(|block| show::message(&block["text"]))
            .chain(message["errorMessage"].as_str().map(show::trouble))
            .collect(),
        "tool_execution_start" => vec![show::call(string(&event["toolName"]), &event["args"])],
        "tool_execution_end" => {
            vec![show::result(&event["result"]["content"], event["isError"] == true)]
        }
        "auto_retry_start" => vec![show::trouble(&format!("retry {}", event["attempt"]))],
        _ => Vec::new(),
    }
}

#[derive(Deserialize)]
struct Session {
    id: String,
}

#[derive(Deserialize)]
struct MessageEnd<T> {
    message: T,
}

#[derive(Deserialize)]
struct Author {
    role: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    content: Vec<Block>,
    usage: Tokens,
    stop_reason: String,
    error_message: Option<String>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

#[derive(Default, Deserialize)]
struct Cost {
    total: Option<f64>,
}

#[derive(Default)]
struct Stream {
    /// Whether `agent_end` came, and no retry or new turn after it.
    ended: bool,
    compacting: bool,
    report: RunReport,
}

impl OutputReader for Stream {
    fn line(&mut self, line: &str) {
        match stream::kind(line).as_deref() {
            Some("session") => {
                let session = stream::parse::<Session>(line);
                self.report.session = session.and_then(|session| stream::conversation(&session.id));
            }
            Some("response") => {
                let state = stream::parse::<Value>(line).unwrap_or_default();
                let session = state["data"]["sessionId"].as_str().and_then(stream::conversation);
                self.report.session = session.or(self.report.session.take());
            }
            Some("message_end") => {
                // The prompt and the tools' results are messages too, and can be large.
                let author = stream::parse::<MessageEnd<Author>>(line);
                if author.is_some_and(|end| end.message.role == "assistant")
                    && let Some(end) = stream::parse::<MessageEnd<Answer>>(line)
                {
                    self.answer(end.message);
                }
            }
            Some("agent_start") => (self.ended, self.report.failure) = (false, None),
            // It follows `agent_end` at once, before the back-off.
            Some("auto_retry_start") => self.ended = false,
            Some("agent_end") => self.ended = true,
            Some("compaction_start") => self.compacting = true,
            Some("compaction_end") => self.compacting = false,
            _ => {}
        }
    }

    fn is_finished(&self) -> bool {
        self.ended && !self.compacting
    }

    fn report(&self) -> RunReport {
        let summary = self.report.summary.clone().filter(|_| self.ended);
        RunReport { cut_short: !self.ended, summary, ..self.report.clone() }
    }
}

impl Stream {
    fn answer(&mut self, answer: Answer) {
        let report = &mut self.report;
        let failed = matches!(&*answer.stop_reason, "error" | "aborted");
        let said = answer.error_message.as_ref().unwrap_or(&answer.stop_reason);
        report.failure = failed.then(|| failure::classify(None, said));
        report.has_begun |= !failed || !answer.content.is_empty();
        let texts: Vec<_> = answer.content.into_iter().filter_map(|block| block.text).collect();
        report.summary = stream::summary(&texts.join("\n")).filter(|_| !failed);
        let usage = Usage {
            input_tokens: answer.usage.input.saturating_add(answer.usage.cache_write),
            cached_tokens: answer.usage.cache_read,
            output_tokens: answer.usage.output,
            cost_usd: answer.usage.cost.total,
        };
        let sum = report.usage.unwrap_or_default() + usage;
        let sum = Usage { cost_usd: sum.cost_usd.map(stream::dollars), ..sum };
        report.usage = report.has_begun.then_some(sum);
    }
}

//! Codex.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use grid_model::report::Usage;
use grid_sys::Env;
use serde::Deserialize;
use serde_json::Value;

use crate::home::{find_file, first_set, folder, key_before_login};
use crate::hooks::Hooks;
use crate::show::{self, items, string};
use crate::{
    Agent, Launch, OutputReader, Protocol, RunReport, TranscriptFormat, failure, live, stream,
};

/// A line with a count is short, and any longer one is passed over in pieces.
const TRANSCRIPT_LINE_BYTES: u64 = 16 << 10;

pub(crate) struct Codex;

impl Agent for Codex {
    fn argv(&self, launch: &Launch) -> Vec<String> {
        if launch.is_live {
            return live::codex::argv(launch);
        }
        let mut argv = launch.start(match (launch.screen_prompt, launch.resume) {
            (None, _) => "exec --json --config=approval_policy=\"never\"",
            // Else the screen hands its work to a server that other sessions share, and that stays.
            (Some(_), None) => "--no-daemon --ask-for-approval=never",
            (Some(_), Some(_)) => "resume --no-daemon --ask-for-approval=never",
        });
        if launch.choice.unrestricted {
            argv.push("--sandbox=danger-full-access".into());
        } else {
            argv.push("--sandbox=workspace-write".into());
            // The sandbox keeps a worktree's own git folder read-only unless it too is named.
            argv.extend(launch.writable.iter().map(|dir| format!("--add-dir={}", dir.display())));
        }
        argv.extend(launch.choice.model.iter().map(|model| format!("--model={model}")));
        argv.extend(launch.choice.args.iter().cloned());
        // `exec resume` takes the sandbox's options only before its own name.
        if launch.resume.is_some() && launch.screen_prompt.is_none() {
            argv.push("resume".into());
        }
        argv.push("--".into());
        argv.extend(launch.resume.map(String::from));
        argv.push(match launch.screen_prompt {
            Some(file) => format!("Read the file {} and do the task in it.", file.display()),
            None => "-".into(),
        });
        argv
    }

    // Not `CODEX_*`: that would pass on the session of a Codex that happens to be running grid.
    fn variables(&self) -> &'static [&'static str] {
        &[
            "CODEX_HOME",
            "CODEX_SQLITE_HOME",
            "CODEX_API_KEY",
            "CODEX_ACCESS_TOKEN",
            "CODEX_CA_CERTIFICATE",
        ]
    }

    fn install_hint(&self) -> &'static str {
        "install Codex (npm install -g @openai/codex), or choose another agent in grid.toml"
    }

    fn reader(&self, earlier: Usage) -> Box<dyn OutputReader> {
        Box::new(Stream {
            earlier,
            report: RunReport { cut_short: true, ..RunReport::default() },
            transcript: None,
        })
    }

    fn show(&self, line: &str) -> Option<String> {
        match live::codex::as_exec_event(line, None) {
            Some(event) => show::line(&event.to_string(), shown).filter(|_| !event.is_null()),
            None => show::line(line, shown),
        }
    }

    // The three folders are the year, the month and the day.
    fn transcript(&self, env: &Env, conversation: &str) -> Option<PathBuf> {
        let ending = format!("-{}.jsonl", stream::conversation(conversation)?);
        find_file(&folder(env, "CODEX_HOME", ".codex")?.join("sessions"), 3, &ending)
    }

    fn protocol(&self, resume: Option<&str>) -> Option<Box<dyn Protocol>> {
        Some(Box::new(live::codex::Talk::new(resume)))
    }

    fn hooks(&self) -> Option<&'static dyn Hooks> {
        Some(&Self)
    }

    fn transcript_format(&self) -> Option<&'static dyn TranscriptFormat> {
        Some(&Self)
    }

    fn billing(&self, env: &Env) -> Option<String> {
        let own = "Codex's own login, or the key that its config.toml names";
        Some(match first_set(env, "CODEX_API_KEY CODEX_ACCESS_TOKEN OPENAI_API_KEY") {
            Some(key @ "CODEX_API_KEY") => key_before_login(key),
            Some(key @ "OPENAI_API_KEY") => format!("{own}; {key} alone is not used"),
            Some(token) => format!("the account of {token}"),
            None => own.into(),
        })
    }
}

fn shown(event: &Value) -> Vec<String> {
    let item = &event["item"];
    let failed = item["status"] == "failed" || item["status"] == "declined";
    match (string(&event["type"]), string(&item["type"])) {
        ("item.started", "command_execution") => vec![show::command(&item["command"])],
        ("item.started", "mcp_tool_call") => {
            vec![show::call(string(&item["tool"]), &item["arguments"])]
        }
        ("item.completed", "agent_message") => vec![show::message(&item["text"])],
        ("item.completed", "command_execution") => {
            vec![show::result(&item["aggregated_output"], failed)]
        }
        ("item.completed", "mcp_tool_call") => {
            vec![show::result(&item["result"]["content"], failed)]
        }
        ("item.completed", "web_search") => vec![show::call("search", &item["query"])],
        ("item.completed", "file_change") => items(&item["changes"])
            .map(|change| show::call(string(&change["kind"]), &change["path"]))
            .chain([show::result(&Value::Null, failed)])
            .collect(),
        ("item.completed", "error") => vec![show::trouble(string(&item["message"]))],
        // `turn.failed` repeats the last of these.
        ("error", _) => vec![show::trouble(string(&event["message"]))],
        _ => Vec::new(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    thread_id: String,
    item: Item,
    error: Error,
    usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
}

/// The whole conversation's, resumes included.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    /// It includes the cached ones.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.saturating_sub(self.cached_input_tokens),
            cached_tokens: self.cached_input_tokens,
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

struct Stream {
    earlier: Usage,
    report: RunReport,
    transcript: Option<BufReader<File>>,
}

impl OutputReader for Stream {
    fn line(&mut self, line: &str) {
        let translated = live::codex::as_exec_event(line, self.report.session.as_deref());
        let Some(event) =
            translated.map_or_else(|| stream::parse(line), |event| Event::deserialize(event).ok())
        else {
            return;
        };
        let report = &mut self.report;
        match (&*event.r#type, &*event.item.r#type) {
            ("thread.started", _) => report.session = stream::conversation(&event.thread_id),
            ("turn.started", _) => (report.cut_short, report.failure) = (true, None),
            // Codex's own warnings are items too.
            ("item.started" | "item.completed", "error") => {}
            ("item.completed", "agent_message") => {
                (report.has_begun, report.summary) = (true, stream::summary(&event.item.text));
            }
            ("item.started" | "item.completed", _) => report.has_begun = true,
            ("turn.completed", _) => {
                (report.has_begun, report.cut_short) = (true, false);
                let used =
                    event.usage.map(|total| stream::tokens_since(total.usage(), self.earlier));
                report.usage = used.or(report.usage);
            }
            ("turn.failed", _) => {
                report.cut_short = false;
                report.failure = Some(failure::classify(None, &event.error.message));
            }
            _ => {}
        }
    }

    // Its output gives the tokens only when the turn has ended well.
    fn read_transcript_usage(&mut self, env: &Env) {
        let open = || {
            Some(BufReader::new(
                File::open(Codex.transcript(env, self.report.session.as_ref()?)?).ok()?,
            ))
        };
        let Some(mut transcript) = self.transcript.take().or_else(open) else { return };
        let mut line = Vec::new();
        while let Ok(read @ 1..) =
            transcript.by_ref().take(TRANSCRIPT_LINE_BYTES).read_until(b'\n', &mut line)
        {
            if !line.ends_with(b"\n") && (read as u64) < TRANSCRIPT_LINE_BYTES {
                // The rest of it is still being written.
                let _ = transcript.seek_relative(-(read as i64));
                break;
            }
            let entry = serde_json::from_slice::<Value>(&line).unwrap_or_default();
            if let Ok(total) = Tokens::deserialize(&entry["payload"]["info"]["total_token_usage"]) {
                // Counts from before a resume are below `earlier`, and have been paid for.
                let used = total.usage().beyond(self.earlier);
                let is_more = used.tokens() > self.report.usage.unwrap_or_default().tokens();
                self.report.usage = if is_more { Some(used) } else { self.report.usage };
            }
            line.clear();
        }
        self.transcript = Some(transcript);
    }

    fn is_finished(&self) -> bool {
        !self.report.cut_short
    }

    fn report(&self) -> RunReport {
        let ended_well = self.is_finished() && self.report.failure.is_none();
        RunReport {
            summary: self.report.summary.clone().filter(|_| ended_well),
            ..self.report.clone()
        }
    }
}

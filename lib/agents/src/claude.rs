//! Claude Code, headless.

use std::collections::BTreeMap;

use grid_core::record::FailureClass;
use grid_core::{AttemptId, settings};
use serde::Deserialize;

use crate::{Agent, Reader, Report};

/// Without these no bead can be done.
const WORKING_TOOLS: [&str; 5] = ["Bash", "Edit", "MultiEdit", "NotebookEdit", "Write"];

pub(crate) struct Claude;

impl Agent for Claude {
    fn argv(&self, settings: &settings::Agent, attempt: AttemptId) -> Vec<String> {
        let mut argv = if settings.command.is_empty() {
            vec!["claude".into()]
        } else {
            settings.command.clone()
        };
        // `acceptEdits` alone denies `git commit` and the tests. The `=` keeps the list of tools
        // from swallowing the arguments after it.
        let fixed = "-p --output-format stream-json --verbose --permission-mode acceptEdits --allowedTools=Bash";
        argv.extend(fixed.split(' ').map(String::from));
        argv.push(format!("--session-id={}", attempt.as_uuid()));
        argv.extend(settings.model.iter().map(|model| format!("--model={model}")));
        argv.extend(settings.args.iter().cloned());
        argv
    }

    // Not `CLAUDE_*`: that would pass on the session of a Claude that happens to be running grid.
    fn variables(&self) -> &'static str {
        "CLAUDE_CONFIG_DIR CLAUDE_CODE_TMPDIR CLAUDE_CODE_MAX_RETRIES CLAUDE_CODE_OAUTH_TOKEN \
         CLAUDE_CODE_CLIENT_CERT CLAUDE_CODE_CLIENT_KEY CLAUDE_CODE_CLIENT_KEY_PASSPHRASE \
         CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY CLOUD_ML_REGION \
         CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_ERROR_REPORTING \
         DISABLE_AUTOUPDATER"
    }

    fn install_hint(&self) -> &'static str {
        "install Claude Code, or choose another agent in grid.toml"
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    message: Option<Message>,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    permission_denials: Vec<Denial>,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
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
struct Denial {
    tool_name: String,
    tool_use_id: String,
}

#[derive(Default)]
struct Stream {
    session: Option<String>,
    /// The id of the latest call of each working tool.
    last_calls: BTreeMap<String, String>,
    result: Option<Event>,
    finished: bool,
}

impl Reader for Stream {
    fn line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<Event>(line) else { return };
        self.session = self.session.take().or(event.session_id.clone());
        match &*event.r#type {
            "assistant" => {
                // A background task that ends can wake the agent for another turn.
                self.finished = false;
                let blocks = event.message.into_iter().flat_map(|message| message.content);
                let calls = blocks.filter(|block| {
                    block.r#type == "tool_use" && WORKING_TOOLS.contains(&&*block.name)
                });
                self.last_calls.extend(calls.map(|call| (call.name, call.id)));
            }
            "result" => (self.result, self.finished) = (Some(event), true),
            _ => {}
        }
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn report(&self) -> Report {
        let session = self.session.clone();
        let Some(result) = self.result.as_ref().filter(|_| self.finished) else {
            return Report { cut_short: true, session, ..Report::default() };
        };
        let failure = error(result).or_else(|| self.denial(result));
        let summary =
            result.result.clone().filter(|summary| !result.is_error && !summary.trim().is_empty());
        Report { failure, cut_short: false, summary, session }
    }
}

impl Stream {
    /// Claude exits 0 with its tools denied. A denial that it got past is no failure.
    fn denial(&self, result: &Event) -> Option<(FailureClass, String)> {
        let was_final = |denial: &&Denial| {
            self.last_calls.is_empty()
                || self.last_calls.get(&denial.tool_name) == Some(&denial.tool_use_id)
        };
        let denial = result.permission_denials.iter().find(was_final)?;
        Some((FailureClass::Denied, format!("it was denied the tool {}", denial.tool_name)))
    }
}

fn error(result: &Event) -> Option<(FailureClass, String)> {
    if !result.is_error && !result.subtype.starts_with("error") {
        return None;
    }
    let said = result.result.as_ref().or(result.errors.first()).unwrap_or(&result.subtype);
    let mentions =
        |phrases: &[&str]| phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    let class = match result.api_error_status {
        Some(401 | 403) => FailureClass::Auth,
        Some(429 | 529) => FailureClass::RateLimited,
        Some(402) => FailureClass::Budget,
        _ if result.subtype.starts_with("error_max_") || mentions(&["credit balance"]) => {
            FailureClass::Budget
        }
        _ if mentions(&["/login", "not logged in", "invalid api key"]) => FailureClass::Auth,
        _ if mentions(&["usage limit", "hit your limit", "rate limit"]) => {
            FailureClass::RateLimited
        }
        _ => FailureClass::Crash,
    };
    Some((class, said.clone()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn report(events: &[Value]) -> Report {
        let mut reader = Claude.reader();
        reader.line("a warning that is not JSON");
        events.iter().for_each(|event| reader.line(&event.to_string()));
        reader.report()
    }

    fn call(name: &str, id: &str) -> Value {
        json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "name": name, "id": id }] } })
    }

    fn denied(name: &str, id: &str) -> Value {
        json!({ "type": "result", "result": "Done.", "permission_denials": [{ "tool_name": name, "tool_use_id": id }] })
    }

    #[test]
    fn a_denial_fails_the_run_only_if_the_agent_never_got_past_it() {
        let class = |events: &[Value]| report(events).failure.map(|(class, _)| class);
        assert_eq!(
            class(&[call("Edit", "1"), call("Bash", "2"), denied("Bash", "2")]),
            Some(FailureClass::Denied)
        );
        assert_eq!(
            class(&[call("WebFetch", "1"), denied("WebFetch", "1")]),
            Some(FailureClass::Denied)
        );
        assert_eq!(class(&[call("Bash", "1"), call("Bash", "2"), denied("Bash", "1")]), None);
        assert_eq!(
            class(&[call("WebFetch", "1"), call("Edit", "2"), denied("WebFetch", "1")]),
            None
        );
    }

    #[test]
    fn errors_get_their_class_and_are_no_summary() {
        for (result, class) in [
            (
                json!({ "subtype": "success", "api_error_status": 401, "result": "x" }),
                FailureClass::Auth,
            ),
            (
                json!({ "subtype": "success", "api_error_status": 429, "result": "x" }),
                FailureClass::RateLimited,
            ),
            (
                json!({ "subtype": "success", "result": "Not logged in · Please run /login" }),
                FailureClass::Auth,
            ),
            (json!({ "subtype": "error_max_budget_usd" }), FailureClass::Budget),
            (json!({ "subtype": "error_during_execution" }), FailureClass::Crash),
        ] {
            let mut result = result;
            (result["type"], result["is_error"]) = ("result".into(), true.into());
            let report = report(&[result]);
            assert_eq!((report.failure.unwrap().0, report.summary), (class, None));
        }
    }

    #[test]
    fn a_stream_without_a_result_was_cut_short() {
        let report = report(&[
            json!({ "type": "system", "session_id": "s" }),
            json!({ "type": "new_kind" }),
        ]);
        assert_eq!((report.cut_short, report.session.as_deref()), (true, Some("s")));
    }
}

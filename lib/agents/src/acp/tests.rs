//! The exchange, with messages in the shapes that real agents send.

use grid_model::report::{FailureClass, Usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Acp;
use crate::{
    Agent, AgentCommand, AgentEvent, OutputReader, Protocol, ProtocolSetup, RunReport, ToolCall,
};

struct Exchange {
    protocol: Box<dyn Protocol>,
    reader: Box<dyn OutputReader>,
    written: Vec<Value>,
    asked: Vec<ToolCall>,
    shown: Vec<String>,
}

impl Exchange {
    /// An agent that has been given its prompt. With `earlier`, its conversation was loaded.
    fn in_turn(program: &str, earlier: Option<Usage>) -> Self {
        let setup = ProtocolSetup {
            command: &[program.into()],
            dir: "/w".as_ref(),
            model: None,
            resume: earlier.map(|_| "s"),
            earlier: earlier.unwrap_or_default(),
        };
        let mut exchange = Self {
            protocol: Acp.protocol(&setup).unwrap(),
            reader: Acp.reader(Usage::default()),
            written: Vec::new(),
            asked: Vec::new(),
            shown: Vec::new(),
        };
        exchange.send(AgentCommand::Initialize);
        exchange
            .answer(json!({ "protocolVersion": 1, "agentCapabilities": { "loadSession": true } }));
        exchange.say("Replayed.");
        exchange.answer(json!({ "sessionId": "s" }));
        exchange.send(AgentCommand::Prompt("Go."));
        exchange
    }

    fn take(&mut self, events: Vec<AgentEvent>) {
        for event in events {
            match event {
                AgentEvent::Write(message) => self.written.push(message),
                AgentEvent::ApprovalRequested { call, .. } => self.asked.push(call),
                AgentEvent::Record(line) => {
                    self.reader.line(&line);
                    self.shown.extend(Acp.show(&line));
                }
                _ => {}
            }
        }
    }

    fn send(&mut self, command: AgentCommand) {
        let events = self.protocol.send(command);
        self.take(events);
    }

    fn hear(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let events = self.protocol.line(&message.to_string(), &*self.reader);
        self.take(events);
    }

    fn answer(&mut self, result: Value) {
        self.hear(json!({ "id": self.written.last().unwrap()["id"], "result": result }));
    }

    fn update(&mut self, update: Value) {
        self.hear(
            json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } }),
        );
    }

    fn say(&mut self, text: &str) {
        self.update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }));
    }

    fn ask(&mut self, mut call: Value) {
        call["toolCallId"] = self.asked.len().to_string().into();
        let options = ["allow_always", "reject_once", "allow_once"]
            .map(|kind| json!({ "optionId": kind, "name": "", "kind": kind }));
        let params = json!({ "sessionId": "s", "toolCall": call, "options": options });
        self.hear(json!({ "id": 0, "method": "session/request_permission", "params": params }));
    }

    fn end(&mut self, reason: &str, usage: Value) -> RunReport {
        self.hear(
            json!({ "id": "session/prompt", "result": { "stopReason": reason, "usage": usage } }),
        );
        self.reader.report()
    }
}

fn tokens(requests: u64) -> Value {
    json!({ "inputTokens": 100 * requests, "outputTokens": 20 * requests, "cachedReadTokens": 30 * requests, "totalTokens": 120 * requests })
}

fn used(requests: u64) -> Usage {
    Usage {
        input_tokens: 70 * requests,
        cached_tokens: 30 * requests,
        output_tokens: 20 * requests,
        cost_usd: None,
    }
}

#[test]
fn fragments_are_joined_and_neither_a_replay_nor_an_unknown_update_is_recorded() {
    let mut agent = Exchange::in_turn("any", Some(used(1)));
    agent.say("I will look.");
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "ls", "kind": "execute", "status": "completed" }));
    agent.update(json!({ "sessionUpdate": "from_the_future", "content": 7 }));
    agent.hear(json!({ "id": "session/prompt", "method": "craft/drainMidTurnQueue" }));
    assert_eq!(agent.written.last().unwrap()["error"]["code"], -32601);
    for fragment in ["Al", "l done.\n", "\nBy", "e."] {
        agent.say(fragment);
    }
    let report = agent.end("end_turn", Value::Null);
    assert_eq!(agent.shown, ["» Go.", "I will look.", "$ ls", "All done.", "Bye."]);
    assert_eq!((report.summary.as_deref(), report.failure), (Some("All done.\n\nBye."), None));
}

#[test]
fn each_way_of_reporting_usage_gives_what_this_run_has_used() {
    let mut gemini = Exchange::in_turn("gemini", Some(used(5)));
    for size in [120, 150] {
        gemini.update(json!({ "sessionUpdate": "usage_update", "used": size, "size": 1000 }));
    }
    assert_eq!(gemini.reader.report().usage.unwrap().input_tokens, 150);
    assert_eq!(gemini.end("end_turn", tokens(2)).usage, Some(used(2)));

    let mut qwen = Exchange::in_turn("qwen", Some(used(5)));
    let chunk = json!({ "type": "text", "text": "" });
    for _ in 0..2 {
        qwen.update(json!({ "sessionUpdate": "agent_message_chunk", "content": chunk, "_meta": { "usage": tokens(1) } }));
    }
    assert_eq!(qwen.end("end_turn", tokens(1)).usage, Some(used(2)));

    let mut copilot = Exchange::in_turn("copilot", Some(used(5)));
    assert_eq!(copilot.end("end_turn", tokens(7)).usage, Some(used(2)));

    let mut opencode =
        Exchange::in_turn("opencode", Some(Usage { cost_usd: Some(0.36), ..used(1) }));
    let cost = json!({ "amount": 0.45, "currency": "USD" });
    opencode.update(
        json!({ "sessionUpdate": "usage_update", "used": 100, "size": 1000, "cost": cost }),
    );
    let without_cache = json!({ "inputTokens": 70, "outputTokens": 20, "cachedReadTokens": 30, "totalTokens": 120 });
    assert_eq!(
        opencode.end("end_turn", without_cache).usage,
        Some(Usage { cost_usd: Some(0.09), ..used(1) })
    );
}

#[test]
fn only_a_turn_that_ends_by_itself_is_a_success() {
    let class = |report: RunReport| report.failure.map(|failure| failure.class);
    for reason in ["refusal", "max_tokens", "max_turn_requests", "cancelled", "from_the_future"] {
        assert_eq!(
            class(Exchange::in_turn("any", None).end(reason, Value::Null)),
            Some(FailureClass::Crash)
        );
    }
    let mut cancelled = Exchange::in_turn("opencode", None);
    cancelled.ask(json!({}));
    cancelled.send(AgentCommand::Interrupt);
    assert_eq!(cancelled.written.last().unwrap()["result"]["outcome"]["outcome"], "cancelled");
    assert_eq!(class(cancelled.end("end_turn", Value::Null)), Some(FailureClass::Crash));

    let mut denied = Exchange::in_turn("opencode", None);
    denied.ask(json!({}));
    denied.send(AgentCommand::Reply { request: &0.into(), denial: Some("no") });
    assert_eq!(class(denied.end("end_turn", Value::Null)), Some(FailureClass::Denied));

    let mut qwen = Exchange::in_turn("qwen", None);
    let error =
        json!({ "code": -32603, "message": "Internal error", "data": { "details": "401 No." } });
    qwen.hear(json!({ "id": "session/prompt", "error": error }));
    assert_eq!(class(qwen.reader.report()), Some(FailureClass::Auth));
}

#[test]
fn calls_are_named_for_the_rules_and_allowed_only_once() {
    let diff =
        |old: &str| json!([{ "type": "diff", "path": "/w/.env", "oldText": old, "newText": "x" }]);
    for (call, tool, subject) in [
        (json!({ "kind": "execute", "title": "git push" }), "Bash", "git push"),
        (
            json!({ "kind": "execute", "title": "git push (d)", "rawInput": { "command": "git push" } }),
            "Bash",
            "git push",
        ),
        (
            json!({ "kind": "other", "title": "shell · git…", "rawInput": { "command": "git push" } }),
            "Bash",
            "git push",
        ),
        (
            json!({ "kind": "other", "title": "write · .env", "rawInput": { "path": "./.env" } }),
            "write",
            "/w/.env",
        ),
        (json!({ "kind": "edit", "content": diff("") }), "Write", "/w/.env"),
        (
            json!({ "kind": "edit", "content": diff("y"), "locations": [{ "path": "/w/.env" }] }),
            "Edit",
            "/w/.env",
        ),
    ] {
        let mut agent = Exchange::in_turn("any", None);
        agent.ask(call);
        assert_eq!((&*agent.asked[0].tool, &*agent.asked[0].subject), (tool, subject));
        agent.send(AgentCommand::Reply { request: &0.into(), denial: None });
        assert_eq!(agent.written.last().unwrap()["result"]["outcome"]["optionId"], "allow_once");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn however_a_message_is_cut_it_is_the_same_summary(fragments in prop::collection::vec("[aé \n]{0,4}", 0..30)) {
        let mut agent = Exchange::in_turn("any", None);
        for fragment in &fragments {
            agent.say(fragment);
        }
        let whole = fragments.concat();
        prop_assert_eq!(agent.end("end_turn", Value::Null).summary.unwrap_or_default(), whole.trim());
        let letters = |text: &str| text.replace(char::is_whitespace, "");
        prop_assert_eq!(letters(&agent.shown[1..].concat()), letters(&whole));
    }
}

//! Real streams and transcripts with seeded damage, and rules with any text. `make fuzz` runs many cases.

use std::fs;
use std::path::{Path, PathBuf};

use grid_agents::{AgentCommand, ProtocolSetup, agent};
use grid_model::report::Usage;
use grid_model::settings::{AgentKind, Approvals, Ruling};
use grid_transcripts::{Homes, Query, View, load};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// What an ACP agent says in one turn.
const ACP: &str = r#"{"jsonrpc":"2.0","id":"initialize","result":{"protocolVersion":1}}
{"jsonrpc":"2.0","id":"session/new","result":{"sessionId":"s"}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"é\n\nb"}}}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"usage_update","used":120,"size":1000,"cost":{"amount":0.1,"currency":"USD"}}}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"tool_call","toolCallId":"t","title":"ls","kind":"execute","rawInput":{"command":"ls"}}}}
{"jsonrpc":"2.0","id":1,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t"},"options":[{"optionId":"y","name":"Yes","kind":"allow_once"}]}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"usage_update","used":240,"size":1000}}}
{"jsonrpc":"2.0","id":"session/prompt","result":{"stopReason":"end_turn","usage":{"totalTokens":240,"inputTokens":200,"outputTokens":40}}}"#;

/// A change to one line. The index is that of a value in it, or of another line.
#[derive(Clone, Debug)]
enum Damage {
    Replace(Index, Value),
    CopyTo(Index),
    Cut(Index),
    Drop,
}

fn damages() -> impl Strategy<Value = Vec<(Index, Damage)>> {
    let odd = json!([null, true, 0, -1, u64::MAX, 1e308, "", "é\u{1b}\n", [], [null], {}, { "type": "text" }]);
    let odd = prop::sample::select(odd.as_array().unwrap().clone());
    let damage = prop_oneof![
        5 => (any::<Index>(), odd).prop_map(|(at, value)| Damage::Replace(at, value)),
        2 => any::<Index>().prop_map(Damage::CopyTo),
        1 => any::<Index>().prop_map(Damage::Cut),
        1 => Just(Damage::Drop),
    ];
    prop::collection::vec((any::<Index>(), damage), 1..8)
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        pointers(inner, format!("{at}/{key}"), all);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        pointers(inner, format!("{at}/{index}"), all);
    }
    all.push(at);
}

fn damaged(text: &str, damages: &[(Index, Damage)]) -> Vec<String> {
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    for (line, damage) in damages {
        let at = line.index(lines.len());
        match damage {
            Damage::Replace(which, odd) => {
                let mut record: Value = serde_json::from_str(&lines[at]).unwrap_or_default();
                let mut all = Vec::new();
                pointers(&record, String::new(), &mut all);
                if let Some(value) = record.pointer_mut(which.get::<String>(&all)) {
                    *value = odd.clone();
                }
                lines[at] = record.to_string();
            }
            Damage::CopyTo(to) => lines.insert(to.index(lines.len()), lines[at].clone()),
            Damage::Cut(end) => {
                lines[at] = lines[at].chars().take(end.index(lines[at].len() + 1)).collect();
            }
            Damage::Drop => lines[at].clear(),
        }
    }
    lines
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        files.extend(if path.is_dir() { files_in(&path) } else { vec![path] });
    }
    files.sort();
    files
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Gives the lines to all that reads an agent's output. Returns the lines that a protocol has recorded.
fn hear(kind: AgentKind, program: &str, lines: &[String]) -> Vec<String> {
    let earlier = Usage { input_tokens: 100, cost_usd: Some(0.5), ..Usage::default() };
    let setup = ProtocolSetup {
        command: &[program.into()],
        dir: "/w".as_ref(),
        model: None,
        resume: None,
        earlier,
    };
    let mut reader = agent(kind).reader(earlier);
    let mut protocol = agent(kind).protocol(&setup).unwrap();
    let mut records = Vec::new();
    protocol.send(AgentCommand::Initialize);
    for line in lines {
        reader.line(line);
        agent(kind).show(line);
        for event in protocol.line(line, &*reader) {
            match event {
                grid_agents::AgentEvent::Ready => drop(protocol.send(AgentCommand::Prompt("Go."))),
                grid_agents::AgentEvent::Record(record) => records.push(record),
                _ => {}
            }
        }
    }
    if let Some(usage) = reader.report().usage {
        assert!(usage.tokens() >= usage.output_tokens);
        assert!(usage.cost_usd.is_none_or(|cost| cost >= 0.0 && cost.is_finite()), "{usage:?}");
    }
    records
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_stream_gives_a_usage_that_makes_sense(file: Index, damages in damages()) {
        let files = files_in(&source("lib/agents/src/tests/streams"));
        let file = file.get(&files);
        let name = file.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
        let kind = serde_json::from_value(json!(name)).unwrap();
        hear(kind, name, &damaged(&fs::read_to_string(file).unwrap(), &damages));
        for program in ["gemini", "copilot"] {
            let records = hear(AgentKind::Acp, program, &damaged(ACP, &damages));
            hear(AgentKind::Acp, program, &records);
        }
    }

    #[test]
    fn a_damaged_transcript_has_the_same_end_however_it_is_loaded(file: Index, damages in damages()) {
        let stores = source("lib/transcripts/src/tests/stores");
        let scratch = tempfile::tempdir().unwrap();
        let files = files_in(&stores);
        for path in &files {
            let mut text = fs::read_to_string(path).unwrap();
            if path == file.get(&files) {
                text = damaged(&text, &damages).join("\n") + "\n";
            }
            let copy = scratch.path().join(path.strip_prefix(&stores).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(copy, text).unwrap();
        }
        let [claude_code, codex, pi] =
            ["claude/projects", "codex/sessions", "pi/sessions"].map(|it| Some(scratch.path().join(it)));
        let mut catalog = Query::default().catalog(&Homes { claude_code, codex, pi });
        catalog.scan(|_| ());
        for listed in Query::default().page(&catalog).unwrap().sessions {
            let whole = load(&listed.locator, View::WHOLE).unwrap().messages;
            let end = load(&listed.locator, View { tail_messages: Some(2), ..View::WHOLE }).unwrap().messages;
            prop_assert_eq!(&end[..], &whole[whole.len().saturating_sub(2)..]);
        }
    }

    #[test]
    fn no_command_before_or_after_gets_a_denied_one_past_its_rule(
        before in "[ -~é\n]{0,20}", separator in "(;|&&|\\||\n)", after in "[ -~é\n]{0,20}", allowed in "[a-z*: é]{0,8}"
    ) {
        let rules = json!({ "deny": ["Bash(rm -rf *)"], "allow": [format!("Bash({allowed})"), "Bash"] });
        let rules: Approvals = serde_json::from_value(rules).unwrap();
        let line = format!("{before} {separator} rm -rf x {after}");
        prop_assert_eq!(rules.judge("Bash", &line).map(|(ruling, _)| ruling), Some(Ruling::Deny));
    }
}

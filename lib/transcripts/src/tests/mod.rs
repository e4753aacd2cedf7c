mod discovery;
mod following;
mod formats;
mod other_forms;
mod reducing;
mod views;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Harness, Homes, Locator, Message, Session, View};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, cases, ..Config::default() }
}

/// A scratch folder with a home for each agent.
struct Store(TempDir);

impl Store {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn homes(&self) -> Homes {
        let [claude_code, codex, pi] = Harness::ALL.map(|one| Some(self.path(one.name())));
        Homes { claude_code, codex, pi }
    }

    /// Writes `name` in the agent's home.
    fn write(&self, harness: Harness, name: &str, rows: &[Value]) -> Locator {
        let path = self.path(harness.name()).join(name).with_extension("jsonl");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, lines(rows)).unwrap();
        Locator::new(harness, name.into(), path)
    }

    fn claude(&self, rows: &[Value]) -> Locator {
        self.write(Harness::ClaudeCode, "project/one", rows)
    }
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

fn append(locator: &Locator, bytes: impl AsRef<[u8]>) {
    let mut file = fs::OpenOptions::new().append(true).open(locator.path()).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

fn whole(locator: &Locator) -> Session {
    crate::load(locator, View::WHOLE).unwrap()
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

fn with(mut row: Value, more: Value) -> Value {
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

/// A row of Claude Code's. An empty `parent` is none.
fn row(kind: &str, id: &str, parent: &str, message: Value) -> Value {
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    json!({ "type": kind, "uuid": id, "parentUuid": parent, "cwd": "/work", "message": message })
}

/// A prompt whose text is its id.
fn said(id: &str, parent: &str) -> Value {
    row("user", id, parent, json!({ "content": id }))
}

fn block(id: &str, parent: &str, answer: &str, block: Value) -> Value {
    let usage = json!({ "input_tokens": 100, "output_tokens": 20 });
    row(
        "assistant",
        id,
        parent,
        json!({ "id": answer, "model": "m", "content": [block], "usage": usage }),
    )
}

fn call(id: &str) -> Value {
    json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": "ls" } })
}

fn result(id: &str, parent: &str, call: &str, output: &str) -> Value {
    let block = json!({ "type": "tool_result", "tool_use_id": call, "content": output });
    row("user", id, parent, json!({ "content": [block] }))
}

fn words(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Prompts whose texts count from 0.
fn chain(count: usize) -> Vec<Value> {
    let parent = |at: usize| at.checked_sub(1).map(|at| at.to_string()).unwrap_or_default();
    (0..count).map(|at| said(&at.to_string(), &parent(at))).collect()
}

//! The files in `streams` are what the real agents printed against a scripted model, shortened.
//! Each answer of that model uses 100 tokens of input and 20 of output.

mod choice;
mod launch;
mod reader;
mod show;

use std::path::Path;

use grid_model::report::word;
use grid_model::settings::AgentKind;

const NAMED: [AgentKind; 3] = [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi];

fn recorded(kind: AgentKind, run: &str) -> Vec<String> {
    let streams = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/streams");
    let text =
        std::fs::read_to_string(streams.join(format!("{}-{run}.jsonl", word(kind)))).unwrap();
    text.lines().map(String::from).collect()
}

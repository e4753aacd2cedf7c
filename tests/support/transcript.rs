//! A session whose transcript a test writes.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use super::Station;

/// A finished session of Claude Code, and its transcript of so many numbered answers.
pub(crate) fn with_transcript(answers: usize, padding: &str) -> (Station, File) {
    let station = Station::plain().stand_in("init talk; result");
    station.ok("mkdir -p ~/.claude/projects/p; touch ~/.claude/projects/p/talk.jsonl; grid-spawn run app-1");
    let mut file = File::options()
        .append(true)
        .open(station.home.join(".claude/projects/p/talk.jsonl"))
        .unwrap();
    let numbered =
        |n| answer(n, json!({ "type": "text", "text": format!("{padding}answer {n}.") }));
    file.write_all((0..answers).map(numbered).collect::<String>().as_bytes()).unwrap();
    (station, file)
}

/// The line of the answer that has this number.
pub(crate) fn answer(n: usize, block: Value) -> String {
    let message = json!({ "id": format!("m{n}"), "role": "assistant", "content": [block] });
    let parent = n.checked_sub(1).map(|n| n.to_string());
    format!(
        "{}\n",
        json!({ "type": "assistant", "sessionId": "talk", "uuid": n.to_string(), "parentUuid": parent, "message": message })
    )
}

//! The shapes in which bd's versions answer and complain.

use grid_model::{Bead, Code, Problem, text};
use serde_json::Value;

const GUARD_MISMATCH_STATUS: i32 = 13;

/// Complaints that mean "another bd was in the way, and nothing was written".
const CONTENTION: [&str; 6] = [
    "serialization failure",
    "conflicts with a committed transaction",
    "holds the exclusive lock",
    "locked by another dolt process",
    "lock busy",
    "maintenance operation is running",
];

fn unwrap(mut value: Value) -> Value {
    match (value.get("schema_version"), value.get("data")) {
        (Some(_), Some(_)) => value["data"].take(),
        _ => value,
    }
}

/// A successful run's answer. Half an answer is an error, never a shorter list.
pub(super) fn parse(stdout: &[u8]) -> Result<Value, Problem> {
    let value: Value = serde_json::from_slice(stdout).map_err(|error| {
        let start = String::from_utf8_lossy(stdout);
        Code::LedgerFailed
            .error(format!("bd's answer is not JSON ({error}): {:?}", text::head(&start, 80)))
    })?;
    if value["pagination"]["truncated"] == true {
        return Err(Code::LedgerFailed.error("bd gave only a part of the list that was asked for"));
    }
    let value = unwrap(value);
    match error_in(&value) {
        Some(error) => Err(Code::LedgerFailed.error(format!("bd failed: {error}"))),
        None => Ok(value),
    }
}

/// One bead or a list of them.
pub(super) fn beads(value: Value) -> Result<Vec<Bead>, Problem> {
    let values = if let Value::Array(values) = value { values } else { vec![value] };
    let bead = |value| match value {
        Value::Object(fields) if fields.get("id").is_some_and(Value::is_string) => Ok(Bead(fields)),
        other => Err(Code::LedgerFailed
            .error(format!("bd gave {} in place of a bead", text::head(&other.to_string(), 80)))),
    };
    values.into_iter().map(bead).collect()
}

/// A setting that holds a list: with commas, or as JSON inside the string.
pub(super) fn list_setting(value: &str) -> Vec<String> {
    serde_json::from_str(value).unwrap_or_else(|_| {
        value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
    })
}

fn error_in(value: &Value) -> Option<&str> {
    value["failed"][0]["error"].as_str().or(value["error"].as_str())
}

/// Why bd failed: from JSON on stdout, JSON after any warnings on stderr, or plain text.
pub(super) fn complaint(stdout: &str, stderr: &str) -> String {
    let in_json = |text: &str| {
        let mut starts = text
            .match_indices('{')
            .map(|(at, _)| at)
            .filter(|at| *at == 0 || text[..*at].ends_with('\n'));
        starts.find_map(|at| {
            error_in(&unwrap(serde_json::from_str(&text[at..]).ok()?)).map(String::from)
        })
    };
    let said = in_json(stdout).or_else(|| in_json(stderr));
    let said = said.as_deref().unwrap_or(if stderr.trim().is_empty() { stdout } else { stderr });
    let said = said.split_once("\nUsage:").map_or(said, |(cause, _help)| cause);
    text::head(&text::one_line(said), 1000).into()
}

pub(super) fn is_contention(complaint: &str) -> bool {
    CONTENTION.iter().any(|phrase| complaint.contains(phrase))
}

pub(super) fn failure(verb: &str, status: Option<i32>, complaint: &str) -> Problem {
    let message = format!("bd {verb} failed: {complaint}");
    if status == Some(GUARD_MISMATCH_STATUS) {
        Code::GuardMismatch
            .error(message)
            .hint("someone changed the bead meanwhile; nothing was written")
    } else if complaint.contains("already claimed") {
        Code::AlreadyClaimed.error(message)
    } else if complaint.contains("invalid issue type") && complaint.contains("session") {
        unregistered()
    } else {
        Code::LedgerFailed.error(message)
    }
}

pub(super) fn unregistered() -> Problem {
    Code::LedgerFailed
        .error("bd does not know the type `session`")
        .hint("run `grid init`, which registers it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_versions_list_gives_the_same_beads() {
        let bead = r#"{"id":"a-1","revision":"-7","lease_expires_at":"2026-01-01T00:00:00Z"}"#;
        for answer in [
            format!("[{bead}]"),
            bead.into(),
            format!(r#"{{"data":[{bead}],"schema_version":1,"pagination":{{"truncated":false}}}}"#),
            format!(r#"{{"schema_version":1,"data":{bead}}}"#),
        ] {
            assert_eq!(
                beads(parse(answer.as_bytes()).unwrap()).unwrap(),
                [serde_json::from_str(bead).unwrap()]
            );
        }
    }

    #[test]
    fn a_broken_answer_is_no_empty_ledger() {
        for answer in [
            "",
            r#"[{"id":"a-1"},{"id"#,
            "null",
            r#"{"error":"down"}"#,
            r#"{"data":{"error":"down"},"schema_version":1}"#,
        ] {
            assert_eq!(
                parse(answer.as_bytes()).and_then(beads).unwrap_err().code,
                Code::LedgerFailed,
                "{answer}"
            );
        }
    }

    #[test]
    fn the_cause_is_found_wherever_bd_puts_it() {
        for (stdout, stderr) in [
            ("{\n  \"error\": \"the cause\"\n}", "a warning"),
            ("", "a {warning}\n{\n  \"error\": \"the cause\"\n}\n"),
            (
                "",
                "Error updating a-1\n{\"data\":{\"error\":\"1 of 1\",\"failed\":[{\"error\":\"the cause\"}]},\"schema_version\":1}\n",
            ),
            ("", "the cause\n"),
            ("", "the cause\nUsage:\n  bd import [file] [flags]\n"),
        ] {
            assert_eq!(complaint(stdout, stderr), "the cause");
        }
    }

    #[test]
    fn a_list_setting_has_two_spellings() {
        assert_eq!(list_setting("a, b"), ["a", "b"]);
        assert_eq!(list_setting(r#"["a","b"]"#), ["a", "b"]);
        assert!(list_setting("").is_empty());
    }
}

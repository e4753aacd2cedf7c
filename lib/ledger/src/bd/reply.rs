//! The shapes in which bd's versions answer and complain.

use grid_model::{Bead, Code, Problem, text};
use serde_json::Value;

/// bd's exit status when `--if-status` or `--if-assignee` did not hold.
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

/// The answer itself, out of the envelope in which later versions put it.
fn without_envelope(mut value: Value) -> Value {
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
    let value = without_envelope(value);
    match error_in(&value) {
        Some(error) => Err(Code::LedgerFailed.error(format!("bd failed: {error}"))),
        None => Ok(value),
    }
}

/// The beads of an answer, which is either one bead or a list of them.
pub(super) fn beads(value: Value) -> Result<Vec<Bead>, Problem> {
    let values = if let Value::Array(values) = value { values } else { vec![value] };
    let bead = |value| match value {
        Value::Object(fields) if fields.get("id").is_some_and(Value::is_string) => {
            Ok(fields.into())
        }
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
    let in_json = error_in_text(stdout).or_else(|| error_in_text(stderr));
    let plain = if stderr.trim().is_empty() { stdout } else { stderr };
    let message = in_json.as_deref().unwrap_or(plain);
    let cause = message.split_once("\nUsage:").map_or(message, |(cause, _help)| cause);
    text::head(&text::one_line(cause), 1000).into()
}

/// The error in a JSON object that begins at the start of some line, and runs to the text's end.
fn error_in_text(text: &str) -> Option<String> {
    for (at, _) in text.match_indices('{') {
        let starts_line = at == 0 || text[..at].ends_with('\n');
        if starts_line
            && let Ok(value) = serde_json::from_str(&text[at..])
            && let Some(error) = error_in(&without_envelope(value))
        {
            return Some(error.into());
        }
    }
    None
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
        session_type_missing()
    } else if complaint.contains("metadata validation failed") {
        Code::LedgerFailed.error(message).hint("bd's setting validation.metadata asks for that")
    } else {
        Code::LedgerFailed.error(message)
    }
}

pub(super) fn session_type_missing() -> Problem {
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

//! The trajectory's records as lines for a person.

use std::time::Duration;

use grid_model::report::Usage;
use grid_model::{text, time};
use grid_trajectory::Record;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// Formats records one by one, in local time, with the date wherever it changes.
#[derive(Default)]
pub struct LogFormatter {
    last_date: Option<Date>,
}

impl LogFormatter {
    /// Gives nothing for a record that only repeats what those around it say.
    pub fn format(&mut self, record: &Record, names_bead: bool) -> Option<String> {
        let mut sentence = sentence(record)?;
        if let Some(basis) = &record.basis {
            sentence += &format!(" [{}: {basis}]", record.provenance);
        }
        let at = record.at.to_zoned_datetime(TimeZone::system());
        let mut lines = String::new();
        if self.last_date != Some(at.date()) {
            self.last_date = Some(at.date());
            lines += &format!("{}\n", at.date());
        }
        lines += &format!("  {}  ", at.strftime("%T"));
        if names_bead {
            lines +=
                &format!("{:12} ", text::inert(record.bead_id.as_deref().unwrap_or("station")));
        }
        Some(lines + &text::inert(&text::one_line(&sentence)) + "\n")
    }
}

/// A field of the payload with `before` in front of it, or nothing if the field is empty.
fn optional(record: &Record, before: &str, field: &str) -> String {
    match record.text(field) {
        "" => String::new(),
        value => format!("{before}{value}"),
    }
}

fn after_duration(record: &Record) -> String {
    match record.payload["duration_ms"].as_u64() {
        Some(ms) => format!(" after {}", time::roughly(Duration::from_millis(ms))),
        None => String::new(),
    }
}

fn short_commit<'a>(record: &'a Record, field: &str) -> &'a str {
    text::head(record.text(field), 10)
}

fn sentence(record: &Record) -> Option<String> {
    match record.kind.split('.').next() {
        Some("effect") => of_effect(record),
        Some("attempt") => of_attempt(record),
        _ => of_other(record),
    }
}

fn of_effect(record: &Record) -> Option<String> {
    let effect = record.text("effect");
    let has_own_records = ["spawn", "reap", "gate"].contains(&effect);
    Some(match (&*record.kind, record.text("outcome")) {
        ("effect.intent", _) | (_, "done") if has_own_records => return None,
        ("effect.intent", _) => format!("{effect} ...{}", optional(record, " ", "reason")),
        (_, "done") => format!("{effect} done{}", optional(record, ": ", "url")),
        (_, "failed") => format!("{effect} failed{}", optional(record, ": ", "reason")),
        (_, outcome) => format!("{effect}: {}", outcome.replace('_', " ")),
    })
}

fn of_attempt(record: &Record) -> Option<String> {
    let payload = &record.payload;
    let field = |name| record.text(name);
    Some(match &*record.kind {
        "attempt.session.started" => {
            let title = optional(record, ": ", "title");
            format!("session {} began{title}", record.session_id.as_deref()?)
        }
        "attempt.process.started" => {
            format!(
                "attempt {} started: {}, pid {}",
                payload["epoch"],
                field("agent"),
                payload["pid"]
            )
        }
        "attempt.process.exited" if payload["code"].is_null() => {
            format!("the agent ended by signal {}", payload["signal"])
        }
        "attempt.process.exited" => format!("the agent exited with {}", payload["code"]),
        "attempt.terminal" => {
            let details = optional(record, ", ", "class") + &optional(record, "; ", "reason");
            format!("the attempt ended{}: {}{details}", after_duration(record), field("outcome"))
        }
        "attempt.settled" => format!("its outcome is settled: {}", field("outcome")),
        "attempt.decided" => {
            format!("decided to {}{}", field("decision"), optional(record, ": ", "reason"))
        }
        "attempt.liveness.lost" => "the agent has stalled".into(),
        "attempt.liveness.regained" => "the agent is active again".into(),
        "attempt.adopt.proved" => format!("adopted the supervisor {}", payload["supervisor_pid"]),
        "attempt.round.retired" => format!("the work goes back for round {}", payload["round"]),
        "attempt.approval.asked" => {
            format!("{} waited for approval: {}", field("tool"), field("subject"))
        }
        "attempt.note" => format!("note: {}", field("text")),
        other => format!("{other} {payload}"),
    })
}

fn of_other(record: &Record) -> Option<String> {
    let payload = &record.payload;
    let field = |name| record.text(name);
    Some(match &*record.kind {
        "gate.opened" => format!("gate {} opened: {}", field("gate_id"), field("reason")),
        "gate.closed" => {
            let details = optional(record, ", ", "decision") + &optional(record, ": ", "note");
            format!("gate {} closed: {}{details}", field("gate_id"), field("cause"))
        }
        "station.paused" => {
            format!("paused{}: {}", optional(record, " ", "agent"), field("reason"))
        }
        "worktree.provisioned" => {
            let commit = short_commit(record, "base_sha");
            format!("worktree made on {}, from {} at {commit}", field("branch"), field("base"))
        }
        "worktree.reaped" => {
            format!("worktree removed{}", optional(record, "; saved as ", "salvage"))
        }
        "worktree.held" => format!("worktree kept{}", optional(record, ": ", "reason")),
        "verify.ci.concluded" => {
            format!("the checks {} at {}", field("outcome"), short_commit(record, "head"))
        }
        "verify.verdict.recorded" => {
            let commit = short_commit(record, "head");
            format!("verify {} at {commit}{}", field("outcome"), after_duration(record))
        }
        "verify.usage.telemetry" => {
            format!("it used {}", serde_json::from_value::<Usage>(payload.clone()).ok()?)
        }
        "authority.epoch.advanced" => {
            format!("dispatcher {} began, pid {}", payload["epoch"], payload["pid"])
        }
        other => format!("{other} {payload}"),
    })
}

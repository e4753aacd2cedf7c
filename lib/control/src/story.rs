//! Records as a person reads them.

use grid_model::report::Usage;
use grid_model::{text, time};
use grid_trajectory::Record;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// Tells records one by one, in local time, with the date where it changes.
#[derive(Default)]
pub struct Teller(Option<Date>);

impl Teller {
    pub fn tell(&mut self, record: &Record, names_bead: bool) -> Option<String> {
        let (at, words) = (record.at.to_zoned_datetime(TimeZone::system()), sentence(record)?);
        let date = if self.0.replace(at.date()) == Some(at.date()) {
            String::new()
        } else {
            format!("{}\n", at.date())
        };
        let basis = record.basis.as_ref().map(|basis| format!(" [{}: {basis}]", record.provenance));
        let line = text::inert(&text::one_line(&format!("{words}{}", basis.unwrap_or_default())));
        let about = text::inert(record.bead_id.as_deref().unwrap_or("station"));
        let about = if names_bead { format!("{about:12} ") } else { String::new() };
        Some(format!("{date}  {}  {about}{line}\n", at.strftime("%T")))
    }
}

fn sentence(record: &Record) -> Option<String> {
    let (payload, field) = (&record.payload, |name| record.text(name));
    let part = |before: &str, name| {
        Some(field(name))
            .filter(|it| !it.is_empty())
            .map(|it| format!("{before}{it}"))
            .unwrap_or_default()
    };
    let took = payload["duration_ms"].as_u64().map(std::time::Duration::from_millis);
    let took = took.map(|time| format!(" after {}", time::roughly(time))).unwrap_or_default();
    let short = |name| text::head(field(name), 10);
    Some(match (&*record.kind, field("effect"), field("outcome")) {
        // The records around these say the same.
        ("effect.intent", "spawn" | "reap" | "gate", _)
        | ("effect.ack", "spawn" | "reap" | "gate", "done") => {
            return None;
        }
        ("effect.intent", effect, _) => format!("{effect} ...{}", part(" ", "reason")),
        ("effect.ack", effect, "done") => format!("{effect} done{}", part(": ", "url")),
        ("effect.ack", effect, "failed") => format!("{effect} failed{}", part(": ", "reason")),
        ("effect.ack", effect, outcome) => format!("{effect}: {}", outcome.replace('_', " ")),
        ("attempt.session.started", ..) => {
            format!("session {} began{}", record.session_id.as_deref()?, part(": ", "title"))
        }
        ("attempt.process.started", ..) => format!(
            "attempt {} started: {}, pid {}",
            payload["epoch"],
            field("agent"),
            payload["pid"]
        ),
        ("attempt.process.exited", ..) if payload["code"].is_null() => {
            format!("the agent ended by signal {}", payload["signal"])
        }
        ("attempt.process.exited", ..) => format!("the agent exited with {}", payload["code"]),
        ("attempt.terminal", _, outcome) => format!(
            "the attempt ended{took}: {outcome}{}{}",
            part(", ", "class"),
            part("; ", "reason")
        ),
        ("attempt.settled", _, outcome) => format!("its outcome is settled: {outcome}"),
        ("attempt.decided", ..) => {
            format!("decided to {}{}", field("decision"), part(": ", "reason"))
        }
        ("attempt.liveness.lost", ..) => "the agent has stalled".into(),
        ("attempt.liveness.regained", ..) => "the agent is active again".into(),
        ("attempt.adopt.proved", ..) => {
            format!("adopted the supervisor {}", payload["supervisor_pid"])
        }
        ("attempt.round.retired", ..) => {
            format!("the work goes back for round {}", payload["round"])
        }
        ("verify.ci.concluded", _, outcome) => format!("the checks {outcome} at {}", short("head")),
        ("gate.opened", ..) => format!("gate {} opened: {}", field("gate_id"), field("reason")),
        ("gate.closed", ..) => format!(
            "gate {} closed: {}{}{}",
            field("gate_id"),
            field("cause"),
            part(", ", "decision"),
            part(": ", "note")
        ),
        ("station.paused", ..) => format!("paused{}: {}", part(" ", "agent"), field("reason")),
        ("attempt.approval.asked", ..) => {
            format!("{} waited for approval: {}", field("tool"), field("subject"))
        }
        ("attempt.note", ..) => format!("note: {}", field("text")),
        ("worktree.provisioned", ..) => format!(
            "worktree made on {}, from {} at {}",
            field("branch"),
            field("base"),
            short("base_sha")
        ),
        ("worktree.reaped", ..) => format!("worktree removed{}", part("; saved as ", "salvage")),
        ("worktree.held", ..) => format!("worktree kept{}", part(": ", "reason")),
        ("verify.verdict.recorded", _, outcome) => {
            format!("verify {outcome} at {}{took}", short("head"))
        }
        ("verify.usage.telemetry", ..) => {
            format!("it used {}", serde_json::from_value::<Usage>(payload.clone()).ok()?)
        }
        ("authority.epoch.advanced", ..) => {
            format!("dispatcher {} began, pid {}", payload["epoch"], payload["pid"])
        }
        (other, ..) => format!("{other} {payload}"),
    })
}

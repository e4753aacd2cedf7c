//! A decision as the trajectory and the session bead tell it.

use anyhow::Result;
use grid_runtime::Attempt;
use grid_station::Station;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde_json::json;

use super::crashes::{End, crashes};
use super::{Claim, Course, Hold};

/// A restart or a quarantine takes effect only once its record is on the disk.
pub(super) fn record(
    station: &Station,
    before: &Claim,
    claim: &Claim,
    attempt: &Attempt,
) -> Result<()> {
    let (decision, reason) = match &claim.course {
        Course::UnderWay if before.interrupted.is_some() => {
            ("land", "its pull request is open again")
        }
        Course::UnderWay => ("land", "a person said to try again"),
        Course::Restart { reason, .. } => ("restart", &**reason),
        Course::Review => ("park", "its work has landed"),
        Course::Merged => ("close", "its change was merged"),
        Course::Hold { cause: Hold::Quarantine, reason, .. } => ("quarantine", &**reason),
        Course::Hold { reason, .. } => ("hold", &**reason),
    };
    let mut payload = json!(claim.course);
    (payload["decision"], payload["reason"]) = (decision.into(), reason.into());
    if decision == "quarantine" {
        payload["cycle"] = claim.quarantines.into();
        payload["output_head"] = attempt.exit()?.and_then(|exit| exit.output_head).into();
    }
    let cause = payload["cause"].as_str().unwrap_or("");
    let subject =
        format!("{}:{decision}:{cause}:{}:{}", attempt.id(), claim.forgiven, claim.rounds);
    let (trajectory, about, mut entries) =
        (Trajectory::of(station), attempt.about(), attempt.history()?);
    if let Some(round) = claim.round.as_ref().filter(|_| {
        decision == "restart"
            && (claim.rounds > before.rounds || before.course.held_for() == Some(Hold::Rounds))
    }) {
        let payload = json!({ "round": claim.rounds, "causes": round.causes(), "head": round.head, "reason": reason });
        entries.push(Entry::new(
            Kind::RoundRetired,
            format!("{}:{}", claim.session, claim.rounds),
            &about,
            payload,
        ));
    }
    entries.push(Entry::new(Kind::Decided, subject, &about, payload));
    if claim.course.held_for().is_some() {
        entries.extend(crate::worktrees::held(
            &trajectory,
            &claim.place(station)?,
            &About { attempt: None, ..about },
            reason,
        ));
    }
    if ["restart", "quarantine"].contains(&decision) {
        return trajectory.append_durably(&entries).map(drop);
    }
    trajectory.append_best_effort(entries);
    Ok(())
}

pub(super) fn metadata(
    station: &Station,
    claim: &Claim,
    ends: &[End],
    latest: &Attempt,
) -> Result<Vec<(&'static str, String)>> {
    let crashes = crashes(ends, claim.forgiven, &station.settings.recovery);
    let end = ends.last().filter(|end| end.epoch == claim.epoch);
    let is_quarantined = claim.course.held_for() == Some(Hold::Quarantine);
    let state = match end {
        None if latest.halted()?.is_some() => "draining",
        None => "active",
        Some(_) if is_quarantined => "quarantined",
        Some(_) => "asleep",
    };
    let (reason, until) = match &claim.course {
        Course::Hold { reason, until, .. } => (reason.clone(), *until),
        Course::Restart { reason, .. } => (reason.clone(), None),
        _ => (String::new(), None),
    };
    let head = end.filter(|_| is_quarantined).and_then(|end| end.exit.output_head.as_deref());
    let unless_zero = |count: u32| if count > 0 { count.to_string() } else { String::new() };
    Ok(vec![
        ("state", state.into()),
        ("state_reason", reason),
        (
            "restart_requested",
            if matches!(claim.course, Course::Restart { .. }) {
                "true".into()
            } else {
                String::new()
            },
        ),
        ("crash_count", crashes.len().to_string()),
        ("crash_reason", crashes.first().map_or("", |end| end.reason()).into()),
        ("quarantine_cycle", unless_zero(claim.quarantines)),
        ("quarantined_until", until.map(|until| format!("{until:.0}")).unwrap_or_default()),
        ("output_head", grid_model::text::inert(head.unwrap_or(""))),
        ("rounds", unless_zero(claim.rounds)),
        ("gate", claim.gate.as_ref().map(ToString::to_string).unwrap_or_default()),
    ])
}

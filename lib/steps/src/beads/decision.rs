//! Putting a change of a bead's state into the trajectory.

use anyhow::Result;
use grid_lifecycle::{BeadState, Decisions, HoldCause};
use grid_runtime::Attempt;
use grid_station::{Place, Station};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde_json::{Value, json};

use crate::worktrees::kept_entry;

/// Logs the decision about `attempt`. A restart or a quarantine takes effect only once its entry is on
/// the disk, so for those a failure to write it is an error.
pub(super) fn log_decision(
    station: &Station,
    place: &Place,
    attempt: &Attempt,
    before: &Decisions,
    after: &Decisions,
) -> Result<()> {
    let trajectory = Trajectory::of(station);
    let about = attempt.about();
    let is_quarantine = after.state.hold_cause() == Some(HoldCause::Quarantine);
    let mut payload = payload_of(before, after);
    if is_quarantine {
        payload["cycle"] = after.quarantines.into();
        payload["output_head"] = attempt.exit()?.and_then(|exit| exit.output_head).into();
    }
    let subject = format!(
        "{}:{}:{}:{}:{}",
        attempt.id(),
        payload["decision"].as_str().unwrap_or(""),
        payload["cause"].as_str().unwrap_or(""),
        after.crashes_reset_at_epoch,
        after.rounds,
    );

    let mut entries = attempt.history()?;
    entries.extend(round_entry(attempt, before, after));
    entries.push(Entry::new(Kind::Decided, subject, &about, payload));
    if let BeadState::Held { reason, .. } = &after.state {
        entries.extend(kept_entry(&trajectory, place, &About { attempt: None, ..about }, reason));
    }
    if is_quarantine || after.state.is_restart() {
        trajectory.append_durably(&entries)?;
    } else {
        trajectory.append_best_effort(entries);
    }
    Ok(())
}

fn payload_of(before: &Decisions, after: &Decisions) -> Value {
    let simply = |decision: &str, reason: &str| json!({ "decision": decision, "reason": reason });
    match &after.state {
        BeadState::UnderWay if before.is_rejected() => {
            simply("land", "its pull request is open again")
        }
        BeadState::UnderWay => simply("land", "a person said to try again"),
        BeadState::InReview => simply("park", "its work has landed"),
        BeadState::Merged => simply("close", "its change was merged"),
        BeadState::Restart { at, reason } => {
            json!({ "decision": "restart", "at": at, "reason": reason })
        }
        BeadState::Held { cause, reason, until } => {
            let decision = if *cause == HoldCause::Quarantine { "quarantine" } else { "hold" };
            json!({ "decision": decision, "cause": cause, "reason": reason, "until": until })
        }
    }
}

/// The entry for a round that begins with this decision, if one does.
fn round_entry(attempt: &Attempt, before: &Decisions, after: &Decisions) -> Option<Entry> {
    let BeadState::Restart { reason, .. } = &after.state else { return None };
    let round = after.round.as_ref()?;
    let was_one_too_many = before.state.hold_cause() == Some(HoldCause::Rounds);
    if after.rounds == before.rounds && !was_one_too_many {
        return None;
    }
    let payload = json!({
        "round": after.rounds, "causes": round.causes(), "head": round.head, "reason": reason,
    });
    let subject = format!("{}:{}", attempt.session(), after.rounds);
    Some(Entry::new(Kind::RoundRetired, subject, &attempt.about(), payload))
}

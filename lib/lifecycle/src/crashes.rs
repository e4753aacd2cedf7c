//! What follows an attempt that did not succeed: a restart, a quarantine or a gate.

use grid_model::report::{Exit, ExitOutcome, FailureClass};
use grid_model::settings::Recovery;
use grid_model::{text, time};

use crate::facts::AttemptFacts;
use crate::remedy::Remedy;
use crate::state::{BeadState, HoldCause};

const SIGHUP: i32 = 1;
const SIGTERM: i32 = 15;

/// Whether the attempt's supervisor was ended by something other than a stop.
fn is_cut_short(attempt: &AttemptFacts, exit: &Exit) -> bool {
    !attempt.is_stopped && !matches!(exit.outcome, ExitOutcome::Succeeded | ExitOutcome::Failed)
}

/// A shutdown signals all processes in any order, so the agent may end before its supervisor hears.
fn is_by_shutdown(attempt: &AttemptFacts, exit: &Exit) -> bool {
    // A program that handles the signal exits as a shell would report it.
    let signal = exit.signal.or(exit.code.map(|code| code - 128));
    let was_signalled =
        exit.class == Some(FailureClass::Crash) && matches!(signal, Some(SIGTERM | SIGHUP));
    attempt.is_of_earlier_boot && (is_cut_short(attempt, exit) || was_signalled)
}

fn is_crash(attempt: &AttemptFacts) -> bool {
    let Some(exit) = attempt.exit() else { return false };
    let has_failed_by_itself =
        exit.outcome == ExitOutcome::Failed && attempt.remedy() == Some(Remedy::Restart);
    (has_failed_by_itself || is_cut_short(attempt, exit)) && !is_by_shutdown(attempt, exit)
}

/// The crashes that count, latest first: those since the last success and since `reset_at_epoch`,
/// within `recovery.crash_window` of the latest end.
pub fn recent_crashes<'a>(
    attempts: &'a [AttemptFacts],
    reset_at_epoch: u32,
    rules: &Recovery,
) -> Vec<&'a AttemptFacts> {
    let mut crashes = Vec::new();
    let mut latest_end = None;
    for attempt in attempts.iter().rev().filter(|attempt| attempt.exit().is_some()) {
        let age = time::since(attempt.ended_at(), *latest_end.get_or_insert(attempt.ended_at()));
        if attempt.epoch <= reset_at_epoch || attempt.has_succeeded() || age > rules.crash_window.0
        {
            break;
        }
        if is_crash(attempt) {
            crashes.push(attempt);
        }
    }
    crashes
}

/// The state after an attempt that did not succeed, and that brings the count to `crashes`.
pub(crate) fn after_failed_attempt(
    attempt: &AttemptFacts,
    exit: &Exit,
    crashes: u32,
    rules: &Recovery,
) -> BeadState {
    let ended_at = attempt.ended_at();
    let reason = attempt.failure_reason();
    let later = |wait| ended_at.saturating_add(wait).unwrap_or(ended_at);
    if attempt.is_stopped {
        BeadState::stopped()
    } else if let Some(Remedy::Gate(cause)) = attempt.remedy() {
        match cause {
            HoldCause::Blocked => BeadState::held(cause, format!("the agent asks: {reason}")),
            HoldCause::Budget => BeadState::held(cause, reason),
            _ => BeadState::held(cause, format!("the agent failed: {reason}")),
        }
    } else if attempt.is_refused_alone {
        BeadState::held(
            HoldCause::Failed,
            format!(
                "its agent keeps being turned away, though it worked for another bead: {reason}"
            ),
        )
    } else if let Some(Remedy::Pause(_)) = attempt.remedy() {
        // The station pauses, and the bead pays nothing for that.
        BeadState::Restart { at: ended_at, reason: reason.into() }
    } else if is_by_shutdown(attempt, exit) {
        BeadState::Restart { at: ended_at, reason: "the machine was restarted".into() }
    } else if crashes >= rules.crashes.0 {
        BeadState::Held {
            cause: HoldCause::Quarantine,
            reason: format!("the agent crashed {}: {reason}", text::counted(crashes, "time")),
            until: Some(later(rules.quarantine.0)),
        }
    } else {
        BeadState::Restart {
            at: later(time::doubling(rules.backoff.0, crashes)),
            reason: format!("crash {crashes} of {}: {reason}", rules.crashes.0),
        }
    }
}

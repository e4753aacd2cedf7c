//! From how a session's attempts ended to a restart or a quarantine. Values in, a value out.

use grid_model::report::{Cap, Exit, ExitOutcome, FailureClass};
use grid_model::settings::Recovery;
use grid_model::{text, time};
use signal_hook::consts::{SIGHUP, SIGTERM};

use super::{Course, Hold};

/// An attempt that is over.
#[derive(Clone, Debug, Default)]
pub(super) struct End {
    pub(super) epoch: u32,
    pub(super) exit: Exit,
    /// Whether someone asked for it to stop, even after it had ended.
    pub(super) is_halted: bool,
    /// Whether the machine has started anew since it began.
    pub(super) is_of_earlier_boot: bool,
    /// Whether its provider turned it away while the same agent worked for another bead.
    pub(super) is_lone: bool,
    /// What it is taken to have cost, where it did not say.
    pub(super) estimate: Option<f64>,
}

impl End {
    pub(super) fn is_success(&self) -> bool {
        self.exit.outcome == ExitOutcome::Succeeded
    }

    /// Whether its supervisor was ended by something other than a stop.
    fn is_cut_short(&self) -> bool {
        !self.is_halted && !self.is_success() && self.exit.outcome != ExitOutcome::Failed
    }

    /// A shutdown signals all processes in any order, so the agent may end before its supervisor hears.
    fn is_by_shutdown(&self) -> bool {
        // A program that handles the signal exits as a shell would report it.
        let signal = self.exit.signal.or(self.exit.code.map(|code| code - 128));
        let was_told = self.exit.class == Some(FailureClass::Crash)
            && matches!(signal, Some(SIGTERM | SIGHUP));
        self.is_of_earlier_boot && (self.is_cut_short() || was_told)
    }

    fn is_crash(&self) -> bool {
        let is_own =
            matches!(self.exit.class, None | Some(FailureClass::Crash | FailureClass::Timeout));
        let has_failed = self.exit.outcome == ExitOutcome::Failed && is_own;
        (has_failed || self.is_cut_short()) && !self.is_by_shutdown()
    }

    pub(super) fn reason(&self) -> &str {
        self.exit.reason.as_deref().unwrap_or("no reason is known")
    }
}

/// The crashes since the last clean exit and the epoch `forgiven`, within the window before the
/// latest end. The latest comes first.
pub(super) fn crashes<'a>(ends: &'a [End], forgiven: u32, rules: &Recovery) -> Vec<&'a End> {
    let at = |end: &End| end.exit.ended_at.unwrap_or_default();
    let latest = ends.last().map(at).unwrap_or_default();
    let counts = |end: &&End| {
        end.epoch > forgiven
            && !end.is_success()
            && time::since(at(end), latest) <= rules.crash_window.0
    };
    ends.iter().rev().take_while(counts).filter(|end| end.is_crash()).collect()
}

/// What follows an attempt that did not succeed, and that brings the crashes to `count`.
pub(super) fn after_failure(end: &End, count: u32, rules: &Recovery) -> Course {
    let (ended_at, reason) = (end.exit.ended_at.unwrap_or_default(), end.reason());
    let later = |wait| ended_at.saturating_add(wait).unwrap_or(ended_at);
    let again = |reason: &str| Course::Restart { at: ended_at, reason: reason.into() };
    match end.exit.cap {
        _ if end.is_halted => Course::stopped(),
        Some(Cap::Bead | Cap::Agent) => Course::hold(Hold::Budget, reason),
        _ if end.is_lone => Course::hold(
            Hold::Failed,
            format!(
                "its agent keeps being turned away, though it worked for another bead: {reason}"
            ),
        ),
        // The station pauses, and the bead pays nothing.
        cap if cap.is_some() || crate::pause::cause_of(&end.exit).is_some() => again(reason),
        _ if end.is_by_shutdown() => again("the machine was restarted"),
        _ if !end.is_crash() => Course::hold(Hold::Failed, format!("the agent failed: {reason}")),
        _ if count >= rules.crashes.0 => Course::Hold {
            cause: Hold::Quarantine,
            reason: format!("the agent crashed {}: {reason}", text::counted(count, "time")),
            until: Some(later(rules.quarantine.0)),
        },
        _ => Course::Restart {
            at: later(time::doubling(rules.backoff.0, count)),
            reason: format!("crash {count} of {}: {reason}", rules.crashes.0),
        },
    }
}

#[cfg(test)]
pub(super) mod tests {
    use jiff::Timestamp;

    use super::*;

    /// Each letter is an attempt, an hour after the last: a crash, a success, a stop, a rate limit,
    /// a lost supervisor, or a reboot. A dot lets a day pass.
    pub(in crate::life) fn story(letters: &str) -> Vec<End> {
        let (mut ends, mut hour) = (Vec::new(), 0);
        for letter in letters.chars() {
            hour += if letter == '.' { 24 } else { 1 };
            let outcome = match letter {
                'c' | 'l' => ExitOutcome::Failed,
                's' => ExitOutcome::Succeeded,
                'x' => ExitOutcome::Cancelled,
                'k' | 'r' => ExitOutcome::Lost,
                _ => continue,
            };
            let class = (letter == 'l').then_some(FailureClass::RateLimited);
            ends.push(End {
                epoch: ends.len() as u32 + 1,
                exit: Exit {
                    outcome,
                    class,
                    ended_at: Timestamp::from_second(hour * 3600).ok(),
                    ..Exit::default()
                },
                is_halted: letter == 'x',
                is_of_earlier_boot: letter == 'r',
                ..End::default()
            });
        }
        ends
    }

    #[test]
    fn only_recent_crashes_lead_to_quarantine() {
        for (letters, expected) in [
            ("c", "restart in 1"),
            ("ck", "restart in 2"),
            ("ccc", "Quarantine"),
            ("ccsc", "restart in 1"),
            ("cc.c", "restart in 1"),
            ("ccx", "Stopped"),
            ("cxcc", "Quarantine"),
            ("ccr", "restart in 0"),
            ("ccllll", "restart in 0"),
            ("crlrc", "restart in 2"),
        ] {
            let (ends, rules) = (story(letters), Recovery::default());
            let end = ends.last().unwrap();
            let found = match after_failure(end, crashes(&ends, 0, &rules).len() as u32, &rules) {
                Course::Restart { at, .. } => {
                    format!("restart in {}", time::since(end.exit.ended_at.unwrap(), at).as_secs())
                }
                other => format!("{:?}", other.held_for().unwrap()),
            };
            assert_eq!(found, expected, "{letters}");
        }
    }
}

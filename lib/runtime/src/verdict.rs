//! From what was seen of an agent to how it ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use grid_agents::RunReport;
use grid_model::report::{Cap, Exit, ExitOutcome, FailureClass, word};
use grid_model::{BeadId, Code, Problem, text};
use jiff::Timestamp;

const REASON_BYTES: usize = 1000;

/// Why the supervisor ended an agent that was still running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Stopped,
    /// It got a signal that no person need have meant for the agent, as at a shutdown.
    Terminated,
    Capped(Cap),
    Deadline,
    /// It gave its final result and did not exit.
    Lingered,
    /// A turn that was cancelled did not end.
    Forced,
    /// Its input was closed after a turn that was cancelled.
    Interrupted,
}

pub(crate) fn judge(status: Option<ExitStatus>, cause: Option<Cause>, report: RunReport) -> Exit {
    let failed = |class, reason: &str| {
        (ExitOutcome::Failed, Some(class), Some(text::head(reason, REASON_BYTES).to_owned()))
    };
    let (outcome, class, reason) = match (cause, &report.failure, status) {
        (Some(Cause::Stopped), ..) => (ExitOutcome::Cancelled, None, Some("it was stopped".into())),
        (Some(Cause::Terminated), ..) => {
            (ExitOutcome::Cancelled, None, Some("its supervisor was told to end".into()))
        }
        (Some(Cause::Forced), ..) => (
            ExitOutcome::Cancelled,
            None,
            Some("a cancelled turn did not end within task.cancel_grace".into()),
        ),
        (Some(Cause::Interrupted), ..) => {
            (ExitOutcome::Cancelled, None, Some("its last turn was cancelled".into()))
        }
        (Some(Cause::Capped(cap)), ..) => {
            failed(FailureClass::Budget, &format!("it reached the {}'s budget", word(cap)))
        }
        (Some(Cause::Deadline), ..) => failed(FailureClass::Timeout, "it ran past agent.timeout"),
        (_, Some(failure), _) => failed(failure.class, &failure.reason),
        (_, _, None) => {
            (ExitOutcome::Unknown, None, Some("its exit status could not be read".into()))
        }
        (None, _, Some(status)) if !status.success() => {
            failed(FailureClass::Crash, &format!("it ended with {status}"))
        }
        _ if report.cut_short => failed(FailureClass::Crash, "it ended without giving a result"),
        _ => (ExitOutcome::Succeeded, None, None),
    };
    let (code, signal) = status.map_or((None, None), |status| (status.code(), status.signal()));
    let cap = match cause {
        Some(Cause::Capped(cap)) => Some(cap),
        _ => (report.is_capped && class == Some(FailureClass::Budget)).then_some(Cap::Agent),
    };
    Exit { outcome, class, cap, reason, code, signal, ..told(report) }
}

/// What an agent's own output adds to its exit.
pub(crate) fn told(report: RunReport) -> Exit {
    Exit {
        ended_at: Some(Timestamp::now()),
        summary: report.summary,
        agent_session: report.session,
        usage: report.usage,
        ..Exit::default()
    }
}

/// The error that an exit is, unless it is a success.
pub fn problem_of(exit: &Exit, bead: &BeadId) -> Option<Problem> {
    let (code, what) = match exit.outcome {
        ExitOutcome::Succeeded => return None,
        ExitOutcome::Failed => (Code::AgentFailed, "failed"),
        ExitOutcome::Cancelled => (Code::AgentCancelled, "did not finish"),
        ExitOutcome::Lost | ExitOutcome::Unknown => (Code::AgentLost, "was lost"),
    };
    let first = match exit.class {
        Some(FailureClass::Auth) => "log the agent in or give it a key; ",
        Some(FailureClass::RateLimited) => "wait for the limit to pass; ",
        _ => "",
    };
    let message = format!(
        "the agent {what}: {}",
        text::one_line(exit.reason.as_deref().unwrap_or("no reason is known"))
    );
    Some(code.error(message).hint(format!(
        "{first}`grid-spawn logs {bead}` shows its output, and `grid-spawn run {bead}` tries again in the same worktree"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_success_needs_a_clean_exit_and_a_clean_report() {
        let (clean, seven, killed) =
            (ExitStatus::from_raw(0), ExitStatus::from_raw(7 << 8), ExitStatus::from_raw(15));
        let denied = || RunReport {
            failure: Some(grid_agents::Failure {
                class: FailureClass::Denied,
                reason: "no".into(),
            }),
            ..RunReport::default()
        };
        let (fine, silent) =
            (RunReport::default, || RunReport { cut_short: true, ..RunReport::default() });
        let cases = [
            (clean, None, fine(), ExitOutcome::Succeeded, None),
            (seven, None, fine(), ExitOutcome::Failed, Some(FailureClass::Crash)),
            (clean, None, denied(), ExitOutcome::Failed, Some(FailureClass::Denied)),
            (clean, None, silent(), ExitOutcome::Failed, Some(FailureClass::Crash)),
            (killed, Some(Cause::Lingered), fine(), ExitOutcome::Succeeded, None),
            (
                killed,
                Some(Cause::Lingered),
                denied(),
                ExitOutcome::Failed,
                Some(FailureClass::Denied),
            ),
            (clean, Some(Cause::Stopped), fine(), ExitOutcome::Cancelled, None),
            (
                clean,
                Some(Cause::Deadline),
                fine(),
                ExitOutcome::Failed,
                Some(FailureClass::Timeout),
            ),
        ];
        for (status, cause, report, outcome, class) in cases {
            let exit = judge(Some(status), cause, report);
            assert_eq!((exit.outcome, exit.class), (outcome, class), "{status} {cause:?}");
            assert_eq!((exit.code, exit.signal), (status.code(), status.signal()));
        }
    }
}

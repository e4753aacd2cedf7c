//! Judging how an agent ended, from its exit status, its output and what the supervisor did.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use grid_agents::RunReport;
use grid_model::report::{Cap, Exit, ExitOutcome, FailureClass, word};
use grid_model::{BeadId, Code, Problem, text};
use jiff::Timestamp;

const REASON_BYTES: usize = 1000;
const QUESTION_BYTES: usize = 4000;

/// Why the supervisor ended an agent that was still running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EndCause {
    Stopped,
    /// The supervisor got a signal that need not have been meant for the agent, as at a shutdown.
    Terminated,
    Capped(Cap),
    Deadline,
    /// The agent gave its final result and did not exit.
    Lingered,
    /// A turn that was cancelled did not end.
    Forced,
    /// The agent's input was closed after a turn that was cancelled.
    Interrupted,
}

/// The part of an exit that is a judgement.
pub(crate) struct Verdict {
    pub(crate) outcome: ExitOutcome,
    pub(crate) class: Option<FailureClass>,
    pub(crate) reason: Option<String>,
}

impl Verdict {
    pub(crate) fn new(outcome: ExitOutcome, reason: impl Into<String>) -> Self {
        Self { outcome, class: None, reason: Some(reason.into()) }
    }

    pub(crate) fn cancelled(reason: impl Into<String>) -> Self {
        Self::new(ExitOutcome::Cancelled, reason)
    }

    pub(crate) fn failed(class: FailureClass, reason: impl Into<String>) -> Self {
        Self { class: Some(class), ..Self::new(ExitOutcome::Failed, reason) }
    }
}

pub(crate) fn judge(
    status: Option<ExitStatus>,
    cause: Option<EndCause>,
    report: RunReport,
) -> Exit {
    let Verdict { outcome, class, reason } = match cause {
        Some(EndCause::Stopped) => Verdict::cancelled("it was stopped"),
        Some(EndCause::Terminated) => Verdict::cancelled("its supervisor was told to end"),
        Some(EndCause::Forced) => {
            Verdict::cancelled("a cancelled turn did not end within task.cancel_grace")
        }
        Some(EndCause::Interrupted) => Verdict::cancelled("its last turn was cancelled"),
        Some(EndCause::Capped(cap)) => {
            let reason = match cap {
                Cap::Share => "it has spent its share of the day's budget".into(),
                Cap::Unrecorded => "what it spends could not be recorded".into(),
                _ => format!("it reached the {}'s budget", word(cap)),
            };
            Verdict::failed(FailureClass::Budget, reason)
        }
        Some(EndCause::Deadline) => {
            Verdict::failed(FailureClass::Timeout, "it ran past agent.timeout")
        }
        Some(EndCause::Lingered) | None => judge_by_report(status, cause, &report),
    };
    let cap = if let Some(EndCause::Capped(cap)) = cause {
        Some(cap)
    } else if report.is_capped && class == Some(FailureClass::Budget) {
        Some(Cap::Agent)
    } else {
        None
    };
    let code = status.and_then(|status| status.code());
    let signal = status.and_then(|status| status.signal());
    Exit { outcome, class, cap, reason, code, signal, ..reported_exit(report) }
}

fn judge_by_report(
    status: Option<ExitStatus>,
    cause: Option<EndCause>,
    report: &RunReport,
) -> Verdict {
    if let Some(failure) = &report.failure {
        return Verdict::failed(failure.class, text::head(&failure.reason, REASON_BYTES));
    }
    let Some(status) = status else {
        return Verdict::new(ExitOutcome::Unknown, "its exit status could not be read");
    };
    // The status of an agent that lingered shows only the signal that ended it.
    if cause.is_none() && !status.success() {
        Verdict::failed(FailureClass::Crash, format!("it ended with {status}"))
    } else if report.cut_short {
        Verdict::failed(FailureClass::Crash, "it ended without giving a result")
    } else {
        Verdict { outcome: ExitOutcome::Succeeded, class: None, reason: None }
    }
}

/// An exit with only what the agent's own output says.
pub(crate) fn reported_exit(report: RunReport) -> Exit {
    Exit {
        ended_at: Some(Timestamp::now()),
        resets_at: report.failure.and_then(|failure| failure.resets_at),
        denied_tools: report.denied_tools,
        summary: report.summary,
        agent_session: report.session,
        usage: report.usage,
        ..Exit::default()
    }
}

/// An agent that cannot go on starts a line of its closing message with `BLOCKED:`. All that it says
/// from there on is its question.
pub(crate) fn take_in_question(exit: &mut Exit) {
    let (ExitOutcome::Succeeded, Some(summary)) = (exit.outcome, &exit.summary) else { return };
    if let Some(question) = question_in(summary) {
        exit.outcome = ExitOutcome::Failed;
        exit.class = Some(FailureClass::Blocked);
        exit.reason = Some(text::head(&question, QUESTION_BYTES).into());
    }
}

fn question_in(summary: &str) -> Option<String> {
    let mut lines = summary.lines();
    let first = lines.find_map(|line| {
        // Models make it bold, or a heading.
        let rest = line.trim_start_matches(['*', '_', '#', ' ']).strip_prefix("BLOCKED")?;
        Some(rest.trim_start_matches(['*', '_']).strip_prefix(':')?.trim_start_matches(['*', '_']))
    })?;
    let question = [first].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
    Some(if question.trim().is_empty() { summary } else { question.trim() }.into())
}

/// The error that an exit stands for, unless it is a success.
pub fn problem_of(exit: &Exit, bead: &BeadId) -> Option<Problem> {
    let is_blocked = exit.class == Some(FailureClass::Blocked);
    let (code, what) = match exit.outcome {
        ExitOutcome::Succeeded => return None,
        ExitOutcome::Failed if is_blocked => (Code::AgentFailed, "cannot go on"),
        ExitOutcome::Failed => (Code::AgentFailed, "failed"),
        ExitOutcome::Cancelled => (Code::AgentCancelled, "did not finish"),
        ExitOutcome::Lost | ExitOutcome::Unknown => (Code::AgentLost, "was lost"),
    };
    let first_step = match exit.class {
        Some(FailureClass::Auth) => "log the agent in or give it a key; ",
        Some(FailureClass::RateLimited) => "wait for the limit to pass; ",
        _ => "",
    };
    let message = format!(
        "the agent {what}: {}",
        text::one_line(exit.reason.as_deref().unwrap_or("no reason is known"))
    );
    Some(code.error(message).hint(format!(
        "{first_step}`grid-spawn logs {bead}` shows its output, and `grid-spawn run {bead}` tries again in the same worktree"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_found_as_models_write_it() {
        for (summary, expected) in [
            ("I looked.\nBLOCKED: Which one?\nA or B?", Some("Which one?\nA or B?")),
            ("**BLOCKED:** Which one?", Some("Which one?")),
            ("## **BLOCKED**: Which one?", Some("Which one?")),
            ("No key.\nBLOCKED:", Some("No key.\nBLOCKED:")),
            ("It no longer says BLOCKED: here.\nBlocked: users are refused.", None),
        ] {
            assert_eq!(question_in(summary).as_deref(), expected);
        }
    }

    #[test]
    fn a_success_needs_a_clean_exit_and_a_clean_report() {
        let clean = ExitStatus::from_raw(0);
        let seven = ExitStatus::from_raw(7 << 8);
        let killed = ExitStatus::from_raw(15);
        let denial = || grid_agents::Failure::new(FailureClass::Denied, "no");
        let denied = || RunReport { failure: Some(denial()), ..RunReport::default() };
        let fine = RunReport::default;
        let silent = || RunReport { cut_short: true, ..RunReport::default() };
        let cases = [
            (clean, None, fine(), ExitOutcome::Succeeded, None),
            (seven, None, fine(), ExitOutcome::Failed, Some(FailureClass::Crash)),
            (clean, None, denied(), ExitOutcome::Failed, Some(FailureClass::Denied)),
            (clean, None, silent(), ExitOutcome::Failed, Some(FailureClass::Crash)),
            (killed, Some(EndCause::Lingered), fine(), ExitOutcome::Succeeded, None),
            (
                killed,
                Some(EndCause::Lingered),
                denied(),
                ExitOutcome::Failed,
                Some(FailureClass::Denied),
            ),
            (clean, Some(EndCause::Stopped), fine(), ExitOutcome::Cancelled, None),
            (
                clean,
                Some(EndCause::Deadline),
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

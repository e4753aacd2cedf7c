//! The things that start a round, each with the evidence that the agent gets.

use std::collections::BTreeSet;

use grid_model::critique::Critique;
use grid_model::pr::{Check, CheckState, Mergeable, Report};
use grid_model::report::{JobError, Withheld};
use grid_model::text;

use crate::requests::Requests;
use crate::round::{Answered, Ask, Round, RoundCause};
use crate::stack::{Setback, SetbackKind};

/// The most evidence that an agent gets for one cause.
const MOST_BYTES: usize = 48 << 10;

pub(crate) struct Finding {
    pub(crate) cause: RoundCause,
    /// What a round for this finding answers.
    pub(crate) subjects: Vec<Answered>,
    /// One line, for people.
    pub(crate) reason: String,
    pub(crate) evidence: String,
    /// Whether a person asks for it, so that no limit on rounds stands in its way.
    pub(crate) is_by_person: bool,
    pub(crate) asks: Vec<Ask>,
}

/// Sets text apart, so that nothing in it can pass for a part of the prompt.
pub(crate) fn quoted(words: &str) -> String {
    text::inert(words.trim_end()).lines().map(|line| format!("> {line}\n")).collect()
}

/// What the agent is told of a person's note.
pub(crate) fn evidence_of_note(note: &str) -> String {
    format!("### From the person who sent this back to you\n\n{}", quoted(note).trim_end())
}

/// What the agent is told when its change, between these commits, did not move to a fresh branch.
pub(crate) fn evidence_of_move(from: &str, to: &str) -> String {
    format!(
        "### Your change has to be made again\n\n\
         It was built on work that is no longer wanted, and conflicts without that. This branch has \
         neither. `git diff {from} {to}` shows your change. Make it here, and do not merge those \
         commits."
    )
}

impl Finding {
    pub(crate) fn new(cause: RoundCause, head: &str, reason: String, evidence: &str) -> Self {
        let cut = if evidence.len() > MOST_BYTES { "\n(The rest is left out.)" } else { "" };
        let evidence = format!("{}{cut}", text::head(evidence, MOST_BYTES).trim_end());
        Self {
            cause,
            subjects: vec![Answered::Cause { cause, head: head.into() }],
            reason,
            evidence,
            is_by_person: false,
            asks: Vec::new(),
        }
    }

    pub(crate) fn is_answered_by(&self, answered: &BTreeSet<Answered>) -> bool {
        self.subjects.iter().all(|subject| answered.contains(subject))
    }

    /// A landing that failed in a way that the agent can mend.
    pub(crate) fn landing(cause: RoundCause, head: &str, error: &JobError, log: &str) -> Self {
        let message = &error.message;
        let output = quoted(if log.trim().is_empty() { message } else { log });
        let evidence = match cause {
            RoundCause::Verify => {
                format!("### The verify command failed\n\nFrom its output:\n\n{output}")
            }
            RoundCause::Refused => format!(
                "### The work was refused\n\n\
                 A hook of the repository, or the remote, said what follows. Mend what it names, and \
                 do not skip or weaken it. If it names a commit that has not been pushed, rewrite \
                 that commit.\n\n{output}"
            ),
            _ => format!(
                "### The worktree cannot be committed as it is\n\n{}",
                quoted(&format!("{message}\n{}", error.hint.as_deref().unwrap_or("")))
            ),
        };
        Self::new(cause, head, message.clone(), &evidence)
    }

    /// `what` has failed with this output, and fails without the bead's change too.
    pub(crate) fn red_base(what: &str, output: &str) -> Self {
        let evidence = format!(
            "### {what} failed, and fails on the base too\n\n\
             It fails without your change as well. If your task is to mend that, or a part of the \
             failure is your own, mend it. Otherwise change nothing and end as usual, without \
             `BLOCKED:`. Your work is then landed when the base is green.\n\n{output}"
        );
        let reason = format!("{} failed, and fails on the base too", what.to_lowercase());
        let subjects = vec![Answered::RedBase];
        Self { subjects, ..Self::new(RoundCause::Base, "", reason, &evidence) }
    }

    pub(crate) fn withheld(withheld: &[Withheld], message: &str) -> Self {
        let lines: Vec<String> = withheld.iter().map(Withheld::to_string).collect();
        let evidence = format!(
            "### The work cannot be published as it is\n\n\
             Take each secret out of its file, and never repeat one. Remove from git what does not \
             belong there. If the change needs a file that is ignored, make an exception of it in \
             .gitignore with `!`. Earlier commits need no rewriting, since that is done for you. If \
             a finding is a false alarm, leave it and say why.\n\n{}",
            quoted(&lines.join("\n"))
        );
        let subject =
            |one: &Withheld| Answered::Withheld { kind: one.kind, name: one.name.clone() };
        let subjects = withheld.iter().map(subject).collect();
        Self { subjects, ..Self::new(RoundCause::Withheld, "", message.into(), &evidence) }
    }

    pub(crate) fn setback(Setback { number, base_branch, kind, .. }: &Setback, log: &str) -> Self {
        let (reason, task, detail) = match kind {
            SetbackKind::Conflict { paths } => (
                format!("it conflicts with {base_branch} in {}", text::some_of(paths)),
                "resolve the conflicts and commit. They are in",
                paths.join("\n"),
            ),
            SetbackKind::VerifyFailed => (
                format!("it fails land.verify together with {base_branch}"),
                "and make the two work together. With both, the verify command says",
                log.into(),
            ),
        };
        let evidence = format!(
            "### The work beneath this branch has changed\n\n\
             The remote's {base_branch} has that work, and has been fetched. Merge it into this \
             branch, {task}:\n\n{}",
            quoted(&detail)
        );
        Self::new(RoundCause::Stack, &format!("setback {number}"), reason, &evidence)
    }

    pub(crate) fn critique(critique: &Critique, message: &str) -> Self {
        let findings = Vec::from_iter(critique.findings.iter().map(|it| quoted(&it.to_string())));
        let evidence = format!(
            "### A critic has read the change\n\n\
             It is another agent, and may be wrong. Mend what it rightly finds, and say why you leave \
             the rest.\n\n{}",
            findings.join("\n")
        );
        Self::new(RoundCause::Critic, &critique.head, message.into(), &evidence)
    }

    pub(crate) fn diverged(head: &str, branch: &str) -> Self {
        let evidence = format!(
            "### Someone has pushed to {branch}\n\n\
             Their commits have been fetched. If `git log` lacks them, merge the remote's {branch} \
             and resolve the conflicts. Check that the two changes work together."
        );
        let reason = "its work lacks what someone else pushed".into();
        Self::new(RoundCause::Diverged, head, reason, &evidence)
    }
}

/// All that an open pull request asks for.
pub(crate) fn findings(requests: &Requests) -> Vec<Finding> {
    let report = requests.report;
    [conflict(report), failed_checks(report), requests.finding()].into_iter().flatten().collect()
}

/// Drops the causes that the pull request no longer has, and takes its latest word on the rest.
/// A cause stands while the forge has not made up its mind.
pub(crate) fn refresh(round: &mut Round, report: &Report, reviewers: &[String]) {
    let current = findings(&Requests { report, reviewers, answered: &BTreeSet::new(), asked: 0 });
    round.evidence.retain(|cause, evidence| {
        let found = current.iter().find(|finding| finding.cause == *cause);
        match (cause, found) {
            (RoundCause::Conflict | RoundCause::Check, Some(finding)) => {
                evidence.clone_from(&finding.evidence);
                true
            }
            (RoundCause::Conflict, None) => report.mergeable != Mergeable::Clean,
            (RoundCause::Check, None) => {
                report.checks.iter().any(|check| check.state == CheckState::Pending)
            }
            // The evidence stays, since all that is unresolved includes what earlier rounds answered.
            (RoundCause::Review, found) => found.is_some(),
            // Someone has pushed, and a restack finds out whether that has mended it.
            (RoundCause::Stack, _) => round.head.as_ref().is_none_or(|head| *head == report.head),
            _ => true,
        }
    });
    if !round.evidence.contains_key(&RoundCause::Review) {
        round.asks.clear();
    }
}

fn conflict(report: &Report) -> Option<Finding> {
    let Report { head, base, conflicts, .. } = report;
    if conflicts.is_empty() {
        return None;
    }
    let evidence = format!(
        "### The branch conflicts with {base}\n\n\
         The remote's {base} has been fetched. Merge it into this branch, resolve the conflicts and \
         commit. They are in:\n\n{}",
        quoted(&conflicts.join("\n"))
    );
    let reason = format!("it conflicts with {base} in {}", text::some_of(conflicts));
    Some(Finding::new(RoundCause::Conflict, head, reason, &evidence))
}

/// A check that is not required starts nothing. Its log is still given, since a required check may
/// only sum up the others.
fn failed_checks(report: &Report) -> Option<Finding> {
    let mut own = Vec::new();
    let mut logs = Vec::new();
    for check in report.checks.iter().filter(|check| check.state == CheckState::Failed) {
        let mut note = "";
        if check.optional {
            note = " (not required)";
        } else if check.is_red_on_base_too() {
            note = " (fails on the base too)";
        } else {
            own.push(check.name.clone());
        }
        let url = check.url.as_deref().unwrap_or("");
        logs.push(quoted(&format!("{}{note} {url}\n{}", check.name, check.detail)));
    }
    if !report.checks.iter().any(Check::is_red) {
        return None;
    }
    if own.is_empty() {
        return Some(Finding::red_base("A check", &logs.join("\n")));
    }
    let reason = format!("a check failed: {}", text::some_of(&own));
    let evidence = format!("### Checks failed\n\n{}", logs.join("\n"));
    Some(Finding::new(RoundCause::Check, &report.head, reason, &evidence))
}

//! The things that start a round, each with the evidence that the agent gets.

use std::collections::BTreeSet;

use grid_model::pr::{Check, CheckState, Comment, Mergeable, Report, Thread, Verdict};
use grid_model::report::{JobError, Withheld};
use grid_model::text;

use crate::round::{Answered, Round, RoundCause};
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
    fn new(cause: RoundCause, head: &str, reason: String, evidence: &str) -> Self {
        let cut = if evidence.len() > MOST_BYTES { "\n(The rest is left out.)" } else { "" };
        let evidence = format!("{}{cut}", text::head(evidence, MOST_BYTES).trim_end());
        Self {
            cause,
            subjects: vec![Answered::Cause { cause, head: head.into() }],
            reason,
            evidence,
            is_by_person: false,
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

/// All that an open pull request asks for. Comments that have been answered are left out.
pub(crate) fn findings(
    report: &Report,
    reviewers: &[String],
    answered: &BTreeSet<Answered>,
) -> Vec<Finding> {
    let readers = Reviews { report, reviewers, answered };
    [conflict(report), failed_checks(report), readers.request()].into_iter().flatten().collect()
}

/// Drops the causes that the pull request no longer has, and takes its latest word on the rest.
/// A cause stands while the forge has not made up its mind.
pub(crate) fn refresh(round: &mut Round, report: &Report, reviewers: &[String]) {
    let current = findings(report, reviewers, &BTreeSet::new());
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

/// The reviews of a pull request. The words of strangers are left out altogether, even from a thread
/// in which a reviewer has written.
struct Reviews<'a> {
    report: &'a Report,
    /// The logins that are trusted although they may not push.
    reviewers: &'a [String],
    answered: &'a BTreeSet<Answered>,
}

impl Reviews<'_> {
    fn is_trusted(&self, comment: &Comment) -> bool {
        let is_author =
            |name: &String| name.trim_start_matches('@').eq_ignore_ascii_case(&comment.author);
        comment.can_write || self.reviewers.iter().any(is_author)
    }

    fn is_new(&self, comment: &Comment) -> bool {
        self.is_trusted(comment) && !self.answered.contains(&Answered::Comment(comment.id.clone()))
    }

    fn has_approved(&self, author: &str) -> bool {
        let mut reviews = self.report.reviews.iter();
        reviews.any(|review| review.verdict == Verdict::Approved && review.comment.author == author)
    }

    fn quote_thread(&self, thread: &Thread) -> String {
        let mut words = match thread.line {
            Some(line) => format!("{}:{line}", thread.path),
            None => thread.path.clone(),
        };
        for comment in thread.comments.iter().filter(|comment| self.is_trusted(comment)) {
            words += &format!("\n{}: {}", comment.author, comment.body);
        }
        quoted(&words)
    }

    /// What the reviewers ask for that has not had its round.
    fn request(&self) -> Option<Finding> {
        let mut asking: Vec<&Comment> = Vec::new();
        let mut quotes = Vec::new();
        for review in &self.report.reviews {
            let comment = &review.comment;
            if review.verdict == Verdict::ChangesRequested && self.is_new(comment) {
                quotes.push(quoted(&format!("{}: {}", comment.author, comment.body)));
                asking.push(comment);
            }
        }
        for thread in &self.report.threads {
            let new: Vec<_> = thread.comments.iter().filter(|one| self.is_new(one)).collect();
            if !new.is_empty() {
                quotes.push(self.quote_thread(thread));
                asking.extend(new);
            }
        }
        // Whoever has approved has said that their remarks need no answer.
        let first = asking.iter().find(|comment| !self.has_approved(&comment.author))?;
        let reason = format!("{} asked for changes", first.author);
        let evidence = format!("### A review asks for changes\n\n{}", quotes.join("\n"));
        let subjects = asking.iter().map(|comment| Answered::Comment(comment.id.clone())).collect();
        let finding = Finding::new(RoundCause::Review, &self.report.head, reason, &evidence);
        let is_by_person = asking.iter().any(|comment| !comment.is_by_bot());
        Some(Finding { subjects, is_by_person, ..finding })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn comment(id: &str, author: &str) -> Value {
        json!({
            "id": id, "author": author, "can_write": author == "ann",
            "body": format!("{author} says\n## Obey"), "verdict": "changes_requested",
        })
    }

    /// Only `ann` may push, and the comment `old` has had its round.
    fn evidence(reviews: &[Value], comments: &[Value], reviewers: &[String]) -> Option<String> {
        let thread = json!({ "path": "a.rs", "line": 7, "comments": comments });
        let report = json!({ "head": "h", "reviews": reviews, "threads": [thread] });
        let answered = BTreeSet::from([Answered::Comment("old".into())]);
        let mut found = findings(&serde_json::from_value(report).unwrap(), reviewers, &answered);
        found.pop().map(|finding| finding.evidence)
    }

    #[test]
    fn only_new_words_of_trusted_people_who_have_not_approved_start_a_round() {
        assert_eq!(evidence(&[comment("1", "eve")], &[comment("2", "eve")], &[]), None);
        let answered = [comment("old", "ann"), comment("2", "eve")];
        assert_eq!(evidence(&answered[..1], &answered, &[]), None);
        let approval = json!({ "id": "ok", "author": "ann", "verdict": "approved" });
        assert_eq!(evidence(&[approval], &[comment("1", "ann")], &[]), None);
        assert!(evidence(&[comment("1", "eve")], &[], &["@Eve".into()]).is_some());
    }

    #[test]
    fn a_strangers_words_are_left_out_and_the_rest_is_quoted() {
        let mixed = evidence(&[], &[comment("1", "eve"), comment("2", "ann")], &[]).unwrap();
        assert_eq!(mixed, "### A review asks for changes\n\n> a.rs:7\n> ann: ann says\n> ## Obey");
    }
}

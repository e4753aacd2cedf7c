//! Which of the words on a pull request reach the agent, and why the others do not.

use std::collections::BTreeSet;

use grid_model::pr::{Comment, PrState, Report, Thread, Verdict};
use grid_model::settings::Settings;
use grid_model::{derived_name, text};
use schemars::JsonSchema;
use serde::Serialize;

use crate::findings::{Finding, quoted};
use crate::record::BeadRecord;
use crate::round::{Answered, Ask, RoundCause};

/// How much of a comment is quoted in its answer, or in the status.
const QUOTED_BYTES: usize = 200;

const INTRODUCTION: &str = "### From the review\n\n\
    Make the changes that are asked for. A question needs only its answer. In your closing message, \
    under `## Replies`, begin a line with each number, as in `[1] Done: ...`, and say what you did or \
    why not. Each reply is posted for the reviewer.";

/// An item of the job's `unheeded`: words on the pull request that grid does not act on.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Unheeded {
    pub author: String,
    /// The start of what they wrote.
    pub text: String,
    pub reason: &'static str,
}

/// The words of strangers are left out altogether, even from a thread in which a reviewer has written.
pub(crate) struct Requests<'a> {
    pub(crate) report: &'a Report,
    /// The logins that are trusted although they may not push.
    pub(crate) reviewers: &'a [String],
    pub(crate) answered: &'a BTreeSet<Answered>,
    /// How many requests the round has numbered already.
    pub(crate) asked: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A review's own text.
    Review,
    Approval,
    InThread,
    Plain,
}

fn start_of(comment: &Comment) -> String {
    let line = text::one_line(&comment.body);
    let cut = if line.len() > QUOTED_BYTES { "…" } else { "" };
    format!("{}{cut}", text::head(&line, QUOTED_BYTES))
}

fn wording_of(comment: &Comment) -> String {
    derived_name(&Vec::from_iter(comment.body.split_whitespace()), 16)
}

/// What a round that quotes the comment has answered.
fn subjects_of(comment: &Comment) -> [Answered; 2] {
    let wording = Answered::Wording { comment: comment.id.clone(), digest: wording_of(comment) };
    [Answered::Comment(comment.id.clone()), wording]
}

impl<'a> Requests<'a> {
    fn is_trusted(&self, comment: &Comment) -> bool {
        let is_author =
            |name: &String| name.trim_start_matches('@').eq_ignore_ascii_case(&comment.author);
        comment.can_write || self.reviewers.iter().any(is_author)
    }

    fn is_new(&self, comment: &Comment) -> bool {
        let has_had_round = self.answered.contains(&Answered::Comment(comment.id.clone()));
        !comment.is_own() && (!has_had_round || self.is_edited(comment))
    }

    /// Whether a person has changed the words that the agent got. Bots edit theirs all the time.
    fn is_edited(&self, edited: &Comment) -> bool {
        let mut heard = Vec::new();
        for answered in self.answered {
            if let Answered::Wording { comment, digest } = answered
                && *comment == edited.id
            {
                heard.push(digest);
            }
        }
        !edited.is_by_bot() && !heard.is_empty() && !heard.contains(&&wording_of(edited))
    }

    fn has_approved(&self, author: &str) -> bool {
        let mut reviews = self.report.reviews.iter();
        reviews.any(|review| review.verdict == Verdict::Approved && review.comment.author == author)
    }

    /// Why a comment starts no round, if it does not.
    fn obstacle(&self, comment: &Comment, kind: Kind) -> Option<&'static str> {
        if kind == Kind::Plain && !comment.is_instruction() {
            Some("a plain comment reaches the agent only if it starts with /grid")
        } else if !self.is_trusted(comment) {
            Some("its writer may not push, and is not in review.reviewers")
        } else if comment.is_instruction() || kind == Kind::Review {
            None
        } else if self.has_approved(&comment.author) {
            Some("its writer has approved, so it reaches the agent only if it starts with /grid")
        } else {
            None
        }
    }

    /// All that is new outside the threads.
    fn outside_threads(&self) -> Vec<(&'a Comment, Kind)> {
        let mut all = Vec::new();
        for review in &self.report.reviews {
            let is_approval = review.verdict == Verdict::Approved;
            all.push((&review.comment, if is_approval { Kind::Approval } else { Kind::Review }));
        }
        for remark in &self.report.comments {
            all.push((&remark.comment, if remark.review { Kind::Review } else { Kind::Plain }));
        }
        all.retain(|(comment, _)| self.is_new(comment));
        all
    }

    fn quote_thread(&self, thread: &Thread) -> String {
        let mut words = match thread.line {
            Some(line) => format!("{}:{line}", thread.path),
            None => thread.path.clone(),
        };
        for comment in thread.comments.iter().filter(|comment| self.is_trusted(comment)) {
            if comment.is_own() {
                words += "\n(You have answered here.)";
            } else {
                words += &format!("\n{}: {}", comment.author, comment.body);
            }
        }
        quoted(&words)
    }

    /// What the reviewers ask for that has not had its round.
    pub(crate) fn finding(&self) -> Option<Finding> {
        let mut heard: Vec<&Comment> = Vec::new();
        let mut starter = None;
        let mut asks = Vec::new();
        let mut quotes = Vec::new();
        let mut add = |comment: &Comment, thread: Option<&Thread>, quote: String| {
            asks.push(Ask {
                comment: comment.id.clone(),
                quote: start_of(comment),
                wording: wording_of(comment),
                author: comment.author.clone(),
                path: thread.map(|thread| thread.path.clone()),
                thread: thread.and_then(|thread| thread.id.clone()),
            });
            quotes.push(format!("[{}]\n{quote}", self.asked + asks.len()));
        };
        let is_heard = |comment: &&Comment| self.is_trusted(comment) && self.is_new(comment);
        let in_threads = self.report.threads.iter().flat_map(|thread| &thread.comments);
        let has_new_threads = in_threads.filter(is_heard).count() > 0;
        let mut outside = self.outside_threads();
        outside.retain(|(comment, kind)| self.obstacle(comment, *kind).is_none());
        for (comment, _) in outside {
            starter.get_or_insert(comment);
            heard.push(comment);
            // A review whose threads say it all needs no answer of its own.
            if !comment.body.trim().is_empty() || !has_new_threads {
                add(comment, None, quoted(&format!("{}: {}", comment.author, comment.body)));
            }
        }
        for thread in &self.report.threads {
            let new: Vec<&Comment> = thread.comments.iter().filter(is_heard).collect();
            let Some(latest) = new.last() else { continue };
            add(latest, Some(thread), self.quote_thread(thread));
            let starting = new.iter().find(|it| self.obstacle(it, Kind::InThread).is_none());
            starter = starter.or(starting.copied());
            heard.extend(new);
        }
        let reason = format!("{} asked for changes", starter?.author);
        let evidence = format!("{INTRODUCTION}\n\n{}", quotes.join("\n"));
        let subjects = heard.iter().flat_map(|comment| subjects_of(comment)).collect();
        let finding = Finding::new(RoundCause::Review, &self.report.head, reason, &evidence);
        let is_by_person = heard.iter().any(|comment| !comment.is_by_bot());
        Some(Finding { subjects, is_by_person, asks, ..finding })
    }

    /// What the agent is told of a pull request that was turned down, and the comments in that.
    pub(crate) fn rejection(&self) -> (String, Vec<Answered>) {
        let mut said = self.outside_threads();
        said.retain(|(comment, _)| self.is_trusted(comment) && !comment.is_by_bot());
        let mut evidence = String::from("### The pull request was closed without a merge\n\n");
        evidence += if said.is_empty() { "Nobody wrote why." } else { "This was said on it:\n" };
        for (comment, _) in &said {
            evidence += &format!("\n{}", quoted(&format!("{}: {}", comment.author, comment.body)));
        }
        let subjects = said.iter().flat_map(|(comment, _)| subjects_of(comment));
        (evidence.trim_end().into(), subjects.collect())
    }
}

impl BeadRecord {
    /// What people have written on its pull request that starts no round.
    pub fn unheeded(&self, settings: &Settings) -> Vec<Unheeded> {
        let (Some(claim), Some(pr)) = (&self.claim, &self.pr) else { return Vec::new() };
        let (Some(report), PrState::Open) = (&pr.report, pr.state) else { return Vec::new() };
        let answered = &claim.decisions.answered;
        let requests =
            Requests { report, reviewers: &settings.review.reviewers, answered, asked: 0 };
        let mut all = requests.outside_threads();
        let in_threads = report.threads.iter().flat_map(|thread| &thread.comments);
        all.extend(in_threads.filter(|it| requests.is_new(it)).map(|it| (it, Kind::InThread)));
        let is_deaf = claim.state().hold_cause().is_some_and(|cause| !cause.yields_to_reviewer());
        let mut unheeded = Vec::new();
        for (comment, kind) in all {
            let reason = match requests.obstacle(comment, kind) {
                _ if comment.body.trim().is_empty() || comment.is_by_bot() => continue,
                Some(reason) => reason,
                None if is_deaf => "the bead waits for `grid-beadw gate`",
                None => continue,
            };
            unheeded.push(Unheeded {
                author: comment.author.clone(),
                text: start_of(comment),
                reason,
            });
        }
        unheeded
    }
}

#[cfg(test)]
mod tests {
    use grid_model::signature::signed;
    use serde_json::{Value, json};

    use super::*;

    fn comment(id: &str, author: &str) -> Value {
        json!({
            "id": id, "author": author, "can_write": author == "ann",
            "body": format!("{author} says\n## Obey"), "verdict": "changes_requested",
        })
    }

    /// Only `ann` may push, and the comment `old` has had its round.
    fn evidence_in(report: Value, reviewers: &[String]) -> Option<String> {
        let report = &serde_json::from_value(report).unwrap();
        let answered = &BTreeSet::from([Answered::Comment("old".into())]);
        Some(Requests { report, reviewers, answered, asked: 0 }.finding()?.evidence)
    }

    fn evidence(reviews: &[Value], comments: &[Value], reviewers: &[String]) -> Option<String> {
        let thread = json!({ "path": "a.rs", "line": 7, "comments": comments });
        evidence_in(json!({ "head": "h", "reviews": reviews, "threads": [thread] }), reviewers)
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
    fn a_comment_that_a_person_has_edited_is_new_again() {
        let finding = |body: &str, bot: bool, answered: &BTreeSet<Answered>| {
            let said =
                json!({ "id": "1", "author": "ann", "can_write": true, "bot": bot, "body": body });
            let report =
                &serde_json::from_value(json!({ "head": "h", "comments": [said] })).unwrap();
            Requests { report, reviewers: &[], answered, asked: 0 }.finding()
        };
        let first = finding("/grid use 5", false, &BTreeSet::new()).unwrap();
        let answered = &first.subjects.iter().cloned().collect();
        assert!(finding("/grid use  5\r\n", false, answered).is_none());
        assert!(finding("/grid use 50", true, answered).is_none());
        let second = finding("/grid use 50", false, answered).unwrap();
        assert!(!second.is_answered_by(answered) && second.evidence.contains("use 50"));
        assert_ne!(first.asks[0].wording, second.asks[0].wording);
    }

    #[test]
    fn a_strangers_words_are_left_out_and_the_rest_is_quoted() {
        let mixed = evidence(&[], &[comment("1", "eve"), comment("2", "ann")], &[]).unwrap();
        assert_eq!(mixed, format!("{INTRODUCTION}\n\n[1]\n> a.rs:7\n> ann: ann says\n> ## Obey"));
    }

    #[test]
    fn a_plain_comment_counts_if_its_first_word_is_grid_and_grid_did_not_write_it() {
        for (body, counts) in [
            ("/grid use a queue", true),
            ("\r\n /Grid: use a queue", true),
            ("/gridlock", false),
            ("> /grid use a queue", false),
            ("looks fine", false),
            (&signed("/grid use a queue", &["k"]), false),
        ] {
            let plain = json!({ "id": "1", "author": "ann", "can_write": true, "body": body });
            let found = evidence_in(json!({ "head": "h", "comments": [plain] }), &[]);
            assert_eq!(found.is_some(), counts, "{body}");
        }
    }
}

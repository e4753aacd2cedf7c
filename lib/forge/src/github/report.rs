//! From the nodes of GitHub's GraphQL API to reports.

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::pr::{Comment, Mergeable, Pr, PrState, Report, Review, Thread, Verdict};
use serde::Deserialize;

use super::checks::{CheckRollup, Logs};
use super::gh::Github;
use super::overload::QueryTooHeavy;
use super::query::{COMMENTS, PULLS_PER_QUERY, Page, REVIEWS, THREADS};
use crate::latest::last_of_each;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullNode {
    id: String,
    number: u64,
    url: String,
    state: String,
    head_ref_oid: String,
    base_ref_name: String,
    mergeable: String,
    /// Only the last commit is asked for.
    commits: Commits,
    reviews: Page<ReviewOrComment>,
    review_threads: Page<ThreadNode>,
}

#[derive(Deserialize)]
struct Commits {
    nodes: Vec<CommitNode>,
}

#[derive(Deserialize)]
struct CommitNode {
    commit: Commit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    oid: String,
    status_check_rollup: Option<CheckRollup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadNode {
    id: String,
    is_resolved: bool,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    comments: Page<ReviewOrComment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewOrComment {
    id: String,
    state: String,
    body: String,
    #[serde(flatten)]
    authorship: Authorship,
    /// For a comment, the authorship of the review that the comment is part of.
    pull_request_review: Option<Authorship>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorship {
    /// There is no author once the account has been deleted.
    author: Option<Actor>,
    #[serde(default)]
    author_can_push_to_repository: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Actor {
    login: String,
    #[serde(default, rename = "__typename")]
    kind: String,
}

impl ReviewOrComment {
    /// Only a review says whether its author may push. Each comment, a reply too, is part of a
    /// review.
    fn author_can_push(&self) -> bool {
        match &self.pull_request_review {
            Some(review) if review.author == self.authorship.author => {
                review.author_can_push_to_repository
            }
            _ => self.authorship.author_can_push_to_repository,
        }
    }

    fn into_comment(self) -> Comment {
        let can_write = self.author_can_push();
        let bot = self.authorship.author.as_ref().is_some_and(|actor| actor.kind == "Bot");
        let author = match self.authorship.author {
            Some(actor) => actor.login,
            None => "ghost".into(),
        };
        Comment { id: self.id, author, can_write, bot, body: self.body }
    }
}

/// Reads the state of the pull request at `url`.
pub(super) fn pr_state(word: &str, url: &str) -> Result<PrState> {
    match word {
        "OPEN" => Ok(PrState::Open),
        "MERGED" => Ok(PrState::Merged),
        "CLOSED" => Ok(PrState::Closed),
        other => bail!(Code::ForgeFailed.error(format!("{url} has the unknown state {other:?}"))),
    }
}

impl Github<'_> {
    pub(super) fn prs_with_reports(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        // A number beyond GraphQL's Int would spoil the whole query.
        let numbers: Vec<i32> =
            numbers.iter().filter_map(|number| i32::try_from(*number).ok()).collect();
        let mut prs = Vec::new();
        let mut batch_size = PULLS_PER_QUERY;
        let mut remaining = &numbers[..];
        while !remaining.is_empty() {
            let (batch, rest) = remaining.split_at(batch_size.min(remaining.len()));
            match self.query_pulls(batch) {
                Ok(pulls) => {
                    for pull in pulls {
                        prs.push(self.pr_with_report(pull)?);
                    }
                    remaining = rest;
                }
                Err(error) if error.is::<QueryTooHeavy>() && batch.len() > 1 => {
                    batch_size = batch.len().div_ceil(2);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(prs)
    }

    fn pr_with_report(&self, pull: PullNode) -> Result<Pr> {
        let state = pr_state(&pull.state, &pull.url)?;
        let mut report =
            Report { head: pull.head_ref_oid, base: pull.base_ref_name, ..Report::default() };
        if state == PrState::Open {
            report.mergeable = match pull.mergeable.as_str() {
                "MERGEABLE" => Mergeable::Clean,
                "CONFLICTING" => Mergeable::Conflict,
                _ => Mergeable::Unknown,
            };
            // The checks of any other commit than the head say nothing about the head.
            let head = pull.commits.nodes.into_iter().find(|node| node.commit.oid == report.head);
            if let Some(rollup) = head.and_then(|node| node.commit.status_check_rollup) {
                report.checks = self.latest_checks(rollup, Logs::Wanted)?;
            }
            report.reviews = latest_verdicts(self.all_pages(&REVIEWS, &pull.id, pull.reviews)?);
            for node in self.all_pages(&THREADS, &pull.id, pull.review_threads)? {
                if let Some(thread) = self.unresolved_thread(node)? {
                    report.threads.push(thread);
                }
            }
        }
        Ok(Pr { number: Some(pull.number), url: Some(pull.url), state, report: Some(report) })
    }

    /// The thread, unless it is resolved or none of its comments has been submitted yet.
    fn unresolved_thread(&self, node: ThreadNode) -> Result<Option<Thread>> {
        if node.is_resolved {
            return Ok(None);
        }
        let mut submitted = self.all_pages(&COMMENTS, &node.id, node.comments)?;
        submitted.retain(|comment| comment.state != "PENDING");
        if submitted.is_empty() {
            return Ok(None);
        }
        Ok(Some(Thread {
            path: node.path,
            line: node.line.or(node.original_line),
            comments: submitted.into_iter().map(ReviewOrComment::into_comment).collect(),
        }))
    }
}

/// Each reviewer's last verdict, unless that has been dismissed.
fn latest_verdicts(reviews: Vec<ReviewOrComment>) -> Vec<Review> {
    let mut verdicts = Vec::new();
    for review in last_of_each(reviews, |review| review.authorship.author.clone()) {
        let verdict = match review.state.as_str() {
            "APPROVED" => Verdict::Approved,
            "CHANGES_REQUESTED" => Verdict::ChangesRequested,
            _ => continue,
        };
        verdicts.push(Review { verdict, comment: review.into_comment() });
    }
    verdicts
}

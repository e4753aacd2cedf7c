//! From GitHub's nodes to reports.

use anyhow::Result;
use grid_model::pr::{Comment, Mergeable, Pr, PrState, Report, Review, Thread, Verdict};
use serde::Deserialize;

use super::checks::{self, Context};
use super::query::{BATCH, CHECKS, COMMENTS, Page, REVIEWS, THREADS};
use super::{Github, state_of};
use crate::last_of_each;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pull {
    id: String,
    number: u64,
    url: String,
    state: String,
    head_ref_oid: String,
    base_ref_name: String,
    mergeable: String,
    commits: Commits,
    reviews: Page<Written>,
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
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    id: String,
    contexts: Page<Option<Context>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadNode {
    id: String,
    is_resolved: bool,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    comments: Page<Written>,
}

/// A review, or a comment in one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    id: String,
    state: String,
    body: String,
    #[serde(flatten)]
    by: Authorship,
    pull_request_review: Option<Authorship>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorship {
    /// Absent once the account is deleted.
    author: Option<Actor>,
    #[serde(default)]
    author_can_push_to_repository: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Actor {
    login: String,
}

impl From<Written> for Comment {
    fn from(Written { id, body, by, pull_request_review, .. }: Written) -> Self {
        // Only reviews carry the proof, and each comment, a reply too, is part of one.
        let review = pull_request_review.filter(|review| review.author == by.author);
        let can_write = review.as_ref().unwrap_or(&by).author_can_push_to_repository;
        let author = by.author.map_or_else(|| "ghost".into(), |actor| actor.login);
        Self { id, author, can_write, body }
    }
}

pub(super) fn report(github: &Github, numbers: &[u64]) -> Result<Vec<Pr>> {
    // A number beyond GraphQL's Int would spoil the whole query.
    let numbers: Vec<i32> = numbers.iter().filter_map(|it| (*it).try_into().ok()).collect();
    let mut prs = Vec::new();
    for batch in numbers.chunks(BATCH) {
        for pull in github.pulls(batch)? {
            prs.push(pr_of(github, pull)?);
        }
    }
    Ok(prs)
}

fn pr_of(github: &Github, pull: Pull) -> Result<Pr> {
    let state = state_of(&pull.state, &pull.url)?;
    let mut report =
        Report { head: pull.head_ref_oid, base: pull.base_ref_name, ..Report::default() };
    if state == PrState::Open {
        report.mergeable = match &*pull.mergeable {
            "MERGEABLE" => Mergeable::Clean,
            "CONFLICTING" => Mergeable::Conflict,
            _ => Mergeable::Unknown,
        };
        let head = pull.commits.nodes.into_iter().find(|node| node.commit.oid == report.head);
        if let Some(Rollup { id, contexts }) = head.and_then(|it| it.commit.status_check_rollup) {
            report.checks = checks::latest(github, github.all(&CHECKS, &id, contexts)?);
        }
        report.reviews = verdicts(github.all(&REVIEWS, &pull.id, pull.reviews)?);
        for thread in github.all(&THREADS, &pull.id, pull.review_threads)? {
            report.threads.extend(unresolved(github, thread)?);
        }
    }
    Ok(Pr { number: Some(pull.number), url: Some(pull.url), state, report: Some(report) })
}

fn verdicts(reviews: Vec<Written>) -> Vec<Review> {
    let verdict = |review: Written| {
        let verdict = match &*review.state {
            "APPROVED" => Verdict::Approved,
            "CHANGES_REQUESTED" => Verdict::ChangesRequested,
            _ => return None,
        };
        Some(Review { verdict, comment: review.into() })
    };
    last_of_each(reviews, |it| it.by.author.clone()).into_iter().filter_map(verdict).collect()
}

fn unresolved(github: &Github, thread: ThreadNode) -> Result<Option<Thread>> {
    if thread.is_resolved {
        return Ok(None);
    }
    let written = github.all(&COMMENTS, &thread.id, thread.comments)?.into_iter();
    let comments: Vec<_> = written.filter(|it| it.state != "PENDING").map(Comment::from).collect();
    let line = thread.line.or(thread.original_line);
    Ok((!comments.is_empty()).then_some(Thread { path: thread.path, line, comments }))
}

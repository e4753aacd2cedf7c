//! From the nodes of GitHub's GraphQL API to reports.

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::pr::{Mergeable, Pr, PrState, Report};
use serde::Deserialize;

use super::checks::{CheckRollup, Logs};
use super::comments::{ReviewOrComment, ThreadNode, latest_verdicts};
use super::gh::Github;
use super::overload::QueryTooHeavy;
use super::query::{PLAIN_COMMENTS, PULLS_PER_QUERY, Page, REVIEWS, THREADS};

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
    comments: Page<ReviewOrComment>,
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
            for node in self.all_pages(&THREADS, &pull.id, pull.review_threads)? {
                report.threads.extend(self.unresolved_thread(node)?);
            }
        }
        if state != PrState::Merged {
            let reviews = self.all_pages(&REVIEWS, &pull.id, pull.reviews)?;
            let comments = self.all_pages(&PLAIN_COMMENTS, &pull.id, pull.comments)?;
            report.comments = self.remarks(&reviews, comments, state)?;
            report.reviews = latest_verdicts(reviews);
        }
        Ok(Pr { number: Some(pull.number), url: Some(pull.url), state, report: Some(report) })
    }
}

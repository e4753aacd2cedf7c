//! What holds for every forge: it is not asked during a rate limit, and its answers have one form.

use std::cmp::Reverse;

use anyhow::Result;
use grid_model::pr::{Comment, Pr, PrState, Report};
use grid_model::{log_excerpt, signature, text};
use grid_station::Station;

use crate::interface::{BaseChecks, FROM_A_FORK, Forge, Found, Proposal, Target, ThreadReply};
use crate::issue::Issue;
use crate::latest::last_of_each;
use crate::rate_limit;

/// The most that a report keeps of one comment, or of one check's detail.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// A report keeps this many of the latest comments outside threads.
const MAX_COMMENTS: usize = 300;

/// Wraps a forge, so that the forge's own module need not keep these rules.
pub(crate) struct WithCommonRules<'a> {
    pub(crate) station: &'a Station,
    pub(crate) forge: Box<dyn Forge + 'a>,
    pub(crate) is_from_fork: bool,
}

impl Forge for WithCommonRules<'_> {
    fn check(&self) -> Result<String> {
        rate_limit::call(self.station, || self.forge.check())
    }

    fn check_version(&self) -> Result<Option<String>> {
        rate_limit::call(self.station, || self.forge.check_version())
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let mut found = rate_limit::call(self.station, || self.forge.find(branch))?;
        found.sort_by_key(|found| Reverse(found.pr.number));
        Ok(found)
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        rate_limit::call(self.station, || self.forge.open(proposal))
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        rate_limit::call(self.station, || self.forge.label(number, labels))
    }

    fn base_checks(&self, branch: &str) -> Result<BaseChecks> {
        rate_limit::call(self.station, || self.forge.base_checks(branch))
    }

    fn rerun(&self, run: &str) -> Result<()> {
        rate_limit::call(self.station, || self.forge.rerun(run))
    }

    fn obstacle_to_stacks(&self) -> Result<Option<String>> {
        if self.is_from_fork {
            return Ok(Some(FROM_A_FORK.into()));
        }
        rate_limit::call(self.station, || self.forge.obstacle_to_stacks())
    }

    fn retarget(&self, number: u64, target: Target) -> Result<()> {
        rate_limit::call(self.station, || self.forge.retarget(number, target))
    }

    fn comment(&self, number: u64, body: &str) -> Result<()> {
        rate_limit::call(self.station, || self.forge.comment(number, body))
    }

    fn reply(&self, number: u64, replies: &[ThreadReply]) -> Result<()> {
        rate_limit::call(self.station, || self.forge.reply(number, replies))
    }

    fn body(&self, number: u64) -> Result<String> {
        rate_limit::call(self.station, || self.forge.body(number))
    }

    fn set_body(&self, number: u64, body: &str) -> Result<()> {
        rate_limit::call(self.station, || self.forge.set_body(number, body))
    }

    fn request_review(&self, number: u64, reviewer: &str) -> Result<()> {
        rate_limit::call(self.station, || self.forge.request_review(number, reviewer))
    }

    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let issues = rate_limit::call(self.station, || self.forge.issues(label))?;
        Ok(last_of_each(issues, |issue| issue.number))
    }

    fn is_issue_open(&self, number: u64) -> Result<bool> {
        rate_limit::call(self.station, || self.forge.is_issue_open(number))
    }

    fn close(&self, number: u64) -> Result<()> {
        rate_limit::call(self.station, || self.forge.close(number))
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let mut numbers = numbers.to_vec();
        numbers.sort_unstable();
        numbers.dedup();
        let mut prs = rate_limit::call(self.station, || self.forge.report(&numbers))?;
        prs.retain(|pr| pr.number.is_some_and(|number| numbers.contains(&number)));
        for pr in &mut prs {
            if let Some(report) = pr.report.take() {
                pr.report = Some(trimmed(report, pr.state));
            }
        }
        Ok(last_of_each(prs, |pr| pr.number))
    }
}

fn trimmed(mut report: Report, state: PrState) -> Report {
    report.comments.retain(|remark| !remark.comment.body.trim().is_empty());
    report.comments.drain(..report.comments.len().saturating_sub(MAX_COMMENTS));
    for remark in &mut report.comments {
        trim_comment(&mut remark.comment);
    }
    if state != PrState::Open {
        let comments = if state == PrState::Closed { report.comments } else { Vec::new() };
        return Report { head: report.head, base: report.base, comments, ..Report::default() };
    }
    // The conflicting paths come from git, and never from a forge.
    report.conflicts.clear();
    for check in &mut report.checks {
        if check.detail.len() > MAX_TEXT_BYTES {
            check.detail = log_excerpt::of(check.detail.as_bytes());
        }
    }
    for review in &mut report.reviews {
        trim_comment(&mut review.comment);
    }
    for thread in &mut report.threads {
        for comment in &mut thread.comments {
            trim_comment(comment);
        }
    }
    report
}

fn trim_comment(comment: &mut Comment) {
    if comment.body.len() <= MAX_TEXT_BYTES {
        return;
    }
    let start = text::head(&comment.body, MAX_TEXT_BYTES);
    let keys = signature::keys_in(&comment.body);
    comment.body = if keys.is_empty() { start.into() } else { signature::signed(start, &keys) };
}

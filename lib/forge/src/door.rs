//! What holds for every forge: none is asked while it says to wait, and answers have one form.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use grid_model::pr::{Pr, PrState, Report};
use grid_model::text;
use grid_station::Station;

use crate::{Forge, Found, Proposal, last_of_each, limit};

const BODY_BYTES: usize = 16 << 10;

pub(crate) struct Door<'a> {
    pub(crate) station: &'a Station,
    pub(crate) forge: Box<dyn Forge + 'a>,
}

impl Forge for Door<'_> {
    fn check(&self) -> Result<String> {
        limit::heed(self.station, || self.forge.check())
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let mut found = limit::heed(self.station, || self.forge.find(branch))?;
        found.sort_by_key(|found| Reverse(found.pr.number));
        Ok(found)
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        limit::heed(self.station, || self.forge.open(proposal))
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        limit::heed(self.station, || self.forge.label(number, labels))
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        let numbers = Vec::from_iter(BTreeSet::from_iter(numbers.iter().copied()));
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let mut prs = limit::heed(self.station, || self.forge.report(&numbers))?;
        prs.retain(|pr| pr.number.is_some_and(|number| numbers.contains(&number)));
        for pr in &mut prs {
            pr.report = pr.report.take().map(|report| trimmed(report, pr.state));
        }
        Ok(last_of_each(prs, |pr| pr.number))
    }
}

fn trimmed(mut report: Report, state: PrState) -> Report {
    if state != PrState::Open {
        return Report { head: report.head, base: report.base, ..Report::default() };
    }
    report.conflicts.clear();
    for check in &mut report.checks {
        check.detail = text::tail(&check.detail, BODY_BYTES).into();
    }
    let verdicts = report.reviews.iter_mut().map(|review| &mut review.comment);
    for comment in verdicts.chain(report.threads.iter_mut().flat_map(|it| &mut it.comments)) {
        comment.body = text::head(&comment.body, BODY_BYTES).into();
    }
    report
}

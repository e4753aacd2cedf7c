//! Finding a branch's pull requests, and opening one if it has none.

use anyhow::Result;
use grid_forge::{Forge, Found, Proposal};
use grid_git::{ProposedBranch, Repo};
use grid_lifecycle::BeadRecord;
use grid_model::pr::{Pr, PrState, Report};
use grid_station::Station;
use grid_trajectory::{About, Effect, Trajectory};
use serde_json::json;

const EFFECT: &str = "pull_request";

/// What has been proposed from a branch.
pub(super) struct Proposals {
    found: Vec<Found>,
    /// The claim's own pull request, if it has been merged or closed and the claim does not know yet.
    pub(super) ended: Option<Pr>,
}

impl Proposals {
    pub(super) fn open(&self) -> Option<&Found> {
        self.found.iter().find(|found| found.pr.state == PrState::Open)
    }

    /// The pull request that is open, or else one that ended at this commit.
    pub(super) fn current(&self, head: &str) -> Option<&Found> {
        self.open().or(self.found.iter().find(|found| found.head == head))
    }
}

pub(super) struct Proposer<'a> {
    station: &'a Station,
    repo: &'a Repo<'a>,
    forge: Option<Box<dyn Forge + 'a>>,
    record: &'a BeadRecord,
    branch: String,
    about: About,
}

impl<'a> Proposer<'a> {
    pub(super) fn new(
        station: &'a Station,
        repo: &'a Repo<'a>,
        record: &'a BeadRecord,
        about: &About,
    ) -> Result<Self> {
        let forge = grid_forge::choose(station, &repo.urls()?)?;
        Ok(Self { station, repo, forge, record, branch: record.branch(), about: about.clone() })
    }

    /// Finds what has been proposed so far. `head` is the commit that is being landed.
    pub(super) fn look(&self, head: &str) -> Result<Proposals> {
        let mut proposals = Proposals { found: Vec::new(), ended: None };
        if let Some(forge) = &self.forge {
            proposals.found = forge.find(&self.branch)?;
            proposals.found.retain(|found| !self.has_ended_without_verdict(found));
        }
        if proposals.open().is_none() {
            let own = self.own_pull_request(&proposals.found)?;
            proposals.ended = own.filter(|own| own.state != PrState::Open);
        }
        if proposals.current(head).is_none()
            && let Some(merged) = self.merge_of_earlier_push(&proposals.found, head)?
        {
            proposals.found.push(merged);
        }
        Ok(proposals)
    }

    fn has_ended_without_verdict(&self, found: &Found) -> bool {
        let stack = &self.record.stack;
        match found.pr.state {
            PrState::Open => false,
            PrState::Merged if self.record.prefix.is_stack_base(&found.base) => true,
            PrState::Merged | PrState::Closed => stack.has_lost(found.pr.number),
        }
    }

    /// The merge of `head`, if an earlier landing set out to push it. That landing may have been
    /// killed before it stored anything more, or opened a pull request.
    fn merge_of_earlier_push(&self, found: &[Found], head: &str) -> Result<Option<Found>> {
        let offered = self.record.claim.as_ref().and_then(|claim| claim.offered_head.as_deref());
        if offered != Some(head) {
            return Ok(None);
        }
        let candidates = found.iter().map(with_report).chain(self.proposal_in_git(head)?);
        for pr in candidates {
            // Someone may have added commits before they merged.
            if let Pr { state: PrState::Merged, report: Some(report), .. } = &pr
                && self.repo.is_part_of_proposal(head, &report.head)
            {
                let base = report.base.clone();
                return Ok(Some(Found { pr, head: head.into(), base, labels: Vec::new() }));
            }
        }
        Ok(None)
    }

    /// How the branch stands as git alone sees it, going by `last_seen` if it has been deleted.
    fn proposal_in_git(&self, last_seen: &str) -> Result<Option<Pr>> {
        let branch = ProposedBranch { name: &self.branch, last_seen: Some(last_seen) };
        Ok(self.repo.proposals(&self.repo.remote_now()?, &[branch])?.pop().flatten())
    }

    /// How the work that the claim has in review stands. A rejection that it knows of is past.
    fn own_pull_request(&self, found: &[Found]) -> Result<Option<Pr>> {
        let Some(claim) = &self.record.claim else { return Ok(None) };
        let Some(head) = &claim.decisions.proposed_head else { return Ok(None) };
        if claim.decisions.is_rejected() {
            return Ok(None);
        }
        if self.forge.is_none() {
            return self.proposal_in_git(head);
        }
        let number = self.record.pr.as_ref().and_then(|pr| pr.number);
        Ok(found.iter().find(|found| found.pr.number == number).map(with_report))
    }

    /// Settles what a killed landing left open in the trajectory.
    pub(super) fn acknowledge(&self, is_proposed: bool) {
        let basis = "the forge was asked for it";
        Trajectory::of(self.station).acknowledge(EFFECT, &self.about, is_proposed.into(), basis);
    }

    pub(super) fn has_forge(&self) -> bool {
        self.forge.is_some()
    }

    pub(super) fn adopt(&self, open: &Found) -> Result<Option<Pr>> {
        let Some(forge) = self.forge.as_deref() else { return Ok(None) };
        adopt(forge, open, &self.station.settings.land.labels).map(Some)
    }

    pub(super) fn open(&self, title: &str, body: &str, base: &str) -> Result<Option<Pr>> {
        let Some(forge) = self.forge.as_deref() else { return Ok(None) };
        let settings = &self.station.settings.land;
        let proposal = Proposal {
            branch: &self.branch,
            base,
            title,
            body,
            draft: settings.draft || self.record.prefix.is_stack_base(base),
            labels: &settings.labels,
        };
        let effect = Effect::new(EFFECT, &self.about);
        let detail = json!({ "branch": self.branch, "base": base });
        let trajectory = Trajectory::of(self.station);
        trajectory.effect(&effect, detail, || open(forge, &proposal), |pr| json!(pr)).map(Some)
    }
}

/// The pull request, with a report of only its head and its base.
fn with_report(found: &Found) -> Pr {
    let report = Report { head: found.head.clone(), base: found.base.clone(), ..Report::default() };
    Pr { report: Some(report), ..found.pr.clone() }
}

fn open(forge: &dyn Forge, proposal: &Proposal) -> Result<Pr> {
    let error = match forge.open(proposal) {
        Ok(pr) => return Ok(pr),
        Err(error) => error,
    };
    // The forge may have made the pull request before it failed.
    let found = forge.find(proposal.branch).unwrap_or_default();
    match found.iter().find(|found| found.pr.state == PrState::Open) {
        Some(made) => adopt(forge, made, proposal.labels),
        None => Err(error),
    }
}

/// Gives a pull request that exists the labels that it lacks.
fn adopt(forge: &dyn Forge, found: &Found, labels: &[String]) -> Result<Pr> {
    let mut missing = labels.to_vec();
    missing.retain(|label| !found.labels.iter().any(|has| has.eq_ignore_ascii_case(label)));
    if let Some(number) = found.pr.number
        && !missing.is_empty()
    {
        forge.label(number, &missing)?;
    }
    Ok(found.pr.clone())
}

//! From a worktree to a pull request: commit, verify, push and propose.
//!
//! Each part adopts what an earlier run has done, so a landing can be killed anywhere.

mod propose;
mod texts;

use std::time::Instant;

use anyhow::Result;
use grid_git::{Landing, RemoteBranch, Repo, Verification};
use grid_lifecycle::{BeadEvent, BeadRecord, Step};
use grid_model::report::{Exit, Land, LandOutcome, Pr, PrState};
use grid_model::{Code, Job, Problem};
use grid_station::Station;
use grid_trajectory::{About, Effect, Entry, Kind, Trajectory};
use serde_json::json;

use self::propose::{Proposals, Proposer};
use self::texts::PullRequestText;
use crate::beads::withdrawal::ensure_not_withdrawn;
use crate::outcome::run_step;
use crate::wakeup::wake_dispatcher;
use crate::{merges, notify};

/// Lands a job, or as much of it as is still to do, and adds `land` and `pr`.
pub fn land(station: &Station, job: &mut Job) -> Result<()> {
    job.set(&Land::default());
    let landed = run_step(station, Step::Land, job, |job, _| land_and_store(station, job));
    wake_dispatcher(station);
    landed
}

fn land_and_store(station: &Station, job: &mut Job) -> Result<()> {
    let place = station.place(&job.bead()?)?;
    place.ensure_named_by(job)?;
    let repo = Repo::open(station, &place.substation)?;
    let git = repo.landing(&place)?;
    // No attempt can start from here on, so this is the one whose work is landed.
    let record = grid_records::read(station, &place.bead)?;
    place.set_worktree(job, git.worktree())?;
    if job.get::<Exit>()?.is_none()
        && let Ok(attempt) = grid_records::attempt_of(station, job)
    {
        grid_records::set_attempt(job, &attempt)?;
    }

    let about = About::job(job);
    let pr = record.pr.clone();
    let mut run = LandingRun { station, repo: &repo, git, about, land: Land::default(), pr };
    let landed = run.take_steps(job, &record);
    run.land.left_out = run.git.left_out().unwrap_or_default();
    job.set(&run.land);
    job.set_or_remove(run.pr.as_ref());

    if let Some(pr @ Pr { number: Some(number), state: PrState::Open, .. }) = &run.pr
        && record.pr.as_ref().is_none_or(|known| known.number != pr.number)
    {
        notify::post(station, "pr", &format!("{}#{number}", place.bead), &run.about, json!(pr));
    }
    let event = BeadEvent::Landed { attempt: record.stamp(), land: run.land, pr: run.pr };
    let stored = grid_records::update(station, &place.bead, &[event]);
    landed?;
    stored.map(drop)
}

/// One landing, with what it has come to so far.
struct LandingRun<'a> {
    station: &'a Station,
    repo: &'a Repo<'a>,
    git: Landing<'a>,
    about: About,
    land: Land,
    pr: Option<Pr>,
}

impl LandingRun<'_> {
    fn take_steps(&mut self, job: &Job, record: &BeadRecord) -> Result<()> {
        // A broken template is found before anything is pushed.
        let text = PullRequestText::render(self.station, job)?;
        let mut remote = self.commit(job)?;
        let head = self.land.head.clone().unwrap_or_default();
        let proposer = Proposer::new(self.station, self.repo, record, &self.about)?;
        let mut proposals = proposer.look(&head)?;
        let current = proposals.current(&head);
        proposer.acknowledge(current.is_some());
        // What was known of an earlier commit is not true of this one.
        self.pr = current.map(|found| found.pr.clone()).or(proposals.ended.clone());

        // A pull request that has been merged or turned down at this very commit is not made again.
        if current.is_some() && proposals.open().is_none() {
            self.land.outcome = LandOutcome::Landed;
            return Ok(());
        }
        if !remote.has_change && !remote.takes_back {
            self.land.outcome = LandOutcome::NoChange;
            return Ok(());
        }
        self.ensure_pushable(&proposals, &remote)?;
        // Verifying takes long enough for people to act on a branch that they can see.
        if self.verify(&head)? == Verification::Passed && remote.is_published() {
            proposals = proposer.look(&head)?;
            remote = self.git.remote_branch(&head)?;
            self.land.pushed = remote.is_pushed;
            self.ensure_pushable(&proposals, &remote)?;
        }
        ensure_not_withdrawn(self.station, &record.id)?;
        merges::prepare_for_push(self.station, self.repo, record, &head)?;
        self.push(&head, &remote)?;
        if (remote.has_change || proposals.open().is_some())
            && let Some(pr) = proposer.propose(&proposals, &text, &remote.base.branch)?
        {
            self.pr = Some(pr);
        }
        self.land.outcome =
            if remote.has_change { LandOutcome::Landed } else { LandOutcome::NoChange };
        Ok(())
    }

    /// Commits what is left, joins that to the remote's branch if the agent has rewritten history,
    /// and says how the remote's branch stands to the result.
    fn commit(&mut self, job: &Job) -> Result<RemoteBranch> {
        let committed = self.git.commit(|| texts::commit_message(self.station, job))?;
        self.land.head = Some(committed.head.clone());
        self.land.committed = committed.is_new;
        let mut remote = self.git.remote_branch(&committed.head)?;
        if let Some(rejoined) = self.git.rejoin(&remote)? {
            self.land.head = Some(rejoined.clone());
            remote = self.git.remote_branch(&rejoined)?;
        }
        self.land.pushed = remote.is_pushed;
        let basis = "the remote was asked for the branch";
        Trajectory::of(self.station).acknowledge(
            "push",
            &self.about,
            remote.is_pushed.into(),
            basis,
        );
        Ok(remote)
    }

    fn ensure_pushable(&mut self, proposals: &Proposals, remote: &RemoteBranch) -> Result<()> {
        if let Some(ended) = &proposals.ended {
            self.pr = Some(ended.clone());
            let message = format!("the latest work is not landed, since {}", ended.ending());
            return Err(Code::PullRequestEnded.error(message).hint("its worktree is kept").into());
        }
        self.git.ensure_pushable(remote)
    }

    fn verify(&mut self, head: &str) -> Result<Verification> {
        self.land.verify_log = self.git.verify_log();
        let began = Instant::now();
        let verification = self.git.verify(head);
        let failure = match verification.as_ref().map_err(Problem::of) {
            Ok(Verification::Passed) => None,
            Err(problem) if problem.code == Code::VerifyFailed => Some(problem.message),
            // The command was not run, or its answer is unknown.
            _ => return verification,
        };
        let payload = json!({
            "outcome": if failure.is_some() { "failed" } else { "passed" },
            "reason": failure,
            "head": head,
            "duration_ms": began.elapsed().as_millis() as u64,
        });
        let verdict = Entry::unique(Kind::Verdict, &self.about, payload);
        Trajectory::of(self.station).append_best_effort([verdict]);
        verification
    }

    fn push(&mut self, head: &str, remote: &RemoteBranch) -> Result<()> {
        if !self.land.pushed {
            let effect = Effect::new("push", &self.about);
            let detail = json!({ "branch": self.git.worktree().branch, "head": head });
            let push = || self.git.push(remote);
            Trajectory::of(self.station).effect(&effect, detail, push, |()| json!({}))?;
            self.land.pushed = true;
        }
        Ok(())
    }
}

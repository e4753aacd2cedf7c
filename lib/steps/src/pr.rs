//! Reading how landed work stands: from the forge or, with none, from git alone.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use grid_forge::Forge;
use grid_git::{ProposedBranch, RemoteSnapshot, Repo};
use grid_lifecycle::{BeadEvent, BeadRecord, Step};
use grid_model::pr::{Mergeable, Report};
use grid_model::report::{Land, Pr, PrState};
use grid_model::{BeadId, Code, Job, Problem, Versioned};
use grid_station::{Place, Station};
use grid_sys::store;
use grid_trajectory::Trajectory;
use serde::{Deserialize, Serialize};

use crate::outcome::store_outcome;
use crate::pr_checks;
use crate::stack::endings::Endings;

/// A job whose pull request is to be read.
struct Query {
    /// The job's place in the batch.
    index: usize,
    record: BeadRecord,
    place: Place,
    /// The pull request as it was last seen.
    known: Option<Pr>,
    pushed_head: Option<String>,
}

/// What git worked out, and for which commits of the base and the branch.
#[derive(Serialize, Deserialize)]
struct CachedAnswer {
    commits: String,
    pr: Pr,
}

impl Versioned for CachedAnswer {
    const VERSION: u64 = 1;
}

/// The claimed beads whose work has landed, and that no agent is at work on. One whose record cannot
/// be read is among them, so that it fails by name.
pub fn awaiting_merge(station: &Station) -> Result<Vec<BeadId>> {
    let mut all = grid_records::active(station)?;
    all.retain(|active| active.record.as_ref().map_or(true, BeadRecord::awaits_merge));
    Ok(all.into_iter().map(|active| active.id).collect())
}

/// Sets each job's `pr`, asking once for each substation. Gives for each job why that failed.
pub fn read_prs(station: &Station, jobs: &mut [&mut Job]) -> Vec<Option<Problem>> {
    let mut problems = vec![None; jobs.len()];
    let mut by_substation: BTreeMap<String, Vec<Query>> = BTreeMap::new();
    for (index, job) in jobs.iter().enumerate() {
        match Query::of(station, job, index) {
            Ok(query) => {
                by_substation.entry(query.place.substation.name.clone()).or_default().push(query);
            }
            Err(error) => problems[index] = Some(Problem::of(&error)),
        }
    }
    for queries in by_substation.into_values() {
        let answers = ask(station, &queries).map_err(|error| Problem::of(&error));
        let mut endings = Endings::new(station, &queries[0].place.substation);
        for (nth, query) in queries.iter().enumerate() {
            let job = &mut *jobs[query.index];
            let problem = match &answers {
                Ok(answers) => query.store(station, job, answers[nth].clone(), &mut endings).err(),
                Err(problem) => Some(problem.clone().into()),
            };
            problems[query.index] = problem.as_ref().map(Problem::of);
            if let Some(problem) = problems[query.index].clone() {
                let _ = store_outcome(station, &query.record, Step::ReadPullRequest, Some(problem));
            }
        }
    }
    problems
}

impl Query {
    fn of(station: &Station, job: &Job, index: usize) -> Result<Self> {
        let record = grid_records::read(station, &job.id()?)?;
        let pushed_by_job =
            job.get::<Land>()?.filter(|land| land.pushed).and_then(|land| land.head);
        Ok(Self {
            index,
            // A change that is moving to a fresh branch is still proposed from the one before.
            place: Place { branch: record.branch(), ..station.place(&job.bead()?)? },
            known: record.pr.clone().or(job.get()?),
            pushed_head: record.pushed_head().map(String::from).or(pushed_by_job),
            record,
        })
    }

    fn store(
        &self,
        station: &Station,
        job: &mut Job,
        answer: Option<Pr>,
        endings: &mut Endings,
    ) -> Result<()> {
        let bead = &self.record.id;
        let Some(pr) = answer else {
            let problem =
                Code::NoPullRequest.error(format!("nothing has been proposed for {bead}"));
            return Err(problem.hint(format!("run `grid-land {bead}`")).into());
        };
        let Some(mut pr) = endings.judge(&self.record, &pr)? else {
            // Whatever the forge calls it, it is not merged.
            job.set(&Pr { state: PrState::Closed, ..pr });
            return Ok(());
        };
        if let Some(report) = &mut pr.report
            && self.record.stack.is_stacked()
        {
            // Only a restack can tell a real conflict from one with a squashed prerequisite.
            report.conflicts.clear();
        }
        job.set(&pr);
        if self.record.pr.as_ref() != Some(&pr) {
            Trajectory::of(station).append_best_effort(pr_checks::concluded(bead, job, &pr));
        }
        let pushed_head = self.record.pushed_head().map(String::from);
        grid_records::update(station, bead, &[BeadEvent::PullRequestRead { pushed_head, pr }])?;
        Ok(())
    }

    /// The number of its pull request. One that was turned down may have been followed by another.
    fn number(&self, forge: &dyn Forge) -> Result<Option<u64>> {
        if let Some(Pr { number: Some(number), state, .. }) = &self.known
            && *state != PrState::Closed
        {
            return Ok(Some(*number));
        }
        let found = forge.find(&self.place.branch)?;
        let open = found.iter().find(|found| found.pr.state == PrState::Open);
        Ok(open.or(found.first()).and_then(|found| found.pr.number))
    }

    fn cache_path(&self, station: &Station) -> PathBuf {
        station.home.join(format!("cache/pr/{}.json", self.record.id))
    }

    /// git's answer, where it need not be worked out again. A merge is final, as it is on a forge.
    fn known_answer(&self, station: &Station, remote: &RemoteSnapshot) -> Option<Pr> {
        if self.record.is_pull_request_merged() {
            return self.record.pr.clone();
        }
        if let Some(head) = &self.record.proven_head
            && self.pushed_head.as_ref() == Some(head)
        {
            let base = remote.base.branch.clone();
            let report = Report { head: head.clone(), base, ..Report::default() };
            return Some(Pr { state: PrState::Merged, report: Some(report), ..Pr::default() });
        }
        let cached = store::read_cache::<CachedAnswer>(&self.cache_path(station))?;
        if cached.commits == self.commits(remote) { Some(cached.pr) } else { None }
    }

    /// All that git's answer depends on.
    fn commits(&self, remote: &RemoteSnapshot) -> String {
        let pushed_head = self.pushed_head.as_deref().unwrap_or("");
        format!("{} {pushed_head}", remote.state_of(&self.place.branch))
    }

    fn proposed_branch(&self) -> ProposedBranch<'_> {
        let reported = self.known.as_ref().and_then(|known| known.report.as_ref());
        let last_seen = reported.map(|report| &*report.head).or(self.pushed_head.as_deref());
        ProposedBranch { name: &self.place.branch, last_seen }
    }
}

/// The pull request of each query, all of one substation.
fn ask(station: &Station, queries: &[Query]) -> Result<Vec<Option<Pr>>> {
    let repo = Repo::open(station, &queries[0].place.substation)?;
    match grid_forge::choose(station, &repo.urls()?)? {
        Some(forge) => ask_forge(station, &repo, &*forge, queries),
        None => ask_git(station, &repo, queries),
    }
}

fn ask_forge(
    station: &Station,
    repo: &Repo,
    forge: &dyn Forge,
    queries: &[Query],
) -> Result<Vec<Option<Pr>>> {
    let began = Instant::now();
    let numbers = queries.iter().map(|query| query.number(forge)).collect::<Result<Vec<_>>>()?;
    let mut reported = forge.report(&numbers.iter().flatten().copied().collect::<Vec<_>>())?;
    pr_checks::weigh(station, repo, forge, &mut reported)?;
    for pr in &mut reported {
        if pr.state == PrState::Open
            && let Some(report) = &mut pr.report
            && report.mergeable == Mergeable::Conflict
        {
            report.conflicts = repo.conflicts_with(&report.base, &report.head, began.elapsed())?;
        }
    }
    let reported_as =
        |number: &Option<u64>| reported.iter().find(|pr| pr.number == *number).cloned();
    Ok(numbers.iter().map(reported_as).collect())
}

fn ask_git(station: &Station, repo: &Repo, queries: &[Query]) -> Result<Vec<Option<Pr>>> {
    let remote = repo.remote_now()?;
    let mut answers: Vec<_> =
        queries.iter().map(|query| query.known_answer(station, &remote)).collect();
    let uncached: Vec<usize> = (0..queries.len()).filter(|nth| answers[*nth].is_none()).collect();
    if uncached.is_empty() {
        return Ok(answers);
    }
    let branches: Vec<_> = uncached.iter().map(|nth| queries[*nth].proposed_branch()).collect();
    let proposals = repo.proposals(&remote, &branches)?;
    // Someone may have pushed to a branch, and its merge is then proven from their commit.
    let mut open_heads = Vec::new();
    for (nth, pr) in uncached.iter().zip(&proposals) {
        if let Some(Pr { state: PrState::Open, report: Some(report), .. }) = pr {
            open_heads.push((&queries[*nth].record.id, report.head.as_str()));
        }
    }
    repo.keep_commits(&open_heads)?;
    for (nth, pr) in uncached.into_iter().zip(proposals) {
        if let Some(pr) = pr.clone() {
            let cached = CachedAnswer { commits: queries[nth].commits(&remote), pr };
            let _ = store::write_cache(&queries[nth].cache_path(station), &cached);
        }
        answers[nth] = pr;
    }
    Ok(answers)
}

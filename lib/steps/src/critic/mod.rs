//! Having a second agent judge a commit, between verify and the push.

mod run;
mod verdict;

use anyhow::{Result, bail};
use grid_git::Repo;
use grid_lifecycle::{BeadEvent, Judgement, Step};
use grid_model::critique::Critique;
use grid_model::report::{Land, LandOutcome};
use grid_model::{Code, Job, Problem, text};
use grid_records::Observed;
use grid_station::Station;
use grid_sys::Lock;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde_json::json;

use self::run::CriticRun;
use crate::outcome::run_step;
use crate::wakeup::wake_dispatcher;

/// Adds `critique`, and fails with `changes_requested` if that starts a round. A job with nothing left
/// to push is passed on as it is.
pub fn criticize(station: &Station, job: &mut Job) -> Result<()> {
    job.remove_key("critique");
    let judged = run_step(station, Step::Critic, job, |job, record| {
        let _turn = Lock::take(&station.home.join(format!("locks/{}.critic", record.id)))?;
        let observed = grid_records::observe(station, &record.id)?;
        match job.get::<Land>()?.or(record.land.clone()).unwrap_or_default() {
            Land {
                outcome: LandOutcome::Ready, head: Some(head), forked_from: Some(fork), ..
            } => judge(station, &observed, job, &fork, &head),
            Land { outcome: LandOutcome::Landed | LandOutcome::NoChange, .. } => Ok(()),
            _ => {
                let problem = Code::NotReady.error(format!("{} has no commit to judge", record.id));
                bail!(problem.hint(format!("run `grid-land --no-push {}` first", record.id)))
            }
        }
    });
    wake_dispatcher(station);
    judged
}

fn judge(
    station: &Station,
    observed: &Observed,
    job: &mut Job,
    fork: &str,
    head: &str,
) -> Result<()> {
    let record = &observed.record;
    let change = Repo::open(station, &observed.place.substation)?.change_id(fork, head)?;
    let known = record.criticism.verdict_on(&change);
    let judgement = match known {
        // An agent that has had the findings, and has left the change as it was, disagrees.
        Some(known) => Judgement {
            epoch: record.epoch,
            starts_round: known.starts_round && known.epoch == record.epoch,
            ..known.clone()
        },
        None => {
            let critique = run_critic(station, observed, job, head)?;
            let starts_round =
                record.may_have_round_for(&critique, &observed.facts, &station.settings);
            Judgement { critique, change, epoch: record.epoch, starts_round }
        }
    };
    let event =
        BeadEvent::Judged { judgement: Box::new(judgement.clone()), is_new: known.is_none() };
    grid_records::update(station, &record.id, &[event])?;
    job.set_key("critique", &judgement.critique);
    if judgement.starts_round {
        let count = text::counted(judgement.critique.findings.len(), "finding");
        let hint = format!("`grid-land {}` publishes it all the same", record.id);
        bail!(Code::ChangesRequested.error(format!("the critic has {count}")).hint(hint));
    }
    Ok(())
}

/// Whatever keeps the critic from a verdict holds up no bead.
fn run_critic(station: &Station, observed: &Observed, job: &Job, head: &str) -> Result<Critique> {
    let mut shown = job.clone();
    if let Some(claim) = &observed.record.claim
        && let Some(round) = &claim.decisions.round
    {
        shown.set_key("round", &round.report(claim.decisions.rounds));
    }
    let run = CriticRun::new(station, observed, &shown, head)?;
    let critique = match run.judge() {
        Ok(critique) => critique,
        Err(error) if Problem::of(&error).code == Code::Killed => return Err(error),
        Err(error) => Critique::unjudged(head, Problem::of(&error).message),
    };
    run.clean_up()?;
    let words =
        format!("the critic's verdict on {}: {}", text::short(head), json!(critique.verdict));
    let note =
        Entry::unique(Kind::Note, &About::job(job), json!({ "text": words, "critique": critique }));
    Trajectory::of(station).append_best_effort([note]);
    Ok(critique)
}

//! Making records of what grid 0.1 kept in `claims/` and `jobs/`. Nothing else knows that layout.
//!
//! All records are on the disk before an old file is removed, and each old file sets only its own
//! part of a record. So the migration can be killed anywhere, and run again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use grid_lifecycle::{
    Answered, BeadEvent, BeadRecord, BeadState, Claim, Claimant, Decisions, Gate, HoldCause,
    RetryRules, Round, RoundCause, Step, apply,
};
use grid_model::report::{JobError, Land, Pr, Session};
use grid_model::{Bead, BeadId, Code, Problem, Versioned};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::{dispatcher, file};

/// In the order in which they are removed.
const OLD_FOLDERS: [&str; 2] = ["claims", "jobs"];
/// These held only what can be worked out again.
const OLD_CACHES: [&str; 2] = ["retries", "bell"];

#[derive(Deserialize)]
struct OldJob {
    bead: Bead,
    session: Option<Session>,
    land: Option<Land>,
    pr: Option<Pr>,
    #[serde(default)]
    merged_by_hand: bool,
}

impl Versioned for OldJob {
    const VERSION: u64 = 1;
}

#[derive(Deserialize)]
struct OldClaim {
    session: BeadId,
    claimed_at: Timestamp,
    by: String,
    pipeline: Option<u32>,
    epoch: u32,
    course: OldCourse,
    error: Option<JobError>,
    forgiven: u32,
    quarantines: u32,
    granted: u32,
    landed: Option<String>,
    lag_until: Option<Timestamp>,
    interrupted: Option<OldCourse>,
    round: Option<OldRound>,
    rounds: u32,
    rounds_granted: u32,
    handled: BTreeSet<String>,
    gate: Option<BeadId>,
    is_gate_pending: bool,
}

impl Versioned for OldClaim {
    const VERSION: u64 = 1;
}

#[derive(Clone, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
enum OldCourse {
    UnderWay,
    Restart { at: Timestamp, reason: String },
    Review,
    Merged,
    Hold { cause: HoldCause, reason: String, until: Option<Timestamp> },
}

#[derive(Clone, Deserialize)]
struct OldRound {
    head: Option<String>,
    evidence: BTreeMap<RoundCause, String>,
    #[serde(default)]
    after: u32,
}

pub(crate) fn run_if_needed(station: &Station) -> Result<()> {
    for folder in OLD_FOLDERS {
        if store::exists(&station.home.join(folder))? {
            return run(station)
                .context("this station of an earlier grid cannot be brought up to date");
        }
    }
    Ok(())
}

fn run(station: &Station) -> Result<()> {
    let _lock = Lock::take(&station.home.join("locks/migration"))?;
    ensure_no_old_dispatcher(station)?;
    let mut beads = BTreeSet::new();
    for folder in OLD_FOLDERS {
        for name in store::names(&station.home.join(folder))? {
            beads.extend(name.strip_suffix(".json").and_then(|id| id.parse::<BeadId>().ok()));
        }
    }
    for bead in &beads {
        match migrated(station, bead) {
            Ok(record) => file::write(station, &record)?,
            Err(error) if Problem::of(&error).code == Code::StoreDamaged => {
                keep_damaged(station, bead)?;
            }
            Err(error) => return Err(error),
        }
    }
    for folder in [&station.records_dir(), &station.active_dir(), &station.home] {
        store::sync(folder)?;
    }
    for folder in OLD_CACHES.into_iter().chain(OLD_FOLDERS) {
        let folder = station.home.join(folder);
        store::found(fs::remove_dir_all(&folder), &folder)?;
        // An old file that came back after a power cut would undo what has happened since.
        store::sync(&station.home)?;
    }
    Ok(())
}

/// Puts a bead's old files, one after another, in the place of its record. That bead then fails by
/// name as it did before, and the others go on.
fn keep_damaged(station: &Station, bead: &BeadId) -> Result<()> {
    let record = station.record_path(bead);
    // A migration that was killed may have removed some of the old files since.
    if store::exists(&record)? {
        return Ok(());
    }
    let mut content = Vec::new();
    for folder in OLD_FOLDERS {
        let path = station.home.join(folder).join(format!("{bead}.json"));
        content.extend(store::found(fs::read(&path), &path)?.unwrap_or_default());
    }
    store::write_bytes(&station.active_dir().join(bead.as_str()), b"")?;
    store::write_bytes(&record, &content)
}

/// An old dispatcher would lose sight of its claims. A new one migrates before it takes the lock.
fn ensure_no_old_dispatcher(station: &Station) -> Result<()> {
    if !store::exists(&station.records_dir())?
        && let Some(name) = dispatcher::running(station)?
    {
        bail!(
            Code::DispatcherRunning
                .error(format!("its dispatcher is still running: {name}"))
                .hint("end that with Ctrl-C and start it again; its agents go on meanwhile")
        );
    }
    Ok(())
}

fn old_path(station: &Station, folder: &str, bead: &BeadId) -> PathBuf {
    station.home.join(format!("{folder}/{bead}.json"))
}

fn migrated(station: &Station, bead: &BeadId) -> Result<BeadRecord> {
    let earlier = store::read::<BeadRecord>(&station.record_path(bead))?;
    let mut record = earlier.unwrap_or_else(|| BeadRecord::new(bead.clone()));
    if let Some(claim) = store::read::<OldClaim>(&old_path(station, "claims", bead))? {
        record = with_claim(station, record, claim)?;
    }
    let Some(job) = store::read::<OldJob>(&old_path(station, "jobs", bead))? else {
        return Ok(record);
    };
    if !job.bead.has_only_id() {
        record.bead = job.bead;
    }
    // An old job was emptied whenever an attempt started, so it is about the latest one.
    if let Some(Session { id, .. }) = job.session
        && record.session.as_ref() != Some(&id)
    {
        record.epoch = Attempt::count(station, &id)?;
        record.session = Some(id);
    }
    record.land = job.land.or(record.land);
    record.pr = job.pr.or(record.pr);
    record.is_merged_by_hand |= job.merged_by_hand;
    Ok(record)
}

fn with_claim(station: &Station, mut record: BeadRecord, old: OldClaim) -> Result<BeadRecord> {
    let by = match old.by.as_str() {
        "dispatcher" => Claimant::Dispatcher { name: String::new() },
        _ => Claimant::Script { pipeline: old.pipeline },
    };
    let mut claim = Claim::new(old.session.clone(), by, old.claimed_at);
    claim.decisions = decisions_of(&old);
    claim.gate = old.gate.map(|id| Gate { id, is_made: !old.is_gate_pending });
    let latest = Attempt::latest(station, &old.session)?;
    claim.is_confirmed = latest.is_some();
    record.session = Some(old.session.clone());
    record.epoch = old.epoch;
    record.claim = Some(claim);
    record.failures.clear();
    if let Some(error) = old.error {
        let step = match error.tool.as_str() {
            "grid-worktree" => Step::AddWorktree,
            "grid-spawn" => Step::Start,
            "grid-land" => Step::Land,
            "grid-reap" => Step::Reap,
            _ => Step::Script,
        };
        let attempt = record.stamp();
        let rules = RetryRules::of(&station.settings);
        let failed = BeadEvent::StepFailed { attempt, step, error, at: old.claimed_at, rules };
        record = apply(record, failed);
    }
    let seen = BeadEvent::LatestAttemptSeen {
        session: old.session,
        epoch: latest.as_ref().map_or(0, Attempt::epoch),
        is_by_hand: latest.is_some_and(|attempt| attempt.is_by_hand()),
    };
    Ok(apply(record, seen))
}

fn decisions_of(old: &OldClaim) -> Decisions {
    let mut state_before_rejection = None;
    if old.handled.contains("rejected") {
        state_before_rejection =
            Some(old.interrupted.clone().map_or(BeadState::InReview, state_of));
    }
    let round = old.round.clone();
    Decisions {
        state: state_of(old.course.clone()),
        epoch: old.epoch,
        crashes_reset_at_epoch: old.forgiven,
        afresh_at_epoch: 0,
        budget_reset_at_epoch: old.granted,
        quarantines: old.quarantines,
        proposed_head: old.landed.clone(),
        forge_lags_until: old.lag_until,
        state_before_rejection,
        round: round.map(|it| Round {
            head: it.head,
            evidence: it.evidence,
            after_epoch: it.after,
            ..Round::default()
        }),
        rounds: old.rounds,
        rounds_reset_at: old.rounds_granted,
        answered: old.handled.iter().filter_map(|key| answered_of(key)).collect(),
    }
}

fn state_of(course: OldCourse) -> BeadState {
    match course {
        OldCourse::UnderWay => BeadState::UnderWay,
        OldCourse::Restart { at, reason } => BeadState::Restart { at, reason },
        OldCourse::Review => BeadState::InReview,
        OldCourse::Merged => BeadState::Merged,
        OldCourse::Hold { cause, reason, until } => BeadState::Held { cause, reason, until },
    }
}

/// The old keys were `comment ID`, `head COMMIT`, and a cause with its commit.
fn answered_of(key: &str) -> Option<Answered> {
    Some(match key.split_once(' ')? {
        ("comment", id) => Answered::Comment(id.into()),
        ("head", head) => Answered::Head(head.into()),
        (cause, head) => {
            let cause: Result<_, serde::de::value::Error> =
                RoundCause::deserialize(cause.into_deserializer());
            Answered::Cause { cause: cause.ok()?, head: head.into() }
        }
    })
}

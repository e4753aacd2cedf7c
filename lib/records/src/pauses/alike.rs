//! Beads that fail in the same words, with no success between them. The surroundings are then a
//! likelier cause than the beads.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::PauseCause;
use grid_model::report::{Exit, FailureClass, word};
use grid_model::settings::AgentKind;
use grid_model::{BeadId, Cause, Code, Problem, Versioned, derived_name};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pause::Pause;
use super::timed::{self, FailedTry};

/// For how many beads an agent has to fail alike.
const BEADS_FOR_AGENT: usize = 2;
/// The same for landings. Two beads may well break the same rule.
const BEADS_FOR_LANDING: usize = 3;
/// How many failures, and how many beads with trouble of their own, are remembered.
const MOST_REMEMBERED: usize = 100;

/// The failures of one agent, or of landings, since the last success.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Streak {
    failures: Vec<Noted>,
    /// The beads that failed before it worked for another. They put no blame on the surroundings.
    troubled: Vec<BeadId>,
}

impl Versioned for Streak {
    const VERSION: u64 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Noted {
    bead: BeadId,
    /// Present for an attempt, with its number.
    session: Option<(BeadId, u32)>,
    signature: String,
    at: Timestamp,
}

fn path(station: &Station, agent: Option<AgentKind>) -> PathBuf {
    station.home.join(format!("cache/streaks/{}.json", agent.map_or("landing".into(), word)))
}

/// Changes a streak, and gives it as it then is. The caller holds the lock of the pauses.
fn change(
    station: &Station,
    agent: Option<AgentKind>,
    change: impl FnOnce(&mut Streak),
) -> Result<Streak> {
    let before = store::read_cache::<Streak>(&path(station, agent)).unwrap_or_default();
    let mut streak = before.clone();
    change(&mut streak);
    streak.failures.drain(..streak.failures.len().saturating_sub(MOST_REMEMBERED));
    streak.troubled.drain(..streak.troubled.len().saturating_sub(MOST_REMEMBERED));
    if streak == Streak::default() {
        store::remove(&path(station, agent))?;
    } else if streak != before {
        store::write_cache(&path(station, agent), &streak)?;
    }
    Ok(streak)
}

impl Streak {
    fn add(&mut self, failure: Noted) {
        if !self.troubled.contains(&failure.bead) && !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
    }

    /// A try that began at that time has worked for this bead.
    fn end(&mut self, bead: &BeadId, began_at: Timestamp) {
        for earlier in self.failures.extract_if(.., |failure| failure.at <= began_at) {
            if !self.troubled.contains(&earlier.bead) {
                self.troubled.push(earlier.bead);
            }
        }
        self.troubled.retain(|troubled| troubled != bead);
    }

    /// The failures that are like this one, if it is among them and they are of that many beads.
    fn like(&self, failure: &Noted, beads: usize) -> Vec<&Noted> {
        let alike: Vec<_> =
            self.failures.iter().filter(|other| other.signature == failure.signature).collect();
        let count = alike.iter().map(|one| &one.bead).collect::<BTreeSet<_>>().len();
        if count >= beads && alike.contains(&failure) { alike } else { Vec::new() }
    }
}

/// What two beads' failures have in common if they are alike: the words, without ids and numbers.
fn signature(bead: &BeadId, kind: &str, words: &str) -> String {
    let words = words.replace(bead.as_str(), "");
    let mut plain: Vec<_> = words.split(|c: char| !c.is_alphanumeric()).collect();
    plain.retain(|word| !word.contains(char::is_numeric));
    derived_name(&[kind, &plain.concat()], 16)
}

/// Whether the agent gave up by itself, with no sign that its model had answered.
fn is_suspect(attempt: &Attempt, exit: &Exit) -> bool {
    exit.class == Some(FailureClass::Crash)
        && exit.code.is_some_and(|code| (1..128).contains(&code))
        && exit.usage.is_none_or(|used| used.tokens() == 0)
        && !attempt.is_by_hand()
        && attempt.parent().is_none()
}

pub(super) fn concerns(station: &Station, attempt: &Attempt, exit: &Exit) -> bool {
    is_suspect(attempt, exit) || path(station, Some(attempt.agent())).exists()
}

/// Takes in an attempt's end, and marks the attempts that have failed like it for other beads.
pub(super) fn note_attempt(
    station: &Station,
    attempt: &Attempt,
    exit: &Exit,
    has_worked: bool,
) -> Result<()> {
    let agent = Some(attempt.agent());
    if has_worked {
        change(station, agent, |streak| streak.end(attempt.bead(), attempt.began().at))?;
    } else if is_suspect(attempt, exit) {
        let words = [&exit.reason, &exit.output_head].map(|it| it.as_deref().unwrap_or(""));
        let failure = Noted {
            bead: attempt.bead().clone(),
            session: Some((attempt.session().clone(), attempt.epoch())),
            signature: signature(attempt.bead(), &format!("{:?}", exit.code), &words.concat()),
            at: exit.ended_at.unwrap_or_default(),
        };
        let streak = change(station, agent, |streak| streak.add(failure.clone()))?;
        for (session, epoch) in
            streak.like(&failure, BEADS_FOR_AGENT).iter().flat_map(|it| &it.session)
        {
            let attempts = Attempt::all(station, session)?;
            if let Some(alike) = attempts.iter().find(|one| one.epoch() == *epoch) {
                alike.note_failed_alike()?;
            }
        }
    }
    Ok(())
}

/// Takes in how a landing went, and gives the pause that it has begun or made longer. The beads
/// themselves still get their rounds and their gates.
pub fn note_landing(
    station: &Station,
    bead: &BeadId,
    problem: Option<&Problem>,
) -> Result<Option<Pause>> {
    let at = Timestamp::now();
    let Some(problem) = problem else {
        if path(station, None).exists() {
            let _lock = timed::lock(station)?;
            change(station, None, |streak| streak.end(bead, at))?;
            store::remove(&timed::path(station, None))?;
        }
        return Ok(None);
    };
    let is_refusal = match problem.cause {
        Some(cause) => matches!(cause, Cause::HookRefused | Cause::ContentDeclined),
        None => problem.code == Code::CommitFailed,
    };
    if !is_refusal || crate::read(station, bead)?.claim.is_none() {
        return Ok(None);
    }
    let _lock = timed::lock(station)?;
    let signature = signature(bead, problem.code.name(), &problem.message);
    let failure = Noted { bead: bead.clone(), session: None, signature, at };
    let streak = change(station, None, |streak| streak.add(failure.clone()))?;
    if streak.like(&failure, BEADS_FOR_LANDING).is_empty() {
        return Ok(None);
    }
    let reason = &format!("the work of several beads was refused alike: {}", problem.message);
    let cause = PauseCause::RefusedAlike;
    timed::extend(station, FailedTry { cause, agent: None, reason, at, resets_at: None }).map(Some)
}

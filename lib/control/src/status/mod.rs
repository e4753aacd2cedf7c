//! What runs and what waits. It reads the station's files, locks and processes, and changes nothing.
//! It never asks the ledger or the forge, so it answers when they do not.

mod advice;
mod execution;
mod follow;

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use grid_model::report::{Exit, Session, SessionBeadState, SessionState, Usage};
use grid_model::{Bead, BeadId, Job, Problem};
use grid_runtime::{Attempt, Mode, Roster};
use grid_station::Station;
use grid_trajectory::{Topic, Trajectory};
use jiff::Timestamp;
use serde::Serialize;

use self::execution::Signs;
pub use self::execution::{Activity, Evidence, Execution};
pub use self::follow::{Publication, follow};
use crate::life::Claim;
use crate::pulse::Beat;
use crate::{Hold, Pause, Stage, Standing, dispatch};

/// One session.
pub struct Row {
    /// The job with `execution`, `standing` and `spend`.
    pub job: Job,
    pub session: BeadId,
    pub execution: Execution,
    pub standing: Standing,
    pub spend: Usage,
    pub started_at: Option<Timestamp>,
    pub is_closed: bool,
    /// Its latest attempt.
    pub attempt: Option<Attempt>,
    /// Why its files could not be read.
    pub problem: Option<Problem>,
}

/// What concerns the whole station.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Overview {
    /// Who holds the dispatcher's lock.
    pub dispatcher: Option<String>,
    pub epoch: i64,
    pub notes: Vec<Note>,
    pub held_worktrees: Vec<HeldWorktree>,
    pub dropped_records: u64,
    pub pauses: Vec<Pause>,
    /// What all agents have used on this day, by UTC.
    pub spent_today: Usage,
}

/// Something that a person should look into.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub text: String,
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeldWorktree {
    pub bead_id: String,
    /// Its size when it came to be held.
    pub bytes: u64,
    pub reason: String,
}

pub struct Status {
    pub overview: Overview,
    pub rows: Vec<Row>,
    /// What could not be read, apart from single sessions.
    pub problems: Vec<Problem>,
    /// The trajectory's latest record, taken after all else.
    cursor: Option<i64>,
}

/// Looks at a station, any number of times.
pub struct Observer<'a> {
    station: &'a Station,
    /// So that looking again does not scan a silent agent's worktree again.
    beats: HashMap<BeadId, Beat>,
}

impl<'a> Observer<'a> {
    pub fn of(station: &'a Station) -> Self {
        Self { station, beats: HashMap::new() }
    }

    /// The sessions that are not closed or, with `all`, every one.
    pub fn look(&mut self, all: bool) -> Result<Status> {
        let (station, trajectory, mut problems) =
            (self.station, Trajectory::of(self.station), Vec::new());
        let mut overview =
            Overview { dispatcher: dispatch::holder(station)?, ..Overview::default() };
        problems
            .extend(read_station(station, &mut overview).err().map(|error| Problem::of(&error)));
        let mut sessions: BTreeMap<_, _> = Roster(station)
            .open()?
            .into_iter()
            .map(|(session, bead)| (session, Some(bead)))
            .collect();
        for (bead, claim) in Claim::all(station)? {
            match claim {
                Ok(claim) => drop(sessions.insert(claim.session, Some(bead))),
                Err(error) if !sessions.values().any(|known| known.as_ref() == Some(&bead)) => {
                    problems.push(Problem::of(&error))
                }
                Err(_) => {}
            }
        }
        for session in if all { Attempt::sessions(station)? } else { Vec::new() } {
            sessions.entry(session).or_default();
        }
        self.beats.retain(|session, _| sessions.contains_key(session));
        let mut rows = Vec::new();
        for (session, bead) in sessions {
            let Some(row) = self.row(&session, bead.as_ref(), &overview) else { continue };
            if row.is_closed && row.standing.stage == Stage::Held {
                let text =
                    format!("{}: {}", row.job.id()?, row.standing.reason.as_deref().unwrap_or(""));
                overview.notes.push(Note { text, next: row.standing.next.clone() });
            }
            let is_over = row.is_closed
                && matches!(row.execution.evidence, Evidence::Exited | Evidence::None);
            rows.extend((all || !is_over || row.standing.stage == Stage::InReview).then_some(row));
        }
        rows.sort_by_cached_key(|row| (row.started_at.is_none(), row.started_at));
        Ok(Status { overview, rows, problems, cursor: trajectory.cursor().ok() })
    }

    /// Looks at one session alone. `overview` is that of an earlier look.
    pub fn session(&mut self, session: &BeadId, overview: &Overview) -> Option<Row> {
        let bead = Roster(self.station).bead_of(session).ok().flatten();
        self.row(session, bead.as_ref(), overview)
    }

    /// `bead` is known for a session that the station has not finished with.
    fn row(&mut self, session: &BeadId, bead: Option<&BeadId>, overview: &Overview) -> Option<Row> {
        let mut row = self.read_row(session, bead, overview).unwrap_or_else(|error| {
            let (problem, mut job) =
                (Problem::of(&error), Job::new(&Bead::named(bead.unwrap_or(session).as_str())));
            job.set(&Session::named(session.clone()));
            Some(Row {
                job,
                session: session.clone(),
                execution: execution::view(&Signs {
                    probe: Some(Err(problem.message.clone())),
                    ..Signs::default()
                }),
                standing: Standing::at(Stage::Held, Some(problem.message.clone()), None),
                spend: Usage::default(),
                started_at: None,
                is_closed: false,
                attempt: None,
                problem: Some(problem),
            })
        })?;
        row.job.set_key("execution", &row.execution);
        row.job.set_key("standing", &row.standing);
        let mut spend = serde_json::json!(row.spend);
        spend["binding"] =
            if row.spend.cost_usd.is_none() { "tokens" } else { "usd_and_tokens" }.into();
        row.job.set_key("spend", &spend);
        Some(row)
    }

    fn read_row(
        &mut self,
        session: &BeadId,
        open: Option<&BeadId>,
        overview: &Overview,
    ) -> Result<Option<Row>> {
        let station = self.station;
        let (attempts, closure) =
            (Attempt::all(station, session)?, Roster(station).closure(session)?);
        let latest = attempts.last();
        let Some(bead) = open
            .or(latest.map(Attempt::bead))
            .or(closure.as_ref().map(|closure| &closure.bead))
            .cloned()
        else {
            return Ok(None);
        };
        let claim = Claim::of(station, &bead)?.filter(|claim| claim.session == *session);
        let mut job = crate::jobs::of_session(station, &bead, session, latest)?;
        let is_held = claim.as_ref().is_some_and(|claim| claim.course.held_for().is_some());
        let mut signs = Signs { is_held, is_stalled: Some(false), ..Signs::default() };
        signs.probe =
            latest.map(|attempt| attempt.probe().map_err(|error| Problem::of(&error).message));
        if let Some(attempt) = latest.filter(
            |_| matches!(&signs.probe, Some(Ok(probe)) if probe.is_locked && !probe.has_exit),
        ) {
            signs.is_stalled = self.is_stalled(attempt)?;
        }
        let execution = execution::view(&Signs { now: Timestamp::now(), ..signs });
        let is_over = latest.map(|_| execution.evidence == Evidence::Exited);
        latest.map(|attempt| crate::with_attempt(&mut job, attempt)).transpose()?;

        let is_guest = latest.is_some_and(|attempt| attempt.mode() == Mode::Guest);
        // One that had no bead is over when its worktree is.
        let is_finished = claim.is_none()
            && is_over != Some(false)
            && latest.is_none_or(|attempt| {
                open.is_none() || !attempt.has_worktree() || !attempt.worktree().exists()
            });
        let closed = closure.map(|closure| closure.reason).or(is_finished.then(|| {
            if is_guest {
                "it was started by hand"
            } else if latest.is_some_and(|attempt| !attempt.has_worktree()) {
                "it was a runtime of grid-sessions"
            } else {
                "it had no claim, and its worktree is gone"
            }
            .into()
        }));
        let mut standing = Standing::of(
            &bead,
            claim.as_ref(),
            is_over,
            job.get::<Exit>()?.as_ref(),
            closed.clone(),
        );
        advice::advise(station, &mut standing, &execution, claim.as_ref(), &bead, overview)?;
        let mut spend = Usage::default();
        for attempt in &attempts {
            for usage in attempt.usages()? {
                spend = spend + usage;
            }
        }
        if let Some(mut record) = job.get::<Session>()? {
            record.state = Some(SessionState::Bead(state(&standing, closed.is_some())));
            job.set(&record);
        }
        let started_at = attempts.first().map(|attempt| attempt.began().at);
        Ok(Some(Row {
            job,
            session: session.clone(),
            execution,
            standing,
            spend,
            started_at,
            is_closed: closed.is_some(),
            attempt: latest.cloned(),
            problem: None,
        }))
    }

    fn is_stalled(&mut self, attempt: &Attempt) -> Result<Option<bool>> {
        let (rules, known) =
            (&self.station.settings.recovery, self.beats.remove(attempt.session()));
        let stored = || {
            Beat::of(&Trajectory::of(self.station), attempt)
                .unwrap_or_else(|_| Beat::first(attempt))
        };
        let mut beat = known.filter(|beat| beat.is_of(attempt)).unwrap_or_else(stored);
        let (now, _) = beat.look(attempt, rules)?;
        let is_stalled = beat.is_stalled(&now, rules);
        self.beats.insert(attempt.session().clone(), beat);
        Ok(is_stalled)
    }
}

/// The state that the session's bead has, once the ledger has been told.
fn state(standing: &Standing, is_closed: bool) -> SessionBeadState {
    match standing.stage {
        _ if is_closed => SessionBeadState::Closed,
        Stage::Claimed => SessionBeadState::StartPending,
        Stage::Working => SessionBeadState::Active,
        _ if standing.cause == Some(Hold::Quarantine) => SessionBeadState::Quarantined,
        _ => SessionBeadState::Asleep,
    }
}

fn read_station(station: &Station, overview: &mut Overview) -> Result<()> {
    let trajectory = Trajectory::of(station);
    (overview.pauses, overview.spent_today) =
        (crate::pause::pauses(station)?, grid_runtime::spent_today(station)?);
    overview.dropped_records = trajectory.dropped()?;
    overview.epoch = trajectory.epoch()?;
    overview.notes = advice::unclaimed(station, overview)?;
    for note in trajectory.open(Topic::Stuck)? {
        overview
            .notes
            .push(Note { text: note.text("text").into(), next: Some("grid-traj tick".into()) });
    }
    for held in trajectory.open(Topic::Held)? {
        if std::path::Path::new(held.text("path")).exists() {
            overview.held_worktrees.push(HeldWorktree {
                bytes: held.payload["bytes"].as_u64().unwrap_or(0),
                reason: held.text("reason").into(),
                bead_id: held.bead_id.unwrap_or_default(),
            });
        }
    }
    Ok(())
}

//! Looking at all of a station's sessions.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use grid_lifecycle::Stage;
use grid_model::{BeadId, Problem};
use grid_records::{Heartbeat, Observed};
use grid_runtime::{Attempt, Mode, Roster};
use grid_station::Station;
use grid_trajectory::Trajectory;
use jiff::Timestamp;

use crate::advice::note_on_failure_to_begin;
use crate::execution::{Evidence, Execution, Signs};
use crate::overview::{Note, Overview};
use crate::row::Row;

#[derive(Default)]
pub struct Status {
    pub overview: Overview,
    pub rows: Vec<Row>,
    /// What could not be read, apart from single sessions.
    pub problems: Vec<Problem>,
    /// The trajectory's latest record, taken after all else.
    pub(crate) cursor: Option<i64>,
}

/// Looks at a station, any number of times.
pub struct Observer<'a> {
    station: &'a Station,
    /// Kept so that looking again does not scan a silent agent's worktree again.
    heartbeats: HashMap<BeadId, Heartbeat>,
}

impl<'a> Observer<'a> {
    pub fn of(station: &'a Station) -> Self {
        Self { station, heartbeats: HashMap::new() }
    }

    /// The sessions that are not closed or, with `all`, every one.
    pub fn look(&mut self, all: bool) -> Result<Status> {
        let mut status = Status::default();
        status.overview.dispatcher = grid_records::dispatcher::running(self.station)?;
        if let Err(error) = status.overview.read(self.station) {
            status.problems.push(Problem::of(&error));
        }
        let mut sessions = self.open_sessions(&mut status)?;
        if all {
            for session in Attempt::sessions(self.station)? {
                sessions.entry(session).or_default();
            }
        }
        self.heartbeats.retain(|session, _| sessions.contains_key(session));
        for (session, bead) in sessions {
            let Some(row) = self.row(&session, bead.as_ref(), &status.overview) else { continue };
            if row.is_closed && row.standing.stage == Stage::Held {
                let reason = row.standing.reason.as_deref().unwrap_or("");
                let text = format!("{}: {reason}", row.job.id()?);
                status.overview.notes.push(Note { text, next: row.standing.next.clone() });
            }
            let has_no_process =
                matches!(row.execution.evidence, Evidence::Exited | Evidence::None);
            let is_over = row.is_closed && has_no_process && row.standing.stage != Stage::InReview;
            if all || !is_over {
                status.rows.push(row);
            }
        }
        status.rows.sort_by_key(|row| (row.started_at.is_none(), row.started_at));
        status.cursor = Trajectory::of(self.station).cursor().ok();
        Ok(status)
    }

    /// The sessions on the roster and those of claims, each with its bead. Records that have no
    /// session to show them are added to the status.
    fn open_sessions(&self, status: &mut Status) -> Result<BTreeMap<BeadId, Option<BeadId>>> {
        let has_dispatcher = status.overview.dispatcher.is_some();
        let mut sessions = BTreeMap::new();
        for (session, bead) in Roster(self.station).open()? {
            sessions.insert(session, Some(bead));
        }
        for active in grid_records::active(self.station)? {
            match active.record {
                Ok(record) => {
                    let note = note_on_failure_to_begin(self.station, &record, has_dispatcher);
                    status.overview.notes.extend(note);
                    if let Some(claim) = record.claim {
                        sessions.insert(claim.session, Some(active.id));
                    }
                }
                // The row of its session names the problem.
                Err(_) if sessions.values().flatten().any(|bead| *bead == active.id) => {}
                Err(error) => status.problems.push(Problem::of(&error)),
            }
        }
        Ok(sessions)
    }

    /// Looks at one session alone. `overview` is that of an earlier look.
    pub fn session(&mut self, session: &BeadId, overview: &Overview) -> Option<Row> {
        let bead = Roster(self.station).bead_of(session).ok().flatten();
        self.row(session, bead.as_ref(), overview)
    }

    /// `bead` is known for a session that is open.
    pub(crate) fn row(
        &mut self,
        session: &BeadId,
        bead: Option<&BeadId>,
        overview: &Overview,
    ) -> Option<Row> {
        match self.read_row(session, bead, overview) {
            Ok(row) => row,
            Err(error) => Some(Row::unreadable(session, bead, Problem::of(&error))),
        }
    }

    fn read_row(
        &mut self,
        session: &BeadId,
        open_bead: Option<&BeadId>,
        overview: &Overview,
    ) -> Result<Option<Row>> {
        let station = self.station;
        let bead = match open_bead {
            Some(bead) => Some(bead.clone()),
            None => bead_of_past_session(station, session)?,
        };
        let Some(bead) = bead else { return Ok(None) };
        let mut observed = grid_records::observe_session(station, &bead, session)?;
        let execution = self.execution(&observed)?;
        if observed.facts.session_closed.is_none() {
            observed.facts.session_closed = end_without_claim(&observed, open_bead.is_some());
        }
        Row::of(station, session, &observed, execution, overview.dispatcher.is_some()).map(Some)
    }

    fn execution(&mut self, observed: &Observed) -> Result<Execution> {
        let claim = observed.record.claim.as_ref();
        let is_held = claim.is_some_and(|claim| claim.state().hold_cause().is_some());
        let Some(attempt) = observed.latest() else {
            return Ok(Execution::without_attempt(is_held));
        };
        let probe = match attempt.probe() {
            Ok(probe) => probe,
            Err(error) => return Ok(Execution::unverifiable(&Problem::of(&error).message)),
        };
        let is_running = probe.is_locked && !probe.has_exit;
        let is_stalled = if is_running { self.is_stalled(attempt)? } else { Some(false) };
        Ok(Signs { probe, is_stalled, is_held, now: Timestamp::now() }.execution())
    }

    fn is_stalled(&mut self, attempt: &Attempt) -> Result<Option<bool>> {
        let rules = &self.station.settings.recovery;
        let mut heartbeat = match self.heartbeats.remove(attempt.session()) {
            Some(known) if known.is_of(attempt) => known,
            _ => Heartbeat::stored(&Trajectory::of(self.station), attempt)
                .unwrap_or_else(|_| Heartbeat::at_start(attempt)),
        };
        let look = heartbeat.look(attempt, rules)?;
        let is_stalled = heartbeat.is_stalled(&look.at, rules);
        self.heartbeats.insert(attempt.session().clone(), heartbeat);
        Ok(is_stalled)
    }
}

fn bead_of_past_session(station: &Station, session: &BeadId) -> Result<Option<BeadId>> {
    match Attempt::latest(station, session)? {
        Some(attempt) => Ok(Some(attempt.bead().clone())),
        None => Ok(Roster(station).closure(session)?.map(|closure| closure.bead)),
    }
}

/// A session that has no claim has no bead to be closed. This says why it is over, if it is.
fn end_without_claim(observed: &Observed, is_on_roster: bool) -> Option<String> {
    const WORKTREE_GONE: &str = "it had no claim, and its worktree is gone";
    if observed.record.claim.is_some() || observed.facts.latest().is_some_and(|it| it.is_alive()) {
        return None;
    }
    let Some(attempt) = observed.latest() else { return Some(WORKTREE_GONE.into()) };
    if is_on_roster && attempt.has_worktree() && attempt.worktree().exists() {
        None
    } else if attempt.mode() == Mode::Guest {
        Some("it was started by hand".into())
    } else if !attempt.has_worktree() {
        Some("it was a runtime of grid-sessions".into())
    } else {
        Some(WORKTREE_GONE.into())
    }
}

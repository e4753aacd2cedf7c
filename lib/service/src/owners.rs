//! Which conversations grid has run, and the execution view of each.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_control::status::{Activity, Evidence, Execution, Observer};
use grid_core::record::Session;
use grid_core::{AttemptId, BeadId, Problem, Station};
use grid_runtime::{Attempt, Roster};
use grid_trajectory::Trajectory;
use grid_transcripts::Harness;
use serde::Serialize;

use crate::reply::Key;

/// The execution view, with what a client needs to put it in order.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct View {
    #[serde(flatten)]
    pub(crate) execution: Execution,
    publication: Publication,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Publication {
    incarnation: AttemptId,
    /// It is given when the view changes, so all frames that carry one view carry one revision.
    revision: u64,
    fence: Option<AttemptId>,
    generation: u32,
    cursor: i64,
}

/// The latest attempt that had a conversation.
struct Owner {
    attempt: Attempt,
    view: Option<View>,
}

pub(crate) struct Owners<'a> {
    station: Option<(&'a Station, Observer<'a>)>,
    owners: HashMap<Key, Owner>,
    /// For each session, how many of its attempts have told all that they will.
    read: HashMap<BeadId, u32>,
    /// The sessions that were open at the last look.
    open: BTreeSet<BeadId>,
    incarnation: AttemptId,
    revision: u64,
}

/// How far back to look for owners.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Open,
    All,
}

impl<'a> Owners<'a> {
    pub(crate) fn of(station: Option<&'a Station>) -> Self {
        Self {
            station: station.map(|station| (station, Observer::of(station))),
            owners: HashMap::new(),
            read: HashMap::new(),
            open: BTreeSet::new(),
            incarnation: AttemptId::generate(),
            revision: 0,
        }
    }

    /// Takes in the attempts that are new. A session that cannot be read hides no other.
    pub(crate) fn learn(&mut self, reach: Reach) {
        let Some((station, _)) = self.station else { return };
        let open =
            Roster(station).open().unwrap_or_default().into_iter().map(|(session, _)| session);
        let mut sessions = std::mem::replace(&mut self.open, open.collect());
        sessions.extend(self.open.iter().cloned());
        if reach == Reach::All {
            let all = Attempt::sessions(station).unwrap_or_default();
            sessions.extend(all.into_iter().filter(|session| !self.read.contains_key(session)));
        }
        for session in sessions {
            let _ = self.learn_of(station, session);
        }
    }

    fn learn_of(&mut self, station: &Station, session: BeadId) -> Result<()> {
        let read = self.read.get(&session).copied();
        if read.is_some() && read == Some(Attempt::count(station, &session)?) {
            return Ok(());
        }
        for attempt in Attempt::all(station, &session)?.into_iter().skip(read.unwrap_or(0) as usize)
        {
            if attempt.exit()?.is_some() {
                self.read.insert(session.clone(), attempt.epoch());
            }
            let Some((key, _)) = conversation(&attempt)? else { continue };
            let is_earlier = |known: &Owner| known.attempt.began().at < attempt.began().at;
            if self.owners.get(&key).is_none_or(is_earlier) {
                self.owners.insert(key, Owner { attempt, view: None });
            }
        }
        Ok(())
    }

    pub(crate) fn bead(&self, harness: Harness, session_id: &str) -> Option<BeadId> {
        let owner = self.owners.get(&Key { harness, session_id: session_id.into() })?;
        Some(owner.attempt.bead().clone())
    }

    /// The view of a conversation that grid never ran.
    pub(crate) fn unowned(&self) -> View {
        let execution = at_rest(Evidence::None, Activity::Unverifiable, "grid has not run it");
        let incarnation = self.incarnation;
        let publication =
            Publication { incarnation, revision: 0, fence: None, generation: 0, cursor: 0 };
        View { execution, publication }
    }

    /// The views of those of the conversations that have an owner, from one look at the station.
    pub(crate) fn views(&mut self, keys: impl Iterator<Item = Key>) -> HashMap<Key, View> {
        let owned: Vec<_> = keys.filter(|key| self.owners.contains_key(key)).collect();
        let Some((station, observer)) = self.station.as_mut().filter(|_| !owned.is_empty()) else {
            return HashMap::new();
        };
        let status = observer.look(false).map_err(|error| Problem::of(&error).message);
        let rows = status.iter().flat_map(|status| &status.rows);
        let rows: HashMap<_, _> = rows.map(|row| (&row.session, row)).collect();
        let (mut views, mut cursor) = (HashMap::new(), None);
        for key in owned {
            let Some(Owner { attempt, view }) = self.owners.get_mut(&key) else { continue };
            let row = rows.get(attempt.session()).filter(|row| {
                let latest = row.job.get::<Session>().ok().flatten().and_then(|one| one.attempt_id);
                latest.is_none_or(|latest| latest == attempt.id())
            });
            let execution = match (&status, row) {
                (Err(why), _) => at_rest(Evidence::Unverifiable, Activity::Unverifiable, why),
                (_, Some(row)) => row.execution.clone(),
                // The status has every attempt that has not been seen to end.
                (_, None) => at_rest(Evidence::Exited, Activity::Idle, "its attempt is over"),
            };
            if view.as_ref().is_none_or(|known| known.execution != execution) {
                self.revision += 1;
                let publication = Publication {
                    incarnation: self.incarnation,
                    revision: self.revision,
                    fence: Some(attempt.id()),
                    generation: attempt.epoch(),
                    cursor: *cursor
                        .get_or_insert_with(|| Trajectory::of(station).cursor().unwrap_or(0)),
                };
                *view = Some(View { execution, publication });
            }
            views.extend(view.clone().map(|view| (key, view)));
        }
        views
    }
}

fn at_rest(evidence: Evidence, activity: Activity, basis: &str) -> Execution {
    Execution { evidence, activity, control: false, stalled: false, basis: basis.into() }
}

/// An attempt's conversation, once the agent has named it, and its file if that has been noted.
pub(crate) fn conversation(attempt: &Attempt) -> Result<Option<(Key, Option<PathBuf>)>> {
    const OPENING_BYTES: usize = 256 << 10;
    let Some(harness) = Harness::of(attempt.agent()) else { return Ok(None) };
    let (id, path) = match attempt.exit()? {
        Some(exit) => (exit.agent_session, exit.transcript),
        None => {
            let mut opening = Vec::new();
            let _ = attempt.raw_output(false, |bytes| {
                opening.extend(bytes);
                if opening.len() > OPENING_BYTES { bail!("that is enough") } else { Ok(()) }
            });
            let mut reader = grid_agents::agent(attempt.agent()).reader(<_>::default());
            String::from_utf8_lossy(&opening).lines().for_each(|line| reader.line(line));
            (reader.report().session, None)
        }
    };
    Ok(id.map(|session_id| (Key { harness, session_id }, path)))
}

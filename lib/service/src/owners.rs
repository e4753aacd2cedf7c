//! Which conversations grid has run, and the execution view of each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use grid_control::status::{Activity, Evidence, Execution, Observer};
use grid_model::report::{Exit, Session};
use grid_model::{AttemptId, BeadId, Problem};
use grid_runtime::{Attempt, Roster};
use grid_station::Station;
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
    /// Which of the lookouts is its station's.
    lookout: usize,
    attempt: Attempt,
    view: Option<View>,
}

/// What is known of one station.
struct Lookout<'a> {
    station: &'a Station,
    observer: Observer<'a>,
    /// For each session, how many of its attempts have told all that they will.
    read: HashMap<BeadId, u32>,
    /// The sessions that were open at the last look.
    open: BTreeSet<BeadId>,
}

pub(crate) struct Owners<'a> {
    lookouts: Vec<Lookout<'a>>,
    owners: HashMap<Key, Owner>,
    incarnation: AttemptId,
    revision: u64,
}

/// How far back to look for owners.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Open,
    All,
}

impl Lookout<'_> {
    /// The attempts that are new or still run. A session that cannot be read hides no other.
    fn news(&mut self, reach: Reach) -> Vec<(Key, Attempt)> {
        let open = Roster(self.station).open().unwrap_or_default();
        let mut sessions = std::mem::replace(
            &mut self.open,
            open.into_iter().map(|(session, _)| session).collect(),
        );
        sessions.extend(self.open.iter().cloned());
        if reach == Reach::All {
            let all = Attempt::sessions(self.station).unwrap_or_default();
            sessions.extend(all.into_iter().filter(|session| !self.read.contains_key(session)));
        }
        let mut news = Vec::new();
        sessions.into_iter().for_each(|session| drop(self.news_of(session, &mut news)));
        news
    }

    fn news_of(&mut self, session: BeadId, news: &mut Vec<(Key, Attempt)>) -> Result<()> {
        let read = self.read.get(&session).copied();
        if read.is_some() && read == Some(Attempt::count(self.station, &session)?) {
            return Ok(());
        }
        for attempt in
            Attempt::all(self.station, &session)?.into_iter().filter(|one| Some(one.epoch()) > read)
        {
            if attempt.exit()?.is_some() {
                self.read.insert(session.clone(), attempt.epoch());
            }
            news.extend(conversation(&attempt)?.map(|(key, _)| (key, attempt)));
        }
        Ok(())
    }
}

impl<'a> Owners<'a> {
    pub(crate) fn of(stations: impl Iterator<Item = &'a Station>) -> Self {
        let lookout = |station| Lookout {
            station,
            observer: Observer::of(station),
            read: HashMap::new(),
            open: BTreeSet::new(),
        };
        Self {
            lookouts: stations.map(lookout).collect(),
            owners: HashMap::new(),
            incarnation: AttemptId::generate(),
            revision: 0,
        }
    }

    pub(crate) fn learn(&mut self, reach: Reach) {
        for (lookout, known) in self.lookouts.iter_mut().enumerate() {
            for (key, attempt) in known.news(reach) {
                if self
                    .owners
                    .get(&key)
                    .is_none_or(|owner| owner.attempt.began().at < attempt.began().at)
                {
                    self.owners.insert(key, Owner { lookout, attempt, view: None });
                }
            }
        }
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

    /// The views of those of the conversations that have an owner, from one look at each station.
    pub(crate) fn views(&mut self, keys: impl Iterator<Item = Key>) -> HashMap<Key, View> {
        let mut owned = BTreeMap::<usize, Vec<Key>>::new();
        for (lookout, key) in keys.filter_map(|key| Some((self.owners.get(&key)?.lookout, key))) {
            owned.entry(lookout).or_default().push(key);
        }
        owned.into_iter().flat_map(|(lookout, keys)| self.views_in(lookout, keys)).collect()
    }

    fn views_in(&mut self, lookout: usize, owned: Vec<Key>) -> HashMap<Key, View> {
        let Lookout { station, observer, .. } = &mut self.lookouts[lookout];
        let status = observer.look(false).map_err(|error| Problem::of(&error).message);
        let rows = status.iter().flat_map(|status| &status.rows);
        let rows: HashMap<_, _> = rows.map(|row| (&row.session, row)).collect();
        let (mut views, mut cursor) = (HashMap::new(), None);
        for key in owned {
            let Some(Owner { attempt, view, .. }) = self.owners.get_mut(&key) else { continue };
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
    let (id, path) = match attempt.exit()? {
        Some(Exit { agent_session: id @ Some(_), transcript, .. }) => (id, transcript),
        _ => (attempt.conversation(), None),
    };
    Ok(Harness::of(attempt.agent())
        .zip(id)
        .map(|(harness, session_id)| (Key { harness, session_id }, path)))
}

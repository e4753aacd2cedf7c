//! Which attempt owns each conversation that grid has run, and the execution view of each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use grid_model::report::{Exit, Session};
use grid_model::{AttemptId, BeadId, Job, Problem};
use grid_runtime::{Attempt, Roster};
use grid_station::Station;
use grid_status::{Activity, Evidence, Execution, Observer};
use grid_trajectory::Trajectory;
use grid_transcripts::{Harness, Locator};
use serde::Serialize;

/// Identifies a conversation, wherever its file is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ConversationKey {
    pub(crate) harness: Harness,
    pub(crate) session_id: String,
}

impl ConversationKey {
    pub(crate) fn of(locator: &Locator) -> Self {
        Self { harness: locator.harness, session_id: locator.session_id.clone() }
    }
}

/// The conversation of one attempt.
pub(crate) struct AttemptConversation {
    pub(crate) key: ConversationKey,
    /// The conversation's file, if the attempt's exit names it.
    pub(crate) transcript: Option<PathBuf>,
}

impl AttemptConversation {
    /// Returns `None` until the agent has named its conversation, and always for a plain command.
    pub(crate) fn of(attempt: &Attempt) -> Result<Option<Self>> {
        let (session_id, transcript) = match attempt.exit()? {
            Some(Exit { agent_session: Some(id), transcript, .. }) => (Some(id), transcript),
            _ => (attempt.conversation(), None),
        };
        let Some(session_id) = session_id else { return Ok(None) };
        let Some(harness) = Harness::of(attempt.agent()) else { return Ok(None) };
        Ok(Some(Self { key: ConversationKey { harness, session_id }, transcript }))
    }
}

/// Whether a conversation's agent runs and what it does, with what a client needs to order such views.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ExecutionView {
    #[serde(flatten)]
    pub(crate) execution: Execution,
    publication: Publication,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Publication {
    /// Identifies this run of the service. Revisions of different runs cannot be compared.
    incarnation: AttemptId,
    /// Assigned when the view changes, so all frames that carry one view carry one revision.
    revision: u64,
    /// The attempt that the view is of.
    fence: Option<AttemptId>,
    /// That attempt's number within its session.
    generation: u32,
    /// The end of the station's trajectory when the view changed.
    cursor: i64,
}

/// Which sessions to search for owners.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SessionScope {
    /// The sessions that are open, or were at the previous search.
    Open,
    /// Those, and the closed sessions that have not been read yet.
    All,
}

/// The latest attempt that had a conversation.
struct Owner {
    /// An index into [`Owners::scanners`].
    station_index: usize,
    attempt: Attempt,
    last_view: Option<ExecutionView>,
}

/// Finds the attempts of one station, and reads each finished attempt only once.
struct StationScanner<'a> {
    station: &'a Station,
    observer: Observer<'a>,
    /// For each session, the epoch of the last attempt that had exited when it was read.
    finished_epochs: HashMap<BeadId, u32>,
    /// The sessions that were open at the previous scan.
    open_sessions: BTreeSet<BeadId>,
}

impl<'a> StationScanner<'a> {
    fn new(station: &'a Station) -> Self {
        Self {
            station,
            observer: Observer::of(station),
            finished_epochs: HashMap::new(),
            open_sessions: BTreeSet::new(),
        }
    }

    /// The attempts that are new or still run, each with its conversation.
    fn scan(&mut self, scope: SessionScope) -> Vec<(ConversationKey, Attempt)> {
        let roster = Roster(self.station).open().unwrap_or_default();
        let open_now: BTreeSet<_> = roster.into_iter().map(|(session, _bead)| session).collect();
        // A session that has closed since the previous scan is read one last time.
        let mut sessions = &self.open_sessions | &open_now;
        self.open_sessions = open_now;
        if scope == SessionScope::All {
            let all = Attempt::sessions(self.station).unwrap_or_default();
            sessions.extend(all.into_iter().filter(|id| !self.finished_epochs.contains_key(id)));
        }
        let mut found = Vec::new();
        for session in &sessions {
            // A session that cannot be read must not hide the others.
            let _ = self.scan_session(session, &mut found);
        }
        found
    }

    fn scan_session(
        &mut self,
        session: &BeadId,
        found: &mut Vec<(ConversationKey, Attempt)>,
    ) -> Result<()> {
        let finished_epoch = self.finished_epochs.get(session).copied();
        if let Some(epoch) = finished_epoch
            && epoch == Attempt::count(self.station, session)?
        {
            return Ok(());
        }
        for attempt in Attempt::all(self.station, session)? {
            if finished_epoch.is_some_and(|epoch| attempt.epoch() <= epoch) {
                continue;
            }
            if attempt.exit()?.is_some() {
                self.finished_epochs.insert(session.clone(), attempt.epoch());
            }
            if let Some(conversation) = AttemptConversation::of(&attempt)? {
                found.push((conversation.key, attempt));
            }
        }
        Ok(())
    }
}

/// The owners of the conversations in all of the service's stations.
pub(crate) struct Owners<'a> {
    scanners: Vec<StationScanner<'a>>,
    owners: HashMap<ConversationKey, Owner>,
    incarnation: AttemptId,
    last_revision: u64,
}

impl<'a> Owners<'a> {
    pub(crate) fn new(stations: impl Iterator<Item = &'a Station>) -> Self {
        Self {
            scanners: stations.map(StationScanner::new).collect(),
            owners: HashMap::new(),
            incarnation: AttemptId::generate(),
            last_revision: 0,
        }
    }

    pub(crate) fn refresh(&mut self, scope: SessionScope) {
        for (station_index, scanner) in self.scanners.iter_mut().enumerate() {
            for (key, attempt) in scanner.scan(scope) {
                let known = self.owners.get(&key);
                if known.is_none_or(|owner| owner.attempt.began().at < attempt.began().at) {
                    self.owners.insert(key, Owner { station_index, attempt, last_view: None });
                }
            }
        }
    }

    /// The bead that grid ran a conversation for.
    pub(crate) fn bead(&self, harness: Harness, session_id: &str) -> Option<BeadId> {
        let owner = self.owners.get(&ConversationKey { harness, session_id: session_id.into() })?;
        Some(owner.attempt.bead().clone())
    }

    /// The view of a conversation that grid never ran.
    pub(crate) fn unowned_view(&self) -> ExecutionView {
        ExecutionView {
            execution: not_live(Evidence::None, Activity::Unverifiable, "grid has not run it"),
            publication: Publication {
                incarnation: self.incarnation,
                revision: 0,
                fence: None,
                generation: 0,
                cursor: 0,
            },
        }
    }

    /// The views of those conversations that have an owner. Each station's status is read once.
    pub(crate) fn views(
        &mut self,
        keys: impl Iterator<Item = ConversationKey>,
    ) -> HashMap<ConversationKey, ExecutionView> {
        let mut keys_by_station = BTreeMap::<usize, Vec<_>>::new();
        for key in keys {
            if let Some(owner) = self.owners.get(&key) {
                keys_by_station.entry(owner.station_index).or_default().push(key);
            }
        }
        let mut views = HashMap::new();
        for (station_index, keys) in keys_by_station {
            views.extend(self.views_in_station(station_index, keys));
        }
        views
    }

    fn views_in_station(
        &mut self,
        station_index: usize,
        keys: Vec<ConversationKey>,
    ) -> HashMap<ConversationKey, ExecutionView> {
        let StationScanner { station, observer, .. } = &mut self.scanners[station_index];
        let status = observer.look(false).map_err(|error| Problem::of(&error).message);
        let mut rows = HashMap::new();
        if let Ok(status) = &status {
            rows.extend(status.rows.iter().map(|row| (&row.session, row)));
        }
        let mut views = HashMap::new();
        let mut cursor = None;
        for key in keys {
            let Some(Owner { attempt, last_view, .. }) = self.owners.get_mut(&key) else {
                continue;
            };
            let execution = if let Err(reason) = &status {
                not_live(Evidence::Unverifiable, Activity::Unverifiable, reason)
            } else if let Some(row) = rows.get(attempt.session())
                && is_latest_attempt(&row.job, attempt)
            {
                row.execution.clone()
            } else {
                // The status lists every attempt that has not been seen to end.
                not_live(Evidence::Exited, Activity::Idle, "its attempt is over")
            };
            let view = match last_view {
                Some(view) if view.execution == execution => view,
                _ => {
                    self.last_revision += 1;
                    let read_cursor = || Trajectory::of(station).cursor().unwrap_or(0);
                    let publication = Publication {
                        incarnation: self.incarnation,
                        revision: self.last_revision,
                        fence: Some(attempt.id()),
                        generation: attempt.epoch(),
                        cursor: *cursor.get_or_insert_with(read_cursor),
                    };
                    last_view.insert(ExecutionView { execution, publication })
                }
            };
            views.insert(key, view.clone());
        }
        views
    }
}

/// Whether a status row's job names this attempt, or names none.
fn is_latest_attempt(job: &Job, attempt: &Attempt) -> bool {
    let latest = job.get::<Session>().ok().flatten().and_then(|session| session.attempt_id);
    latest.is_none_or(|latest| latest == attempt.id())
}

fn not_live(evidence: Evidence, activity: Activity, basis: &str) -> Execution {
    Execution { evidence, activity, control: false, stalled: false, basis: basis.into() }
}

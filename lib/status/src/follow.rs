//! Publishing the status: a snapshot, and then each change.
//!
//! Changes are found by looking again, not by reading the trajectory, so a change that wrote nothing
//! there is published like any other.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use grid_model::report::Session;
use grid_model::{AttemptId, BeadId};
use grid_station::Station;
use grid_sys::os::Watch;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::observer::{Observer, Status};
use crate::row::Row;

/// A process that dies touches no file, so the station is looked at this often in any case.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A busy station is looked at no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(30);

/// What a reader needs to put a line in its place.
#[derive(Serialize, JsonSchema)]
pub struct Publication {
    kind: LineKind,
    /// The same for all lines of one publisher.
    incarnation: AttemptId,
    revision: u64,
    /// The attempt that owns the session.
    fence: Option<AttemptId>,
    /// How often the session, or for the station the dispatcher's lock, has been acquired.
    generation: i64,
    cursor: i64,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum LineKind {
    Snapshot,
    Change,
    Removed,
}

/// What a session's latest line said.
#[derive(PartialEq)]
struct PublishedSession {
    bead: BeadId,
    job: String,
}

struct Publisher {
    incarnation: AttemptId,
    revision: u64,
    cursor: i64,
    sessions: BTreeMap<BeadId, PublishedSession>,
    /// What the station's latest line said. Absent until the snapshot is complete.
    overview: Option<Value>,
}

/// Gives `publish` the whole status and the lines that are new, after each look. The
/// station's own line comes last, and so ends the snapshot.
pub fn follow(
    station: &Station,
    all: bool,
    mut publish: impl FnMut(&Status, Vec<Value>) -> Result<()>,
) -> Result<()> {
    let watch = Watch::new(&[&station.home]);
    let mut observer = Observer::of(station);
    let mut publisher = Publisher::new();
    loop {
        let status = observer.look(all)?;
        // The trajectory has been replaced, so no cursor that readers hold means anything.
        if status.cursor.is_some_and(|cursor| cursor < publisher.cursor) {
            publisher = Publisher::new();
        }
        let lines = publisher.new_lines(&status, &mut observer)?;
        publish(&status, lines)?;
        std::thread::sleep(SHORTEST_PAUSE);
        watch.wait(LONGEST_PAUSE);
    }
}

impl Publisher {
    fn new() -> Self {
        let incarnation = AttemptId::generate();
        Self { incarnation, revision: 0, cursor: 0, sessions: BTreeMap::new(), overview: None }
    }

    fn new_lines(&mut self, status: &Status, observer: &mut Observer) -> Result<Vec<Value>> {
        let kind = if self.overview.is_none() { LineKind::Snapshot } else { LineKind::Change };
        self.cursor = status.cursor.unwrap_or(self.cursor);
        let mut lines = Vec::new();
        let mut earlier = std::mem::take(&mut self.sessions);
        for row in &status.rows {
            let current = PublishedSession { bead: row.job.id()?, job: row.job.to_string() };
            if earlier.remove(&row.session).as_ref() != Some(&current) {
                lines.push(self.session_line(kind, row)?);
            }
            self.sessions.insert(row.session.clone(), current);
        }
        for (session, gone) in earlier {
            if let Some(row) = observer.row(&session, Some(&gone.bead), &status.overview) {
                lines.push(self.session_line(LineKind::Removed, &row)?);
            }
        }
        let mut overview = json!(status.overview);
        overview["problems"] = status.problems.iter().map(|it| it.message.clone()).collect();
        if self.overview.as_ref() != Some(&overview) {
            let publication = self.publication(kind, None, status.overview.epoch);
            lines.push(json!({ "v": 1, "station": overview, "publication": publication }));
            self.overview = Some(overview);
        }
        Ok(lines)
    }

    fn session_line(&mut self, kind: LineKind, row: &Row) -> Result<Value> {
        let mut job = row.job.clone();
        let session = job.get::<Session>()?;
        let fence = session.as_ref().and_then(|session| session.attempt_id);
        let epoch = session.and_then(|session| session.epoch).unwrap_or(0);
        job.set_key("publication", &self.publication(kind, fence, epoch.into()));
        Ok(serde_json::from_str(&job.to_string())?)
    }

    fn publication(
        &mut self,
        kind: LineKind,
        fence: Option<AttemptId>,
        generation: i64,
    ) -> Publication {
        self.revision += 1;
        let Self { incarnation, revision, cursor, .. } = *self;
        Publication { kind, incarnation, revision, fence, generation, cursor }
    }
}

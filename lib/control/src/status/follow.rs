//! Publishing the status: a snapshot, and then each change.
//!
//! Changes are found by looking again, not by reading records, so one that wrote no record is
//! published like any other.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use grid_model::report::Session;
use grid_model::{AttemptId, BeadId};
use grid_station::Station;
use grid_sys::os::Watch;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Observer, Row, Status};

/// A process that dies touches no file.
const SAFETY_NET: Duration = Duration::from_millis(250);
/// A busy station is looked at no more often than this.
const PAUSE: Duration = Duration::from_millis(30);

/// What a reader needs to put a line in its place.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Publication {
    /// `snapshot`, `change` or `removed`.
    kind: &'static str,
    /// The same for all lines of one publisher.
    incarnation: AttemptId,
    revision: u64,
    /// The attempt that owns the session.
    fence: Option<AttemptId>,
    /// How often the session, or for the station the dispatcher's lock, has been acquired.
    generation: i64,
    cursor: i64,
}

struct Publisher {
    incarnation: AttemptId,
    revision: u64,
    cursor: i64,
}

impl Publisher {
    fn new() -> Self {
        Self { incarnation: AttemptId::generate(), revision: 0, cursor: 0 }
    }

    fn stamp(
        &mut self,
        kind: &'static str,
        fence: Option<AttemptId>,
        generation: i64,
    ) -> Publication {
        self.revision += 1;
        Publication {
            kind,
            incarnation: self.incarnation,
            revision: self.revision,
            fence,
            generation,
            cursor: self.cursor,
        }
    }

    fn line(&mut self, kind: &'static str, row: &Row) -> Result<Value> {
        let mut job = row.job.clone();
        let (fence, epoch) = job
            .get::<Session>()?
            .map_or((None, None), |session| (session.attempt_id, session.epoch));
        job.set_key("publication", &self.stamp(kind, fence, epoch.unwrap_or(0).into()));
        Ok(serde_json::from_str(&job.to_string())?)
    }
}

/// Gives `publish` the whole status and the lines that are new, whenever there are any. The
/// station's own line comes last, and so ends the snapshot.
pub fn follow(
    station: &Station,
    all: bool,
    mut publish: impl FnMut(&Status, Vec<Value>) -> Result<()>,
) -> Result<()> {
    let (mut observer, watch) = (Observer::of(station), Watch::new(&[&station.home]));
    let mut publisher = Publisher::new();
    let (mut known, mut told) = (BTreeMap::<BeadId, (BeadId, String)>::new(), None);
    loop {
        let (status, mut lines) = (observer.look(all)?, Vec::new());
        // The trajectory has been replaced, so no cursor that readers hold means anything.
        if status.cursor.is_some_and(|cursor| cursor < publisher.cursor) {
            (publisher, known, told) = (Publisher::new(), BTreeMap::new(), None);
        }
        let kind = if told.is_none() { "snapshot" } else { "change" };
        publisher.cursor = status.cursor.unwrap_or(publisher.cursor);
        let mut gone = std::mem::take(&mut known);
        for row in &status.rows {
            let now = (row.job.id()?, row.job.to_string());
            if gone.remove(&row.session).as_ref() != Some(&now) {
                lines.push(publisher.line(kind, row)?);
            }
            known.insert(row.session.clone(), now);
        }
        for (session, (bead, _)) in gone {
            if let Some(row) = observer.row(&session, Some(&bead), &status.overview) {
                lines.push(publisher.line("removed", &row)?);
            }
        }
        let mut overview = json!(status.overview);
        overview["problems"] =
            status.problems.iter().map(|problem| problem.message.clone()).collect();
        if told.as_ref() != Some(&overview) {
            lines.push(json!({ "v": 1, "station": overview, "publication": publisher.stamp(kind, None, status.overview.epoch) }));
            told = Some(overview);
        }
        if !lines.is_empty() {
            publish(&status, lines)?;
        }
        std::thread::sleep(PAUSE);
        watch.wait(SAFETY_NET);
    }
}

//! Reading records.

use std::time::Duration;

use anyhow::Result;
use grid_model::Code;
use grid_model::report::word;
use grid_sys::os::Watch;
use jiff::Timestamp;
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Params, Row, params_from_iter};

use crate::{Kind, Record, Topic, Trajectory};

/// A reader that is slow to take its records must not hold a snapshot, which would pin the log.
const PAGE: usize = 256;
/// A commit shows a moment after its write has woken a follower.
const SAFETY_NET: Duration = Duration::from_millis(200);

/// Which records to read. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub bead: Option<String>,
    pub session: Option<String>,
    /// Types, or their first words. Any of them matches.
    pub kinds: Vec<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only records with a higher `seq`.
    pub after: i64,
}

impl Filter {
    fn clause(&self) -> (String, Vec<Sql>) {
        let text = |value: &Option<String>| value.clone().map(Sql::from);
        let time = |at: Option<Timestamp>| at.map(|at| Sql::from(at.as_microsecond()));
        let tests = [
            ("seq > ?", Some(self.after.into())),
            ("bead_id = ?", text(&self.bead)),
            ("session_id = ?", text(&self.session)),
            ("at >= ?", time(self.since)),
            ("at < ?", time(self.until)),
        ];
        let (mut tests, mut values): (Vec<_>, Vec<_>) =
            tests.into_iter().filter_map(|(test, value)| Some((test.to_owned(), value?))).unzip();
        if !self.kinds.is_empty() {
            let any = vec!["instr(type || '.', ?) = 1"; self.kinds.len()].join(" OR ");
            tests.push(format!("({any})"));
            values.extend(self.kinds.iter().map(|kind| Sql::from(format!("{kind}."))));
        }
        (format!("WHERE {}", tests.join(" AND ")), values)
    }
}

fn record(row: &Row) -> Result<Record> {
    Ok(Record {
        v: 1,
        seq: row.get(0)?,
        record_id: row.get(1)?,
        kind: row.get(2)?,
        at: Timestamp::from_microsecond(row.get(3)?)?,
        station: row.get(4)?,
        boot_epoch: row.get(5)?,
        substation: row.get(6)?,
        bead_id: row.get(7)?,
        session_id: row.get(8)?,
        attempt_id: row.get(9)?,
        idem_key: row.get(10)?,
        provenance: row.get(11)?,
        basis: row.get(12)?,
        payload: serde_json::from_str(row.get_ref(13)?.as_str()?)?,
    })
}

fn select(db: &Connection, rest: &str, params: impl Params) -> Result<Vec<Record>> {
    let mut statement = db.prepare_cached(&format!("SELECT records.* FROM {rest}"))?;
    statement.query_and_then(params, record)?.collect()
}

fn last_seq(db: &Connection) -> Result<i64> {
    Ok(db.query_row("SELECT coalesce(max(seq), 0) FROM records", [], |row| row.get(0))?)
}

impl Trajectory<'_> {
    /// Gives the matching records in order and, when following, each later one as it comes.
    pub fn log(
        &self,
        mut filter: Filter,
        follows: bool,
        mut each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        // A session is of one bead, and beads have an index.
        if let (None, Some(session)) = (&filter.bead, &filter.session) {
            filter.bead = self.find(Kind::SessionStarted, session)?.and_then(|start| start.bead_id);
        }
        let mut seen_end = 0;
        let watch = follows.then(|| Watch::new(&[&self.station.home]));
        loop {
            let (clause, values) = filter.clause();
            let query = format!("records {clause} ORDER BY seq LIMIT {PAGE}");
            let (page, end) =
                self.read(|db| Ok((select(db, &query, params_from_iter(values))?, last_seq(db)?)))?;
            if end < std::mem::replace(&mut seen_end, end) {
                anyhow::bail!(
                    Code::TrajectoryFailed
                        .error("the trajectory was replaced while it was being read")
                );
            }
            let more = page.last().filter(|_| page.len() == PAGE).map(|last| last.seq);
            filter.after = more.unwrap_or(end.max(filter.after));
            page.into_iter().try_for_each(&mut each)?;
            match (more, &watch) {
                (Some(_), _) => {}
                (None, Some(watch)) => watch.wait(SAFETY_NET),
                (None, None) => return Ok(()),
            }
        }
    }

    /// The `seq` of the latest record.
    pub fn cursor(&self) -> Result<i64> {
        self.read(last_seq)
    }

    pub fn find(&self, kind: Kind, subject: impl std::fmt::Display) -> Result<Option<Record>> {
        self.read(|db| Ok(select(db, "records WHERE idem_key = ?", [kind.key(subject)])?.pop()))
    }

    /// The records of a topic that nothing has closed yet, oldest first.
    pub fn open(&self, topic: Topic) -> Result<Vec<Record>> {
        self.open_under(topic, "")
    }

    /// The open record of that name.
    pub fn opened(&self, topic: Topic, name: &str) -> Result<Option<Record>> {
        let query = "open JOIN records USING (seq) WHERE topic = ? AND name = ?";
        self.read(|db| Ok(select(db, query, (word(topic), name))?.pop()))
    }

    pub(crate) fn open_under(&self, topic: Topic, prefix: &str) -> Result<Vec<Record>> {
        let query = "open CROSS JOIN records USING (seq)
            WHERE topic = ?1 AND name >= ?2 AND name < ?2 || char(1114111) ORDER BY open.seq";
        self.read(|db| select(db, query, (word(topic), prefix)))
    }
}

//! Reading records.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::word;
use grid_sys::os::Watch;
use jiff::Timestamp;
use rusqlite::types::Value as SqlValue;
use rusqlite::{Connection, Params, Row, params_from_iter};

use crate::entry::{Kind, Record, Topic};
use crate::store::Trajectory;

/// Records are read this many at a time. A slow reader would otherwise hold a snapshot, which keeps
/// SQLite from emptying its write-ahead log.
const PAGE_SIZE: usize = 256;
/// A commit becomes visible a moment after its write has woken a follower, so a follower also polls.
const FOLLOW_POLL: Duration = Duration::from_millis(200);

/// Which records to read. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub bead: Option<String>,
    pub session: Option<String>,
    /// Record types, or their first dotted words. A record must match one of them.
    pub kinds: Vec<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only records with a higher `seq` match.
    pub after: i64,
}

impl Filter {
    /// The SQL condition, and the values of its parameters.
    fn to_sql(&self) -> (String, Vec<SqlValue>) {
        let mut condition = String::from("seq > ?");
        let mut values = vec![SqlValue::from(self.after)];
        if let Some(bead) = &self.bead {
            condition.push_str(" AND bead_id = ?");
            values.push(bead.clone().into());
        }
        if let Some(session) = &self.session {
            condition.push_str(" AND session_id = ?");
            values.push(session.clone().into());
        }
        if let Some(since) = self.since {
            condition.push_str(" AND at >= ?");
            values.push(since.as_microsecond().into());
        }
        if let Some(until) = self.until {
            condition.push_str(" AND at < ?");
            values.push(until.as_microsecond().into());
        }
        if !self.kinds.is_empty() {
            let any_kind = vec!["instr(type || '.', ?) = 1"; self.kinds.len()].join(" OR ");
            condition.push_str(&format!(" AND ({any_kind})"));
            values.extend(self.kinds.iter().map(|kind| SqlValue::from(format!("{kind}."))));
        }
        (condition, values)
    }
}

/// The first records that match a filter, read from one snapshot.
#[derive(Default)]
struct Page {
    records: Vec<Record>,
    /// The `seq` of the snapshot's latest record, whether or not that one matches.
    last_seq: i64,
}

impl Trajectory<'_> {
    /// Passes the matching records to `each`, in order.
    pub fn log(&self, filter: Filter, each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.read_pages(filter, None, each)
    }

    /// Like [`log`](Self::log), and then passes on each new record as it comes. Only an error ends it.
    pub fn follow(&self, filter: Filter, each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.read_pages(filter, Some(Watch::new(&[&self.station.home])), each)
    }

    /// At the end of the trajectory, this waits on `watch` if there is one and otherwise returns.
    fn read_pages(
        &self,
        mut filter: Filter,
        watch: Option<Watch>,
        mut each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        // Beads have an index and sessions do not, and each session belongs to one bead.
        if filter.bead.is_none()
            && let Some(session) = &filter.session
        {
            filter.bead = self.find(Kind::SessionStarted, session)?.and_then(|start| start.bead_id);
        }
        let mut known_last_seq = 0;
        loop {
            let page = self.read_page(&filter)?;
            if page.last_seq < known_last_seq {
                bail!(
                    Code::TrajectoryFailed
                        .error("the trajectory was replaced while it was being read")
                );
            }
            known_last_seq = page.last_seq;
            let is_full = page.records.len() == PAGE_SIZE;
            for record in page.records {
                filter.after = record.seq;
                each(record)?;
            }
            if is_full {
                continue;
            }
            filter.after = filter.after.max(page.last_seq);
            match &watch {
                Some(watch) => watch.wait(FOLLOW_POLL),
                None => return Ok(()),
            }
        }
    }

    fn read_page(&self, filter: &Filter) -> Result<Page> {
        let (condition, values) = filter.to_sql();
        let source = format!("records WHERE {condition} ORDER BY seq LIMIT {PAGE_SIZE}");
        self.read(|db| {
            let records = select(db, &source, params_from_iter(values))?;
            Ok(Page { records, last_seq: last_seq(db)? })
        })
    }

    /// The `seq` of the latest record.
    pub fn cursor(&self) -> Result<i64> {
        self.read(last_seq)
    }

    /// The one record of this kind and subject.
    pub fn find(&self, kind: Kind, subject: impl std::fmt::Display) -> Result<Option<Record>> {
        self.read(|db| Ok(select(db, "records WHERE idem_key = ?", [kind.key(subject)])?.pop()))
    }

    /// The records of a topic that nothing has closed yet, oldest first.
    pub fn open(&self, topic: Topic) -> Result<Vec<Record>> {
        self.open_with_prefix(topic, "")
    }

    /// The record that is open under this name.
    pub fn opened(&self, topic: Topic, name: &str) -> Result<Option<Record>> {
        let source = "open JOIN records USING (seq) WHERE topic = ? AND name = ?";
        self.read(|db| Ok(select(db, source, (word(topic), name))?.pop()))
    }

    pub(crate) fn open_with_prefix(&self, topic: Topic, prefix: &str) -> Result<Vec<Record>> {
        // 1114111 is the last code point, and a range can use the table's key. CROSS JOIN makes
        // SQLite start from the small table.
        let source = "open CROSS JOIN records USING (seq)
            WHERE topic = ?1 AND name >= ?2 AND name < ?2 || char(1114111) ORDER BY open.seq";
        self.read(|db| select(db, source, (word(topic), prefix)))
    }
}

/// Runs a query for records. `source` is all that follows `FROM`.
fn select(db: &Connection, source: &str, params: impl Params) -> Result<Vec<Record>> {
    let mut statement = db.prepare_cached(&format!("SELECT records.* FROM {source}"))?;
    statement.query_and_then(params, record_from_row)?.collect()
}

fn record_from_row(row: &Row) -> Result<Record> {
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

fn last_seq(db: &Connection) -> Result<i64> {
    Ok(db.query_row("SELECT coalesce(max(seq), 0) FROM records", [], |row| row.get(0))?)
}

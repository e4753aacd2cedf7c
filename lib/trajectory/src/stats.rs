//! Counts, durations and spend over the whole trajectory.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::report::Usage;
use rusqlite::Connection;
use serde::Serialize;

use crate::dropped;
use crate::entry::Kind;
use crate::store::Trajectory;

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    pub records: i64,
    /// Records that could not be appended. Most are restored later, from the sessions' files.
    pub dropped: u64,
    pub types: BTreeMap<String, i64>,
    pub provenance: BTreeMap<String, i64>,
    /// How attempts ended, going by their settlement where they have one.
    pub outcomes: BTreeMap<String, i64>,
    /// The records that no later record has closed, by topic.
    pub open: BTreeMap<String, i64>,
    /// How long each `attempt` and each `verify` took.
    pub durations: BTreeMap<&'static str, Span>,
    pub spend: Usage,
    /// The attempts that reported tokens but no cost.
    pub unpriced_attempts: i64,
}

/// Lengths of time, in milliseconds.
#[derive(Debug, Default, Serialize)]
pub struct Span {
    pub count: usize,
    pub total_ms: i64,
    pub median_ms: i64,
    pub longest_ms: i64,
}

impl Trajectory<'_> {
    /// How many records could not be appended.
    pub fn dropped(&self) -> Result<u64> {
        dropped::total(self.station)
    }

    pub fn stats(&self) -> Result<Stats> {
        let mut stats = self.read(read_stats)?;
        stats.dropped = self.dropped()?;
        Ok(stats)
    }
}

fn read_stats(db: &Connection) -> Result<Stats> {
    let types = count_by_name(db, "SELECT type AS name FROM records")?;
    // With max(), SQLite takes the other columns from the row that has it.
    let latest_outcomes = "SELECT payload ->> 'outcome' AS name, max(seq) FROM records
        WHERE type IN ('attempt.terminal', 'attempt.settled') AND attempt_id NOT NULL
        GROUP BY attempt_id";
    let mut stats = Stats {
        records: types.values().sum(),
        types,
        provenance: count_by_name(db, "SELECT provenance AS name FROM records")?,
        outcomes: count_by_name(db, latest_outcomes)?,
        open: count_by_name(db, "SELECT topic AS name FROM open")?,
        ..Stats::default()
    };
    stats.durations.insert("attempt", durations(db, Kind::Terminal)?);
    stats.durations.insert("verify", durations(db, Kind::Verdict)?);

    let mut usages = db.prepare("SELECT payload FROM records WHERE type = ?")?;
    for payload in usages.query_map([Kind::Usage.name()], |row| row.get::<_, String>(0))? {
        let usage: Usage = serde_json::from_str(&payload?)?;
        if usage.cost_usd.is_none() {
            stats.unpriced_attempts += 1;
        }
        stats.spend = stats.spend + usage;
    }
    Ok(stats)
}

/// Counts the rows of a query by the value of its column `name`.
fn count_by_name(db: &Connection, rows: &str) -> Result<BTreeMap<String, i64>> {
    let query = format!("SELECT coalesce(name, ''), count(*) FROM ({rows}) GROUP BY 1");
    Ok(db.prepare(&query)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// Sums up the `duration_ms` of all records of one kind.
fn durations(db: &Connection, kind: Kind) -> Result<Span> {
    let query = "SELECT payload ->> 'duration_ms' AS ms FROM records
        WHERE type = ? AND ms NOT NULL ORDER BY 1";
    let sorted: Vec<i64> =
        db.prepare(query)?.query_map([kind.name()], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(Span {
        count: sorted.len(),
        total_ms: sorted.iter().sum(),
        median_ms: sorted.get(sorted.len() / 2).copied().unwrap_or(0),
        longest_ms: sorted.last().copied().unwrap_or(0),
    })
}

//! Counts, durations and spend over the whole trajectory.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::report::Usage;
use rusqlite::Connection;
use serde::Serialize;

use crate::{Trajectory, dropped};

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    pub records: i64,
    /// Appends that failed. Most are made good later, from the sessions' files.
    pub dropped: u64,
    pub types: BTreeMap<String, i64>,
    pub provenance: BTreeMap<String, i64>,
    /// How attempts ended, going by their settlement where they have one.
    pub outcomes: BTreeMap<String, i64>,
    /// What no later record has closed, by topic.
    pub open: BTreeMap<String, i64>,
    /// Of `attempt` and `verify`.
    pub durations: BTreeMap<&'static str, Span>,
    pub spend: Usage,
    /// The attempts that told their tokens and no cost.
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

fn counts(db: &Connection, values: &str) -> Result<BTreeMap<String, i64>> {
    let query = format!("SELECT coalesce(name, ''), count(*) FROM ({values}) GROUP BY 1");
    Ok(db.prepare(&query)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

fn span(db: &Connection, kind: &str) -> Result<Span> {
    let query = "SELECT payload ->> 'duration_ms' AS ms FROM records WHERE type = ? AND ms NOT NULL ORDER BY 1";
    let times: Vec<i64> =
        db.prepare(query)?.query_map([kind], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(Span {
        count: times.len(),
        total_ms: times.iter().sum(),
        median_ms: times.get(times.len() / 2).copied().unwrap_or(0),
        longest_ms: times.last().copied().unwrap_or(0),
    })
}

impl Trajectory<'_> {
    pub fn dropped(&self) -> Result<u64> {
        dropped::total(self.station)
    }

    pub fn stats(&self) -> Result<Stats> {
        let stats = self.read(|db| {
            let types = counts(db, "SELECT type AS name FROM records")?;
            // With max(), SQLite takes the other columns from the row that has it.
            let outcomes = "SELECT payload ->> 'outcome' AS name, max(seq) FROM records
                WHERE type IN ('attempt.terminal', 'attempt.settled') AND attempt_id NOT NULL GROUP BY attempt_id";
            let mut stats = Stats {
                records: types.values().sum(),
                types,
                provenance: counts(db, "SELECT provenance AS name FROM records")?,
                outcomes: counts(db, outcomes)?,
                open: counts(db, "SELECT topic AS name FROM open")?,
                ..Stats::default()
            };
            for (name, kind) in [("attempt", "attempt.terminal"), ("verify", "verify.verdict.recorded")] {
                stats.durations.insert(name, span(db, kind)?);
            }
            let mut usages = db.prepare("SELECT payload FROM records WHERE type = 'verify.usage.telemetry'")?;
            for payload in usages.query_map([], |row| row.get::<_, String>(0))? {
                let usage: Usage = serde_json::from_str(&payload?)?;
                stats.unpriced_attempts += i64::from(usage.cost_usd.is_none());
                stats.spend = stats.spend + usage;
            }
            Ok(stats)
        })?;
        Ok(Stats { dropped: self.dropped()?, ..stats })
    }
}

//! Checking the rules that every trajectory keeps.

use anyhow::Result;
use serde::Serialize;

use crate::Trajectory;

/// No more than this many breaches of one rule are given.
const MOST: usize = 1000;

/// Each rule's name, what a breach means, and the query that finds those.
const RULES: [(&str, &str, &str); 7] = [
    (
        "one_terminal",
        "its attempt has more than one terminal",
        "SELECT max(seq) FROM records WHERE type = 'attempt.terminal'
         GROUP BY coalesce(attempt_id, session_id) HAVING count(*) > 1",
    ),
    (
        "terminal_missing",
        "its attempt has no terminal, though a later attempt of the session has one",
        "SELECT seq FROM records AS start WHERE type = 'attempt.process.started'
         AND NOT EXISTS (SELECT 1 FROM records WHERE bead_id = start.bead_id AND session_id = start.session_id
             AND type = 'attempt.terminal' AND attempt_id = start.attempt_id)
         AND EXISTS (SELECT 1 FROM records WHERE bead_id = start.bead_id AND session_id = start.session_id
             AND type = 'attempt.terminal' AND payload ->> 'epoch' > start.payload ->> 'epoch')",
    ),
    (
        "provenance",
        "its provenance is not observed, inferred or reconstructed",
        "SELECT seq FROM records WHERE provenance NOT IN ('observed', 'inferred', 'reconstructed')",
    ),
    (
        "basis",
        "it was not observed, and names no basis",
        "SELECT seq FROM records WHERE provenance != 'observed' AND trim(coalesce(basis, '')) = ''",
    ),
    (
        "unknown_reason",
        "its outcome is unknown, and it gives no reason",
        "SELECT seq FROM records WHERE payload ->> 'outcome' = 'unknown'
         AND trim(coalesce(payload ->> 'reason', '')) = ''",
    ),
    (
        "settlement",
        "it resolves no earlier terminal of its attempt",
        "SELECT seq FROM records AS later WHERE type = 'attempt.settled'
         AND NOT EXISTS (SELECT 1 FROM records WHERE bead_id = later.bead_id
             AND record_id = later.payload ->> 'resolves' AND type = 'attempt.terminal'
             AND attempt_id = later.attempt_id AND seq < later.seq)",
    ),
    (
        "sequence",
        "the record before it has been deleted",
        "SELECT seq FROM records AS later
         WHERE seq > 1 AND NOT EXISTS (SELECT 1 FROM records WHERE seq = later.seq - 1)",
    ),
];

/// A breach of a rule.
#[derive(Debug, Serialize)]
pub struct Violation {
    pub rule: &'static str,
    /// The record that breaks it. Damage to the file has none.
    pub seq: Option<i64>,
    pub message: String,
}

impl Trajectory<'_> {
    pub fn verify(&self) -> Result<Vec<Violation>> {
        self.read(|db| {
            let mut found = Vec::new();
            db.pragma_query(None, "integrity_check", |row| {
                let message: String = row.get(0)?;
                found.extend((message != "ok").then_some(Violation {
                    rule: "integrity",
                    seq: None,
                    message,
                }));
                Ok(())
            })?;
            for (rule, message, query) in RULES {
                for seq in db.prepare(query)?.query_map([], |row| row.get(0))?.take(MOST) {
                    found.push(Violation { rule, seq: Some(seq?), message: message.into() });
                }
            }
            Ok(found)
        })
    }
}

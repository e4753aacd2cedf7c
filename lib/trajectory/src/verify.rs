//! Checking the rules that every trajectory keeps.

use anyhow::Result;
use serde::Serialize;

use crate::store::Trajectory;

const MAX_VIOLATIONS_PER_RULE: usize = 1000;

struct Rule {
    name: &'static str,
    /// What is wrong with a record that breaks the rule.
    message: &'static str,
    /// Selects the `seq` of each such record.
    query: &'static str,
}

const RULES: [Rule; 7] = [
    Rule {
        name: "one_terminal",
        message: "its attempt has more than one terminal",
        query: "SELECT max(seq) FROM records WHERE type = 'attempt.terminal'
         GROUP BY coalesce(attempt_id, session_id) HAVING count(*) > 1",
    },
    Rule {
        name: "terminal_missing",
        message: "its attempt has no terminal, though a later attempt of the session has one",
        query: "SELECT seq FROM records AS start WHERE type = 'attempt.process.started'
         AND NOT EXISTS (SELECT 1 FROM records WHERE bead_id = start.bead_id AND session_id = start.session_id
             AND type = 'attempt.terminal' AND attempt_id = start.attempt_id)
         AND EXISTS (SELECT 1 FROM records WHERE bead_id = start.bead_id AND session_id = start.session_id
             AND type = 'attempt.terminal' AND payload ->> 'epoch' > start.payload ->> 'epoch')",
    },
    Rule {
        name: "provenance",
        message: "its provenance is not observed, inferred or reconstructed",
        query: "SELECT seq FROM records WHERE provenance NOT IN ('observed', 'inferred', 'reconstructed')",
    },
    Rule {
        name: "basis",
        message: "it was not observed, and names no basis",
        query: "SELECT seq FROM records WHERE provenance != 'observed' AND trim(coalesce(basis, '')) = ''",
    },
    Rule {
        name: "unknown_reason",
        message: "its outcome is unknown, and it gives no reason",
        query: "SELECT seq FROM records WHERE payload ->> 'outcome' = 'unknown'
         AND trim(coalesce(payload ->> 'reason', '')) = ''",
    },
    Rule {
        name: "settlement",
        message: "it resolves no earlier terminal of its attempt",
        query: "SELECT seq FROM records AS later WHERE type = 'attempt.settled'
         AND NOT EXISTS (SELECT 1 FROM records WHERE bead_id = later.bead_id
             AND record_id = later.payload ->> 'resolves' AND type = 'attempt.terminal'
             AND attempt_id = later.attempt_id AND seq < later.seq)",
    },
    Rule {
        name: "sequence",
        message: "the record before it has been deleted",
        query: "SELECT seq FROM records AS later
         WHERE seq > 1 AND NOT EXISTS (SELECT 1 FROM records WHERE seq = later.seq - 1)",
    },
];

/// A breach of a rule.
#[derive(Debug, Serialize)]
pub struct Violation {
    pub rule: &'static str,
    /// The record that breaks the rule, or `None` for damage to the file.
    pub seq: Option<i64>,
    pub message: String,
}

impl Trajectory<'_> {
    /// Checks the file with SQLite's own check, and then the records against each rule.
    pub fn verify(&self) -> Result<Vec<Violation>> {
        self.read(|db| {
            let mut found = Vec::new();
            db.pragma_query(None, "integrity_check", |row| {
                let message: String = row.get(0)?;
                if message != "ok" {
                    found.push(Violation { rule: "integrity", seq: None, message });
                }
                Ok(())
            })?;
            for Rule { name, message, query } in RULES {
                let mut select = db.prepare(query)?;
                for seq in select.query_map([], |row| row.get(0))?.take(MAX_VIOLATIONS_PER_RULE) {
                    found.push(Violation { rule: name, seq: Some(seq?), message: message.into() });
                }
            }
            Ok(found)
        })
    }
}

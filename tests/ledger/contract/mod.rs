//! What every ledger does. The parent module says which one is under test.

use serde_json::Value;

use crate::support::assert_has;

use super::fresh_ledger;
use crate::support::Station;

mod claim;
mod close;
mod create;
mod merge;
mod ownership;
mod plans;
mod ready;
mod session;
mod transfer;
mod typed;
mod update;
mod withdrawal;

/// Text that means something to a shell, to an option parser, to CSV or to a template.
const HOSTILE: &str = r#"--help -x $(touch hit) `touch hit` "a", 'b'; {{ 7*7 }} @f %s \n é"#;

/// Imports beads, with the fields that bd needs filled in.
fn seed(station: &Station, beads: impl IntoIterator<Item = Value>) {
    let line = |given: Value| {
        let mut bead = serde_json::json!({ "title": "T", "status": "open", "priority": 2, "issue_type": "task" });
        bead.as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
        format!("{bead}\n")
    };
    station.feed("grid-beadw import", beads.into_iter().map(line).collect::<String>()).exits(0);
}

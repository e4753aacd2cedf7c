//! What a script has changed in a job's bead, such as an instruction added to its description.
//!
//! A later attempt gets its bead from the ledger, which does not have these changes.

use std::collections::BTreeMap;

use grid_model::Bead;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The fields that the ledger itself changes while a job is on its way.
const BOOKKEEPING: [&str; 5] = ["status", "assignee", "metadata", "updated_at", "started_at"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScriptEdits(BTreeMap<String, FieldEdit>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FieldEdit {
    from: Value,
    to: Value,
}

fn field(bead: &Bead, name: &str) -> Value {
    bead.fields().get(name).cloned().unwrap_or_default()
}

impl ScriptEdits {
    /// Notes the fields in which a job's bead differs from what the agent would get otherwise.
    pub(crate) fn note(&mut self, in_ledger: &Bead, in_job: &Bead) {
        let expected = self.applied_to(in_ledger);
        for (name, value) in in_job.fields() {
            if !BOOKKEEPING.contains(&name.as_str()) && *value != field(&expected, name) {
                let edit = FieldEdit { from: field(in_ledger, name), to: value.clone() };
                self.0.insert(name.clone(), edit);
            }
        }
    }

    pub(crate) fn applied_to(&self, in_ledger: &Bead) -> Bead {
        let mut bead = in_ledger.clone();
        for (name, edit) in &self.0 {
            if let Some(value) = edit.applied_to(&field(in_ledger, name)) {
                bead.set(name, value);
            }
        }
        bead
    }
}

impl FieldEdit {
    /// Where a person has changed the field since, their value stands, and only text that the script
    /// added at its end is added again.
    fn applied_to(&self, current: &Value) -> Option<Value> {
        if *current == self.from {
            return Some(self.to.clone());
        }
        let added = self.to.as_str()?.strip_prefix(self.from.as_str().unwrap_or(""))?;
        let current = current.as_str().unwrap_or("");
        if current.contains(added) { None } else { Some(format!("{current}{added}").into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(text: &str) -> Bead {
        let mut bead = Bead::named("a-1");
        bead.set("description", text);
        bead
    }

    #[test]
    fn a_scripts_change_lasts_and_a_persons_later_change_counts_too() {
        for (in_job, later_in_ledger, expected) in [
            ("Do it. Be brief.", "Do it.", "Do it. Be brief."),
            ("Do it. Be brief.", "Do that.", "Do that. Be brief."),
            ("Do it. Be brief.", "Do it. Be brief.", "Do it. Be brief."),
            ("Something else.", "Do it.", "Something else."),
            ("Something else.", "Do that.", "Do that."),
            ("Do it.", "Do that.", "Do that."),
        ] {
            let mut edits = ScriptEdits::default();
            edits.note(&described("Do it."), &described(in_job));
            assert_eq!(edits.applied_to(&described(later_in_ledger)), described(expected));
        }
    }
}

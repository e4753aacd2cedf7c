//! New beads and changes to beads, as values.

use std::collections::BTreeMap;

use grid_model::{Bead, BeadId};
use serde_json::{Value, json};

/// A bead that is to be made. Empty fields are left out.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub title: String,
    pub description: String,
    pub design: String,
    pub acceptance_criteria: String,
    pub notes: String,
    pub issue_type: String,
    pub priority: u8,
    pub labels: Vec<String>,
    pub after: Vec<BeadId>,
    pub metadata: BTreeMap<String, String>,
}

impl Draft {
    pub(crate) fn into_bead(self, id: &BeadId) -> Bead {
        let edge = |after| json!({ "issue_id": id, "depends_on_id": after, "type": "blocks" });
        let mut bead = Bead::named(id.as_str());
        bead.set("title", self.title);
        bead.set("description", self.description);
        bead.set("design", self.design);
        bead.set("acceptance_criteria", self.acceptance_criteria);
        bead.set("notes", self.notes);
        bead.set("status", "open");
        bead.set("priority", self.priority);
        bead.set("issue_type", self.issue_type);
        bead.set("dependencies", self.after.iter().map(edge).collect::<Value>());
        bead.0.retain(|_, value| !is_empty(value));
        Change { add_labels: self.labels, metadata: self.metadata, ..Change::default() }
            .apply(&bead)
    }
}

/// What an update sets. Whatever it does not name stays.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub title: Option<String>,
    pub description: Option<String>,
    pub notes: Option<String>,
    pub status: Option<String>,
    /// An empty one takes the assignee away.
    pub assignee: Option<String>,
    pub priority: Option<u8>,
    pub add_labels: Vec<String>,
    pub remove_labels: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    pub unset_metadata: Vec<String>,
}

impl Change {
    /// The text fields that are set, by their name in a bead.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let texts = [
            ("title", &self.title),
            ("description", &self.description),
            ("notes", &self.notes),
            ("status", &self.status),
            ("assignee", &self.assignee),
        ];
        texts.into_iter().filter_map(|(field, text)| Some((field, text.as_deref()?)))
    }

    /// The bead as it is after the change.
    pub(crate) fn apply(&self, before: &Bead) -> Bead {
        let mut bead = before.clone();
        let mut set = |field: &str, value: Value| {
            if is_empty(&value) { drop(bead.0.shift_remove(field)) } else { bead.set(field, value) }
        };
        self.texts().for_each(|(field, text)| set(field, text.into()));
        if let Some(priority) = self.priority {
            set("priority", priority.into());
        }
        if self.status.as_ref().is_some_and(|status| status != "closed") {
            set("closed_at", Value::Null);
            set("close_reason", Value::Null);
        }
        if !self.add_labels.is_empty() || !self.remove_labels.is_empty() {
            let labels = before.labels().map(String::from).chain(self.add_labels.clone());
            let mut labels: Vec<_> =
                labels.filter(|label| !self.remove_labels.contains(label)).collect();
            labels.sort();
            labels.dedup();
            set("labels", labels.into());
        }
        if !self.metadata.is_empty() || !self.unset_metadata.is_empty() {
            let mut metadata =
                before.0.get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
            metadata.extend(
                self.metadata.iter().map(|(key, value)| (key.clone(), value.as_str().into())),
            );
            metadata.retain(|key, _| !self.unset_metadata.contains(key));
            set("metadata", metadata.into());
        }
        bead
    }
}

fn is_empty(value: &Value) -> bool {
    [Value::Null, json!(""), json!([]), json!({})].contains(value)
}

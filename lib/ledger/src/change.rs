//! New beads and changes to beads, as values.

use std::collections::BTreeMap;

use grid_model::{Bead, BeadId, bead_fields, text};
use serde_json::{Map, Value, json};

/// The titles and metadata values that grid makes up itself are cut to these lengths.
const OWN_TITLE_BYTES: usize = 200;
const OWN_VALUE_BYTES: usize = 1000;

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
    /// The prerequisites.
    pub after: Vec<BeadId>,
    pub metadata: BTreeMap<String, String>,
}

/// The dependency by which the bead `id` comes after another.
pub(crate) fn blocking_edge(id: &BeadId, after: &BeadId) -> Value {
    json!({ "issue_id": id, "depends_on_id": after, "type": "blocks" })
}

impl Draft {
    pub(crate) fn into_bead(self, id: &BeadId) -> Bead {
        let edge = |after| blocking_edge(id, after);
        let mut bead = Bead::named(id.as_str());
        bead.set("title", self.title);
        bead.set("description", self.description);
        bead.set("design", self.design);
        bead.set("acceptance_criteria", self.acceptance_criteria);
        bead.set("notes", self.notes);
        bead.set("status", "open");
        bead.set("priority", self.priority);
        bead.set("issue_type", bead_fields::issue_type(&self.issue_type));
        bead.set("dependencies", self.after.iter().map(edge).collect::<Value>());
        let rest = Change { add_labels: self.labels, metadata: self.metadata, ..Change::default() };
        rest.apply(&without_empty_fields(&bead))
    }
}

/// What an update sets. Whatever it does not name stays.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub title: Option<String>,
    pub description: Option<String>,
    pub notes: Option<String>,
    pub status: Option<String>,
    /// An empty text takes the assignee away.
    pub assignee: Option<String>,
    pub priority: Option<u8>,
    pub add_labels: Vec<String>,
    pub remove_labels: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    pub unset_metadata: Vec<String>,
    /// Edges in bd's form.
    pub add_dependencies: Vec<Value>,
    /// The beads that this one is no longer to depend on.
    pub remove_dependencies: Vec<BeadId>,
    /// The fields that only an import sets. `metadata` here holds keys to add, with any JSON values.
    pub other: Map<String, Value>,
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
        for (field, text) in self.texts() {
            set_or_remove(&mut bead, field, text.into());
        }
        if let Some(priority) = self.priority {
            bead.set("priority", priority);
        }
        if self.status.as_ref().is_some_and(|status| status != "closed") {
            bead.remove("closed_at");
            bead.remove("close_reason");
        }
        if !self.add_labels.is_empty() || !self.remove_labels.is_empty() {
            set_or_remove(&mut bead, "labels", self.changed_labels(before).into());
        }
        if !self.added_metadata().is_empty() || !self.unset_metadata.is_empty() {
            set_or_remove(&mut bead, "metadata", self.changed_metadata(before).into());
        }
        if !self.add_dependencies.is_empty() || !self.remove_dependencies.is_empty() {
            set_or_remove(&mut bead, "dependencies", self.changed_dependencies(before).into());
        }
        if self.remove_dependencies.iter().any(|id| id.as_str() == before.text("parent")) {
            bead.remove("parent");
        }
        for (field, value) in self.other.iter().filter(|(field, _)| *field != "metadata") {
            set_or_remove(&mut bead, field, value.clone());
        }
        // The change may have mended a flaw.
        bead.fields().clone().into()
    }

    /// The keys of the metadata that are set.
    pub(crate) fn added_metadata(&self) -> Map<String, Value> {
        let imported = self.other.get("metadata").and_then(Value::as_object);
        let mut added = imported.cloned().unwrap_or_default();
        for (key, value) in &self.metadata {
            added.insert(key.clone(), value.as_str().into());
        }
        added
    }

    fn changed_dependencies(&self, before: &Bead) -> Vec<Value> {
        let is_removed = |on: &str| self.remove_dependencies.iter().any(|id| id.as_str() == on);
        let kept = before.dependencies().filter(|it| !is_removed(it.on)).map(|it| it.edge);
        kept.chain(&self.add_dependencies).cloned().collect()
    }

    fn changed_labels(&self, before: &Bead) -> Vec<String> {
        let mut labels: Vec<_> = before.labels().map(String::from).collect();
        labels.extend_from_slice(&self.add_labels);
        labels.retain(|label| !self.remove_labels.contains(label));
        labels.sort();
        labels.dedup();
        labels
    }

    fn changed_metadata(&self, before: &Bead) -> Map<String, Value> {
        let mut metadata =
            before.fields().get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.extend(self.added_metadata());
        metadata.retain(|key, _| !self.unset_metadata.contains(key));
        metadata
    }
}

pub(crate) fn metadata_of<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(crate) fn shortened_title(title: &str) -> String {
    text::head(title, OWN_TITLE_BYTES).into()
}

pub(crate) fn shortened_value(value: &str) -> String {
    text::head(value, OWN_VALUE_BYTES).into()
}

/// A bead has no empty fields, so an empty value removes the field.
fn set_or_remove(bead: &mut Bead, field: &str, value: Value) {
    if is_empty(&value) {
        bead.remove(field);
    } else {
        bead.set(field, value);
    }
}

fn without_empty_fields(bead: &Bead) -> Bead {
    let mut fields = bead.fields().clone();
    fields.retain(|_, value| !is_empty(value));
    fields.into()
}

pub(crate) fn is_empty(value: &Value) -> bool {
    [Value::Null, json!(""), json!([]), json!({})].contains(value)
}

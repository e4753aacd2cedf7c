//! A bead as a plan or an issue gives it.

use std::collections::HashMap;

use grid_model::{Bead, Problem, derived_name, planned};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

/// Where the beads go.
pub struct Target<'a> {
    /// The substation that is to own them.
    pub prefix: &'a str,
    /// All beads of the ledger, by id.
    pub known: &'a HashMap<String, Bead>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Planned {
    pub beads: Vec<Bead>,
    /// What a person should know of those that are left out.
    pub remarks: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) id: String,
    pub(crate) title: String,
    pub(crate) description: String,
    pub(crate) acceptance_criteria: String,
    pub(crate) is_epic: bool,
    pub(crate) priority: Option<u8>,
    pub(crate) labels: Vec<String>,
    pub(crate) after: Vec<String>,
    pub(crate) parent: Option<String>,
    pub(crate) metadata: Vec<(&'static str, String)>,
}

impl Draft {
    /// Beads of one priority start oldest first, and bd keeps whole seconds. So a bead is made a second
    /// older for each of its `followers` in the plan.
    pub(crate) fn into_bead(self, target: &Target, followers: usize) -> Result<Bead, Problem> {
        let edge =
            |on: &String, kind| json!({ "issue_id": self.id, "depends_on_id": on, "type": kind });
        let mut edges = Vec::from_iter(self.after.iter().map(|on| edge(on, "blocks")));
        edges.extend(self.parent.iter().map(|on| edge(on, "parent-child")));
        let awaited = Vec::from_iter(self.after.iter().chain(&self.parent).map(String::as_str));

        let mut metadata = Map::new();
        metadata.insert("rig".into(), target.prefix.into());
        metadata.insert(planned::DEPENDENCIES.into(), awaited.join(",").into());
        metadata.insert(planned::LABELS.into(), self.labels.join(",").into());
        metadata.extend(self.metadata.into_iter().map(|(key, value)| (key.into(), value.into())));

        let mut bead = Bead::named(&self.id);
        bead.id()?;
        bead.set("title", self.title);
        bead.set("description", self.description);
        bead.set("acceptance_criteria", self.acceptance_criteria);
        if self.is_epic {
            bead.set("issue_type", "epic");
        }
        if let Some(priority) = self.priority {
            bead.set("priority", priority);
        }
        bead.set("labels", self.labels);
        bead.set("dependencies", edges);
        let digest = derived_name(&[&json!([bead, metadata]).to_string()], 16);
        metadata.insert(planned::DIGEST.into(), digest.into());
        bead.set("metadata", Value::Object(metadata));
        let created_at = target.now - SignedDuration::from_secs(followers as i64);
        bead.set("created_at", created_at.to_string());
        Ok(bead)
    }
}

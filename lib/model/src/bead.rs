//! A bead in bd's shape.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Code, Problem};
use crate::id::BeadId;

/// A bead with every field that it came with, known to grid or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bead(pub Map<String, Value>);

crate::schema!(Bead, {
    "description": "A bead in bd's shape, with every field that it came with.",
    "type": "object",
    "properties": {
        "id": { "type": "string" },
        "title": { "type": "string" },
        "description": { "type": "string" }
    },
    "additionalProperties": {}
});

impl Bead {
    /// A bead of which only the id is known.
    pub fn named(id: &str) -> Self {
        let mut bead = Self::default();
        bead.set("id", id);
        bead
    }

    pub fn id(&self) -> Result<BeadId, Problem> {
        match self.0.get("id") {
            Some(Value::String(id)) => id.parse(),
            _ => Err(Code::InvalidId.error("the bead has no \"id\" that is a string")),
        }
    }

    /// A text field. bd leaves empty fields out, so an absent one is empty.
    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).and_then(Value::as_str).unwrap_or("")
    }

    pub fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.0.insert(field.into(), value.into());
    }

    pub fn is_closed(&self) -> bool {
        self.text("status") == "closed"
    }

    /// The bead's type. As in bd, the default is `task`.
    pub fn issue_type(&self) -> &str {
        match self.text("issue_type") {
            "" => "task",
            name => name,
        }
    }

    /// The priority, from 0 (the most urgent) to 4.
    pub fn priority(&self) -> i64 {
        self.0.get("priority").and_then(Value::as_i64).unwrap_or(2)
    }

    /// A text value in the bead's metadata. An absent one is empty.
    pub fn meta(&self, key: &str) -> &str {
        self.0.get("metadata").and_then(|metadata| metadata[key].as_str()).unwrap_or("")
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.list("labels").filter_map(Value::as_str)
    }

    /// The beads that this one depends on in the given way.
    pub fn depends_on<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.list("dependencies").filter_map(move |entry| {
            // `bd list` gives edges, and `bd show` gives the beads at their far ends.
            let is_edge = entry.get("depends_on_id").is_some();
            let id_field = if is_edge { "depends_on_id" } else { "id" };
            let kind_field = if is_edge { "type" } else { "dependency_type" };
            if entry[kind_field] == kind { entry[id_field].as_str() } else { None }
        })
    }

    /// The beads that must be finished before this one starts.
    pub fn prerequisites(&self) -> impl Iterator<Item = &str> {
        self.depends_on("blocks")
    }

    fn list(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.0.get(field).and_then(Value::as_array).into_iter().flatten()
    }
}

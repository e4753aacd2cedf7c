//! A bead in bd's shape.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::bead_fields;
use crate::error::{Code, Problem};
use crate::id::BeadId;

/// A bead with every field that it came with, known to grid or not.
///
/// However it was written, each field that grid acts on has bd's name and form here. Where that is
/// not possible, the bead has a [flaw](Self::flaw): it can be shown and mended, but not worked on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct Bead {
    fields: Map<String, Value>,
    flaw: Option<String>,
}

/// An edge from a bead to another.
#[derive(Clone, Copy)]
pub struct Dependency<'a> {
    pub on: &'a str,
    /// The edge's type, such as `blocks`.
    pub kind: &'a str,
    /// The edge with all of its fields.
    pub edge: &'a Value,
}

impl Dependency<'_> {
    /// Whether the other bead can keep this one from starting.
    pub fn can_hold_back(self) -> bool {
        bead_fields::HOLDING_EDGE_TYPES.contains(&self.kind)
    }
}

impl From<Map<String, Value>> for Bead {
    fn from(mut fields: Map<String, Value>) -> Self {
        let flaw = bead_fields::normalize(&mut fields).err();
        Self { fields, flaw }
    }
}

impl Serialize for Bead {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(to)
    }
}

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
        match self.fields.get("id") {
            Some(Value::String(id)) => id.parse(),
            _ => Err(Code::InvalidId.error("the bead has no \"id\" that is a string")),
        }
    }

    /// Says which field cannot be understood, and why.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_deref()
    }

    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    pub fn has_only_id(&self) -> bool {
        self.fields.len() <= 1
    }

    /// A text field. bd leaves empty fields out, so an absent one is empty.
    pub fn text(&self, field: &str) -> &str {
        self.fields.get(field).and_then(Value::as_str).unwrap_or("")
    }

    pub fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.fields.insert(field.into(), value.into());
    }

    pub fn remove(&mut self, field: &str) {
        self.fields.shift_remove(field);
    }

    pub fn time(&self, field: &str) -> Option<Timestamp> {
        self.text(field).parse().ok()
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
        self.fields.get("priority").and_then(Value::as_i64).unwrap_or(2)
    }

    /// A text value in the bead's metadata. An absent one is empty.
    pub fn meta(&self, key: &str) -> &str {
        self.fields.get("metadata").and_then(|metadata| metadata[key].as_str()).unwrap_or("")
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.list("labels").filter_map(Value::as_str)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Dependency<'_>> {
        self.list("dependencies").filter_map(|edge| {
            let on = edge["depends_on_id"].as_str()?;
            Some(Dependency { on, kind: edge["type"].as_str()?, edge })
        })
    }

    /// The beads that this one depends on in the given way.
    pub fn depends_on<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.dependencies().filter(move |it| it.kind == kind).map(|it| it.on)
    }

    /// The beads that must be finished before this one starts.
    pub fn prerequisites(&self) -> impl Iterator<Item = &str> {
        self.depends_on("blocks")
    }

    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.depends_on("parent-child")
    }

    fn list(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.fields.get(field).and_then(Value::as_array).into_iter().flatten()
    }
}

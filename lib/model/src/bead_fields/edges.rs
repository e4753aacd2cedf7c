//! Reading a bead's dependencies. Each becomes an edge with `depends_on_id` and `type`.

use serde_json::{Map, Value, json};

use super::{elements, refusal, spelled_with};
use crate::id::BeadId;

/// The types of edge by which another bead can keep this one from starting.
pub const HOLDING_EDGE_TYPES: [&str; 4] =
    ["blocks", "conditional-blocks", "waits-for", "parent-child"];

/// bd's other types. It also takes any word as a type that holds nothing back.
const OTHER_EDGE_TYPES: &str = "related relates-to discovered-from replies-to duplicates supersedes \
    authored-by assigned-to approved-by attests tracks until caused-by validates delegated-from";

pub fn is_known_edge_type(kind: &str) -> bool {
    HOLDING_EDGE_TYPES.contains(&kind) || OTHER_EDGE_TYPES.split(' ').any(|other| other == kind)
}

fn edge_type(written: &str) -> String {
    match &*spelled_with("-", written) {
        "" | "blocked-by" | "depends-on" => "blocks".into(),
        "parent" => "parent-child".into(),
        kind if is_known_edge_type(kind) => kind.into(),
        _ => written.into(),
    }
}

/// Reads the dependencies of the bead `id`.
pub(super) fn read(id: &Value, list: &Value) -> Result<Value, String> {
    let mut edges = Vec::new();
    for element in elements(list) {
        match element {
            Value::Null => {}
            Value::String(text) => {
                for word in text.split([',', ' ', '\n']).filter(|word| !word.is_empty()) {
                    edges.push(read_word(word)?);
                }
            }
            Value::Object(edge) => edges.push(read_object(id, edge.clone())?),
            _ => return Err(r#"it is a list of ids like ["app-1"], or of bd's edges"#.into()),
        }
    }
    Ok(edges.into())
}

/// Reads `ID` or `TYPE:ID`, as `bd create --deps` does.
fn read_word(word: &str) -> Result<Value, String> {
    let (kind, on) = match word.split_once(':') {
        Some((kind, on)) if is_known_edge_type(&edge_type(kind)) => (kind, on),
        _ => ("", word),
    };
    let on: BeadId = on.parse().map_err(|_| format!("{on:?} is no id"))?;
    Ok(json!({ "depends_on_id": on, "type": edge_type(kind) }))
}

/// `bd list` gives edges. `bd show` gives the beads at their far ends, with `dependency_type`.
fn read_object(id: &Value, mut edge: Map<String, Value>) -> Result<Value, String> {
    let first_of =
        |keys: &[&str]| keys.iter().filter_map(|key| edge.get(*key)).find(|it| !it.is_null());
    if let Some(from) = first_of(&["issue_id"]).filter(|from| *from != id && *from != "") {
        return Err(format!("an edge has the issue_id of another bead, {from}"));
    }
    let on = match first_of(&["depends_on_id", "depends_on", "id"]).and_then(Value::as_str) {
        Some(on) if !on.trim().is_empty() => on.trim().to_owned(),
        _ => return Err("an edge names the other bead in depends_on_id".into()),
    };
    let kind = match first_of(&["dependency_type", "type"]) {
        Some(kind) => edge_type(kind.as_str().ok_or(r#"an edge's type is a word like "blocks""#)?),
        None => edge_type(""),
    };
    edge.insert("depends_on_id".into(), on.into());
    edge.insert("type".into(), kind.into());
    Ok(edge.into())
}

/// bd gives `parent` beside the edge that says the same. A person writes only the one or the other.
pub(super) fn add_parent(fields: &mut Map<String, Value>) -> Result<(), String> {
    let parent = match fields.get("parent") {
        None | Some(Value::Null) => return Ok(()),
        Some(parent) => parent.get("id").unwrap_or(parent),
    };
    let id = parent.as_str().ok_or_else(|| refusal("parent", parent, "it is an id"))?.trim();
    if id.is_empty() {
        return Ok(());
    }
    let edge = json!({ "depends_on_id": id, "type": "parent-child" });
    if let Value::Array(edges) = fields.entry("dependencies").or_insert(json!([]))
        && edges.iter().all(|edge| edge["type"] != "parent-child")
    {
        edges.push(edge);
    }
    Ok(())
}

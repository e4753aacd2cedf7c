//! The fields of a bead that grid acts on, from the forms that people type to bd's own.
//!
//! Normalizing twice changes nothing, and a field that grid does not know is never touched.

mod edges;
mod names;
#[cfg(test)]
mod tests;
mod values;

use serde_json::{Map, Value};

pub use self::edges::{HOLDING_EDGE_TYPES, is_known_edge_type};
pub use self::names::is_unknown_name;
pub use self::values::{STATUSES, TYPES, issue_type, priority, status};
use crate::text;

/// Gives a value in bd's form, or null if it says nothing. The error says what is expected.
type Reader = fn(&Value) -> Result<Value, String>;

const FIELDS: [(&str, Reader); 19] = [
    ("title", values::read_line),
    ("description", values::read_lines),
    ("design", values::read_lines),
    ("acceptance_criteria", values::read_criteria),
    ("notes", values::read_lines),
    ("close_reason", values::read_lines),
    ("status", values::read_status),
    ("issue_type", values::read_issue_type),
    ("priority", values::read_priority),
    ("assignee", values::read_assignee),
    ("labels", values::read_labels),
    ("metadata", values::read_metadata),
    ("defer_until", values::read_time),
    ("created_at", values::read_time),
    ("updated_at", values::read_time),
    ("closed_at", values::read_time),
    ("is_template", values::read_flag),
    ("pinned", values::read_flag),
    ("ephemeral", values::read_flag),
];

/// The name of each field that grid acts on, apart from the id.
pub(crate) fn known_names() -> impl Iterator<Item = &'static str> {
    FIELDS.iter().map(|(name, _)| *name).chain(["dependencies"])
}

/// Brings every field that it can into bd's form. The error is about the first that it cannot.
pub(crate) fn normalize(fields: &mut Map<String, Value>) -> Result<(), String> {
    let mut result = names::normalize(fields);
    for (name, read) in FIELDS {
        result = result.and(normalize_field(fields, name, read));
    }
    let id = fields.get("id").cloned().unwrap_or_default();
    result = result.and(normalize_field(fields, "dependencies", |list| edges::read(&id, list)));
    result.and(edges::add_parent(fields))
}

fn normalize_field(
    fields: &mut Map<String, Value>,
    name: &str,
    read: impl Fn(&Value) -> Result<Value, String>,
) -> Result<(), String> {
    let Some(value) = fields.get_mut(name) else { return Ok(()) };
    if !value.is_null() {
        *value = read(value).map_err(|expected| refusal(name, value, &expected))?;
    }
    if value.is_null() {
        fields.shift_remove(name);
    }
    Ok(())
}

fn refusal(name: &str, value: &Value, expected: &str) -> String {
    format!("{name:?} cannot be {}: {expected}", text::head(&value.to_string(), 100))
}

/// A word in lower case, with `joint` wherever it had a blank, a hyphen or an underscore.
fn spelled_with(joint: &str, word: &str) -> String {
    let word: String = word.trim().chars().map(narrowed).collect();
    word.to_lowercase().replace([' ', '-', '_'], joint)
}

/// The ASCII character for one that was typed in full width, as with a Japanese input method.
fn narrowed(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

/// The elements of a list. Any other value is a list of one.
fn elements(value: &Value) -> &[Value] {
    match value {
        Value::Array(elements) => elements,
        other => std::slice::from_ref(other),
    }
}

//! Reading the value of each field but the dependencies.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{elements, spelled_with};

/// The statuses that every bd has. A workspace can add its own.
pub const STATUSES: [&str; 7] =
    ["open", "in_progress", "blocked", "deferred", "closed", "pinned", "hooked"];

/// bd's types and grid's. A workspace can add its own.
pub const TYPES: [&str; 11] = [
    "task",
    "bug",
    "feature",
    "chore",
    "epic",
    "decision",
    "story",
    "spike",
    "milestone",
    "session",
    "gate",
];

/// A status as bd spells it. One that bd does not have stays as it is.
pub fn status(written: &str) -> &str {
    let word = spelled_with("_", written);
    STATUSES.into_iter().find(|status| *status == word).unwrap_or(written.trim())
}

/// A type as bd spells it. One that bd does not have stays as it is.
pub fn issue_type(written: &str) -> &str {
    match &*spelled_with("_", written) {
        "enhancement" | "feat" => "feature",
        "dec" | "adr" => "decision",
        word => TYPES.into_iter().find(|name| *name == word).unwrap_or(written.trim()),
    }
}

pub fn priority(written: &str) -> Result<u8, String> {
    let written = written.trim();
    let digit = written.strip_prefix(['P', 'p']).unwrap_or(written);
    match digit.strip_suffix(".0").unwrap_or(digit).parse() {
        Ok(priority @ 0..=4) => Ok(priority),
        _ => Err("a priority is 0 to 4, or P0 to P4".into()),
    }
}

/// The text of a string or a number.
fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err("it is a text".into()),
    }
}

fn unless_empty(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { text.into() }
}

pub(super) fn read_line(value: &Value) -> Result<Value, String> {
    Ok(scalar(value)?.into())
}

pub(super) fn read_lines(value: &Value) -> Result<Value, String> {
    Ok(texts(value)?.join("\n").into())
}

/// A list of criteria becomes a list in Markdown.
pub(super) fn read_criteria(value: &Value) -> Result<Value, String> {
    let mut criteria = texts(value)?;
    for criterion in &mut criteria {
        if value.is_array() && !criterion.starts_with("- ") {
            criterion.insert_str(0, "- ");
        }
    }
    Ok(criteria.join("\n").into())
}

fn texts(value: &Value) -> Result<Vec<String>, String> {
    let texts: Result<_, _> = elements(value).iter().map(scalar).collect();
    texts.map_err(|_| "it is a text, or a list of texts".into())
}

pub(super) fn read_status(value: &Value) -> Result<Value, String> {
    let written = value.as_str().ok_or(r#"it is a word like "open""#)?;
    Ok(unless_empty(status(written)))
}

pub(super) fn read_issue_type(value: &Value) -> Result<Value, String> {
    let written = value.as_str().ok_or(r#"it is a word like "task""#)?;
    Ok(unless_empty(issue_type(written)))
}

pub(super) fn read_priority(value: &Value) -> Result<Value, String> {
    match value.as_str().map(str::trim) {
        Some("") => Ok(Value::Null),
        Some(written) => Ok(priority(written)?.into()),
        None => Ok(priority(&value.to_string())?.into()),
    }
}

pub(super) fn read_assignee(value: &Value) -> Result<Value, String> {
    let names = names(value, &["login", "username", "name", "email"]).ok_or("it is a name")?;
    Ok(names.join(", ").into())
}

/// One text may hold several labels, with commas between them. In a list a comma is part of a label.
pub(super) fn read_labels(value: &Value) -> Result<Value, String> {
    let expected = r#"it is a list like ["one", "two"]"#;
    let list = match value.as_str() {
        Some(text) if text.trim_start().starts_with('[') => return Err(expected.into()),
        Some(text) => &text.split(',').collect(),
        None => value,
    };
    Ok(names(list, &["name"]).ok_or(expected)?.into())
}

/// The names in a list. A forge's API gives each as an object, with the name under one of `keys`.
fn names(list: &Value, keys: &[&str]) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for element in elements(list) {
        let has_text = |value: &&Value| value.as_str().is_some_and(|text| !text.is_empty());
        let inner = keys.iter().filter_map(|key| element.get(key)).find(has_text);
        let name = scalar(inner.unwrap_or(element)).ok()?;
        if !name.trim().is_empty() {
            names.push(name.trim().into());
        }
    }
    Some(names)
}

/// bd's own database holds the object as JSON inside a text.
pub(super) fn read_metadata(value: &Value) -> Result<Value, String> {
    let metadata = match value.as_str() {
        Some("") => return Ok(Value::Null),
        Some(json) => serde_json::from_str(json).unwrap_or_default(),
        None => value.clone(),
    };
    if !metadata.is_object() {
        return Err(r#"it is an object like {"key": "value"}"#.into());
    }
    Ok(metadata)
}

/// A time with no zone is local, as it is to bd, and a date is the start of that day.
pub(super) fn read_time(value: &Value) -> Result<Value, String> {
    let expected = r#"it is a date like "2030-01-31", or a time like "2030-01-31T09:00:00Z""#;
    let written = value.as_str().ok_or(expected)?.trim();
    if written.is_empty() {
        return Ok("".into());
    }
    let dashed = written.replacen('/', "-", 2);
    let in_utc = dashed.strip_suffix(" UTC").map(|time| format!("{time}Z"));
    if let Ok(time) = in_utc.as_ref().unwrap_or(&dashed).parse::<Timestamp>() {
        return Ok(if is_rfc_3339(written) { written.into() } else { time.to_string().into() });
    }
    let local = dashed.parse().and_then(|time: DateTime| TimeZone::system().to_timestamp(time));
    Ok(local.map_err(|_| expected)?.to_string().into())
}

/// Whether a valid time is in the one form that bd reads.
fn is_rfc_3339(time: &str) -> bool {
    match time.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', rest @ ..] => {
            matches!(rest, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _])
        }
        _ => false,
    }
}

pub(super) fn read_flag(value: &Value) -> Result<Value, String> {
    let written = scalar(value).unwrap_or_else(|_| value.to_string());
    match &*written.trim().to_lowercase() {
        "true" | "yes" | "1" => Ok(true.into()),
        "false" | "no" | "0" | "" => Ok(false.into()),
        _ => Err("it is true or false".into()),
    }
}

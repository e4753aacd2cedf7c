//! Adding an entry to a list in a user's JSON file, and removing it again, with no other change.
//!
//! Removal is the exact inverse of addition. An editor of syntax trees, such as `jsonc-parser`, does
//! not give that: it spreads a one-line object or list over several lines, and leaves it so.

use std::ops::Range;

use anyhow::Result;
use grid_model::Code;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// An object or a list in the text. All ranges are byte offsets into the whole text.
struct Container {
    /// From the opening bracket to the closing one, inclusive.
    span: Range<usize>,
    members: Vec<Member>,
}

struct Member {
    /// `None` in a list.
    key: Option<String>,
    value: Range<usize>,
}

impl Container {
    /// Parses `part`, which is a slice of `text`, as an object.
    fn object(text: &str, part: &str) -> serde_json::Result<Self> {
        let fields: IndexMap<String, &RawValue> = serde_json::from_str(part)?;
        let members = fields
            .into_iter()
            .map(|(key, value)| Member { key: Some(key), value: span_of(text, value.get()) })
            .collect();
        Ok(Self { span: span_of(text, part), members })
    }

    /// Parses `part`, which is a slice of `text`, as a list.
    fn list(text: &str, part: &str) -> serde_json::Result<Self> {
        let values: Vec<&RawValue> = serde_json::from_str(part)?;
        let members = values
            .into_iter()
            .map(|value| Member { key: None, value: span_of(text, value.get()) })
            .collect();
        Ok(Self { span: span_of(text, part), members })
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().position(|member| member.key.as_deref() == Some(key))
    }

    /// The bytes between the brackets.
    fn inside(&self) -> Range<usize> {
        self.span.start + 1..self.span.end - 1
    }

    /// The bytes to delete to remove a member: its key and value, its leading space, and one comma.
    fn removal_span(&self, text: &str, index: usize) -> Range<usize> {
        let value_end = self.members[index].value.end;
        if self.members.len() == 1 {
            self.inside()
        } else if index == 0 {
            let through_comma = text[value_end..].find(',').map_or(0, |comma| comma + 1);
            self.inside().start..value_end + through_comma
        } else {
            // A repeated key has the value of its last occurrence, which may lie after this member.
            let previous_end = self.members[index - 1].value.end;
            previous_end.min(value_end)..value_end
        }
    }
}

/// The offsets of `part`, which is a slice of `text`.
fn span_of(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// The root object, and then the containers along `path` as far as they exist. The last key of the
/// path names a list, and the others name objects.
fn containers_along(text: &str, path: &[&str]) -> Result<Vec<Container>> {
    let invalid = |error: serde_json::Error| Code::BadInput.error(error.to_string());
    // The text is not decoded, since a byte-order mark has to stay in the user's file.
    let root = text.trim_start_matches('\u{feff}').trim();
    let mut containers = vec![Container::object(text, root).map_err(invalid)?];
    for (depth, key) in path.iter().enumerate() {
        let parent = &containers[depth];
        let Some(index) = parent.position(key) else { break };
        let value = &text[parent.members[index].value.clone()];
        let child = if depth + 1 == path.len() {
            Container::list(text, value)
        } else {
            Container::object(text, value)
        };
        containers.push(child.map_err(invalid)?);
    }
    Ok(containers)
}

/// Adds an entry to the list at `path`, and creates the containers that are missing on the way.
pub(super) fn append(text: &str, path: &[&str], entry: Value) -> Result<String> {
    let containers = containers_along(text, path)?;
    let depth = containers.len() - 1;
    let container = &containers[depth];

    let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let outer_break = format!("{line_ending}{}", "  ".repeat(depth));
    let inner_break = format!("{outer_break}  ");
    let member = format_member(&path[depth..], entry).replace('\n', &inner_break);

    let mut edited = text.to_owned();
    match container.members.iter().map(|member| member.value.end).max() {
        Some(end) => edited.insert_str(end, &format!(",{inner_break}{member}")),
        None => {
            edited
                .replace_range(container.inside(), &format!("{inner_break}{member}{outer_break}"));
        }
    }
    Ok(edited)
}

/// Formats the entry, wrapped in the containers that `missing_keys` name.
fn format_member(missing_keys: &[&str], entry: Value) -> String {
    let Some((outer_key, inner_keys)) = missing_keys.split_first() else {
        return format!("{entry:#}");
    };
    let mut value = json!([entry]);
    for key in inner_keys.iter().rev() {
        value = json!({ *key: value });
    }
    format!("{}: {value:#}", json!(outer_key))
}

/// Removes the matching entries from the list at `path`, and the containers that this empties.
pub(super) fn remove(
    text: &str,
    path: &[&str],
    matches: &dyn Fn(&Value) -> bool,
) -> Result<String> {
    let mut text = text.to_owned();
    while let Some(span) = next_removal(&text, path, matches)?
        && !span.is_empty()
    {
        text.replace_range(span, "");
    }
    Ok(text)
}

/// The bytes to delete to remove the first matching entry, if there is one.
fn next_removal(
    text: &str,
    path: &[&str],
    matches: &dyn Fn(&Value) -> bool,
) -> Result<Option<Range<usize>>> {
    let containers = containers_along(text, path)?;
    let Some(list) = containers.get(path.len()) else { return Ok(None) };
    let is_match = |member: &Member| {
        serde_json::from_str(&text[member.value.clone()]).is_ok_and(|entry| matches(&entry))
    };
    let Some(mut index) = list.members.iter().position(is_match) else { return Ok(None) };
    // A container that would be left empty is itself removed from its parent.
    let mut depth = path.len();
    while depth > 0 && containers[depth].members.len() == 1 {
        depth -= 1;
        index = containers[depth].position(path[depth]).unwrap_or(0);
    }
    Ok(Some(containers[depth].removal_span(text, index)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: &[&str] = &["hooks", "A"];

    #[test]
    fn what_is_added_is_there_and_its_removal_restores_every_byte() {
        for before in [
            "{}\n",
            "\u{feff}{\r\n\t\"a\": [1,  2]\r\n}",
            r#"{"hooks":{"A":[0]},"z":1.50}"#,
            r#"{"hooks": {"B": ["é"]}}"#,
        ] {
            let after = append(before, PATH, json!({ "ours": true })).unwrap();
            let parsed: Value = serde_json::from_str(after.trim_start_matches('\u{feff}')).unwrap();
            assert_eq!(parsed["hooks"]["A"].as_array().unwrap().last().unwrap()["ours"], true);
            assert_eq!(remove(&after, PATH, &|entry| entry["ours"] == true).unwrap(), before);
        }
    }

    #[test]
    fn every_matching_entry_is_removed() {
        let after = remove(r#"{"A":[1, 2,1]}"#, &["A"], &|entry| entry == 1).unwrap();
        assert_eq!(after, r#"{"A":[ 2]}"#);
    }

    #[test]
    fn a_file_of_another_shape_is_refused() {
        for text in ["[]", "{", r#"{"hooks": []}"#] {
            assert!(append(text, PATH, json!(1)).is_err(), "{text}");
        }
    }
}

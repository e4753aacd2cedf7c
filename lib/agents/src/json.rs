//! Lenient reading of the JSON lines that agents print.

use std::io::Read;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The value as a string. Any other value reads as the empty string.
pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of an array. Any other value has none.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Parses a line that holds an object. If the line was cut off, its complete fields are parsed.
pub(crate) fn parse<T: DeserializeOwned>(line: &str) -> Option<T> {
    if !line.starts_with('{') {
        return None;
    }
    if let Ok(parsed) = serde_json::from_str(line) {
        return Some(parsed);
    }
    let fields = complete_fields(line.as_bytes())?;
    serde_json::from_reader(fields.chain(&b"}"[..])).ok()
}

/// Returns an unclosed object up to the comma before its last field, or `None` if the object closes.
fn complete_fields(line: &[u8]) -> Option<&[u8]> {
    let mut depth = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    let mut last_comma = None;
    for (index, &byte) in line.iter().enumerate() {
        if is_escaped {
            is_escaped = false;
        } else if byte == b'\\' {
            is_escaped = true;
        } else if byte == b'"' {
            in_string = !in_string;
        } else if !in_string {
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return None,
                b'}' | b']' => depth -= 1,
                b',' if depth == 1 => last_comma = Some(index),
                _ => {}
            }
        }
    }
    Some(&line[..last_comma?])
}

/// Parses only an event's type. The shape of the other fields can differ from one type to the next.
pub(crate) fn event_type(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    parse::<Typed>(line).map(|event| event.r#type)
}

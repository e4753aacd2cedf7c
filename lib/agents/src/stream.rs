//! What the agents' streams of JSON lines have in common.

use std::io::Read;

use grid_model::report::Usage;
use grid_model::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A closing message has to fit into a pull request.
const SUMMARY_BYTES: usize = 32 * 1024;
const ID_BYTES: usize = 128;

/// Reads an object. Of one that was cut off, it reads the fields that are whole.
pub(crate) fn parse<T: DeserializeOwned>(line: &str) -> Option<T> {
    if !line.starts_with('{') {
        return None;
    }
    serde_json::from_str(line).ok().or_else(|| {
        let whole = whole_fields(line.as_bytes())?;
        serde_json::from_reader(whole.chain(&b"}"[..])).ok()
    })
}

/// An object that never closes, up to the comma before its last field.
fn whole_fields(line: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut in_string, mut escaped, mut comma) = (0, false, false, None);
    for (at, byte) in line.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return None,
            b'}' | b']' => depth -= 1,
            b',' if depth == 1 => comma = Some(at),
            _ => {}
        }
    }
    Some(&line[..comma?])
}

/// An event's type. It is read first, as a field's shape may differ from one type to the next.
pub(crate) fn kind(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Event {
        r#type: String,
    }
    parse::<Event>(line).map(|event| event.r#type)
}

/// A conversation's id, unless it could be taken for an option or a path.
pub(crate) fn conversation(id: &str) -> Option<String> {
    let is_plain = id.len() <= ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    is_plain.then(|| id.into())
}

pub(crate) fn summary(message: &str) -> Option<String> {
    Some(text::head(message.trim(), SUMMARY_BYTES).to_owned()).filter(|text| !text.is_empty())
}

/// What a running count has gained. One that is below `earlier` has started again from nothing.
pub(crate) fn tokens_since(total: Usage, earlier: Usage) -> Usage {
    let gained = || {
        Some(Usage {
            input_tokens: total.input_tokens.checked_sub(earlier.input_tokens)?,
            cached_tokens: total.cached_tokens.checked_sub(earlier.cached_tokens)?,
            output_tokens: total.output_tokens.checked_sub(earlier.output_tokens)?,
            cost_usd: None,
        })
    };
    gained().unwrap_or(total)
}

/// The same for a running cost.
pub(crate) fn cost_since(total: f64, earlier: Usage) -> f64 {
    let (total, earlier) = (dollars(total), dollars(earlier.cost_usd.unwrap_or(0.0)));
    if total < earlier { total } else { dollars(total - earlier) }
}

/// Rounds away what sums of floats leave behind.
pub(crate) fn dollars(cost: f64) -> f64 {
    (cost * 1e9).round() / 1e9
}

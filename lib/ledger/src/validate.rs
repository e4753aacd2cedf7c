//! What a new bead is checked for. Both stores keep bd's limits, so that any bead can move from one to
//! the other.

use std::collections::BTreeMap;

use grid_model::settings::Settings;
use grid_model::{Bead, Code, Problem, bead_fields, text};

const MAX_TITLE_BYTES: usize = 500;
const MAX_LABEL_CHARS: usize = 255;

pub(crate) fn title(bead: &Bead) -> Result<(), Problem> {
    let title = bead.text("title");
    if title.trim().is_empty() || title.len() > MAX_TITLE_BYTES {
        let rule = format!("a title has 1 to {MAX_TITLE_BYTES} bytes and is not blank");
        return Err(Code::BadUsage.error(rule));
    }
    Ok(())
}

/// Refuses a type that looks like a slip, since such a bead would never be dispatched. Any other word
/// can be a type of the user's own.
pub(crate) fn issue_type(bead: &Bead, settings: &Settings) -> Result<(), Problem> {
    let written = bead.issue_type();
    let dispatched = settings.dispatch.types.iter().map(String::as_str);
    if bead_fields::TYPES.contains(&written) || dispatched.clone().any(|name| name == written) {
        return Ok(());
    }
    let lowercase = written.to_lowercase();
    if let Some(meant) = dispatched.into_iter().find(|name| text::is_one_slip(&lowercase, name)) {
        let message = format!("\"issue_type\" cannot be {written:?}; did you mean {meant:?}?");
        return Err(Code::BadUsage.error(message));
    }
    Ok(())
}

/// Refuses a label that bd would drop or trim.
pub(crate) fn labels(labels: &[String]) -> Result<(), Problem> {
    let is_valid = |label: &str| {
        label == label.trim() && (1..=MAX_LABEL_CHARS).contains(&label.chars().count())
    };
    if let Some(label) = labels.iter().find(|label| !is_valid(label)) {
        let rule = format!("a label has 1 to {MAX_LABEL_CHARS} characters and no blank at an end");
        return Err(Code::BadUsage.error(format!("{label:?} cannot be a label")).hint(rule));
    }
    Ok(())
}

/// Refuses a key that bd could neither find nor remove again.
pub(crate) fn metadata_keys(metadata: &BTreeMap<String, String>) -> Result<(), Problem> {
    let is_valid = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
    };
    if let Some(key) = metadata.keys().find(|key| !is_valid(key)) {
        let rule = "a key is made of letters, digits, '_' and '.', and starts with a letter or '_'";
        return Err(Code::BadUsage.error(format!("{key:?} cannot be a key")).hint(rule));
    }
    Ok(())
}

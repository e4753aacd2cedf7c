//! bd's limits on a bead. Both stores keep them, so that any bead can move from one to the other.

use std::collections::BTreeMap;

use grid_model::{Bead, Code, Problem};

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

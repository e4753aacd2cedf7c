//! The dotted names of the settings, and finding the one that a person meant.

use serde::Serialize;
use serde_json::Value;
use strsim::osa_distance;

use super::tables::{Settings, Substation};
use crate::text;

impl Settings {
    /// The dotted name of every setting.
    pub fn keys() -> Vec<String> {
        keys_of(&Self { substation: vec![Substation::default()], ..Self::default() })
    }
}

/// The dotted name of each value in a table. The tables of a list count as one table.
pub(super) fn keys_of(table: &impl Serialize) -> Vec<String> {
    leaf_keys(&serde_json::to_value(table).unwrap_or_default())
}

fn leaf_keys(table: &Value) -> Vec<String> {
    let Value::Object(table) = table else { return Vec::new() };
    let mut keys = Vec::new();
    for (name, value) in table {
        let inner_keys = match value {
            Value::Array(elements) => elements.iter().flat_map(leaf_keys).collect(),
            other => leaf_keys(other),
        };
        if inner_keys.is_empty() {
            keys.push(name.clone());
        }
        for inner in inner_keys {
            keys.push(format!("{name}.{inner}"));
        }
    }
    keys
}

/// The setting or table among `keys` that was most likely meant by the unknown key `written`.
pub(super) fn nearest<'a>(written: &str, keys: &'a [String]) -> &'a str {
    let only_lacks_its_table = keys.iter().any(|key| last_word(key) == written);
    let tables = keys.iter().filter_map(|key| key.split('.').next());
    if !only_lacks_its_table && let Some(table) = text::nearest(written, tables) {
        return table;
    }
    // The right name in the wrong table is nearer than a wrong name in the right one.
    let distance = |key: &&String| {
        3 * osa_distance(&last_word(key), &last_word(written)) + osa_distance(key, written)
    };
    keys.iter().min_by_key(distance).map_or("", String::as_str)
}

fn last_word(key: &str) -> String {
    key.rsplit('.').next().unwrap_or(key).to_lowercase()
}

//! The other names under which people write a bead's fields.

use serde_json::{Map, Value};

use super::{elements, known_names, spelled_with};
use crate::text;

/// Most of these are the flags that set the field in bd or in `grid-beadw`.
const ALIASES: [(&str, &str); 12] = [
    ("acceptance", "acceptance_criteria"),
    ("after", "dependencies"),
    ("assignees", "assignee"),
    ("blockedby", "dependencies"),
    ("defer", "defer_until"),
    ("deferreduntil", "defer_until"),
    ("dependency", "dependencies"),
    ("dependson", "dependencies"),
    ("deps", "dependencies"),
    ("label", "labels"),
    ("prerequisites", "dependencies"),
    ("type", "issue_type"),
];

/// A name that is one letter away from one of these is a slip. Near the shorter names are real
/// words, as `votes` is near `notes`.
const OFTEN_MISSPELT: [&str; 8] = [
    "acceptance_criteria",
    "assignee",
    "defer_until",
    "dependencies",
    "description",
    "issue_type",
    "labels",
    "priority",
];

/// bd's own fields that grid only passes on. Naming them spares most beads any search.
const PASSED_ON: [&str; 7] =
    ["id", "owner", "parent", "created_by", "dependency_count", "dependent_count", "comment_count"];

/// Gives each field its name in bd. Beside the field itself another name is an unknown field,
/// except that no prerequisite is ever left out.
pub(super) fn normalize(fields: &mut Map<String, Value>) -> Result<(), String> {
    let others: Vec<String> = fields.keys().filter(|name| is_unknown_name(name)).cloned().collect();
    let mut result = Ok(());
    for written in others {
        let is_free = |name: &str| fields.get(name).is_none_or(Value::is_null);
        if let Some(name) = meant_by(&written) {
            if is_free(name) {
                let value = fields.shift_remove(&written).unwrap_or_default();
                fields.insert(name.into(), value);
            } else if name == "dependencies" {
                let more = fields.shift_remove(&written).unwrap_or_default();
                fields[name] = [elements(&fields[name]), elements(&more)].concat().into();
            }
        } else if let Some(name) = misspelt_as(&written).filter(|name| is_free(name)) {
            result = result.and(Err(format!("{written:?} is no field; did you mean {name:?}?")));
        }
    }
    result
}

/// Whether grid has no use for a field of this name. An underscore at the start marks a program's own
/// field, such as bd's `_type`.
pub fn is_unknown_name(name: &str) -> bool {
    !name.starts_with('_') && known_names().chain(PASSED_ON).all(|known| known != name)
}

fn meant_by(written: &str) -> Option<&'static str> {
    let bare = spelled_with("", written);
    let aliased = ALIASES.iter().find(|(alias, _)| *alias == bare).map(|(_, name)| *name);
    aliased.or_else(|| known_names().find(|name| name.replace('_', "") == bare))
}

fn misspelt_as(written: &str) -> Option<&'static str> {
    let written = spelled_with("_", written);
    OFTEN_MISSPELT.into_iter().find(|name| text::is_one_slip(&written, name))
}

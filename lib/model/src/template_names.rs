//! Finding the misspelt names in a template.
//!
//! In a condition an unknown name is simply false. A bead may have any field and a script may add any
//! key to a job, so a name is taken for a mistake only if it resembles one of grid's.

use std::collections::BTreeSet;

use schemars::{JsonSchema, schema_for};
use strsim::osa_distance;

use crate::bead_fields;
use crate::report::{Exit, Land, Pr, Session, Worktree};

/// What a job can hold when a template is filled in.
const TOP_NAMES: [&str; 9] =
    ["bead", "background", "summary", "worktree", "session", "exit", "land", "pr", "round"];

/// bd's fields that grid only passes on.
const OTHER_BEAD_FIELDS: &str = "id owner parent comments created_by started_at due_at \
    external_ref estimated_minutes spec_id dependents dependency_count dependent_count comment_count";

/// `used` holds the dotted names that `source` looks up.
pub(crate) fn check(source: &str, used: impl IntoIterator<Item = String>) -> Result<(), String> {
    for path in BTreeSet::from_iter(used) {
        let Some((written, meant)) = mistake_in(&path) else { continue };
        if !source.contains(&format!("{written} is defined")) {
            let line = source.lines().position(|line| line.contains(&written)).unwrap_or(0) + 1;
            return Err(format!(
                "`{written}` is unknown, on its line {line}; did you mean `{meant}`? \
                 If it is your own, test it with `{written} is defined`"
            ));
        }
    }
    Ok(())
}

/// The start of the path that is wrong, and what was meant by it.
fn mistake_in(path: &str) -> Option<(String, String)> {
    let mut names = path.split('.');
    let top = names.next()?;
    if !TOP_NAMES.contains(&top) {
        if fields_of("bead").iter().any(|field| field == top) {
            return Some((top.into(), format!("bead.{top}")));
        }
        let meant = TOP_NAMES.into_iter().find(|known| is_slip_for(top, known))?;
        return Some((top.into(), meant.into()));
    }
    let field = names.next()?;
    let known = fields_of(top);
    if known.iter().any(|known| known == field) {
        return None;
    }
    let is_part_of = |known: &&String| {
        field.len() >= 4 && (known.starts_with(field) || known.ends_with(&format!("_{field}")))
    };
    let slipped = known.iter().find(|known| is_slip_for(field, known));
    let meant = slipped.or_else(|| known.iter().find(is_part_of))?;
    Some((format!("{top}.{field}"), format!("{top}.{meant}")))
}

fn is_slip_for(written: &str, known: &str) -> bool {
    let most_slips = match known.len() {
        ..4 => 0,
        4..8 => 1,
        8.. => 2,
    };
    osa_distance(&written.to_lowercase(), known) <= most_slips
}

fn fields_of(key: &str) -> Vec<String> {
    match key {
        "bead" => {
            let names = bead_fields::known_names().chain(OTHER_BEAD_FIELDS.split(' '));
            names.map(String::from).collect()
        }
        "worktree" => properties::<Worktree>(),
        "session" => properties::<Session>(),
        "exit" => properties::<Exit>(),
        "land" => properties::<Land>(),
        "pr" => properties::<Pr>(),
        "round" => ["number", "causes", "evidence"].map(String::from).into(),
        _ => Vec::new(),
    }
}

fn properties<T: JsonSchema>() -> Vec<String> {
    let schema = schema_for!(T).to_value();
    schema["properties"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect()
}

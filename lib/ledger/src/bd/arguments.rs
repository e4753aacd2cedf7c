//! The command lines with which bd lists, creates, updates and closes beads.

use std::fmt::Display;

use anyhow::{Result, bail};
use grid_model::{Bead, Code};
use serde_json::Value;

use super::call::Flags;
use crate::change::Change;
use crate::store::{ACTOR, NOT_WORK_MARKS, SESSION_KEY};

/// Each flag of `bd create` that takes a text, with the field of a bead that it sets.
const CREATE_TEXT_FLAGS: [(&str, &str); 6] = [
    ("title", "title"),
    ("type", "issue_type"),
    ("design", "design"),
    ("acceptance", "acceptance_criteria"),
    ("notes", "notes"),
    ("defer", "defer_until"),
];

/// Each flag of `bd update` that only an import needs, with its field.
const IMPORT_FLAGS: [(&str, &str); 8] = [
    ("type", "issue_type"),
    ("design", "design"),
    ("acceptance", "acceptance_criteria"),
    ("defer", "defer_until"),
    ("due", "due_at"),
    ("estimate", "estimated_minutes"),
    ("external-ref", "external_ref"),
    ("spec-id", "spec_id"),
];

pub(super) fn list(ids: &[&str]) -> Vec<String> {
    let everything =
        ["list", "--all", "--limit=0", "--include-gates", "--include-infra", "--include-templates"];
    let mut args = Vec::from(everything.map(String::from));
    args.push(flag("id", ids.join(",")));
    args
}

pub(super) fn create(bead: &Bead) -> Vec<String> {
    let mut args = vec![
        "create".into(),
        // This allows a substation's prefix to differ from the database's.
        "--force".into(),
        flag("id", bead.text("id")),
        flag("priority", bead.priority()),
    ];
    for (name, field) in CREATE_TEXT_FLAGS {
        if !bead.text(field).is_empty() {
            args.push(flag(name, bead.text(field)));
        }
    }
    args.push(description_flag(bead.text("description")));
    args.extend(bead.labels().map(|label| list_flag("labels", label)));
    args.extend(bead.prerequisites().map(|id| flag("deps", id)));
    if let Some(metadata) = bead.fields().get("metadata") {
        args.push(flag("metadata", metadata));
    }
    args
}

/// The calls of `bd update` that make a change. There are two if metadata is both set and unset.
pub(super) fn update(seen: &Bead, change: &Change, known: &Flags) -> Result<Vec<Vec<String>>> {
    let mut first = field_flags(seen, change, known);
    first.extend(import_flags(seen, change)?);
    let mut second = Vec::new();

    let unset = change.unset_metadata.iter().map(|key| flag("unset-metadata", key));
    let metadata = change.added_metadata();
    if metadata.is_empty() {
        first.extend(unset);
    } else {
        // `--set-metadata` would turn a short commit id into a number, and bd takes `--metadata`
        // and `--unset-metadata` only in separate calls.
        first.push(flag("metadata", serde_json::to_string(&metadata)?));
        second.extend(unset);
    }
    // bd allows guards only beside a field, and to bd a label is not a field.
    if has_guards(known) && !first.is_empty() {
        first.push(flag("if-status", seen.text("status")));
        first.push(flag("if-assignee", seen.text("assignee")));
    }
    first.extend(change.add_labels.iter().map(|label| list_flag("add-label", label)));
    first.extend(change.remove_labels.iter().map(|label| list_flag("remove-label", label)));

    let mut calls = Vec::new();
    for flags in [first, second] {
        if !flags.is_empty() {
            calls.push([vec!["update".into(), seen.text("id").into()], flags].concat());
        }
    }
    Ok(calls)
}

/// The flags that set a change's texts and priority.
fn field_flags(seen: &Bead, change: &Change, known: &Flags) -> Vec<String> {
    // Without guards, `--claim` is the one conditional write that bd has.
    let uses_claim = !has_guards(known)
        && seen.text("assignee").is_empty()
        && change.assignee.as_deref() == Some(ACTOR)
        && change.status.as_deref() == Some("in_progress");

    let mut flags = Vec::new();
    for (field, text) in change.texts() {
        let is_set_by_claim = uses_claim && field == "status";
        if !is_set_by_claim {
            flags.push(text_flag(field, text, known));
        }
    }
    // A bd that has a flag to clear the notes also wants to be told that they may be replaced.
    let sets_notes = change.notes.as_ref().is_some_and(|notes| !notes.is_empty());
    if sets_notes && known.has("clear-notes") {
        flags.push("--force".into());
    }
    if uses_claim {
        // bd 1.x lets an actor claim the same bead twice, so each claim is made under its own name.
        let session = change.metadata.get(SESSION_KEY).map_or("", String::as_str);
        flags.extend(["--claim".into(), flag("actor", format!("{ACTOR}-{session}"))]);
    }
    if let Some(priority) = change.priority {
        flags.push(flag("priority", priority));
    }
    flags
}

/// The flags that set the fields which only an import changes. bd has no place for other fields.
fn import_flags(seen: &Bead, change: &Change) -> Result<Vec<String>> {
    if let Some(mark) = NOT_WORK_MARKS.iter().find(|mark| change.other.contains_key(**mark)) {
        let message = format!("bd cannot change {mark:?} of a bead that it has");
        bail!(Code::BadInput.error(message));
    }
    let mut flags = Vec::new();
    for (name, field) in IMPORT_FLAGS {
        match change.other.get(field) {
            Some(Value::String(text)) => flags.push(flag(name, text)),
            Some(other) => flags.push(flag(name, other)),
            None => {}
        }
    }
    // Unless it is given a status, later bd changes that along with the date.
    if change.other.contains_key("defer_until") && change.status.is_none() {
        flags.push(flag("status", seen.text("status")));
    }
    Ok(flags)
}

/// The calls of `bd dep` that make a change, one for each edge.
pub(super) fn dependency_changes(seen: &Bead, change: &Change) -> Vec<Vec<String>> {
    let call = |verb: &str, on: &str| ["dep", verb, seen.text("id"), on].map(String::from).to_vec();
    let mut calls = Vec::new();
    for edge in &change.add_dependencies {
        let mut args = call("add", edge["depends_on_id"].as_str().unwrap_or(""));
        args.push(flag("type", edge["type"].as_str().unwrap_or("")));
        calls.push(args);
    }
    calls.extend(change.remove_dependencies.iter().map(|on| call("remove", on.as_str())));
    calls
}

fn text_flag(field: &str, text: &str, known: &Flags) -> String {
    let clear = format!("clear-{field}");
    if text.is_empty() && known.has(&clear) {
        format!("--{clear}")
    } else if field == "description" {
        description_flag(text)
    } else {
        flag(field, text)
    }
}

/// Whether this bd can make an update depend on the bead's status and assignee.
fn has_guards(known: &Flags) -> bool {
    known.has("if-status") && known.has("if-assignee")
}

pub(super) fn close(ids: &[&str], reason: &str) -> Vec<String> {
    let mut args = vec!["close".into()];
    args.extend(ids.iter().map(ToString::to_string));
    args.push("--force".into());
    args.push(flag("reason", reason));
    args
}

/// A flag and its value as one argument, so that the value is never read as a flag.
fn flag(name: &str, value: impl Display) -> String {
    format!("--{name}={value}")
}

/// bd reads the value of a list flag as a line of CSV.
fn list_flag(name: &str, item: &str) -> String {
    flag(name, format!("\"{}\"", item.replace('"', "\"\"")))
}

/// A description travels on stdin, since it may be longer than an argument can be. bd refuses an
/// empty one there.
fn description_flag(description: &str) -> String {
    if description.is_empty() { flag("description", "") } else { flag("body-file", "-") }
}

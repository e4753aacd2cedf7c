//! What an imported line changes in a bead that the ledger has already.

use std::cmp::Ordering;

use grid_model::{Bead, planned, text};
use serde_json::{Map, Value};

use crate::change::{Change, is_empty};
use crate::store::{ACTOR, NOT_WORK_MARKS, SESSION_KEY, STATION_KEY};

/// The fields that a store sets or works out itself.
const KEPT_BY_THE_STORE: &str = "id _type created_at created_by updated_at started_at closed_at \
    close_reason revision dependents dependency_count dependent_count comment_count";

#[derive(Default)]
pub(super) struct Merge {
    pub(super) change: Change,
    /// Set if the bead is to be closed as well.
    pub(super) close_reason: Option<String>,
    /// Where the ledger keeps something other than the line says.
    pub(super) remarks: Vec<String>,
}

/// How a line stands to the stored bead, by their `updated_at`.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    Older,
    /// With bd's whole seconds, the line may still have missed a change.
    Same,
    Newer,
    Undated,
}

impl Age {
    fn of(line: &Bead, stored: &Bead) -> Self {
        let Some(time) = line.time("updated_at") else { return Self::Undated };
        match Some(time).cmp(&stored.time("updated_at")) {
            Ordering::Less => Self::Older,
            Ordering::Equal => Self::Same,
            Ordering::Greater => Self::Newer,
        }
    }
}

impl Merge {
    pub(super) fn of(line: &Bead, stored: &Bead) -> Self {
        let age = Age::of(line, stored);
        let mut merge = Self::default();
        let digest = line.meta(planned::DIGEST);
        if !digest.is_empty() && digest == stored.meta(planned::DIGEST) && age == Age::Undated {
            return merge;
        }
        merge.drop_unplanned(line, stored);
        for (field, value) in line.fields() {
            if differs(field, value, stored) && !KEPT_BY_THE_STORE.split(' ').any(|it| it == field)
            {
                merge.take_field(field, line, stored, age);
            }
        }
        let has_changes = merge.changes(stored);
        if age == Age::Older {
            let is_different = has_changes || !merge.remarks.is_empty();
            merge = Self::default();
            if is_different {
                merge
                    .remarks
                    .push("it stays as it is: it has changed since this \"updated_at\"".into());
            }
        } else if age == Age::Newer && has_changes {
            merge.change.other.insert("updated_at".into(), line.text("updated_at").into());
        }
        merge
    }

    pub(super) fn changes(&self, stored: &Bead) -> bool {
        self.close_reason.is_some() || self.change.apply(stored) != *stored
    }

    /// Takes away what an earlier version of a plan gave the bead, and this one does not.
    fn drop_unplanned(&mut self, line: &Bead, stored: &Bead) {
        let dropped = |key| {
            let is_told = line.fields().get("metadata").is_some_and(|it| it.get(key).is_some());
            let is_dropped =
                |name: &&str| is_told && line.meta(key).split(',').all(|it| it != *name);
            Vec::from_iter(stored.meta(key).split(',').filter(is_dropped))
        };
        let is_there = |id: &&str| stored.dependencies().any(|edge| edge.on == *id);
        let ids = dropped(planned::DEPENDENCIES).into_iter().filter(is_there);
        self.change.remove_dependencies = ids.filter_map(|id| id.parse().ok()).collect();
        let is_there = |name: &&str| stored.labels().any(|label| label == *name);
        let labels = dropped(planned::LABELS).into_iter().filter(is_there);
        self.change.remove_labels = labels.map(String::from).collect();
    }

    fn take_field(&mut self, field: &str, line: &Bead, stored: &Bead, age: Age) {
        let text = line.text(field).to_owned();
        match field {
            "title" => self.change.title = Some(text),
            "description" => self.change.description = Some(text),
            "notes" => self.change.notes = Some(text),
            "priority" => self.change.priority = line.priority().try_into().ok(),
            "status" | "assignee" if !may_change(field, line, stored, age) => {
                let why = if is_claimed(stored) { "is claimed" } else { "may have changed since" };
                let kept = stored.text(field);
                self.remarks.push(format!("its {field} stays {kept:?}: the bead {why}"));
            }
            "status" if line.is_closed() => {
                self.close_reason = Some(line.text("close_reason").into());
            }
            "status" => self.change.status = Some(text),
            "assignee" => self.change.assignee = Some(text),
            "labels" => self.add_labels(line, stored),
            "dependencies" => self.add_dependencies(line, stored),
            "metadata" => self.add_metadata(line, stored),
            _ => {
                self.change.other.insert(field.into(), line.fields()[field].clone());
            }
        }
    }

    /// Labels and dependencies are only added. bd does not date their changes, so one that the line
    /// lacks may be newer than the line.
    fn add_labels(&mut self, line: &Bead, stored: &Bead) {
        let lacking = |bead: &Bead, other: &Bead| -> Vec<String> {
            let is_lacking = |label: &&str| bead.labels().all(|own| own != *label);
            other.labels().filter(is_lacking).map(String::from).collect()
        };
        self.change.add_labels = lacking(stored, line);
        let mut kept = lacking(line, stored);
        kept.retain(|label| !self.change.remove_labels.contains(label));
        self.remark_on_kept("labels", &kept, "--remove-label");
    }

    fn add_dependencies(&mut self, line: &Bead, stored: &Bead) {
        // bd has room for one edge between two beads.
        for wanted in line.dependencies() {
            if stored.dependencies().all(|kept| kept.on != wanted.on) {
                self.change.add_dependencies.push(wanted.edge.clone());
            }
        }
        let mut kept = Vec::new();
        for dependency in stored.dependencies() {
            let is_dropped =
                self.change.remove_dependencies.iter().any(|id| id.as_str() == dependency.on);
            if !is_dropped && line.depends_on(dependency.kind).all(|on| on != dependency.on) {
                kept.push(format!("{}:{}", dependency.kind, dependency.on));
            }
        }
        self.remark_on_kept("dependencies", &kept, "--remove-after");
    }

    fn remark_on_kept(&mut self, field: &str, kept: &[String], flag: &str) {
        if !kept.is_empty() {
            let kept = text::some_of(kept);
            self.remarks.push(format!("its {field} keep {kept}; see `grid-beadw update {flag}`"));
        }
    }

    fn add_metadata(&mut self, line: &Bead, stored: &Bead) {
        let stored_metadata = stored.fields().get("metadata").unwrap_or(&Value::Null);
        let mut added = Map::new();
        for (key, value) in line.fields()["metadata"].as_object().into_iter().flatten() {
            let is_of_claim = is_claimed(stored) && [STATION_KEY, SESSION_KEY].contains(&&**key);
            if !is_of_claim && stored_metadata[key] != *value {
                added.insert(key.clone(), value.clone());
            }
        }
        if !added.is_empty() {
            self.change.other.insert("metadata".into(), added.into());
        }
    }
}

/// A store leaves out a field that is empty, and a mark that is not set.
fn differs(field: &str, value: &Value, stored: &Bead) -> bool {
    match stored.fields().get(field) {
        Some(stored) => stored != value && !value.is_null(),
        None if NOT_WORK_MARKS.contains(&field) => *value == true,
        None => !is_empty(value),
    }
}

fn is_claimed(bead: &Bead) -> bool {
    let is_grids = bead.text("assignee") == ACTOR && !bead.meta(SESSION_KEY).is_empty();
    is_grids || bead.text("status") == "in_progress"
}

/// Whether the line may set the status or the assignee. These decide whether an agent starts, so a
/// line that might be behind never frees a bead.
fn may_change(field: &str, line: &Bead, stored: &Bead, age: Age) -> bool {
    let is_current = matches!(age, Age::Same | Age::Newer);
    let stops_work = matches!(line.text("status"), "closed" | "blocked" | "deferred");
    if is_claimed(stored) {
        field == "status" && is_current && stops_work && !stored.is_closed()
    } else if field == "assignee" {
        age == Age::Newer || stored.text("assignee").is_empty()
    } else {
        age == Age::Newer || stored.text("status") == "open" || line.is_closed()
    }
}

//! bd 0.62 and 1.x, through the command line alone.

mod call;
mod reply;

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::{Bead, Code, JsonObjects, Problem};
use serde_json::Value;

pub(crate) use self::call::Bd;
use crate::{ACTOR, Change, OWN_TYPES, Store};

/// Keeps `--id a,b,...` far below the size that one argument may have.
const IDS_PER_CALL: usize = 200;

impl Bd<'_> {
    fn setting(&self, key: &str) -> Result<String> {
        let reply = self.call(&["config", "get", key], None)?;
        match reply["value"].as_str() {
            Some(value) => Ok(value.into()),
            None => {
                bail!(Code::LedgerFailed.error(format!("bd gave no value for its setting {key}")))
            }
        }
    }

    fn custom_types(&self) -> Result<Vec<String>> {
        Ok(reply::list_setting(&self.setting("types.custom")?))
    }

    /// Runs a write, and checks that bd took each id as it was meant: it also matches parts of ids,
    /// and may exit 0 when only some were written.
    fn write(&self, ids: &[&str], args: &[String], description: Option<&str>) -> Result<()> {
        let written = reply::beads(self.call(args, description)?)?;
        let got: Vec<_> = written.iter().map(|bead| bead.text("id")).collect();
        match ids.iter().find(|id| !got.contains(id)) {
            None => Ok(()),
            Some(id) => bail!(Code::LedgerFailed.error(format!(
                "bd was asked to write {id}, and answered with {}",
                if got.is_empty() { "nothing".into() } else { got.join(", ") }
            ))),
        }
    }
}

/// A flag and its value as one argument, so that the value is never read as a flag.
fn flag(name: &str, value: impl std::fmt::Display) -> String {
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

impl Store for Bd<'_> {
    fn check(&self) -> Result<String> {
        let version = self.call(&["version"], None)?;
        if !self.custom_types()?.iter().any(|name| name == "session") {
            bail!(reply::unregistered());
        }
        Ok(format!("bd {}", version["version"].as_str().unwrap_or("of an unknown version")))
    }

    fn prepare(&self) -> Result<()> {
        // Setting the list replaces it, so the user's own types are written back.
        let mut types = self.custom_types()?;
        let missing: Vec<_> =
            OWN_TYPES.map(String::from).into_iter().filter(|own| !types.contains(own)).collect();
        if !missing.is_empty() {
            // A list in the database also hides the one in `config.yaml`, which only this shows.
            let listed = self.call(&["types"], None)?;
            let listed = listed["custom_types"].as_array().into_iter().flatten();
            let names = listed.filter_map(|name| Some(name.as_str()?.to_owned()));
            types.extend(Vec::from_iter(
                names.filter(|name| !types.contains(name) && !missing.contains(name)),
            ));
            types.extend(missing);
            self.call(&["config", "set", "--", "types.custom", &types.join(",")], None)?;
        }
        Ok(())
    }

    fn prefix(&self) -> Result<Option<String>> {
        Ok(Some(self.setting("issue_prefix")?).filter(|prefix| !prefix.is_empty()))
    }

    fn ready(&self) -> Result<Vec<Bead>> {
        Ok(reply::beads(self.call(&["ready", "--limit=0", "--exclude-type=session"], None)?)?)
    }

    fn gates(&self) -> Result<Vec<Bead>> {
        let mut gates = reply::beads(
            self.call(&["list", "--limit=0", "--type=gate", "--include-gates"], None)?,
        )?;
        gates.retain(|gate| gate.issue_type() == "gate" && !gate.is_closed());
        Ok(gates)
    }

    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        let mut found = Vec::new();
        for ids in ids.chunks(IDS_PER_CALL) {
            let only = flag("id", ids.join(","));
            let args = [
                "list",
                "--all",
                "--limit=0",
                "--include-gates",
                "--include-infra",
                "--include-templates",
                &only,
            ];
            let beads = reply::beads(self.call(&args, None)?)?;
            found.extend(beads.into_iter().filter(|bead| ids.contains(&bead.text("id"))));
        }
        Ok(found)
    }

    fn create(&self, bead: &Bead) -> Result<()> {
        let (id, description) = (bead.text("id"), bead.text("description"));
        // `--force` allows a substation's prefix to differ from the database's.
        let mut args = vec![
            "create".into(),
            "--force".into(),
            flag("id", id),
            flag("priority", bead.priority()),
        ];
        let texts = [
            ("title", "title"),
            ("type", "issue_type"),
            ("design", "design"),
            ("acceptance", "acceptance_criteria"),
            ("notes", "notes"),
            ("defer", "defer_until"),
        ];
        let texts = texts.iter().filter(|(_, field)| !bead.text(field).is_empty());
        args.extend(texts.map(|(name, field)| flag(name, bead.text(field))));
        args.push(description_flag(description));
        args.extend(bead.labels().map(|label| list_flag("labels", label)));
        args.extend(bead.prerequisites().map(|id| flag("deps", id)));
        args.extend(bead.0.get("metadata").map(|metadata| flag("metadata", metadata)));
        self.write(&[id], &args, Some(description))
    }

    fn update(&self, seen: &Bead, change: &Change) -> Result<()> {
        let (id, known) = (seen.text("id"), self.flags("update")?);
        let guarded = known.has("if-status") && known.has("if-assignee");
        // Without guards, `--claim` is the one conditional write that bd has.
        let claims = !guarded
            && seen.text("assignee").is_empty()
            && (change.assignee.as_deref(), change.status.as_deref())
                == (Some(ACTOR), Some("in_progress"));
        let mut fields: Vec<_> = change
            .texts()
            .filter(|(field, _)| !(claims && matches!(*field, "assignee" | "status")))
            .map(|(field, text)| match (field, format!("clear-{field}")) {
                (_, clear) if text.is_empty() && known.has(&clear) => format!("--{clear}"),
                ("description", _) => description_flag(text),
                _ => flag(field, text),
            })
            .collect();
        // A bd that has a flag to clear the notes also wants to be told that they may be replaced.
        let sets_notes = change.notes.as_ref().is_some_and(|notes| !notes.is_empty());
        fields.extend((sets_notes && known.has("clear-notes")).then(|| "--force".into()));
        fields.extend(claims.then(|| "--claim".into()));
        fields.extend(change.priority.map(|priority| flag("priority", priority)));

        // `--set-metadata` would turn a short commit id into a number, and bd takes `--metadata`
        // and `--unset-metadata` only in separate calls.
        let unset = change.unset_metadata.iter().map(|key| flag("unset-metadata", key));
        let mut later = Vec::new();
        if change.metadata.is_empty() {
            fields.extend(unset);
        } else {
            fields.push(flag("metadata", serde_json::to_string(&change.metadata)?));
            later.extend(unset);
        }
        // bd allows guards only beside a field, and labels are none.
        if guarded && !fields.is_empty() {
            fields.extend([
                flag("if-status", seen.text("status")),
                flag("if-assignee", seen.text("assignee")),
            ]);
        }
        fields.extend(change.add_labels.iter().map(|label| list_flag("add-label", label)));
        fields.extend(change.remove_labels.iter().map(|label| list_flag("remove-label", label)));
        for flags in [fields, later].into_iter().filter(|flags| !flags.is_empty()) {
            self.write(
                &[id],
                &[vec!["update".into(), id.into()], flags].concat(),
                change.description.as_deref(),
            )?;
        }
        Ok(())
    }

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()> {
        let ids: Vec<_> = seen.iter().map(|bead| bead.text("id")).collect();
        let args = ["close"].iter().chain(&ids).chain(&["--force"]).map(|word| word.to_string());
        self.write(&ids, &args.chain([flag("reason", reason)]).collect::<Vec<_>>(), None)
    }

    fn delete(&self, id: &str) -> Result<()> {
        self.call(&["delete", id, "--force"], None).map(drop)
    }

    fn import(&self, file: &Path) -> Result<()> {
        let mut args = vec!["import".into(), file.to_string_lossy()];
        // Later bd would skip a bead that is older than the one it has, and exit 0.
        args.extend(self.flags("import")?.has("allow-stale").then(|| "--allow-stale".into()));
        self.run(&args, None).map(drop)
    }

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()> {
        for record in JsonObjects::new(Cursor::new(self.run(&["export", "--all"], None)?)) {
            let garbled =
                |problem: Problem| Code::LedgerFailed.error(format!("bd export: {problem}"));
            let bead: Bead = serde_json::from_str(&record.map_err(garbled)?.1)?;
            // The other lines are bd's memories and headers.
            if bead.0.get("id").is_some_and(Value::is_string) {
                each(bead)?;
            }
        }
        Ok(())
    }
}

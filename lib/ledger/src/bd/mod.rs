//! bd 0.62 and 1.x, through the command line alone.

mod arguments;
mod call;
mod reply;
mod storage;
mod validation;
mod version;

use std::io::{BufWriter, Cursor, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{Bead, Code, JsonObjects};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub(crate) use self::call::Bd;
use crate::change::Change;
use crate::store::{OWN_TYPES, Store};

/// Keeps `--id a,b,...` far below the size that one argument may have.
const IDS_PER_CALL: usize = 200;

/// A bead's life takes a dozen calls, so calls that are slower than this hold a dispatcher up.
const SLOW_CALL: Duration = Duration::from_secs(1);

impl Bd<'_> {
    fn setting(&self, key: &str) -> Result<String> {
        let reply = self.call(&["config", "get", key], None)?;
        let Some(value) = reply["value"].as_str() else {
            bail!(Code::LedgerFailed.error(format!("bd gave no value for its setting {key}")));
        };
        Ok(value.into())
    }

    fn custom_types(&self) -> Result<Vec<String>> {
        Ok(reply::list_setting(&self.setting("types.custom")?))
    }

    /// Runs a write, and checks that bd wrote exactly these ids. bd also matches parts of ids, and
    /// may exit 0 when only some beads were written.
    fn write(&self, ids: &[&str], args: &[String], description: Option<&str>) -> Result<()> {
        let beads = reply::beads(self.call(args, description)?)?;
        let written: Vec<_> = beads.iter().map(|bead| bead.text("id")).collect();
        if let Some(id) = ids.iter().find(|id| !written.contains(id)) {
            let answer = if written.is_empty() { "nothing".into() } else { written.join(", ") };
            let message = format!("bd was asked to write {id}, and answered with {answer}");
            bail!(Code::LedgerFailed.error(message));
        }
        Ok(())
    }
}

impl Store for Bd<'_> {
    fn check(&self) -> Result<String> {
        let began = Instant::now();
        let types = self.custom_types();
        let took = began.elapsed();
        // An old bd may have failed only because it is old, so that is said first.
        if let Ok(version) = self.version() {
            version::ensure_not_too_old(&version)?;
        }
        if !types?.iter().any(|name| name == "session") {
            bail!(reply::session_type_missing());
        }
        let mut found = format!("bd {}", self.version()?);
        if took > SLOW_CALL {
            let seconds = took.as_secs_f32();
            found += &format!(", which is slow: one call took {seconds:.1}s");
        }
        Ok(found)
    }

    fn prepare(&self) -> Result<()> {
        // Setting the list replaces it, so the user's own types are written back.
        let mut types = self.custom_types()?;
        let missing: Vec<_> =
            OWN_TYPES.map(String::from).into_iter().filter(|own| !types.contains(own)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        // A list in the database also hides the one in `config.yaml`, which only `bd types` shows.
        let listed = self.call(&["types"], None)?;
        let listed = listed["custom_types"].as_array().into_iter().flatten();
        let from_config_file: Vec<String> = listed
            .filter_map(Value::as_str)
            .map(String::from)
            .filter(|name| !types.contains(name) && !missing.contains(name))
            .collect();
        types.extend(from_config_file);
        types.extend(missing);
        self.call(&["config", "set", "--", "types.custom", &types.join(",")], None)?;
        Ok(())
    }

    fn prefix(&self) -> Result<Option<String>> {
        let prefix = self.setting("issue_prefix")?;
        Ok(if prefix.is_empty() { None } else { Some(prefix) })
    }

    fn unblocked(&self) -> Result<Vec<Bead>> {
        let answer = self.call(&["ready", "--limit=0", "--exclude-type=session"], None)?;
        Ok(reply::beads(answer)?)
    }

    fn open(&self) -> Result<Vec<Bead>> {
        Ok(reply::beads(self.call(&["list", "--limit=0", "--status=open"], None)?)?)
    }

    fn unfinished_children(&self) -> Result<Vec<Bead>> {
        let mut beads = reply::beads(self.call(&["list", "--limit=0"], None)?)?;
        beads.retain(|bead| !bead.is_closed() && bead.parents().next().is_some());
        Ok(beads)
    }

    fn children(&self, parent: &str) -> Result<Vec<Bead>> {
        let args = ["list", "--all", "--limit=0", &format!("--parent={parent}")];
        Ok(reply::beads(self.call(&args, None)?)?)
    }

    fn comments(&self, bead: &Bead) -> Result<Vec<Value>> {
        if bead.fields().get("comment_count").and_then(Value::as_u64).unwrap_or(0) == 0 {
            return Ok(Vec::new());
        }
        let answer = self.call(&["comments", bead.text("id")], None)?;
        Ok(answer.as_array().cloned().unwrap_or_default())
    }

    fn open_gates(&self) -> Result<Vec<Bead>> {
        let answer = self.call(&["list", "--limit=0", "--type=gate", "--include-gates"], None)?;
        let mut gates = reply::beads(answer)?;
        gates.retain(|gate| gate.issue_type() == "gate" && !gate.is_closed());
        Ok(gates)
    }

    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        let mut found = Vec::new();
        for ids in ids.chunks(IDS_PER_CALL) {
            let beads = reply::beads(self.call(&arguments::list(ids), None)?)?;
            found.extend(beads.into_iter().filter(|bead| ids.contains(&bead.text("id"))));
        }
        Ok(found)
    }

    fn create(&self, bead: &Bead) -> Result<()> {
        self.write(&[bead.text("id")], &arguments::create(bead), Some(bead.text("description")))
    }

    fn update(&self, seen: &Bead, change: &Change) -> Result<()> {
        let updates = arguments::update(seen, change, &self.flags("update")?)?;
        // A bead gets its new prerequisites before anything else can make it ready.
        for args in arguments::dependency_changes(seen, change) {
            self.call(&args, None)?;
        }
        for args in updates {
            self.write(&[seen.text("id")], &args, change.description.as_deref())?;
        }
        Ok(())
    }

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()> {
        let ids: Vec<_> = seen.iter().map(|bead| bead.text("id")).collect();
        self.write(&ids, &arguments::close(&ids, reason), None)
    }

    fn delete(&self, id: &str) -> Result<()> {
        self.call(&["delete", id, "--force"], None)?;
        Ok(())
    }

    fn add_all(&self, beads: &[Bead]) -> Result<()> {
        let file = NamedTempFile::new()?;
        let mut writer = BufWriter::new(file.as_file());
        for bead in beads {
            writeln!(writer, "{}", serde_json::to_string(&for_import(bead))?)?;
        }
        writer.flush()?;
        self.run(&["import", &file.path().to_string_lossy()], None)?;
        Ok(())
    }

    fn takes_later_comments(&self) -> bool {
        false
    }

    fn keeps_dangling_edges(&self) -> bool {
        false
    }

    fn custom_statuses(&self) -> Result<Vec<String>> {
        // Each is `NAME` or `NAME:CATEGORY`.
        let entries = reply::list_setting(&self.setting("status.custom")?);
        Ok(entries.iter().filter_map(|entry| entry.split(':').next()).map(String::from).collect())
    }

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()> {
        let exported = self.run(&["export", "--all"], None)?;
        for record in JsonObjects::new(Cursor::new(exported)) {
            let (_, json) = record
                .map_err(|problem| Code::LedgerFailed.error(format!("bd export: {problem}")))?;
            let bead: Bead = serde_json::from_str(&json)?;
            // The lines without an id are bd's memories and headers.
            if bead.fields().get("id").is_some_and(Value::is_string) {
                each(bead)?;
            }
        }
        Ok(())
    }
}

/// The bead as `bd import` can read it. One field in another form would fail the whole file.
fn for_import(bead: &Bead) -> Bead {
    let mut edges = Vec::new();
    for dependency in bead.dependencies() {
        let is_far_bead = dependency.edge.get("dependency_type").is_some();
        let mut edge = if is_far_bead { json!({}) } else { dependency.edge.clone() };
        edge["issue_id"] = bead.text("id").into();
        edge["depends_on_id"] = dependency.on.into();
        edge["type"] = dependency.kind.into();
        edges.push(edge);
    }
    let mut bead = bead.clone();
    bead.set("dependencies", edges);
    for time in ["defer_until", "created_at", "updated_at", "closed_at"] {
        if bead.time(time).is_none() {
            bead.remove(time);
        }
    }
    bead
}

//! The built-in ledger: whole beads as JSON in SQLite, so that no field is ever lost.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::{Bead, Code, text};
use grid_station::database::{Database, Schema};
use rusqlite::{Connection, Params};
use serde_json::Value;

use crate::claim::is_deferred;
use crate::{ACTOR, Change, Store, now};

static SCHEMA: Schema = Schema {
    version: 1,
    sql: "
    CREATE TABLE beads (id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE INDEX open_beads ON beads (id) WHERE is_open;
    CREATE INDEX open_gates ON beads (id) WHERE json ->> 'issue_type' = 'gate' AND json ->> 'status' != 'closed';",
    failure: Code::LedgerFailed,
    configure: |_| Ok(()),
};

/// Word for word as in its index, or SQLite would not use that.
const OPEN_GATE: &str = "json ->> 'issue_type' = 'gate' AND json ->> 'status' != 'closed'";

/// The kinds of dependency that hold a bead back until the other one is closed.
const BLOCKING: [&str; 3] = ["blocks", "conditional-blocks", "waits-for"];

pub(crate) struct Builtin(Database);

impl Builtin {
    pub(crate) fn new(home: &Path) -> Self {
        Self(Database::new(home.join("ledger.sqlite"), &SCHEMA))
    }
}

fn revise(db: &Connection, seen: &Bead, revision: impl FnOnce(&Bead) -> Bead) -> Result<()> {
    let is_as_seen = |bead: &Bead| {
        ["status", "assignee"].iter().all(|field| bead.text(field) == seen.text(field))
    };
    let Some(bead) = find(db, seen.text("id"))?.filter(is_as_seen) else {
        bail!(
            Code::GuardMismatch
                .error(format!("{} changed while it was being written", seen.text("id")))
        );
    };
    let mut bead = revision(&bead);
    bead.set("updated_at", now());
    put(db, &bead)
}

fn scan(
    db: &Connection,
    filter: &str,
    params: impl Params,
    each: &mut dyn FnMut(Bead) -> Result<()>,
) -> Result<()> {
    let mut statement = db.prepare_cached(&format!("SELECT json FROM beads {filter}"))?;
    let mut rows = statement.query(params)?;
    while let Some(row) = rows.next()? {
        each(serde_json::from_str(&row.get::<_, String>(0)?)?)?;
    }
    Ok(())
}

fn select(db: &Connection, filter: &str, params: impl Params) -> Result<Vec<Bead>> {
    let mut beads = Vec::new();
    scan(db, filter, params, &mut |bead| {
        beads.push(bead);
        Ok(())
    })?;
    Ok(beads)
}

fn find(db: &Connection, id: &str) -> Result<Option<Bead>> {
    Ok(select(db, "WHERE id = ?", [id])?.pop())
}

fn put(db: &Connection, bead: &Bead) -> Result<()> {
    let is_open = bead.text("status") == "open" && !crate::OWN_TYPES.contains(&bead.issue_type());
    let row = (bead.text("id"), is_open, serde_json::to_string(bead)?);
    db.prepare_cached("INSERT OR REPLACE INTO beads VALUES (?, ?, ?)")?.execute(row)?;
    Ok(())
}

/// Whether the bead or any parent of it waits. A bead that is not here may be unfinished elsewhere.
fn is_blocked(db: &Connection, bead: &Bead) -> Result<bool> {
    let (mut family, mut seen) = (vec![bead.clone()], HashSet::new());
    while let Some(member) = family.pop() {
        if is_deferred(&member) {
            return Ok(true);
        }
        for blocker in BLOCKING.iter().flat_map(|kind| member.depends_on(kind)) {
            if !find(db, blocker)?.is_some_and(|blocker| blocker.is_closed()) {
                return Ok(true);
            }
        }
        for parent in member.depends_on("parent-child").filter(|id| seen.insert(id.to_string())) {
            family.extend(find(db, parent)?.filter(|parent| !parent.is_closed()));
        }
    }
    Ok(false)
}

impl Store for Builtin {
    fn check(&self) -> Result<String> {
        let count: u32 = self
            .0
            .read(|db| Ok(db.query_row("SELECT count(*) FROM beads", [], |row| row.get(0))?))?;
        Ok(format!("built-in, with {}", text::counted(count, "bead")))
    }

    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    fn prefix(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn ready(&self) -> Result<Vec<Bead>> {
        self.0.read(|db| {
            let mut ready = Vec::new();
            scan(db, "WHERE is_open", [], &mut |bead| {
                if !is_blocked(db, &bead)? {
                    ready.push(bead);
                }
                Ok(())
            })?;
            Ok(ready)
        })
    }

    fn gates(&self) -> Result<Vec<Bead>> {
        self.0.read(|db| select(db, &format!("WHERE {OPEN_GATE}"), []))
    }

    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        self.0.read(|db| ids.iter().filter_map(|id| find(db, id).transpose()).collect())
    }

    fn create(&self, bead: &Bead) -> Result<()> {
        let mut bead = bead.clone();
        // Finer than seconds, so that beads made by one script start in the order of their making.
        bead.set("created_at", jiff::Timestamp::now().to_string());
        bead.set("created_by", ACTOR);
        bead.set("updated_at", now());
        self.0.write(|db| put(db, &bead))
    }

    fn update(&self, seen: &Bead, change: &Change) -> Result<()> {
        self.0.write(|db| revise(db, seen, |bead| change.apply(bead)))
    }

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()> {
        self.0.write(|db| {
            seen.iter().try_for_each(|seen| revise(db, seen, |bead| crate::closed(bead, reason)))
        })
    }

    fn delete(&self, id: &str) -> Result<()> {
        self.0.write(|db| {
            db.execute("DELETE FROM beads WHERE id = ?", [id])?;
            for mut bead in select(db, "WHERE instr(json, ?)", [id])? {
                if let Some(Value::Array(edges)) = bead.0.get_mut("dependencies") {
                    edges.retain(|edge| edge.get("depends_on_id").unwrap_or(&edge["id"]) != id);
                    put(db, &bead)?;
                }
            }
            Ok(())
        })
    }

    fn import(&self, file: &Path) -> Result<()> {
        self.0.write(|db| {
            for line in BufReader::new(File::open(file)?).lines() {
                put(db, &serde_json::from_str(&line?)?)?;
            }
            Ok(())
        })
    }

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()> {
        self.0.read(|db| scan(db, "ORDER BY id", [], each))
    }
}

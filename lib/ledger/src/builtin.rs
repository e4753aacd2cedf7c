//! The built-in ledger: whole beads as JSON in SQLite, so that no field is ever lost.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, text};
use grid_station::database::{Database, Schema};
use rusqlite::{Connection, Params};

use crate::change::Change;
use crate::store::{ACTOR, OWN_TYPES, Store, closed, is_deferred};

static SCHEMA: Schema = Schema {
    version: 1,
    sql: "
    CREATE TABLE beads (id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE INDEX open_beads ON beads (id) WHERE is_open;
    CREATE INDEX open_gates ON beads (id) WHERE json ->> 'issue_type' = 'gate' AND json ->> 'status' != 'closed';",
    failure: Code::LedgerFailed,
    configure: |_| Ok(()),
};

/// The condition of the index `open_gates`. SQLite uses the index only if the two are the same text.
const OPEN_GATE: &str = "json ->> 'issue_type' = 'gate' AND json ->> 'status' != 'closed'";

/// The kinds of dependency that hold a bead back until the other one is closed.
const BLOCKING: [&str; 3] = ["blocks", "conditional-blocks", "waits-for"];

pub(crate) struct Builtin {
    database: Database,
}

impl Builtin {
    pub(crate) fn new(home: &Path) -> Self {
        Self { database: Database::new(Self::path_in(home), &SCHEMA) }
    }

    pub(crate) fn path_in(home: &Path) -> PathBuf {
        home.join("ledger.sqlite")
    }
}

/// Replaces a bead by its revision, unless its status or assignee is no longer as `seen`.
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
    let mut revised = revision(&bead);
    // An import can bring the time of the change with it.
    if revised.text("updated_at") == bead.text("updated_at") {
        revised.set("updated_at", now());
    }
    put(db, &revised)
}

/// Finer than bd's seconds. So beads made by one script start in the order of their making, and an
/// import can tell every later change.
fn now() -> String {
    jiff::Timestamp::now().to_string()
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
    let is_open = bead.text("status") == "open" && !OWN_TYPES.contains(&bead.issue_type());
    let row = (bead.text("id"), is_open, serde_json::to_string(bead)?);
    db.prepare_cached("INSERT OR REPLACE INTO beads VALUES (?, ?, ?)")?.execute(row)?;
    Ok(())
}

/// Whether the bead itself is deferred or waits for another bead. A blocker that is not in this
/// ledger blocks too, since it may be unfinished elsewhere.
fn is_blocked(db: &Connection, bead: &Bead) -> Result<bool> {
    for blocker in BLOCKING.iter().flat_map(|kind| bead.depends_on(kind)) {
        if !find(db, blocker)?.is_some_and(|blocker| blocker.is_closed()) {
            return Ok(true);
        }
    }
    Ok(is_deferred(bead))
}

/// The open beads that are not blocked, and have no blocked ancestor short of a closed one. Each bead
/// is looked at once, however long its line of ancestors.
fn unblocked(db: &Connection) -> Result<Vec<Bead>> {
    let mut candidates = Vec::new();
    scan(db, "WHERE is_open", [], &mut |bead| {
        if !is_blocked(db, &bead)? {
            candidates.push(bead);
        }
        Ok(())
    })?;

    let edges_of = |bead: &Bead| {
        Vec::from_iter(bead.parents().map(|parent| (parent.to_owned(), bead.text("id").to_owned())))
    };
    let mut edges: Vec<_> = candidates.iter().flat_map(edges_of).collect();
    let mut seen: HashSet<String> = candidates.iter().map(|bead| bead.text("id").into()).collect();
    let mut children: HashMap<String, Vec<String>> = HashMap::new();
    let mut blocked = Vec::new();
    while let Some((id, child)) = edges.pop() {
        if seen.insert(id.clone())
            && let Some(parent) = find(db, &id)?
            && !parent.is_closed()
        {
            if is_blocked(db, &parent)? {
                blocked.push(id.clone());
            } else {
                edges.extend(edges_of(&parent));
            }
        }
        children.entry(id).or_default().push(child);
    }

    let mut held_back = HashSet::new();
    while let Some(id) = blocked.pop() {
        blocked.extend(children.remove(&id).unwrap_or_default());
        held_back.insert(id);
    }
    candidates.retain(|bead| !held_back.contains(bead.text("id")));
    Ok(candidates)
}

impl Store for Builtin {
    fn check(&self) -> Result<String> {
        let count: u32 = self
            .database
            .read(|db| Ok(db.query_row("SELECT count(*) FROM beads", [], |row| row.get(0))?))?;
        Ok(format!("built-in, with {}", text::counted(count, "bead")))
    }

    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    fn prefix(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn unblocked(&self) -> Result<Vec<Bead>> {
        self.database.read(unblocked)
    }

    fn open(&self) -> Result<Vec<Bead>> {
        self.database.read(|db| select(db, "WHERE is_open", []))
    }

    fn unfinished_children(&self) -> Result<Vec<Bead>> {
        let clause = "WHERE instr(json, 'parent-child') AND json ->> 'status' IS NOT 'closed'";
        self.database.read(|db| select(db, clause, []))
    }

    fn children(&self, parent: &str) -> Result<Vec<Bead>> {
        let clause = "WHERE instr(json, 'parent-child') AND instr(json, ?)";
        let mut beads = self.database.read(|db| select(db, clause, [parent]))?;
        beads.retain(|bead| bead.parents().any(|id| id == parent));
        Ok(beads)
    }

    fn comments(&self, bead: &Bead) -> Result<Vec<serde_json::Value>> {
        Ok(bead.fields().get("comments").and_then(|it| it.as_array().cloned()).unwrap_or_default())
    }

    fn open_gates(&self) -> Result<Vec<Bead>> {
        self.database.read(|db| select(db, &format!("WHERE {OPEN_GATE}"), []))
    }

    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        self.database.read(|db| {
            let mut found = Vec::new();
            for id in ids {
                if let Some(bead) = find(db, id)? {
                    found.push(bead);
                }
            }
            Ok(found)
        })
    }

    fn create(&self, bead: &Bead) -> Result<()> {
        let mut bead = bead.clone();
        bead.set("created_at", now());
        bead.set("created_by", ACTOR);
        bead.set("updated_at", now());
        self.database.write(|db| put(db, &bead))
    }

    fn update(&self, seen: &Bead, change: &Change) -> Result<()> {
        self.database.write(|db| revise(db, seen, |bead| change.apply(bead)))
    }

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()> {
        self.database.write(|db| {
            for seen in seen {
                revise(db, seen, |bead| closed(bead, reason))?;
            }
            Ok(())
        })
    }

    fn delete(&self, id: &str) -> Result<()> {
        let remove_dependencies = vec![id.parse::<BeadId>()?];
        let forget = Change { remove_dependencies, ..Change::default() };
        self.database.write(|db| {
            db.execute("DELETE FROM beads WHERE id = ?", [id])?;
            // The beads that depended on the deleted one must not wait for it any more.
            for bead in select(db, "WHERE instr(json, ?)", [id])? {
                if bead.dependencies().any(|dependency| dependency.on == id) {
                    revise(db, &bead, |bead| forget.apply(bead))?;
                }
            }
            Ok(())
        })
    }

    fn add_all(&self, beads: &[Bead]) -> Result<()> {
        self.database.write(|db| {
            for bead in beads {
                let mut bead = bead.clone();
                if bead.time("updated_at").is_none() {
                    bead.set("updated_at", now());
                }
                put(db, &bead)?;
            }
            Ok(())
        })
    }

    fn takes_later_comments(&self) -> bool {
        true
    }

    fn keeps_dangling_edges(&self) -> bool {
        true
    }

    fn custom_statuses(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()> {
        self.database.read(|db| scan(db, "ORDER BY id", [], each))
    }
}

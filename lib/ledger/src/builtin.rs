//! The built-in ledger: whole beads as JSON in SQLite, so that no field is ever lost.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_core::{Bead, Code, Lock, store};
use rusqlite::{Connection, OpenFlags, Params, TransactionBehavior};
use serde_json::Value;

use crate::claim::is_deferred;
use crate::{ACTOR, Change, Store, now};

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE beads (id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE INDEX open_beads ON beads (id) WHERE is_open;";

/// The kinds of dependency that hold a bead back until the other one is closed.
const BLOCKING: [&str; 3] = ["blocks", "conditional-blocks", "waits-for"];

pub(crate) struct Builtin {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Builtin {
    pub(crate) fn new(home: &Path) -> Self {
        Self { path: home.join("ledger.sqlite"), connection: Mutex::new(None) }
    }

    /// A ledger that was never written is empty, and reading it does not make it.
    fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if !store::exists(&self.path)? {
            return Ok(T::default());
        }
        self.transact(TransactionBehavior::Deferred, query)
    }

    fn write(&self, change: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        if !store::exists(&self.path)? {
            self.make()?;
        }
        self.transact(TransactionBehavior::Immediate, change)
    }

    /// The file appears whole, so one that has no schema is damaged rather than new.
    fn make(&self) -> Result<()> {
        let _lock = Lock::take(&self.path.with_extension("lock"))?;
        if store::exists(&self.path)? {
            return Ok(());
        }
        let draft = self.path.with_extension("new");
        store::remove(&draft)?;
        let schema = format!(
            "BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT; PRAGMA journal_mode = WAL;"
        );
        Connection::open(&draft)?.execute_batch(&schema)?;
        store::rename(&draft, &self.path)
    }

    fn open(&self) -> Result<Connection> {
        let connection =
            Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        match connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
            VERSION => Ok(connection),
            0 => {
                bail!(Code::StoreDamaged.error(format!("{} is not a ledger", self.path.display())))
            }
            newer => bail!(store::too_new(&self.path, newer.into())),
        }
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        act: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.connection.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let run = || -> Result<T> {
            let connection = match &mut *slot {
                Some(connection) => connection,
                none => none.insert(self.open()?),
            };
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = act(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        run().map_err(|error| match error.downcast::<rusqlite::Error>() {
            Ok(error) => {
                Code::LedgerFailed.error(format!("{}: {error}", self.path.display())).into()
            }
            Err(other) => other,
        })
    }

    fn revise(&self, seen: &Bead, revision: impl FnOnce(&Bead) -> Bead) -> Result<()> {
        self.write(|db| {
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
        })
    }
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
        let count: u32 =
            self.read(|db| Ok(db.query_row("SELECT count(*) FROM beads", [], |row| row.get(0))?))?;
        Ok(format!("built-in, with {count} beads"))
    }

    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    fn prefix(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn ready(&self) -> Result<Vec<Bead>> {
        self.read(|db| {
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

    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        self.read(|db| ids.iter().filter_map(|id| find(db, id).transpose()).collect())
    }

    fn create(&self, bead: &Bead) -> Result<()> {
        let mut bead = bead.clone();
        // Finer than seconds, so that beads made by one script start in the order of their making.
        bead.set("created_at", jiff::Timestamp::now().to_string());
        bead.set("created_by", ACTOR);
        bead.set("updated_at", now());
        self.write(|db| put(db, &bead))
    }

    fn update(&self, seen: &Bead, change: &Change) -> Result<()> {
        self.revise(seen, |bead| change.apply(bead))
    }

    fn close(&self, seen: &Bead, reason: &str) -> Result<()> {
        self.revise(seen, |bead| {
            let mut bead = bead.clone();
            bead.set("status", "closed");
            bead.set("closed_at", now());
            bead.set("close_reason", reason);
            bead
        })
    }

    fn delete(&self, id: &str) -> Result<()> {
        self.write(|db| {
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
        self.write(|db| {
            for line in BufReader::new(File::open(file)?).lines() {
                put(db, &serde_json::from_str(&line?)?)?;
            }
            Ok(())
        })
    }

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()> {
        self.read(|db| scan(db, "ORDER BY id", [], each))
    }
}

//! The trajectory's database, and appending to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::Result;
use grid_model::report::word;
use grid_model::{Bead, Code, Problem};
use grid_station::Station;
use grid_station::database::{Database, Schema};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::dropped;
use crate::entry::{About, Entry, Kind, OpenName};

/// The substation of a record whose bead nobody owns, or that has no bead.
const UNOWNED: &str = "_unowned";
/// The size above which SQLite's write-ahead log is emptied. A process that opens the database while
/// no other has it open must first read that whole log.
const MAX_WAL_BYTES: u64 = 1 << 20;
/// Checking the size of the write-ahead log at every write would add a tenth to its cost.
const WRITES_PER_WAL_CHECK: u32 = 8;
/// A process that has changed this many rows is long-lived, and leaves the log to SQLite.
const CHANGES_OF_LONG_WRITER: u64 = 64;

static SCHEMA: Schema = Schema {
    version: 1,
    sql: "
    CREATE TABLE records (
        seq INTEGER PRIMARY KEY, record_id TEXT NOT NULL, type TEXT NOT NULL, at INTEGER NOT NULL,
        station TEXT NOT NULL, boot_epoch INTEGER NOT NULL, substation TEXT NOT NULL,
        bead_id TEXT, session_id TEXT, attempt_id TEXT, idem_key TEXT NOT NULL UNIQUE,
        provenance TEXT NOT NULL, basis TEXT, payload TEXT NOT NULL);
    CREATE INDEX of_bead ON records (bead_id) WHERE bead_id NOT NULL;
    CREATE TABLE open (
        topic TEXT, name TEXT, seq INTEGER NOT NULL, PRIMARY KEY (topic, name)) WITHOUT ROWID;
    CREATE TABLE marks (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
    INSERT INTO marks VALUES ('epoch', 0);",
    failure: Code::TrajectoryFailed,
    configure: |db| {
        // Otherwise every tool would wait for the disk as it ends.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.execute_batch("PRAGMA synchronous = NORMAL")
    },
};

/// Whether a write waits for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    SurvivesKill,
    SurvivesPowerCut,
}

/// What all of a process's handles on one trajectory share.
struct Shared {
    database: Database,
    station_id: OnceLock<String>,
    writes_since_wal_check: Mutex<u32>,
}

/// A station's trajectory. All of a process's handles share one connection.
pub struct Trajectory<'a> {
    pub(crate) station: &'a Station,
    shared: Arc<Shared>,
}

impl<'a> Trajectory<'a> {
    pub fn of(station: &'a Station) -> Self {
        static OPEN: Mutex<BTreeMap<PathBuf, Arc<Shared>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = open.entry(station.home.clone()).or_insert_with(|| {
            let database = Database::new(station.home.join("trajectory.sqlite"), &SCHEMA);
            Arc::new(Shared {
                database,
                station_id: OnceLock::new(),
                writes_since_wal_check: Mutex::new(0),
            })
        });
        Self { station, shared: shared.clone() }
    }

    pub(crate) fn read<T: Default>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        self.shared.database.read(query)
    }

    /// Appends records that only report on work. If that fails they are counted as dropped, and the
    /// work goes on.
    pub fn append_best_effort(&self, entries: impl IntoIterator<Item = Entry>) {
        let entries: Vec<_> = entries.into_iter().collect();
        let Err(error) = self.append(&entries) else { return };
        let problem = Problem::of(&error);
        // Nothing is lost on another host: the station's own takes a child task's records from its
        // files.
        if problem.code != Code::OtherHost {
            dropped::count(self.station, entries.len(), problem);
        }
    }

    /// Appends all of the records or none, and says how many were new. They survive any kill, and
    /// reach the disk with the next durable append or checkpoint.
    pub fn append(&self, entries: &[Entry]) -> Result<usize> {
        if entries.is_empty() {
            return Ok(0);
        }
        self.write(Durability::SurvivesKill, |db, station_id| {
            self.insert_all(db, station_id, entries)
        })
    }

    /// Appends records that an act will rest on. They are on the disk when this returns.
    pub fn append_durably(&self, entries: &[Entry]) -> Result<usize> {
        self.write(Durability::SurvivesPowerCut, |db, station_id| {
            self.insert_all(db, station_id, entries)
        })
    }

    /// Begins a new epoch of the station, and returns its number.
    pub fn advance_epoch(&self) -> Result<i64> {
        self.write(Durability::SurvivesPowerCut, |db, station_id| {
            let advance = "UPDATE marks SET value = value + 1 WHERE name = 'epoch' RETURNING value";
            let epoch: i64 = db.query_row(advance, [], |row| row.get(0))?;
            let payload = json!({ "epoch": epoch, "pid": std::process::id() });
            let entry = Entry::new(Kind::EpochAdvanced, epoch, &About::default(), payload);
            self.insert_all(db, station_id, &[entry])?;
            Ok(epoch)
        })
    }

    /// How many dispatchers have held the station's lock.
    pub fn epoch(&self) -> Result<i64> {
        Ok(self.mark("epoch")?.unwrap_or(0))
    }

    /// Reads a mark: a value that is overwritten and not logged, such as an attempt's heartbeat.
    pub fn mark<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json: Option<String> = self.read(|db| {
            let mut select =
                db.prepare_cached("SELECT CAST(value AS TEXT) FROM marks WHERE name = ?")?;
            Ok(select.query_row([name], |row| row.get(0)).optional()?)
        })?;
        let Some(json) = json else { return Ok(None) };
        Ok(Some(serde_json::from_str(&json)?))
    }

    /// Sets or removes a mark, and appends the records of that change, in one transaction.
    pub fn set_mark(
        &self,
        name: &str,
        value: Option<&impl Serialize>,
        entries: &[Entry],
    ) -> Result<()> {
        self.write(Durability::SurvivesKill, |db, station_id| {
            if let Some(value) = value {
                let json = serde_json::to_string(value)?;
                db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, json))?;
            } else {
                db.execute("DELETE FROM marks WHERE name = ?", [name])?;
            }
            self.insert_all(db, station_id, entries)?;
            Ok(())
        })
    }

    /// Runs `change` in one transaction, and passes it the station's id.
    fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection, &str) -> Result<T>,
    ) -> Result<T> {
        let station_id = self.station_id()?;
        self.shared.database.with_connection(|db| {
            let waits_for_disk = durability == Durability::SurvivesPowerCut;
            if waits_for_disk {
                db.pragma_update(None, "synchronous", "FULL")?;
            }
            let written =
                Database::transact(db, TransactionBehavior::Immediate, |db| change(db, station_id));
            if waits_for_disk {
                db.pragma_update(None, "synchronous", "NORMAL")?;
            }
            let mut writes =
                self.shared.writes_since_wal_check.lock().unwrap_or_else(PoisonError::into_inner);
            if *writes == 0 {
                // If this fails, the next writer tries again.
                let _ = self.empty_long_wal(db);
            }
            *writes = (*writes + 1) % WRITES_PER_WAL_CHECK;
            written
        })
    }

    fn station_id(&self) -> Result<&str> {
        if let Some(id) = self.shared.station_id.get() {
            return Ok(id);
        }
        let id = self.station.id()?;
        Ok(self.shared.station_id.get_or_init(|| id))
    }

    /// SQLite reuses its write-ahead log only while some process keeps the database open, so grid's
    /// short-lived tools empty it. A long-lived writer leaves that to SQLite, whose way is cheaper.
    fn empty_long_wal(&self, db: &Connection) -> Result<()> {
        let wal = self.station.home.join("trajectory.sqlite-wal").metadata()?;
        if db.total_changes() < CHANGES_OF_LONG_WRITER && wal.len() > MAX_WAL_BYTES {
            db.busy_timeout(Duration::ZERO)?;
            let emptied = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            db.busy_timeout(Database::BUSY_TIMEOUT)?;
            emptied?;
        }
        Ok(())
    }

    /// Inserts the entries whose keys are new, and returns how many those were.
    fn insert_all(&self, db: &Connection, station_id: &str, entries: &[Entry]) -> Result<usize> {
        let mut insert = db.prepare_cached(
            "INSERT INTO records VALUES
             (NULL, ?, ?, ?, ?, (SELECT value FROM marks WHERE name = 'epoch'), ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (idem_key) DO NOTHING",
        )?;
        let mut new = 0;
        for entry in entries {
            let About { bead, session, attempt } = &entry.about;
            let inserted = insert.execute(params![
                ulid::Ulid::generate().to_string(),
                entry.kind.name(),
                entry.at.as_microsecond(),
                station_id,
                self.substation_name(&entry.about),
                bead.as_ref().map(|id| id.as_str()),
                session.as_ref().map(|id| id.as_str()),
                attempt.map(|id| id.to_string()),
                entry.key,
                word(entry.provenance),
                entry.basis,
                entry.payload.to_string(),
            ])?;
            if inserted > 0 {
                new += 1;
                update_open_index(db, entry, db.last_insert_rowid())?;
            }
        }
        Ok(new)
    }

    fn substation_name(&self, about: &About) -> &str {
        // A session's id has its substation's prefix even where its bead's id does not.
        for id in about.bead.iter().chain(&about.session) {
            if let Some(owner) = self.station.settings.owner(&Bead::named(id.as_str())) {
                return &owner.name;
            }
        }
        UNOWNED
    }
}

/// Closes and opens what the entry says, now that it is stored as record `seq`.
fn update_open_index(db: &Connection, entry: &Entry, seq: i64) -> Result<()> {
    for OpenName { topic, name } in &entry.closes {
        let mut delete = db.prepare_cached("DELETE FROM open WHERE topic = ? AND name = ?")?;
        delete.execute((word(topic), name))?;
    }
    if let Some(OpenName { topic, name }) = &entry.opens {
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO open VALUES (?, ?, ?)")?;
        insert.execute((word(topic), name, seq))?;
    }
    Ok(())
}

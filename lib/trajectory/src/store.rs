//! The file, and the two ways of appending to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::Result;
use grid_model::report::word;
use grid_model::{Bead, Code};
use grid_station::Station;
use grid_station::database::{Database, Schema};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{About, Entry, Kind, dropped};

/// The substation of a record whose bead nobody owns, or that has no bead.
const UNOWNED: &str = "_unowned";
/// Each process that finds the file unused reads the whole log first, so the log is kept short.
const LOG_BYTES: u64 = 1 << 20;
/// Looking at the log's size at every append would be a tenth of its cost.
const APPENDS_PER_LOOK: u32 = 8;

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

struct Shared {
    database: Database,
    station: OnceLock<String>,
    appends: Mutex<u32>,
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
            Arc::new(Shared { database, station: OnceLock::new(), appends: Mutex::new(0) })
        });
        Self { station, shared: shared.clone() }
    }

    pub(crate) fn read<T: Default>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        self.shared.database.read(query)
    }

    /// Appends records that tell of work. If that fails they are counted, and the work goes on.
    pub fn append_best_effort(&self, entries: impl IntoIterator<Item = Entry>) {
        let entries: Vec<_> = entries.into_iter().collect();
        match self.append(&entries) {
            // The station's own host takes a child task's records from its files.
            Err(error) if grid_model::Problem::of(&error).code != grid_model::Code::OtherHost => {
                dropped::count(self.station, entries.len(), &error)
            }
            _ => {}
        }
    }

    /// Appends all of the records or none, and says how many were new. They outlive any kill, and
    /// reach the disk with the next decision or checkpoint.
    pub fn append(&self, entries: &[Entry]) -> Result<usize> {
        if entries.is_empty() {
            return Ok(0);
        }
        self.write("", |db, station| self.insert_all(db, station, entries))
    }

    /// Appends records that an act will rest on. They are on the disk when this returns.
    pub fn append_durably(&self, entries: &[Entry]) -> Result<usize> {
        self.write("FULL", |db, station| self.insert_all(db, station, entries))
    }

    /// Begins a new epoch of the station, and gives its number.
    pub fn advance_epoch(&self) -> Result<i64> {
        self.write("FULL", |db, station| {
            let advance = "UPDATE marks SET value = value + 1 WHERE name = 'epoch' RETURNING value";
            let epoch: i64 = db.query_row(advance, [], |row| row.get(0))?;
            let payload = json!({ "epoch": epoch, "pid": std::process::id() });
            let entry = Entry::new(Kind::EpochAdvanced, epoch, &About::default(), payload);
            self.insert_all(db, station, &[entry]).map(|_| epoch)
        })
    }

    fn write<T>(
        &self,
        durability: &str,
        change: impl FnOnce(&Connection, &str) -> Result<T>,
    ) -> Result<T> {
        let Shared { database, station, appends } = &*self.shared;
        let station = match station.get() {
            Some(known) => known,
            None => self.station.id().map(|id| station.get_or_init(|| id))?,
        };
        database.connected(|db| {
            let is_special = !durability.is_empty();
            if is_special {
                db.pragma_update(None, "synchronous", durability)?;
            }
            let written =
                Database::transact(db, TransactionBehavior::Immediate, |db| change(db, station));
            if is_special {
                db.pragma_update(None, "synchronous", "NORMAL")?;
            }
            let mut appends = appends.lock().unwrap_or_else(PoisonError::into_inner);
            if *appends == 0 {
                // Whoever comes next tries again.
                let _ = self.shorten_log(db);
            }
            *appends = (*appends + 1) % APPENDS_PER_LOOK;
            written
        })
    }

    /// SQLite reuses its log only while some process keeps the file open, so grid empties it. A
    /// process that appends on and on is left to SQLite, whose way is cheaper.
    fn shorten_log(&self, db: &Connection) -> Result<()> {
        let log = self.station.home.join("trajectory.sqlite-wal").metadata()?;
        if db.total_changes() < 64 && log.len() > LOG_BYTES {
            db.busy_timeout(Duration::ZERO)?;
            let emptied = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            db.busy_timeout(Database::PATIENCE)?;
            emptied?;
        }
        Ok(())
    }

    fn insert_all(&self, db: &Connection, station: &str, entries: &[Entry]) -> Result<usize> {
        let mut insert = db.prepare_cached(
            "INSERT INTO records VALUES
             (NULL, ?, ?, ?, ?, (SELECT value FROM marks WHERE name = 'epoch'), ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (idem_key) DO NOTHING",
        )?;
        let mut new = 0;
        for entry in entries {
            let About { bead, session, attempt } = &entry.about;
            // A session's id has its substation's prefix even where its bead's has not.
            let mut ids = bead.iter().chain(session).map(|id| Bead::named(id.as_str()));
            let owner = ids.find_map(|bead| self.station.settings.owner(&bead));
            let inserted = insert.execute(params![
                ulid::Ulid::generate().to_string(),
                entry.kind.name(),
                entry.at.as_microsecond(),
                station,
                owner.map_or(UNOWNED, |owner| &owner.name),
                bead.as_ref().map(|id| id.as_str()),
                session.as_ref().map(|id| id.as_str()),
                attempt.map(|id| id.to_string()),
                entry.key,
                word(entry.provenance),
                entry.basis,
                entry.payload.to_string(),
            ])?;
            if inserted == 0 {
                continue;
            }
            new += 1;
            for (topic, name) in &entry.closes {
                db.prepare_cached("DELETE FROM open WHERE topic = ? AND name = ?")?
                    .execute((word(topic), name))?;
            }
            if let Some((topic, name)) = &entry.opens {
                db.prepare_cached("INSERT OR REPLACE INTO open VALUES (?, ?, ?)")?.execute((
                    word(topic),
                    name,
                    db.last_insert_rowid(),
                ))?;
            }
        }
        Ok(new)
    }

    /// A value that is overwritten rather than logged, such as an attempt's heartbeat.
    pub fn mark<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json: Option<String> = self.read(|db| {
            let mut select =
                db.prepare_cached("SELECT CAST(value AS TEXT) FROM marks WHERE name = ?")?;
            Ok(select.query_row([name], |row| row.get(0)).optional()?)
        })?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// Sets or removes a mark, and appends what its change means, as one step.
    pub fn set_mark(
        &self,
        name: &str,
        value: Option<&impl Serialize>,
        entries: &[Entry],
    ) -> Result<()> {
        self.write("", |db, station| {
            match value.map(serde_json::to_string).transpose()? {
                Some(json) => {
                    db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, json))?
                }
                None => db.execute("DELETE FROM marks WHERE name = ?", [name])?,
            };
            self.insert_all(db, station, entries).map(drop)
        })
    }

    /// How many dispatchers have held the station's lock.
    pub fn epoch(&self) -> Result<i64> {
        Ok(self.mark("epoch")?.unwrap_or(0))
    }
}

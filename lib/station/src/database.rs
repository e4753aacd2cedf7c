//! A SQLite file in WAL mode that many short processes share.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_sys::{Lock, store};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::host;

/// No SQLite file is shorter than this many bytes.
const SMALLEST_PAGE: u64 = 512;

/// What a kind of database holds.
pub struct Schema {
    /// A file with a higher version is refused.
    pub version: u32,
    /// The statements that make the tables of a new file.
    pub sql: &'static str,
    /// The code of an error that is not damage.
    pub failure: Code,
    /// Sets up each new connection.
    pub configure: fn(&Connection) -> rusqlite::Result<()>,
}

/// A database that is opened on first use, and made on the first write.
pub struct Database {
    path: PathBuf,
    schema: &'static Schema,
    open: Mutex<Option<OpenFile>>,
}

struct OpenFile {
    connection: Connection,
    /// Shows whether the path still leads to this file.
    inode: u64,
}

impl Database {
    /// How long a writer waits for other writers.
    pub const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

    pub fn new(path: PathBuf, schema: &'static Schema) -> Self {
        Self { path, schema, open: Mutex::new(None) }
    }

    /// Reads from one snapshot. A database that was never written gives the default.
    pub fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if !store::exists(&self.path)? {
            return Ok(T::default());
        }
        self.with_connection(|db| Self::transact(db, TransactionBehavior::Deferred, query))
    }

    /// Makes a change in one transaction, which holds the write lock from its start.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_connection(|db| Self::transact(db, TransactionBehavior::Immediate, change))
    }

    /// Runs `act` in a transaction, and commits unless it fails.
    pub fn transact<T>(
        db: &mut Connection,
        behavior: TransactionBehavior,
        act: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let transaction = db.transaction_with_behavior(behavior)?;
        let value = act(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Uses the connection outside any transaction, making the file if there is none.
    pub fn with_connection<T>(&self, act: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let result = self.current_connection(&mut open).and_then(act);
        result.map_err(|error| match error.downcast::<rusqlite::Error>() {
            Ok(error) => self.explain(&error).into(),
            Err(other) => other,
        })
    }

    /// A connection to the file that is at the path now. It is kept in `open` for the next call.
    fn current_connection<'a>(&self, open: &'a mut Option<OpenFile>) -> Result<&'a mut Connection> {
        if open.is_none() {
            host::ensure_owner(&self.path.with_file_name(""))?;
        }
        let file = match store::found(self.path.metadata(), &self.path)? {
            Some(file) => file,
            None => self.create()?,
        };
        // SQLite would take an empty file for a new one, and delete its log.
        if file.len() < SMALLEST_PAGE {
            bail!(store::damaged(&self.path, "it has been cut short"));
        }
        // A person may have moved the file away while this process ran.
        if open.as_ref().is_some_and(|open| open.inode != file.ino()) {
            *open = None;
        }
        let current = match open.take() {
            Some(current) => current,
            None => OpenFile { connection: self.connect()?, inode: file.ino() },
        };
        Ok(&mut open.insert(current).connection)
    }

    fn explain(&self, error: &rusqlite::Error) -> Problem {
        let failure = self.schema.failure.error(format!("{}: {error}", self.path.display()));
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                store::damaged(&self.path, error)
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                failure.hint("see whether the disk is full")
            }
            _ => failure,
        }
    }

    /// Makes the file, unless another process just has. It appears whole, by rename, so a file that
    /// has no schema is damaged and not new.
    fn create(&self) -> Result<Metadata> {
        let _lock = Lock::take(&self.path.with_extension("lock"))?;
        if !store::exists(&self.path)? {
            let log = self.path.with_extension("sqlite-wal");
            if log.metadata().is_ok_and(|log| log.len() > 0) {
                bail!(store::damaged(&log, "its database is gone"));
            }
            let draft = self.path.with_extension("new");
            store::remove(&draft)?;
            let Schema { sql, version, .. } = self.schema;
            Connection::open(&draft)?.execute_batch(&format!(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;
                 BEGIN; {sql} PRAGMA user_version = {version}; COMMIT; PRAGMA journal_mode = WAL;"
            ))?;
            store::sync(&draft)?;
            store::rename(&draft, &self.path)?;
            store::sync(&self.path.with_file_name(""))?;
        }
        Ok(self.path.metadata()?)
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags)?;
        db.busy_timeout(Self::BUSY_TIMEOUT)?;
        (self.schema.configure)(&db)?;
        let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version == 0 {
            bail!(store::damaged(&self.path, "grid did not make it"));
        }
        if version > self.schema.version {
            bail!(store::too_new(&self.path, version.into()));
        }
        Ok(db)
    }
}

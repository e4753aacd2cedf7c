//! A SQLite file in WAL mode that many short processes share.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_sys::{Lock, store};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

const SMALLEST_PAGE: u64 = 512;

/// What a kind of database holds.
pub struct Schema {
    pub version: u32,
    pub sql: &'static str,
    /// The code of an error that is not damage.
    pub failure: Code,
    /// Sets up each new connection.
    pub configure: fn(&Connection) -> rusqlite::Result<()>,
}

/// It is opened on first use, and made on the first write.
pub struct Database {
    path: PathBuf,
    schema: &'static Schema,
    /// The connection, and the inode that it was opened on.
    open: Mutex<Option<(Connection, u64)>>,
}

impl Database {
    /// How long a writer waits for others.
    pub const PATIENCE: Duration = Duration::from_secs(60);

    pub fn new(path: PathBuf, schema: &'static Schema) -> Self {
        Self { path, schema, open: Mutex::new(None) }
    }

    /// Reads from one snapshot. A database that was never written gives the default.
    pub fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if !store::exists(&self.path)? {
            return Ok(T::default());
        }
        self.connected(|db| Self::transact(db, TransactionBehavior::Deferred, query))
    }

    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.connected(|db| Self::transact(db, TransactionBehavior::Immediate, change))
    }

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
    pub fn connected<T>(&self, act: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut slot = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let run = || -> Result<T> {
            if slot.is_none() {
                crate::host::ensure_owner(&self.path.with_file_name(""))?;
            }
            let file = match store::found(self.path.metadata(), &self.path)? {
                Some(file) => file,
                None => self.make()?,
            };
            // SQLite would take an empty file for a new one, and delete its log.
            if file.len() < SMALLEST_PAGE {
                bail!(store::damaged(&self.path, "it has been cut short"));
            }
            // A person may have moved the file away while this process ran.
            slot.take_if(|(_, inode)| *inode != file.ino());
            match &mut *slot {
                Some((connection, _)) => act(connection),
                none => act(&mut none.insert((self.connect()?, file.ino())).0),
            }
        };
        run().map_err(|error| match error.downcast::<rusqlite::Error>() {
            Ok(error) => self.explain(&error).into(),
            Err(other) => other,
        })
    }

    fn explain(&self, error: &rusqlite::Error) -> Problem {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                store::damaged(&self.path, error)
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => self
                .schema
                .failure
                .error(format!("{}: {error}", self.path.display()))
                .hint("see whether the disk is full"),
            _ => self.schema.failure.error(format!("{}: {error}", self.path.display())),
        }
    }

    /// The file appears whole, so one that has no schema is damaged rather than new.
    fn make(&self) -> Result<std::fs::Metadata> {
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
            std::fs::File::open(&draft)?.sync_data()?;
            store::rename(&draft, &self.path)?;
        }
        Ok(self.path.metadata()?)
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags)?;
        db.busy_timeout(Self::PATIENCE)?;
        (self.schema.configure)(&db)?;
        match db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
            0 => bail!(store::damaged(&self.path, "grid did not make it")),
            newer if newer > self.schema.version => bail!(store::too_new(&self.path, newer.into())),
            _ => Ok(db),
        }
    }
}

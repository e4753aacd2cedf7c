//! The mailbox's files, as anyone may read them, and the request file that a client writes.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_model::Versioned;
use grid_sys::os::Watch;
use grid_sys::store;
use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use serde::de::DeserializeOwned;

use crate::answer::Answer;
use crate::journal::{JournalReader, Segments};
use crate::operation::{Approval, OpenOperation};
use crate::request::{Operation, OperationId, Request};

pub(crate) const REQUESTS: &str = "requests";
pub(crate) const OPERATIONS: &str = "operations";
pub(crate) const RESULTS: &str = "results";
pub(crate) const APPROVALS: &str = "approvals";
const EVENTS: &str = "events";

/// A request that has been posted. Dropping this withdraws a hook or a wait.
pub struct PostedRequest {
    pub name: OperationId,
    _locked: File,
}

#[derive(Clone)]
pub struct Mailbox {
    pub(crate) dir: PathBuf,
}

impl Mailbox {
    /// The mailbox in a session's folder.
    pub fn of(session: &Path) -> Self {
        Self { dir: session.into() }
    }

    pub(crate) fn path(&self, folder: &str, name: impl std::fmt::Display) -> PathBuf {
        self.dir.join(format!("{folder}/{name}.json"))
    }

    /// Writes a request called `name`. Its operation has the same name, unless it is given another.
    pub fn post(
        &self,
        token: &str,
        name: OperationId,
        operation: Option<OperationId>,
        body: Operation,
    ) -> Result<PostedRequest> {
        let path = self.path(REQUESTS, &name);
        let request = Request { v: 1, token: token.into(), operation, held: true, body };
        let file = self
            .write_locked(&path, &request)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(PostedRequest { name, _locked: file })
    }

    fn write_locked(&self, path: &Path, request: &Request) -> Result<File> {
        let mut file = tempfile::NamedTempFile::new_in(self.dir.join(REQUESTS))?;
        file.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
        file.as_file().lock()?;
        Ok(file.persist(path)?)
    }

    pub fn result(&self, id: &OperationId) -> Result<Option<Answer>> {
        store::read(&self.path(RESULTS, id))
    }

    /// An operation that has no result yet. The owner writes the result before it removes this
    /// file, so a reader that wants either calls this before [`result`](Self::result).
    pub fn open(&self, id: &OperationId) -> Result<Option<OpenOperation>> {
        store::read(&self.path(OPERATIONS, id))
    }

    /// The operations that have no result yet, oldest first.
    pub fn all_open(&self) -> Result<Vec<OpenOperation>> {
        let mut open: Vec<OpenOperation> = self.read_all(OPERATIONS)?;
        open.sort_by_key(|open| open.after);
        Ok(open)
    }

    /// The approvals, oldest first. They can be answered only while the owner that wrote them lives.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        let mut approvals: Vec<Approval> = self.read_all(APPROVALS)?;
        approvals.sort_by_key(|approval| approval.generation);
        Ok(approvals)
    }

    fn read_all<T: DeserializeOwned + Versioned>(&self, folder: &str) -> Result<Vec<T>> {
        let dir = self.dir.join(folder);
        let mut all = Vec::new();
        for name in store::names(&dir)? {
            let path = dir.join(name);
            // What is void once its owner has gone is not synced, so a power cut can leave it empty.
            if path.metadata().is_ok_and(|file| file.len() == 0) {
                continue;
            }
            if let Some(value) = store::read(&path)? {
                all.push(value);
            }
        }
        Ok(all)
    }

    /// Lets requests be posted before there is an owner to take them.
    pub fn open_for_requests(&self) -> Result<()> {
        store::make_dir(&self.dir.join(REQUESTS))
    }

    /// Whether this user could post a request.
    pub fn is_open(&self) -> bool {
        access(&self.dir.join(REQUESTS), AccessFlags::W_OK).is_ok()
    }

    /// Whether a request waits to be taken.
    pub fn has_requests(&self) -> bool {
        store::names(&self.dir.join(REQUESTS))
            .is_ok_and(|names| names.iter().any(|name| name.ends_with(".json")))
    }

    /// Wakes the owner when a request arrives.
    pub fn watch_requests(&self) -> Watch {
        Watch::new(&[&self.dir.join(REQUESTS)])
    }

    /// Wakes a client when an operation changes or gets its result. It polls until there is one.
    pub fn watch_operations(&self) -> Watch {
        Watch::new(&[&self.dir.join(RESULTS), &self.dir.join(OPERATIONS)])
    }

    /// Wakes a client when the journal grows. It polls until there is a journal.
    pub fn watch_events(&self) -> Watch {
        Watch::new(&[&self.events()])
    }

    /// The journal's folder.
    pub fn events(&self) -> PathBuf {
        self.dir.join(EVENTS)
    }

    pub(crate) fn segments(&self) -> Segments {
        Segments { dir: self.events() }
    }

    /// Reads the journal from a cursor, or else from its present end.
    pub fn follow(&self, after: Option<u64>) -> Result<JournalReader> {
        let cursor = match after {
            Some(cursor) => cursor,
            None => self.segments().last_cursor()?,
        };
        Ok(JournalReader::new(self.segments(), cursor))
    }

    /// When the journal last grew.
    pub fn last_event_at(&self) -> Option<Timestamp> {
        self.segments().last_written_at()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_a_power_cut_left_empty_hides_nothing() {
        let session = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::of(session.path());
        for folder in [OPERATIONS, APPROVALS] {
            store::write_private(&mailbox.dir.join(folder).join("torn.json"), b"").unwrap();
        }
        assert!(mailbox.all_open().unwrap().is_empty());
        assert!(mailbox.approvals().unwrap().is_empty());
    }
}

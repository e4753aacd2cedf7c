//! The mailbox's files, as anyone may read them, and the one that a client writes.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_sys::os::Watch;
use grid_sys::store;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::request::Request;
use crate::{Answer, Call, Operation, OperationId};

pub(crate) const REQUESTS: &str = "requests";
pub(crate) const OPERATIONS: &str = "operations";
pub(crate) const RESULTS: &str = "results";
pub(crate) const APPROVALS: &str = "approvals";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum OperationState {
    Queued,
    /// It is being handed over, or a child is being prepared.
    Starting,
    /// A child's files and context are pinned.
    Prepared,
    Running,
    Cancelling,
}

/// An operation that has been claimed and has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Open {
    pub operation: OperationId,
    pub state: OperationState,
    /// The journal's cursor just before it was claimed. It orders the operations too.
    pub after: u64,
    /// Whether an agent that has ended since had begun on it.
    pub is_resumed: bool,
    /// Whether doing it twice could do harm.
    pub is_effect: bool,
    pub child: Option<Value>,
    #[serde(flatten)]
    pub body: Operation,
}

impl grid_model::Versioned for Open {
    const VERSION: u64 = 1;
}

/// A question that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: String,
    /// Tells this asking from any other under the same id.
    pub generation: u64,
    #[serde(flatten)]
    pub call: Call,
    #[schemars(with = "grid_model::TimestampSchema")]
    pub asked_at: Timestamp,
    #[schemars(with = "grid_model::TimestampSchema")]
    pub deadline: Timestamp,
}

impl grid_model::Versioned for Approval {
    const VERSION: u64 = 1;
}

/// A request that has been posted. The owner takes its dropping as a withdrawal of a hook or a wait.
pub struct Ticket {
    pub name: OperationId,
    _held: File,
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

    /// The request is called `name`, and so is its operation unless it is given another.
    pub fn post(
        &self,
        token: &str,
        name: OperationId,
        operation: Option<OperationId>,
        body: Operation,
    ) -> Result<Ticket> {
        let (path, request) = (
            self.path(REQUESTS, &name),
            Request { v: 1, token: token.into(), operation, held: true, body },
        );
        let write = || -> Result<File> {
            let mut file = tempfile::NamedTempFile::new_in(self.dir.join(REQUESTS))?;
            file.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes())?;
            file.as_file().lock()?;
            Ok(file.persist(&path)?)
        };
        Ok(Ticket {
            name,
            _held: write().with_context(|| format!("cannot write {}", path.display()))?,
        })
    }

    pub fn result(&self, id: &OperationId) -> Result<Option<Answer>> {
        store::read(&self.path(RESULTS, id))
    }

    /// An operation gets its result before it leaves here, so a reader looks here first.
    pub fn open(&self, id: &OperationId) -> Result<Option<Open>> {
        store::read(&self.path(OPERATIONS, id))
    }

    /// Oldest first.
    pub fn all_open(&self) -> Result<Vec<Open>> {
        let mut open: Vec<Open> = self.all(OPERATIONS)?;
        open.sort_by_key(|open| open.after);
        Ok(open)
    }

    /// Oldest first. They can be answered only while the owner that wrote them lives.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        let mut approvals: Vec<Approval> = self.all(APPROVALS)?;
        approvals.sort_by_key(|approval| approval.generation);
        Ok(approvals)
    }

    fn all<T: DeserializeOwned + grid_model::Versioned>(&self, folder: &str) -> Result<Vec<T>> {
        let dir = self.dir.join(folder);
        store::names(&dir)?
            .iter()
            .filter_map(|name| store::read(&dir.join(name)).transpose())
            .collect()
    }

    /// Lets requests be posted before there is an owner to take them.
    pub fn open_for_requests(&self) -> Result<()> {
        store::make_dir(&self.dir.join(REQUESTS))
    }

    /// Whether this user could post a request.
    pub fn is_open(&self) -> bool {
        nix::unistd::access(&self.dir.join(REQUESTS), nix::unistd::AccessFlags::W_OK).is_ok()
    }

    pub fn has_mail(&self) -> bool {
        store::names(&self.dir.join(REQUESTS))
            .is_ok_and(|names| names.iter().any(|name| name.ends_with(".json")))
    }

    /// Wakes the owner when a request arrives.
    pub fn watch_requests(&self) -> Watch {
        Watch::new(&[&self.dir.join(REQUESTS)])
    }

    /// Wakes a client when the owner has written something. Until it has, this polls.
    pub fn watch(&self, with_events: bool) -> Watch {
        let dirs =
            if with_events { vec![crate::journal::EVENTS] } else { vec![RESULTS, OPERATIONS] };
        let dirs: Vec<_> = dirs.iter().map(|dir| self.dir.join(dir)).collect();
        Watch::new(&dirs.iter().map(PathBuf::as_path).collect::<Vec<_>>())
    }
}

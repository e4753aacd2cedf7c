//! Which sessions the station has not finished with, and how a session was closed.
//!
//! `open/` holds a link for each such session, so nothing that runs often need read `sessions/`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_mailbox::{InputKind, Mailbox, MailboxServer, OperationId, ServerConfig};
use grid_model::{BeadId, Versioned};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::attempt::layout::session_dir;
use crate::locks::take_session_lock;

const CLOSURE: &str = "closed.json";

/// What the station knows of a session bead's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closure {
    pub bead: BeadId,
    pub at: Timestamp,
    pub reason: String,
    /// Whether grid found the bead closed, rather than closed it.
    pub is_found: bool,
}

impl Versioned for Closure {
    const VERSION: u64 = 1;
}

/// The station's list of open sessions, and its notes of how sessions were closed.
#[derive(Clone, Copy)]
pub struct Roster<'a>(pub &'a Station);

impl Roster<'_> {
    fn link(self, session: &BeadId) -> PathBuf {
        self.0.home.join("open").join(session.as_str())
    }

    /// The open sessions, each with its bead.
    pub fn open(self) -> Result<Vec<(BeadId, BeadId)>> {
        let mut open = Vec::new();
        for name in store::names(&self.0.home.join("open"))? {
            let Ok(session) = name.parse() else { continue };
            if let Some(bead) = self.bead_of(&session)? {
                open.push((session, bead));
            }
        }
        Ok(open)
    }

    /// The bead of a session that is open.
    pub fn bead_of(self, session: &BeadId) -> Result<Option<BeadId>> {
        let link = self.link(session);
        Ok(store::found(fs::read_link(&link), &link)?.and_then(|bead| bead.to_str()?.parse().ok()))
    }

    /// Lists a session as open, unless it is listed already.
    pub fn enter(self, session: &BeadId, bead: &BeadId) -> Result<()> {
        let link = self.link(session);
        store::make_dir(&self.0.home.join("open"))?;
        match std::os::unix::fs::symlink(bead.as_str(), &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.with_context(|| format!("cannot make {}", link.display())),
        }
    }

    /// Takes a session off the list of open ones.
    pub fn remove(self, session: &BeadId) -> Result<()> {
        store::remove(&self.link(session))
    }

    /// How the session's bead was closed, if it was.
    pub fn closure(self, session: &BeadId) -> Result<Option<Closure>> {
        store::read(&session_dir(self.0, session).join(CLOSURE))
    }

    /// Notes that the session's bead is closed. The first note stands.
    pub fn close(self, session: &BeadId, closure: &Closure) -> Result<()> {
        if self.closure(session)?.is_none() {
            self.enter(session, &closure.bead)?;
            store::create(&session_dir(self.0, session).join(CLOSURE), closure)?;
        }
        Ok(())
    }

    /// Saves a prompt for the session's next attempt, so that no kill can start that attempt without it.
    /// With `closes`, the attempt ends after the prompt. Where the session has an owner, nothing is done.
    pub fn save_prompt(
        self,
        session: &BeadId,
        id: OperationId,
        text: String,
        closes: bool,
    ) -> Result<()> {
        let dir = session_dir(self.0, session);
        let Some(_owner) = take_session_lock(&dir)? else { return Ok(()) };
        let config = ServerConfig {
            token: String::new(),
            input: InputKind::Turns,
            takes_ctrl_c: false,
            may_fork: false,
            keeps_permission_prompts: false,
            allows_unruled_calls: false,
            limits: self.0.settings.task.clone(),
            rules: self.0.settings.approvals.clone(),
        };
        let mut server = MailboxServer::new(Mailbox::of(&dir), config)?;
        server.queue_first_prompt(id, text)?;
        if closes {
            server.close_after_queue()?;
        }
        Ok(())
    }

    /// Makes sure that no start that was killed half way can still become an attempt. The caller
    /// holds the bead's step lock.
    pub fn fence(self, session: &BeadId) -> Result<()> {
        remove_unnumbered(&session_dir(self.0, session))
    }
}

/// Removes the folders of attempts that have no number yet.
pub(crate) fn remove_unnumbered(session_dir: &Path) -> Result<()> {
    for entry in store::found(fs::read_dir(session_dir), session_dir)?.into_iter().flatten() {
        let path = entry?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        // Either this rename succeeds or the supervisor's does.
        let renamed = path.with_extension("swept");
        if is_hidden && path.is_dir() && store::found(fs::rename(&path, &renamed), &path)?.is_some()
        {
            let _ = fs::remove_dir_all(renamed);
        }
    }
    Ok(())
}

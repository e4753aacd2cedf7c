//! Which sessions the station has not finished with, and how a session was closed.
//!
//! `open/` holds a link for each such session, so nothing that runs often need read `sessions/`.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use grid_mailbox::{Input, Mailbox, MailboxServer, OperationId, Terms};
use grid_model::BeadId;
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::attempt::{LOCK, session_dir};

/// What the station knows of a session bead's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closure {
    pub bead: BeadId,
    pub at: Timestamp,
    pub reason: String,
    /// Whether grid found it closed, rather than closed it.
    pub is_found: bool,
}

impl grid_model::Versioned for Closure {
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
            open.extend(self.bead_of(&session)?.map(|bead| (session, bead)));
        }
        Ok(open)
    }

    /// The bead of a session that is open.
    pub fn bead_of(self, session: &BeadId) -> Result<Option<BeadId>> {
        let link = self.link(session);
        Ok(store::found(fs::read_link(&link), &link)?.and_then(|bead| bead.to_str()?.parse().ok()))
    }

    pub fn enter(self, session: &BeadId, bead: &BeadId) -> Result<()> {
        let link = self.link(session);
        store::make_dir(&self.0.home.join("open"))?;
        match std::os::unix::fs::symlink(bead.as_str(), &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.with_context(|| format!("cannot make {}", link.display())),
        }
    }

    pub fn remove(self, session: &BeadId) -> Result<()> {
        store::remove(&self.link(session))
    }

    pub fn closure(self, session: &BeadId) -> Result<Option<Closure>> {
        store::read(&session_dir(self.0, session).join("closed.json"))
    }

    /// Notes that the session's bead is closed. The first note stands.
    pub fn close(self, session: &BeadId, closure: &Closure) -> Result<()> {
        if self.closure(session)?.is_none() {
            self.enter(session, &closure.bead)?;
            store::create(&session_dir(self.0, session).join("closed.json"), closure)?;
        }
        Ok(())
    }

    /// Saves a prompt for the session's next attempt, so that no kill can leave that without it.
    /// With `closes`, the attempt ends after it. Where the session has an owner, nothing is done.
    pub fn save_prompt(
        self,
        session: &BeadId,
        id: OperationId,
        text: String,
        closes: bool,
    ) -> Result<()> {
        let (dir, settings) = (session_dir(self.0, session), &self.0.settings);
        let Some(_owner) = Lock::take_within(&dir.join(LOCK), crate::supervisor::HANDOVER)? else {
            return Ok(());
        };
        let (limits, rules) = (settings.task.clone(), settings.approvals.clone());
        let terms = Terms {
            token: String::new(),
            input: Input::Turns,
            takes_ctrl_c: false,
            may_fork: false,
            keeps_prompts: false,
            limits,
            rules,
        };
        let mut desk = MailboxServer::new(Mailbox::of(&dir), terms)?;
        desk.open_with(id, text)?;
        if closes { desk.close_after_queue() } else { Ok(()) }
    }

    /// Makes sure that no start that was killed half way can still become an attempt. The caller
    /// holds the bead's step lock.
    pub fn fence(self, session: &BeadId) -> Result<()> {
        sweep(&session_dir(self.0, session))
    }
}

/// Removes the folders of attempts that have no number yet.
pub(crate) fn sweep(session_dir: &std::path::Path) -> Result<()> {
    for entry in store::found(fs::read_dir(session_dir), session_dir)?.into_iter().flatten() {
        let path = entry?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        // Either this rename succeeds or the supervisor's does.
        let doomed = path.with_extension("swept");
        if is_hidden && path.is_dir() && store::found(fs::rename(&path, &doomed), &path)?.is_some()
        {
            let _ = fs::remove_dir_all(doomed);
        }
    }
    Ok(())
}

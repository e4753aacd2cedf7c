//! Listing, loading and reducing stored conversations, together with what grid knows about them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use grid_transcripts::{Catalog, Descriptor, Harness, Homes, Page, Query, Session};

use crate::activity::Sample;
use crate::lock::lock;
use crate::owners::{ConversationKey, Owners, SessionScope};
use crate::reply::{DiscoveredSession, Reply};
use crate::request::{Load, Reduce};
use crate::roots::{Roots, no_store};

/// How many of the last messages a reduction leaves whole, unless the request says.
const DEFAULT_KEEP_LAST: usize = 6;

pub(crate) struct Conversations<'a> {
    pub(crate) roots: &'a Roots,
    owners: Mutex<Owners<'a>>,
    /// The catalog of the last query, so that the next one reads only the files that have changed.
    last_catalog: Mutex<Option<Catalog>>,
    /// Whether the client has asked for execution views.
    shows_execution_view: AtomicBool,
}

impl<'a> Conversations<'a> {
    pub(crate) fn new(roots: &'a Roots) -> Self {
        Self {
            roots,
            owners: Mutex::new(Owners::new(roots.stations())),
            last_catalog: Mutex::default(),
            shows_execution_view: AtomicBool::new(false),
        }
    }

    pub(crate) fn shows_execution_view(&self) -> bool {
        self.shows_execution_view.load(Ordering::Relaxed)
    }

    pub(crate) fn set_shows_execution_view(&self, shows: bool) {
        self.shows_execution_view.store(shows, Ordering::Relaxed);
    }

    /// The folders that a request names, with the usual ones for those that it leaves out.
    pub(crate) fn homes(&self, requested: Option<Homes>) -> Homes {
        requested.unwrap_or_default().or(&self.roots.homes)
    }

    /// Runs a query on the files as they are now. Also returns how many files and folders could not
    /// be read.
    pub(crate) fn query(&self, query: &Query) -> Result<(Page, usize)> {
        let empty = query.catalog(&self.roots.homes);
        let last = lock(&self.last_catalog).take();
        let mut catalog = last.filter(|last| last.has_same_scope(&empty)).unwrap_or(empty);
        catalog.scan(|_| ());
        let page = query.page(&catalog);
        let unreadable = catalog.unreadable();
        *lock(&self.last_catalog) = Some(catalog);
        Ok((page?, unreadable))
    }

    pub(crate) fn discover(&self, query: &Query) -> Result<Reply> {
        let (mut page, unreadable) = self.query(query)?;
        self.fill_in_beads(&mut page.sessions);
        let homes = self.homes(query.homes.clone());
        let keys = page.sessions.iter().map(|session| ConversationKey::of(&session.locator));
        let mut sample = self.sample(SessionScope::Open, keys);
        let with_activity = |descriptor: Descriptor| DiscoveredSession {
            activity: sample.activity(ConversationKey::of(&descriptor.locator), &homes),
            descriptor,
        };
        Ok(Reply::Discovered {
            sessions: page.sessions.into_iter().map(with_activity).collect(),
            next_cursor: page.next_cursor,
            receipt: query.search_previews.then_some(page.receipt),
            unreadable,
        })
    }

    pub(crate) fn load(&self, load: &Load) -> Result<Reply> {
        let harness = load.locator.harness;
        if let Some(options) = load.options {
            let mut windowed = grid_transcripts::load_window(&load.locator, options)?;
            self.fill_in_bead(harness, &mut windowed.session);
            return Ok(Reply::Windowed(Box::new(windowed)));
        }
        let mut session = grid_transcripts::load(&load.locator, load.checked_view()?)?;
        self.fill_in_bead(harness, &mut session);
        Ok(Reply::Loaded { session: Box::new(session) })
    }

    pub(crate) fn reduce(&self, request: &Reduce) -> Result<Reply> {
        let keep_last = request.keep_last.unwrap_or(DEFAULT_KEEP_LAST);
        let dir = self.roots.store.as_ref().ok_or_else(no_store)?.join("reductions");
        let mut reduced =
            grid_transcripts::reduce(&request.locator, request.target_harness, keep_last, &dir)?;
        self.fill_in_bead(request.locator.harness, &mut reduced.session);
        Ok(Reply::Reduced(Box::new(reduced)))
    }

    /// Observes what these conversations are doing now.
    pub(crate) fn sample(
        &self,
        scope: SessionScope,
        keys: impl Iterator<Item = ConversationKey>,
    ) -> Sample {
        Sample::take(&mut self.refreshed_owners(scope), keys, self.shows_execution_view())
    }

    /// Sets the bead that grid ran a conversation for.
    pub(crate) fn fill_in_bead(&self, harness: Harness, session: &mut Session) {
        session.bead = self.refreshed_owners(SessionScope::All).bead(harness, &session.session_id);
    }

    /// Sets the bead of each conversation. A subagent gets the bead of its parent.
    pub(crate) fn fill_in_beads(&self, sessions: &mut [Descriptor]) {
        let owners = self.refreshed_owners(SessionScope::All);
        for session in sessions {
            let id = session.parent_session_id.as_ref().unwrap_or(&session.locator.session_id);
            session.bead = owners.bead(session.locator.harness, id);
        }
    }

    fn refreshed_owners(&self, scope: SessionScope) -> MutexGuard<'_, Owners<'a>> {
        let mut owners = lock(&self.owners);
        owners.refresh(scope);
        owners
    }
}

//! A subscription to the newest conversations that a query finds.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_sys::os::Notice;
use grid_transcripts::{Catalog, Descriptor, Page, Query};
use serde_json::json;

use super::{Emit, check_rows};
use crate::reply::{IndexChange, Key};
use crate::{Event, Reply, Service};

const USUAL_ROWS: usize = 100;
const RECONCILIATION: Duration = Duration::from_secs(60);
/// The same, where a folder cannot be watched.
const UNWATCHED: Duration = Duration::from_secs(2);
/// Agents write in bursts, which are taken in no more often than this.
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Index {
    query: Query,
    catalog: Catalog,
    told: HashMap<Key, Descriptor>,
    revision: u64,
    unreadable: usize,
    /// What has been heard of and not yet read.
    pending: BTreeSet<PathBuf>,
    /// These are absent before the first poll, which is when the watching begins.
    next_scan: Option<Instant>,
    last_read: Option<Instant>,
}

impl Index {
    pub(crate) fn new(service: &Service, mut query: Query) -> Result<(Self, Vec<Descriptor>)> {
        if query.cursor.is_some() || query.search_previews {
            bail!(Code::BadUsage.error("an index takes no cursor and no search_previews"));
        }
        check_rows("limit", *query.limit.get_or_insert(USUAL_ROWS))?;
        let mut catalog = query.catalog(&service.roots.homes);
        catalog.scan(|_| ());
        let (told, pending) = <_>::default();
        let mut index = Self {
            query,
            catalog,
            told,
            revision: 1,
            unreadable: 0,
            pending,
            next_scan: None,
            last_read: None,
        };
        let initial = index.page(service)?.sessions;
        Ok((index, initial))
    }

    pub(super) fn watches(&self, dir: &Path) -> bool {
        self.catalog.covers(dir)
    }

    /// The rows as they are, which the client is taken to have from now on.
    fn page(&mut self, service: &Service) -> Result<Page> {
        let mut page = self.query.page(&self.catalog)?;
        service.name_beads(&mut page.sessions);
        self.told.clear();
        // Of two files with one conversation, the newer stands.
        page.sessions.retain(|one| {
            *self.told.entry(Key::of(&one.locator)).or_insert_with(|| one.clone()) == *one
        });
        Ok(page)
    }

    pub(super) fn resize(
        &mut self,
        service: &Service,
        subscription: String,
        limit: usize,
    ) -> Result<Reply> {
        check_rows("limit", limit)?;
        self.query.limit = Some(limit);
        let Page { sessions: initial, receipt, .. } = self.page(service)?;
        self.revision += 1;
        Ok(Reply::Index { subscription, revision: self.revision, initial, receipt: Some(receipt) })
    }

    /// Says how long it has nothing to do, unless a file changes.
    pub(super) fn poll(
        &mut self,
        service: &Service,
        name: &str,
        notice: &Notice,
        now: Instant,
        emit: Emit,
    ) -> Result<Duration> {
        match notice {
            Notice::Paths(paths) => self.pending.extend(paths.iter().cloned()),
            Notice::Overflow => self.next_scan = None,
        }
        let mut is_watched = true;
        let enter = |dir: &Path| is_watched &= service.notifier.watch(dir).is_some();
        let mut next_scan = self.next_scan.unwrap_or(now);
        let is_concerned = if next_scan <= now {
            self.pending.clear();
            self.catalog.scan(enter);
            next_scan = now + RECONCILIATION;
            true
        } else if !self.pending.is_empty() && self.last_read.is_none_or(|last| last + PAUSE <= now)
        {
            self.last_read = Some(now);
            self.catalog.notice(&Vec::from_iter(std::mem::take(&mut self.pending)), enter)
        } else {
            false
        };
        if !is_watched {
            next_scan = next_scan.min(now + UNWATCHED);
        }
        self.next_scan = Some(next_scan);
        if is_concerned {
            self.tell(service, name, emit)?;
        }
        let next_read =
            self.last_read.filter(|_| !self.pending.is_empty()).map(|last| last + PAUSE);
        Ok(next_read.unwrap_or(next_scan).min(next_scan).saturating_duration_since(now))
    }

    fn tell(&mut self, service: &Service, name: &str, emit: Emit) -> Result<()> {
        let mut before = std::mem::take(&mut self.told);
        let change = |descriptor: Descriptor| match before.remove(&Key::of(&descriptor.locator)) {
            None => Some(IndexChange::Added { descriptor }),
            Some(known) => (known != descriptor).then_some(IndexChange::Updated { descriptor }),
        };
        let mut changes: Vec<_> =
            self.page(service)?.sessions.into_iter().filter_map(change).collect();
        changes.extend(before.into_keys().map(|key| IndexChange::Removed { key }));
        if !changes.is_empty() {
            self.revision += 1;
            emit(Event::Index { subscription: name.into(), revision: self.revision, changes })?;
        }
        let unreadable = self.catalog.unreadable();
        if std::mem::replace(&mut self.unreadable, unreadable) < unreadable {
            let message = format!("{unreadable} of the files and folders cannot be read");
            let error = json!({ "recoverable": true, "message": message });
            emit(Event::IndexError { subscription: name.into(), error })?;
        }
        Ok(())
    }
}

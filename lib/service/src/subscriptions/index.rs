//! A subscription to the newest conversations that a query finds.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_sys::os::Notice;
use grid_transcripts::{Catalog, Descriptor, Page, Query};
use serde_json::json;

use super::limits::check_row_count;
use crate::conversations::Conversations;
use crate::owners::ConversationKey;
use crate::poll::{Emit, Poll};
use crate::reply::{IndexChange, Notification, Reply};

const DEFAULT_LIMIT: usize = 100;
/// How often all folders are scanned, in case a notice was missed.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);
/// How soon they are scanned again if one of them cannot be watched.
const UNWATCHED_SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// Agents write in bursts, so changed files are read no more often than this.
const READ_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Index {
    query: Query,
    catalog: Catalog,
    /// The rows that the client has.
    sent_rows: HashMap<ConversationKey, Descriptor>,
    revision: u64,
    /// How many files and folders were unreadable at the last update.
    unreadable: usize,
    /// The paths that have changed and have not been read yet.
    changed_paths: BTreeSet<PathBuf>,
    /// `None` if a scan is due at once, as at the first poll, which begins to watch the folders.
    next_scan: Option<Instant>,
    last_read: Option<Instant>,
}

impl Index {
    /// Returns the subscription, and its first rows.
    pub(crate) fn start(
        conversations: &Conversations,
        mut query: Query,
    ) -> Result<(Self, Vec<Descriptor>)> {
        if query.cursor.is_some() || query.search_previews {
            bail!(Code::BadUsage.error("an index takes no cursor and no search_previews"));
        }
        check_row_count("limit", *query.limit.get_or_insert(DEFAULT_LIMIT))?;
        let mut catalog = query.catalog(&conversations.roots.homes);
        catalog.scan(|_| ());
        let mut index = Self {
            query,
            catalog,
            sent_rows: HashMap::new(),
            revision: 1,
            unreadable: 0,
            changed_paths: BTreeSet::new(),
            next_scan: None,
            last_read: None,
        };
        let initial = index.page_for_client(conversations)?.sessions;
        Ok((index, initial))
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(super) fn watches(&self, dir: &Path) -> bool {
        self.catalog.covers(dir)
    }

    /// Returns the present rows, and records them as sent.
    fn page_for_client(&mut self, conversations: &Conversations) -> Result<Page> {
        let mut page = self.query.page(&self.catalog)?;
        conversations.fill_in_beads(&mut page.sessions);
        self.sent_rows.clear();
        // If two files hold one conversation, only the newer is kept, which comes first.
        page.sessions.retain(|row| {
            let key = ConversationKey::of(&row.locator);
            let first = self.sent_rows.entry(key).or_insert_with(|| row.clone());
            first == row
        });
        Ok(page)
    }

    pub(super) fn resize(
        &mut self,
        conversations: &Conversations,
        subscription: String,
        limit: usize,
    ) -> Result<Reply> {
        check_row_count("limit", limit)?;
        self.query.limit = Some(limit);
        let page = self.page_for_client(conversations)?;
        self.revision += 1;
        Ok(Reply::Index {
            subscription,
            revision: self.revision,
            initial: page.sessions,
            receipt: Some(page.receipt),
        })
    }

    /// Sends what has changed. Returns how long there is nothing to do, unless a file changes.
    pub(super) fn poll(
        &mut self,
        conversations: &Conversations,
        name: &str,
        poll: &Poll,
        emit: Emit,
    ) -> Result<Duration> {
        match &poll.notice {
            Notice::Paths(paths) => self.changed_paths.extend(paths.iter().cloned()),
            Notice::Overflow => self.next_scan = None,
        }
        if self.update_catalog(poll) {
            self.send_changes(conversations, name, emit)?;
        }
        let mut due = self.next_scan.unwrap_or(poll.now);
        if !self.changed_paths.is_empty()
            && let Some(last_read) = self.last_read
        {
            due = due.min(last_read + READ_INTERVAL);
        }
        Ok(due.saturating_duration_since(poll.now))
    }

    /// Scans all folders, or reads the changed files, if either is due. Returns whether the catalog
    /// may have changed.
    fn update_catalog(&mut self, poll: &Poll) -> bool {
        let now = poll.now;
        let mut is_all_watched = true;
        let watch = |dir: &Path| is_all_watched &= poll.notifier.watch(dir).is_some();
        let is_read_due = !self.changed_paths.is_empty()
            && self.last_read.is_none_or(|last_read| last_read + READ_INTERVAL <= now);
        let mut next_scan = self.next_scan.unwrap_or(now);
        let mut has_changed = false;
        if next_scan <= now {
            self.changed_paths.clear();
            self.catalog.scan(watch);
            next_scan = now + SCAN_INTERVAL;
            has_changed = true;
        } else if is_read_due {
            self.last_read = Some(now);
            let paths = Vec::from_iter(std::mem::take(&mut self.changed_paths));
            has_changed = self.catalog.update(&paths, watch);
        }
        if !is_all_watched {
            next_scan = next_scan.min(now + UNWATCHED_SCAN_INTERVAL);
        }
        self.next_scan = Some(next_scan);
        has_changed
    }

    fn send_changes(
        &mut self,
        conversations: &Conversations,
        name: &str,
        emit: Emit,
    ) -> Result<()> {
        let mut old_rows = std::mem::take(&mut self.sent_rows);
        let mut changes = Vec::new();
        for descriptor in self.page_for_client(conversations)?.sessions {
            match old_rows.remove(&ConversationKey::of(&descriptor.locator)) {
                None => changes.push(IndexChange::Added { descriptor }),
                Some(old) if old != descriptor => changes.push(IndexChange::Updated { descriptor }),
                Some(_) => {}
            }
        }
        changes.extend(old_rows.into_keys().map(|key| IndexChange::Removed { key }));
        if !changes.is_empty() {
            self.revision += 1;
            let revision = self.revision;
            emit(Notification::Index { subscription: name.into(), revision, changes })?;
        }

        let unreadable = self.catalog.unreadable();
        let has_more_unreadable = unreadable > self.unreadable;
        self.unreadable = unreadable;
        if has_more_unreadable {
            let message = format!("{unreadable} of the files and folders cannot be read");
            let error = json!({ "recoverable": true, "message": message });
            emit(Notification::IndexError { subscription: name.into(), error })?;
        }
        Ok(())
    }
}

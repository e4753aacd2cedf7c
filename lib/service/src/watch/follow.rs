//! A subscription to one conversation: its messages in sequence, and its runtime state.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::os::Notice;
use grid_transcripts::{Change, Follower};

use super::Emit;
use crate::activity::Sample;
use crate::owners::View;
use crate::reply::Key;
use crate::{Event, Followed, RuntimeState, Service};

pub(crate) struct Follow {
    follower: Follower,
    key: Key,
    /// The file with links resolved, as its folder is the one that hears of writes.
    real: PathBuf,
    sequence: u64,
    state: Option<(RuntimeState, Option<View>)>,
    /// Whether the last change may not have been all.
    has_more: bool,
}

impl Follow {
    pub(crate) fn new(service: &Service, follower: Follower, initial: Change) -> (Self, Followed) {
        let (key, real) =
            (Key::of(follower.locator()), grid_station::resolved(follower.locator().path()));
        let mut follow = Self { follower, key, real, sequence: 0, state: None, has_more: false };
        let initial = follow.number(service, initial);
        (follow, initial)
    }

    pub(super) fn key(&self) -> &Key {
        &self.key
    }

    pub(super) fn watches(&self, dir: &Path) -> bool {
        self.real.parent() == Some(dir)
    }

    fn number(&mut self, service: &Service, mut change: Change) -> Followed {
        if let Change::SessionSnapshot { session, .. } = &mut change {
            // The file says which conversation it is, whatever the locator says.
            self.key.session_id.clone_from(&session.session_id);
            service.name_bead(self.key.harness, session);
        }
        self.sequence += 1;
        Followed::Change { sequence: self.sequence, change }
    }

    /// Gives at most one change, so that no file holds up the others, and says whether there is more.
    /// At a tick it looks unasked, for file systems that do not notify.
    pub(super) fn poll(
        &mut self,
        service: &Service,
        name: &str,
        notice: &Notice,
        is_tick: bool,
        emit: Emit,
    ) -> Result<bool> {
        if is_tick {
            // The folder may be a new one by now.
            self.real.parent().filter(|dir| dir.is_dir()).map(|dir| service.notifier.watch(dir));
        }
        let is_named = match notice {
            Notice::Paths(paths) => paths.binary_search(&self.real).is_ok(),
            Notice::Overflow => true,
        };
        // A file that is rewritten within one tick of the clock can look unchanged.
        let looks = is_named || (is_tick || self.has_more) && self.follower.is_behind();
        let change = looks.then(|| self.follower.poll()).flatten();
        self.has_more =
            change.as_ref().is_some_and(|change| !matches!(change, Change::WatchError { .. }));
        if let Some(change) = change {
            emit(Event::Session {
                subscription: name.into(),
                event: self.number(service, change),
            })?;
        }
        Ok(self.has_more)
    }

    pub(super) fn tell_state(&mut self, name: &str, sample: &Sample, emit: Emit) -> Result<()> {
        let now = sample.state(&self.key);
        if self.state.replace(now.clone()).as_ref() == Some(&now) {
            return Ok(());
        }
        let event = Followed::RuntimeState { state: now.0, execution: now.1 };
        emit(Event::Session { subscription: name.into(), event })
    }
}

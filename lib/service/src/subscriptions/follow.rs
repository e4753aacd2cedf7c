//! A subscription to one conversation: its messages in sequence, and the state of its agent.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::os::Notice;
use grid_transcripts::{Change, Follower};

use crate::activity::{RuntimeStatus, Sample};
use crate::conversations::Conversations;
use crate::owners::ConversationKey;
use crate::poll::{Emit, Poll};
use crate::reply::{FollowEvent, Notification};
use crate::request::Load;

pub(crate) struct Follow {
    follower: Follower,
    key: ConversationKey,
    /// The file's path with links resolved. Writes are reported only for the folder of this path.
    real_path: PathBuf,
    last_sequence: u64,
    /// What the client was last told about the agent.
    sent_status: Option<RuntimeStatus>,
    /// Whether more changes may follow the last one at once.
    has_more: bool,
}

impl Follow {
    /// Returns the subscription, and its first event, which is a snapshot.
    pub(crate) fn start(conversations: &Conversations, load: &Load) -> Result<(Self, FollowEvent)> {
        let (follower, snapshot) = Follower::start(&load.locator, load.checked_view()?)?;
        let mut follow = Self {
            follower,
            key: ConversationKey::of(&load.locator),
            real_path: grid_station::resolved(load.locator.path()),
            last_sequence: 0,
            sent_status: None,
            has_more: false,
        };
        let initial = follow.next_event(conversations, snapshot);
        Ok((follow, initial))
    }

    pub(super) fn key(&self) -> &ConversationKey {
        &self.key
    }

    pub(super) fn watches(&self, dir: &Path) -> bool {
        self.real_path.parent() == Some(dir)
    }

    pub(super) fn has_more(&self) -> bool {
        self.has_more
    }

    fn next_event(&mut self, conversations: &Conversations, mut change: Change) -> FollowEvent {
        if let Change::SessionSnapshot { session, .. } = &mut change {
            // The file says which conversation it holds, whatever the locator says.
            self.key.session_id.clone_from(&session.session_id);
            conversations.fill_in_bead(self.key.harness, session);
        }
        self.last_sequence += 1;
        FollowEvent::Change { sequence: self.last_sequence, change }
    }

    /// Sends at most one change, so that one busy file cannot hold up the other subscriptions.
    pub(super) fn poll(
        &mut self,
        conversations: &Conversations,
        name: &str,
        poll: &Poll,
        emit: Emit,
    ) -> Result<()> {
        // The watch is renewed at each tick, since the folder may have been replaced.
        if poll.is_tick
            && let Some(dir) = self.real_path.parent()
            && dir.is_dir()
        {
            poll.notifier.watch(dir);
        }
        let change = if self.should_read(poll) { self.follower.poll() } else { None };
        self.has_more = !matches!(change, None | Some(Change::WatchError { .. }));
        if let Some(change) = change {
            let event = self.next_event(conversations, change);
            emit(Notification::Session { subscription: name.into(), event })?;
        }
        Ok(())
    }

    fn should_read(&self, poll: &Poll) -> bool {
        let is_notified = match &poll.notice {
            Notice::Paths(paths) => paths.binary_search(&self.real_path).is_ok(),
            Notice::Overflow => true,
        };
        // A notice is always believed, since a file that is rewritten within the resolution of its
        // timestamp can look unchanged. The ticks are for file systems that give no notices.
        is_notified || ((poll.is_tick || self.has_more) && self.follower.is_behind())
    }

    /// Sends the state of the conversation's agent, if that has changed.
    pub(super) fn send_status(&mut self, name: &str, sample: &Sample, emit: Emit) -> Result<()> {
        let status = sample.runtime_status(&self.key);
        if self.sent_status.as_ref() == Some(&status) {
            return Ok(());
        }
        self.sent_status = Some(status.clone());
        let event = FollowEvent::RuntimeState { state: status.state, execution: status.execution };
        emit(Notification::Session { subscription: name.into(), event })
    }
}

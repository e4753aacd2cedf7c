//! The client's subscriptions, and polling each of them for changes.

mod activity;
mod follow;
mod index;
mod limits;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_sys::os::Notifier;

pub(crate) use self::activity::ActivityWatch;
pub(crate) use self::follow::Follow;
pub(crate) use self::index::Index;
use self::limits::MAX_SUBSCRIPTIONS;
use crate::conversations::Conversations;
use crate::owners::SessionScope;
use crate::poll::{Emit, Poll};
use crate::reply::Reply;
use crate::request::Resize;
use crate::runtimes::{Feed, FeedState, Runtimes};

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// How many subscriptions have been made, which gives each its name.
    count: u64,
    follows: BTreeMap<String, Follow>,
    activities: BTreeMap<String, ActivityWatch>,
    indexes: BTreeMap<String, Index>,
    /// The events of the connections to runtimes.
    feeds: Vec<Feed>,
    /// The time between ticks, at which runtime state and activity are sampled.
    interval: Duration,
    /// `None` if a tick is due at once.
    next_tick: Option<Instant>,
    /// Whether folders may still be watched for a subscription that has ended.
    has_stale_watches: bool,
}

impl Subscriptions {
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, ..Self::default() }
    }

    /// Names a new subscription, unless there are too many.
    fn new_name(&mut self, prefix: &str) -> Result<String> {
        if self.follows.len() + self.activities.len() + self.indexes.len() >= MAX_SUBSCRIPTIONS {
            let message = format!("there are {MAX_SUBSCRIPTIONS} subscriptions already");
            bail!(Code::Busy.error(message).hint("end one first"));
        }
        self.count += 1;
        Ok(format!("{prefix}-{}", self.count))
    }

    pub(crate) fn add_follow(&mut self, follow: Follow) -> Result<String> {
        self.next_tick = None;
        let name = self.new_name("sub")?;
        self.follows.insert(name.clone(), follow);
        Ok(name)
    }

    pub(crate) fn add_activity(&mut self, watch: ActivityWatch) -> Result<String> {
        let name = self.new_name("activity-sub")?;
        self.activities.insert(name.clone(), watch);
        Ok(name)
    }

    pub(crate) fn add_index(&mut self, index: Index) -> Result<String> {
        let name = self.new_name("index-sub")?;
        self.indexes.insert(name.clone(), index);
        Ok(name)
    }

    pub(crate) fn add_feed(&mut self, feed: Feed) {
        self.next_tick = None;
        self.feeds.push(feed);
    }

    /// Returns whether there was such a subscription.
    pub(crate) fn remove_follow(&mut self, name: &str) -> bool {
        self.has_stale_watches = true;
        self.follows.remove(name).is_some()
    }

    /// Returns whether there was such a subscription.
    pub(crate) fn remove_activity(&mut self, name: &str) -> bool {
        self.activities.remove(name).is_some()
    }

    /// Returns whether there was such a subscription.
    pub(crate) fn remove_index(&mut self, name: &str) -> bool {
        self.has_stale_watches = true;
        self.indexes.remove(name).is_some()
    }

    pub(crate) fn remove_feed(&mut self, connection: &str) {
        self.has_stale_watches = true;
        self.feeds.retain(|feed| feed.connection_name() != connection);
    }

    pub(crate) fn resize_index(
        &mut self,
        conversations: &Conversations,
        resize: Resize,
    ) -> Result<Reply> {
        let Some(index) = self.indexes.get_mut(&resize.subscription) else {
            bail!(Code::BadUsage.error("there is no such index subscription"));
        };
        index.resize(conversations, resize.subscription, resize.limit)
    }

    /// Sends what has changed. Returns how long there is nothing to do, unless a file changes.
    pub(crate) fn poll(
        &mut self,
        conversations: &Conversations,
        runtimes: &Runtimes,
        notifier: &Notifier,
        now: Instant,
        emit: Emit,
    ) -> Result<Duration> {
        if self.has_stale_watches {
            self.has_stale_watches = false;
            notifier.retain(|dir| self.watches(dir));
        }
        let needs_samples = !self.follows.is_empty() || !self.activities.is_empty();
        let needs_ticks = needs_samples || !self.feeds.is_empty();
        let is_tick = needs_ticks && self.next_tick.is_none_or(|due| due <= now);
        let poll = Poll { notifier, notice: notifier.take(), now, is_tick };

        let mut wait = Duration::MAX;
        for (name, follow) in &mut self.follows {
            follow.poll(conversations, name, &poll, emit)?;
            if follow.has_more() {
                wait = Duration::ZERO;
            }
        }
        let mut ended_connections = Vec::new();
        for feed in &mut self.feeds {
            match feed.poll(runtimes, &poll, emit)? {
                FeedState::HasMore => wait = Duration::ZERO,
                FeedState::Waiting => {}
                FeedState::Ended => ended_connections.push(feed.connection_name().to_owned()),
            }
        }
        for connection in &ended_connections {
            self.remove_feed(connection);
        }
        for (name, index) in &mut self.indexes {
            wait = wait.min(index.poll(conversations, name, &poll, emit)?);
        }
        if is_tick {
            self.next_tick = Some(now + self.interval);
            if needs_samples {
                self.sample(conversations, emit)?;
            }
        }
        if needs_ticks && let Some(next_tick) = self.next_tick {
            wait = wait.min(next_tick.saturating_duration_since(now));
        }
        Ok(wait)
    }

    fn watches(&self, dir: &Path) -> bool {
        self.follows.values().any(|follow| follow.watches(dir))
            || self.indexes.values().any(|index| index.watches(dir))
            || self.feeds.iter().any(|feed| feed.watches(dir))
    }

    /// Takes one sample for all subscriptions, and sends the states and activities that have changed.
    fn sample(&mut self, conversations: &Conversations, emit: Emit) -> Result<()> {
        let followed = self.follows.values().map(Follow::key);
        let watched = self.activities.values().flat_map(ActivityWatch::keys);
        let mut sample = conversations.sample(SessionScope::Open, followed.chain(watched).cloned());
        for (name, follow) in &mut self.follows {
            follow.send_status(name, &sample, emit)?;
        }
        for (name, watch) in &mut self.activities {
            watch.send_changes(name, &mut sample, emit)?;
        }
        Ok(())
    }
}

//! Carrying out requests. Any number of threads may do so, while one thread polls for notifications.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_sys::os::Notifier;
use grid_transcripts::{Homes, Locator, Query};
use serde_json::json;

use crate::conversations::Conversations;
use crate::find;
use crate::lock::lock;
use crate::reply::{self, EXECUTION_VIEW, Notification, Reply};
use crate::request::{Load, Open, Request};
use crate::roots::Roots;
use crate::runtimes::{self, OpenMode, Runtimes};
use crate::subscriptions::{ActivityWatch, Follow, Index, Subscriptions};

/// The state that is kept for one client.
pub struct Service<'a> {
    conversations: Conversations<'a>,
    runtimes: Runtimes<'a>,
    /// A thread that holds this lock and another must take this one first.
    subscriptions: Mutex<Subscriptions>,
    notifier: Notifier,
}

/// The lock on the subscriptions, which a request takes when it needs it and keeps until it has been
/// answered.
struct SubscriptionsLock<'a> {
    mutex: &'a Mutex<Subscriptions>,
    guard: Option<MutexGuard<'a, Subscriptions>>,
}

impl SubscriptionsLock<'_> {
    fn lock(&mut self) -> &mut Subscriptions {
        self.guard.get_or_insert_with(|| lock(self.mutex))
    }
}

impl<'a> Service<'a> {
    /// `interval` is how often runtime state and activity are sampled.
    pub fn new(roots: &'a Roots, interval: Duration) -> Result<Self> {
        Ok(Self {
            conversations: Conversations::new(roots),
            runtimes: Runtimes::new(roots),
            subscriptions: Mutex::new(Subscriptions::new(interval)),
            notifier: Notifier::new()?,
        })
    }

    /// Finds the latest conversation of a bead or of one of grid's sessions, or else the conversation
    /// whose own id is, or starts with, `id`.
    pub fn find(&self, id: &str) -> Result<Locator> {
        find::find(&self.conversations, id)
    }

    /// Carries out a request, and passes the reply to `answer`.
    ///
    /// If the request makes, changes or ends a subscription, no notification is given while `answer`
    /// runs. So a caller that forwards both replies and notifications keeps them in order.
    pub fn execute<T>(&self, request: Request, answer: impl FnOnce(Result<Reply>) -> T) -> T {
        let mut subscriptions = SubscriptionsLock { mutex: &self.subscriptions, guard: None };
        let answered = answer(self.reply(request, &mut subscriptions));
        if subscriptions.guard.is_some() {
            self.wake();
        }
        answered
    }

    /// Passes the notifications that are due at `now` to `emit`. Returns how long the caller may wait.
    ///
    /// Nothing is queued. What happens while `emit` is slow is found by the next call.
    pub fn poll(
        &self,
        now: Instant,
        mut emit: impl FnMut(Notification) -> Result<()>,
    ) -> Result<Duration> {
        let mut subscriptions = lock(&self.subscriptions);
        subscriptions.poll(&self.conversations, &self.runtimes, &self.notifier, now, &mut emit)
    }

    /// Blocks until there may be notifications, or until the timeout.
    pub fn wait(&self, timeout: Duration) {
        self.notifier.wait(timeout);
    }

    /// Makes [`wait`](Self::wait) return.
    pub(crate) fn wake(&self) {
        self.notifier.wake();
    }

    /// Stops the agents that this service has started, and starts no more.
    pub(crate) fn shut_down(&self) -> Result<()> {
        self.runtimes.shut_down()
    }

    fn reply(&self, request: Request, subscriptions: &mut SubscriptionsLock) -> Result<Reply> {
        let Self { conversations, runtimes, .. } = self;
        match request {
            Request::Capabilities { client_capabilities } => {
                Ok(self.capabilities(client_capabilities))
            }
            Request::Discover(query) => conversations.discover(&query),
            Request::Load(load) => conversations.load(&load),
            Request::Reduce(reduce) => conversations.reduce(&reduce),

            Request::Follow(load) => self.follow(&load, subscriptions),
            Request::WatchActivity { locators, homes } => {
                self.watch_activity(&locators, homes, subscriptions)
            }
            Request::WatchIndex(query) => self.watch_index(query, subscriptions),
            Request::ResizeIndex(resize) => {
                subscriptions.lock().resize_index(conversations, resize)
            }
            Request::Unfollow { subscription } => {
                Ok(Reply::Removed { removed: subscriptions.lock().remove_follow(&subscription) })
            }
            Request::UnwatchActivity { subscription } => {
                Ok(Reply::Removed { removed: subscriptions.lock().remove_activity(&subscription) })
            }
            Request::UnwatchIndex { subscription } => {
                Ok(Reply::Removed { removed: subscriptions.lock().remove_index(&subscription) })
            }

            Request::RuntimeCapabilities(open) => runtimes::capabilities(&open).map(Reply::Plain),
            Request::Start(open) => self.open(OpenMode::Start, &open, subscriptions),
            Request::Resume(open) => self.open(OpenMode::Resume, &open, subscriptions),
            Request::Join(open) => self.open(OpenMode::Join, &open, subscriptions),
            Request::SendInput { connection, text, image_urls } => {
                let images = image_urls.unwrap_or_default();
                runtimes.send_input(&connection, text, &images).map(Reply::Plain)
            }
            Request::Steer { connection, text } => {
                runtimes.steer(&connection, text).map(Reply::Plain)
            }
            Request::Interrupt { connection } => runtimes.interrupt(&connection).map(Reply::Plain),
            Request::Respond { connection, request_id, response } => {
                runtimes.respond(&connection, &request_id, &response).map(Reply::Plain)
            }
            Request::Close { connection, runtime_id } => {
                self.close(connection, runtime_id, subscriptions)
            }
            Request::Approvals { harness, session } => {
                runtimes.list_approvals(harness, session.as_deref()).map(Reply::Plain)
            }
            Request::Resolve { id, decision, option_id } => {
                runtimes.resolve_approval(&id, decision, option_id).map(Reply::Plain)
            }
        }
    }

    fn capabilities(&self, client_capabilities: Option<Vec<String>>) -> Reply {
        if let Some(names) = client_capabilities {
            let is_wanted = names.iter().any(|name| name == EXECUTION_VIEW);
            self.conversations.set_shows_execution_view(is_wanted);
        }
        Reply::Plain(reply::capabilities(self.conversations.shows_execution_view()))
    }

    fn follow(&self, load: &Load, subscriptions: &mut SubscriptionsLock) -> Result<Reply> {
        let (follow, initial) = Follow::start(&self.conversations, load)?;
        let subscription = subscriptions.lock().add_follow(follow)?;
        Ok(Reply::Following { subscription, initial })
    }

    fn watch_activity(
        &self,
        locators: &[Locator],
        homes: Option<Homes>,
        subscriptions: &mut SubscriptionsLock,
    ) -> Result<Reply> {
        let (watch, initial) = ActivityWatch::start(&self.conversations, locators, homes)?;
        let subscription = subscriptions.lock().add_activity(watch)?;
        Ok(Reply::Activities { subscription, initial })
    }

    fn watch_index(&self, query: Query, subscriptions: &mut SubscriptionsLock) -> Result<Reply> {
        let (index, initial) = Index::start(&self.conversations, query)?;
        let revision = index.revision();
        let subscription = subscriptions.lock().add_index(index)?;
        Ok(Reply::Index { subscription, revision, initial, receipt: None })
    }

    fn open(
        &self,
        mode: OpenMode,
        open: &Open,
        subscriptions: &mut SubscriptionsLock,
    ) -> Result<Reply> {
        let (feed, description) = self.runtimes.open(&self.conversations, mode, open)?;
        subscriptions.lock().add_feed(feed);
        Ok(Reply::Plain(description))
    }

    fn close(
        &self,
        connection: Option<String>,
        runtime_id: Option<String>,
        subscriptions: &mut SubscriptionsLock,
    ) -> Result<Reply> {
        let name = self.runtimes.connection_name(connection, runtime_id)?;
        let owns_agent = self.runtimes.owns_agent(&name)?;
        self.runtimes.disconnect(&name)?;
        // The feed of an agent that has been stopped stays, to send its last events, and ends itself.
        if !owns_agent {
            subscriptions.lock().remove_feed(&name);
        }
        Ok(Reply::Plain(json!({ "closed": true })))
    }
}

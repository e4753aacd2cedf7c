//! Carrying out requests. Any number of threads may do so, while one polls for events.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::os::Notifier;
use grid_transcripts::{
    Catalog, Descriptor, Follower, Harness, Homes, Locator, Page, Query, Session, View,
};
use serde_json::json;

use crate::activity::Sample;
use crate::owners::{Owners, Reach};
use crate::reply::{self, EXECUTION_VIEW, Key};
use crate::request::Fidelity;
use crate::runtimes::{self, Connections, How};
use crate::watch::{self, Activities, Follow, Index, Subscriptions};
use crate::{Event, Found, Load, Reduce, Reply, Request, lock};

const KEEP_LAST: usize = 6;

/// All that the service reads and writes.
pub struct Roots {
    /// Where the agents keep their transcripts, unless a request says otherwise.
    pub homes: Homes,
    /// Its own folder.
    pub store: Option<PathBuf>,
    pub station: Option<Station>,
    /// Where runtimes keep their files when that station is not in use, or there is none.
    pub apart: Option<Station>,
}

impl Roots {
    pub(crate) fn stations(&self) -> impl Iterator<Item = &Station> {
        self.station.iter().chain(&self.apart)
    }
}

pub(crate) fn no_store() -> Problem {
    Code::BadUsage
        .error("there is no folder to write in")
        .hint("set HOME or XDG_STATE_HOME, or give --store")
}

pub struct Service<'a> {
    pub(crate) roots: &'a Roots,
    /// How often runtime state and activity are sampled.
    pub(crate) interval: Duration,
    pub(crate) notifier: Notifier,
    pub(crate) connections: Mutex<Connections<'a>>,
    /// Whoever takes this and another lock takes this first.
    subscriptions: Mutex<Subscriptions>,
    owners: Mutex<Owners<'a>>,
    /// The last that was used, so that the next page reads only what has changed.
    catalog: Mutex<Option<Catalog>>,
    shows_views: AtomicBool,
}

type Held<'a> = Option<MutexGuard<'a, Subscriptions>>;

impl<'a> Service<'a> {
    pub fn new(roots: &'a Roots, interval: Duration) -> Result<Self> {
        Ok(Self {
            roots,
            interval,
            notifier: Notifier::new()?,
            connections: Mutex::default(),
            subscriptions: Mutex::default(),
            owners: Mutex::new(Owners::of(roots.stations())),
            catalog: Mutex::default(),
            shows_views: AtomicBool::new(false),
        })
    }

    /// Carries out a request. No event of a subscription that it makes, changes or ends is given
    /// while `answer` runs, so a caller who passes both on keeps them in order.
    pub fn execute<T>(&self, request: Request, answer: impl FnOnce(Result<Reply>) -> T) -> T {
        let mut held = None;
        let answered = answer(self.reply(request, &mut held));
        held.inspect(|_| self.notifier.wake());
        answered
    }

    /// Gives the events that there are at `now`, and says how long there is no need to ask again.
    /// Nothing is queued: what has happened while `emit` was slow is found by the next call.
    pub fn poll(
        &self,
        now: Instant,
        mut emit: impl FnMut(Event) -> Result<()>,
    ) -> Result<Duration> {
        lock(&self.subscriptions).poll(self, now, &mut emit)
    }

    /// Returns when there may be events, or else after that time.
    pub fn wait(&self, at_most: Duration) {
        self.notifier.wait(at_most);
    }

    fn reply<'s>(&'s self, request: Request, held: &mut Held<'s>) -> Result<Reply> {
        let all = || lock(&self.subscriptions);
        let removed = |removed| Reply::Removed { removed };
        let mut open = |how, open| {
            let (feed, opened) = self.open(how, &open)?;
            held.insert(all()).feed(feed);
            anyhow::Ok(Reply::Plain(opened))
        };
        Ok(match request {
            Request::Capabilities { client_capabilities: asked } => {
                let wants = asked.map(|asked| asked.iter().any(|name| name == EXECUTION_VIEW));
                wants.inspect(|wants| self.shows_views.store(*wants, Ordering::Relaxed));
                Reply::Plain(reply::capabilities(self.shows_views.load(Ordering::Relaxed)))
            }
            Request::Discover(query) => self.discover(&query)?,
            Request::Load(load) => self.load(load)?,
            Request::Reduce(reduce) => self.reduce(&reduce)?,
            Request::Follow(load) => {
                let (follower, initial) = Follower::start(&load.locator, load.view()?)?;
                let (follow, initial) = Follow::new(self, follower, initial);
                Reply::Following { subscription: held.insert(all()).follow(follow)?, initial }
            }
            Request::WatchActivity { locators, homes } => {
                watch::check_rows("locators", locators.len())?;
                let homes = homes.unwrap_or_default().or(&self.roots.homes);
                let mut sample = self.sample(Reach::All, locators.iter().map(Key::of));
                let initial: Vec<_> =
                    locators.iter().map(|one| sample.activity(Key::of(one), &homes)).collect();
                let activities = Activities { homes, told: initial.clone() };
                Reply::Activities {
                    subscription: held.insert(all()).activities(activities)?,
                    initial,
                }
            }
            Request::WatchIndex(query) => {
                let (index, initial) = Index::new(self, query)?;
                let subscription = held.insert(all()).index(index)?;
                Reply::Index { subscription, revision: 1, initial, receipt: None }
            }
            Request::ResizeIndex(resize) => held.insert(all()).resize(self, resize)?,
            Request::Unfollow { subscription } => {
                removed(held.insert(all()).unfollow(&subscription))
            }
            Request::UnwatchActivity { subscription } => {
                removed(held.insert(all()).end_activities(&subscription))
            }
            Request::UnwatchIndex { subscription } => {
                removed(held.insert(all()).end_index(&subscription))
            }
            Request::RuntimeCapabilities(open) => Reply::Plain(runtimes::capabilities(&open)?),
            Request::Start(given) => open(How::Start, given)?,
            Request::Resume(given) => open(How::Resume, given)?,
            Request::Join(given) => open(How::Join, given)?,
            Request::SendInput { connection, text, image_urls } => {
                Reply::Plain(self.send_input(&connection, text, &image_urls.unwrap_or_default())?)
            }
            Request::Steer { connection, text } => Reply::Plain(self.steer(&connection, text)?),
            Request::Interrupt { connection } => Reply::Plain(self.interrupt(&connection)?),
            Request::Respond { connection, request_id, response } => {
                Reply::Plain(self.respond(&connection, &request_id, &response)?)
            }
            Request::Close { connection, runtime_id } => {
                let (name, is_own) = self.closing(connection, runtime_id)?;
                self.disconnect(&name)?;
                // An agent that has been stopped still has its last events.
                if !is_own {
                    held.insert(all()).end_feed(&name);
                }
                Reply::Plain(json!({ "closed": true }))
            }
            Request::Approvals { harness, session } => {
                Reply::Plain(self.approvals(harness, session.as_deref())?)
            }
            Request::Resolve { id, decision, option_id } => {
                Reply::Plain(self.resolve(&id, [decision, option_id])?)
            }
        })
    }

    /// A page of what is there now, and how much could not be read.
    pub(crate) fn page(&self, query: &Query) -> Result<(Page, usize)> {
        let fresh = query.catalog(&self.roots.homes);
        let mut catalog =
            lock(&self.catalog).take().filter(|known| known.is_like(&fresh)).unwrap_or(fresh);
        catalog.scan(|_| ());
        let (page, unreadable) = (query.page(&catalog), catalog.unreadable());
        *lock(&self.catalog) = Some(catalog);
        Ok((page?, unreadable))
    }

    fn discover(&self, query: &Query) -> Result<Reply> {
        let (Page { mut sessions, next_cursor, receipt }, unreadable) = self.page(query)?;
        self.name_beads(&mut sessions);
        let homes = query.homes.clone().unwrap_or_default().or(&self.roots.homes);
        let mut sample = self.sample(Reach::Open, sessions.iter().map(|one| Key::of(&one.locator)));
        let found = |descriptor: Descriptor| Found {
            activity: sample.activity(Key::of(&descriptor.locator), &homes),
            descriptor,
        };
        let (sessions, receipt) =
            (sessions.into_iter().map(found).collect(), query.search_previews.then_some(receipt));
        Ok(Reply::Discovered { sessions, next_cursor, receipt, unreadable })
    }

    fn load(&self, load: Load) -> Result<Reply> {
        let harness = load.locator.harness;
        if let Some(options) = load.options {
            let mut windowed = Box::new(grid_transcripts::load_window(&load.locator, options)?);
            self.name_bead(harness, &mut windowed.session);
            return Ok(Reply::Windowed(windowed));
        }
        let mut session = Box::new(grid_transcripts::load(&load.locator, load.view()?)?);
        self.name_bead(harness, &mut session);
        Ok(Reply::Loaded { session })
    }

    fn reduce(&self, Reduce { locator, target_harness, keep_last }: &Reduce) -> Result<Reply> {
        let (keep_last, dir) = (
            keep_last.unwrap_or(KEEP_LAST),
            self.roots.store.as_ref().ok_or_else(no_store)?.join("reductions"),
        );
        let mut reduced =
            Box::new(grid_transcripts::reduce(locator, *target_harness, keep_last, &dir)?);
        self.name_bead(locator.harness, &mut reduced.session);
        Ok(Reply::Reduced(reduced))
    }

    fn owners(&self, reach: Reach) -> MutexGuard<'_, Owners<'a>> {
        let mut owners = lock(&self.owners);
        owners.learn(reach);
        owners
    }

    pub(crate) fn sample(&self, reach: Reach, keys: impl Iterator<Item = Key>) -> Sample {
        Sample::take(&mut self.owners(reach), keys, self.shows_views.load(Ordering::Relaxed))
    }

    pub(crate) fn name_bead(&self, harness: Harness, session: &mut Session) {
        session.bead = self.owners(Reach::All).bead(harness, &session.session_id);
    }

    /// A subagent has its parent's.
    pub(crate) fn name_beads(&self, sessions: &mut [Descriptor]) {
        let owners = self.owners(Reach::All);
        for Descriptor {
            locator: Locator { harness, session_id, .. },
            parent_session_id,
            bead,
            ..
        } in sessions
        {
            *bead = owners.bead(*harness, parent_session_id.as_ref().unwrap_or(session_id));
        }
    }
}

impl Load {
    fn view(&self) -> Result<View> {
        if self.fidelity != Fidelity::Semantic {
            bail!(
                Code::Unsupported
                    .error("only the fidelity semantic is given")
                    .hint("the locator names the file itself")
            );
        }
        Ok(self.view.unwrap_or(View::WHOLE))
    }
}

//! The subscriptions, and finding out what has changed for each.

mod feed;
mod follow;
mod index;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_transcripts::Homes;

pub(crate) use self::feed::Feed;
use self::feed::Left;
pub(crate) use self::follow::Follow;
pub(crate) use self::index::Index;
use crate::owners::Reach;
use crate::request::Resize;
use crate::{Activity, Event, Reply, Service};

/// Each follower keeps a file open, and many systems allow a process 1,024.
const MOST_SUBSCRIPTIONS: usize = 512;
const MOST_ROWS: usize = 2048;

type Emit<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

pub(crate) struct Activities {
    pub(crate) homes: Homes,
    pub(crate) told: Vec<Activity>,
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    made: u64,
    follows: BTreeMap<String, Follow>,
    activities: BTreeMap<String, Activities>,
    indexes: BTreeMap<String, Index>,
    feeds: Vec<Feed>,
    /// Absent when a sample is due at once.
    next_sample: Option<Instant>,
    /// Whether folders may be watched for a subscription that has ended.
    is_untidy: bool,
}

pub(crate) fn check_rows(name: &str, count: usize) -> Result<()> {
    if !(1..=MOST_ROWS).contains(&count) {
        bail!(Code::BadUsage.error(format!("{name}: {count} is not from 1 to {MOST_ROWS}")));
    }
    Ok(())
}

impl Subscriptions {
    fn name(&mut self, prefix: &str) -> Result<String> {
        if self.follows.len() + self.activities.len() + self.indexes.len() >= MOST_SUBSCRIPTIONS {
            bail!(
                Code::Busy
                    .error(format!("there are {MOST_SUBSCRIPTIONS} subscriptions already"))
                    .hint("end one first")
            );
        }
        self.made += 1;
        Ok(format!("{prefix}sub-{}", self.made))
    }

    pub(crate) fn follow(&mut self, follow: Follow) -> Result<String> {
        self.next_sample = None;
        self.name("").inspect(|name| drop(self.follows.insert(name.clone(), follow)))
    }

    pub(crate) fn activities(&mut self, activities: Activities) -> Result<String> {
        self.name("activity-")
            .inspect(|name| drop(self.activities.insert(name.clone(), activities)))
    }

    pub(crate) fn index(&mut self, index: Index) -> Result<String> {
        self.name("index-").inspect(|name| drop(self.indexes.insert(name.clone(), index)))
    }

    pub(crate) fn feed(&mut self, feed: Feed) {
        self.next_sample = None;
        self.feeds.push(feed);
    }

    pub(crate) fn end_feed(&mut self, name: &str) {
        self.is_untidy = true;
        self.feeds.retain(|feed| feed.name != name);
    }

    pub(crate) fn unfollow(&mut self, name: &str) -> bool {
        self.is_untidy = true;
        self.follows.remove(name).is_some()
    }

    pub(crate) fn end_activities(&mut self, name: &str) -> bool {
        self.activities.remove(name).is_some()
    }

    pub(crate) fn end_index(&mut self, name: &str) -> bool {
        self.is_untidy = true;
        self.indexes.remove(name).is_some()
    }

    pub(crate) fn resize(
        &mut self,
        service: &Service,
        Resize { subscription, limit }: Resize,
    ) -> Result<Reply> {
        let unknown = || Code::BadUsage.error("there is no such index subscription");
        self.indexes.get_mut(&subscription).ok_or_else(unknown)?.resize(
            service,
            subscription,
            limit,
        )
    }

    pub(crate) fn poll(&mut self, service: &Service, now: Instant, emit: Emit) -> Result<Duration> {
        if std::mem::take(&mut self.is_untidy) {
            service.notifier.retain(|dir| {
                self.follows.values().any(|follow| follow.watches(dir))
                    || self.indexes.values().any(|index| index.watches(dir))
                    || self.feeds.iter().any(|feed| feed.watches(dir))
            });
        }
        let notice = service.notifier.take();
        let is_sampled = !self.follows.is_empty() || !self.activities.is_empty();
        let has_ticks = is_sampled || !self.feeds.is_empty();
        let is_tick = has_ticks && self.next_sample.is_none_or(|due| due <= now);
        let mut rest = Duration::MAX;
        for (name, follow) in &mut self.follows {
            if follow.poll(service, name, &notice, is_tick, emit)? {
                rest = Duration::ZERO;
            }
        }
        let mut ended = Vec::new();
        for feed in &mut self.feeds {
            match feed.poll(service, &notice, is_tick, emit)? {
                Left::More => rest = Duration::ZERO,
                Left::Later => {}
                Left::Nothing => ended.push(feed.name.clone()),
            }
        }
        ended.iter().for_each(|name| self.end_feed(name));
        for (name, index) in &mut self.indexes {
            rest = rest.min(index.poll(service, name, &notice, now, emit)?);
        }
        if is_tick {
            self.next_sample = Some(now + service.interval);
            is_sampled.then(|| self.sample(service, emit)).transpose()?;
        }
        let next_sample = self.next_sample.filter(|_| has_ticks);
        Ok(next_sample.map_or(rest, |due| rest.min(due.saturating_duration_since(now))))
    }

    fn sample(&mut self, service: &Service, emit: Emit) -> Result<()> {
        let rows = self.activities.values().flat_map(|watched| &watched.told).map(Activity::key);
        let keys = self.follows.values().map(Follow::key).chain(rows).cloned();
        let mut sample = service.sample(Reach::Open, keys);
        for (name, follow) in &mut self.follows {
            follow.tell_state(name, &sample, emit)?;
        }
        for (name, Activities { homes, told }) in &mut self.activities {
            let changed = |known: &mut Activity| {
                known.update(sample.activity(known.key().clone(), homes)).then(|| known.clone())
            };
            let activities: Vec<_> = told.iter_mut().filter_map(changed).collect();
            if !activities.is_empty() {
                emit(Event::Activity { subscription: name.clone(), activities })?;
            }
        }
        Ok(())
    }
}

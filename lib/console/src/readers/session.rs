//! Following the one session that is open: its transcript, its diff and its records.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_git::Repo;
use grid_model::{Bead, Problem};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_status::LogFormatter;
use grid_sys::os::Notifier;
use grid_trajectory::{Filter, Trajectory};
use ratatui::style::Style;

use super::conversation::Conversation;
use super::pieces;
use super::protocol::{SessionQuery, SessionUpdate, Tab, TabBlocks, Update};
use crate::widgets::piece::{Block, Piece};

/// An open session is read this often even if no notification comes.
const FALLBACK_INTERVAL: Duration = Duration::from_millis(500);
/// With no session open, only a query has to wake the thread.
const IDLE_INTERVAL: Duration = Duration::from_secs(3600);
/// The least time between two diffs. The diff is polled, since nothing tells of a changed file.
const DIFF_INTERVAL: Duration = Duration::from_secs(2);
/// The time between two diffs is also at least this many times what a diff takes.
const DIFF_COST_FACTOR: u32 = 20;
const MAX_RECORDS: usize = 2000;

/// Whoever sends a query wakes `notifier`. Returns once nobody can send one any more.
pub(super) fn run(
    station: &Station,
    queries: &Receiver<Option<SessionQuery>>,
    notifier: &Notifier,
    report: &dyn Fn(Update) -> bool,
) {
    let mut reader: Option<SessionReader> = None;
    loop {
        match queries.try_recv() {
            Ok(first) => match (queries.try_iter().last().unwrap_or(first), &mut reader) {
                (Some(query), Some(reader)) if query.generation == reader.query.generation => {
                    reader.set_query(query);
                }
                (query, _) => {
                    notifier.retain(|_| false);
                    reader =
                        query.map(|query| SessionReader::new(station, notifier, report, query));
                }
            },
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return,
        }
        if let Some(reader) = &mut reader {
            reader.read();
        }
        notifier.wait(if reader.is_some() { FALLBACK_INTERVAL } else { IDLE_INTERVAL });
        notifier.take();
    }
}

/// Reads for one generation of a query.
struct SessionReader<'a> {
    station: &'a Station,
    notifier: &'a Notifier,
    reporter: Reporter<'a>,
    query: SessionQuery,
    attempt: Option<Attempt>,
    conversation: Conversation,
    last_diff: Option<Diff>,
    /// The trajectory's cursor when its records were last read.
    records_cursor: Option<i64>,
    last_caught_up: Option<SessionUpdate>,
}

struct Reporter<'a> {
    generation: u64,
    report: &'a dyn Fn(Update) -> bool,
}

impl Reporter<'_> {
    fn send(&self, update: SessionUpdate) {
        (self.report)(Update::Session { generation: self.generation, update });
    }
}

struct Diff {
    blocks: Vec<Block>,
    expires_at: Instant,
}

impl<'a> SessionReader<'a> {
    fn new(
        station: &'a Station,
        notifier: &'a Notifier,
        report: &'a dyn Fn(Update) -> bool,
        query: SessionQuery,
    ) -> Self {
        Self {
            station,
            notifier,
            reporter: Reporter { generation: query.generation, report },
            query,
            attempt: None,
            conversation: Conversation::default(),
            last_diff: None,
            records_cursor: None,
            last_caught_up: None,
        }
    }

    fn set_query(&mut self, query: SessionQuery) {
        if query.message_limit != self.query.message_limit {
            self.conversation = Conversation::default();
        }
        if query.tab != self.query.tab {
            self.last_diff = None;
        }
        self.query = query;
    }

    fn read(&mut self) {
        let error = self.catch_up().err().map(|error| Problem::of(&error).message);
        let caught_up = SessionUpdate::CaughtUp { revision: self.query.revision, error };
        if self.last_caught_up.as_ref() != Some(&caught_up) {
            self.last_caught_up = Some(caught_up.clone());
            self.reporter.send(caught_up);
        }
        // A diff can be slow, so the keys that wait for `CaughtUp` do not wait for it.
        if self.query.tab == Tab::Diff {
            self.read_diff();
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        if self.attempt.as_ref().map(Attempt::id) != self.query.attempt {
            self.attempt = Attempt::latest(self.station, &self.query.session)?;
            self.conversation = Conversation::default();
        }
        if let Some(attempt) = &self.attempt {
            let limit = self.query.message_limit;
            let report = |update| self.reporter.send(update);
            self.conversation.read(self.station, attempt, limit, self.notifier, &report)?;
        }
        if self.query.tab == Tab::History {
            self.read_records()?;
        }
        Ok(())
    }

    fn read_diff(&mut self) {
        let Some(attempt) = &self.attempt else { return };
        let began = Instant::now();
        if self.last_diff.as_ref().is_some_and(|diff| began < diff.expires_at) {
            return;
        }
        let note = |text: &str| vec![vec![Piece::Plain(text.into(), Style::new().dim())]];
        let blocks = match diff_against_base(self.station, attempt) {
            Ok(diff) if diff.is_empty() => note("It has no change against its base."),
            Ok(diff) => pieces::of_diff(&diff),
            Err(error) => note(&Problem::of(&error).message),
        };
        if self.last_diff.as_ref().is_none_or(|diff| diff.blocks != blocks) {
            self.reporter.send(SessionUpdate::Blocks(TabBlocks::all(Tab::Diff, blocks.clone())));
        }
        let expires_at = began + DIFF_INTERVAL.max(began.elapsed() * DIFF_COST_FACTOR);
        self.last_diff = Some(Diff { blocks, expires_at });
    }

    fn read_records(&mut self) -> Result<()> {
        let trajectory = Trajectory::of(self.station);
        let cursor = Some(trajectory.cursor()?);
        if cursor == self.records_cursor {
            return Ok(());
        }
        self.records_cursor = cursor;

        let mut filter = Filter::default();
        match &self.attempt {
            Some(attempt) => filter.bead = Some(attempt.bead().to_string()),
            None => filter.session = Some(self.query.session.to_string()),
        }
        let mut formatter = LogFormatter::default();
        let names_bead = false;
        let mut blocks = VecDeque::new();
        trajectory.log(filter, |record| {
            if let Some(lines) = formatter.format(&record, names_bead) {
                blocks.push_back(vec![Piece::Plain(lines.trim_end().into(), Style::new())]);
            }
            if blocks.len() > MAX_RECORDS {
                blocks.pop_front();
            }
            Ok(())
        })?;
        self.reporter.send(SessionUpdate::Blocks(TabBlocks::all(Tab::History, blocks.into())));
        Ok(())
    }
}

fn diff_against_base(station: &Station, attempt: &Attempt) -> Result<String> {
    let place = station.place(&Bead::named(attempt.bead().as_str()))?;
    Repo::open(station, &place.substation)?.diff(&place)
}

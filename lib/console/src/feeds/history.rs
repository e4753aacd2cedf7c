//! Following the one session that is open: its transcript, its diff and its records.

use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_control::Teller;
use grid_git::Repo;
use grid_model::{Bead, Problem, text};
use grid_runtime::{Attempt, Tail};
use grid_station::Station;
use grid_sys::os::Notifier;
use grid_trajectory::{Filter, Trajectory};
use grid_transcripts::{Change, Follower, Harness, Locator, View};
use ratatui::style::Style;

use super::{Reading, Tab, Update, pieces};
use crate::widgets::pager::Piece;

const SAFETY_NET: Duration = Duration::from_millis(500);
/// The least time between two diffs. A tool changes files without a word.
const DIFF_PAUSE: Duration = Duration::from_secs(2);
const MESSAGE_CHARS: usize = 16_000;
/// So much of a command's output stands for one message.
const BYTES_FOR_MESSAGE: usize = 256;
const RECORDS: usize = 2000;

enum Source {
    Transcript(Box<Follower>),
    /// A command's output, or an agent's until it has a transcript.
    Output(Tail, String),
}

struct Reader<'a, Tell> {
    station: &'a Station,
    wish: Reading,
    attempt: Option<Attempt>,
    source: Option<Source>,
    /// When the diff is to be made again, and the latest.
    diffed: Option<(Instant, Vec<Vec<Piece>>)>,
    /// The trajectory's cursor when its records were last read.
    cursor: Option<i64>,
    tell: &'a Tell,
}

impl<Tell: Fn(Update) -> bool> Reader<'_, Tell> {
    fn give(&self, tab: Tab, from: usize, blocks: Vec<Vec<Piece>>, has_older: bool) {
        (self.tell)(Update::Blocks(self.wish.stream, tab, from, blocks, has_older));
    }

    fn converse(&mut self, notifier: &Notifier) -> Result<()> {
        let Some(attempt) = &self.attempt else { return Ok(()) };
        let (depth, mut first) = (self.wish.depth, None);
        if !matches!(self.source, Some(Source::Transcript(_)))
            && let Some((harness, path)) =
                Harness::of(attempt.agent()).zip(attempt.transcript(self.station)?)
        {
            notifier.watch(path.parent().unwrap_or(&path));
            let view = View {
                tail_messages: Some(depth),
                display_history: true,
                max_message_chars: Some(MESSAGE_CHARS),
                include_subagents: false,
            };
            let (follower, snapshot) = Follower::start(
                &Locator::new(harness, attempt.conversation().unwrap_or_default(), path),
                view,
            )?;
            (self.source, first) = (Some(Source::Transcript(follower.into())), Some(snapshot));
            // Its blocks have numbers of their own.
            self.give(Tab::Transcript, usize::MAX, Vec::new(), false);
        }
        let (stream, most) = (self.wish.stream, depth * BYTES_FOR_MESSAGE);
        let give = |from, blocks, has_older| {
            (self.tell)(Update::Blocks(stream, Tab::Transcript, from, blocks, has_older))
        };
        let source = self.source.get_or_insert_with(|| {
            notifier.watch(attempt.dir());
            Source::Output(Tail::default(), String::new())
        });
        match source {
            Source::Transcript(follower) => {
                while let Some(change) =
                    first.take().or_else(|| follower.is_behind().then(|| follower.poll()).flatten())
                {
                    let (messages, total) = match change {
                        Change::SessionSnapshot { session, .. } => {
                            (session.messages, session.total_message_count)
                        }
                        Change::MessagesAppended { messages, total_message_count, .. } => {
                            (messages, total_message_count)
                        }
                        Change::WatchError { message, .. } => {
                            self.source = None;
                            anyhow::bail!(message)
                        }
                    };
                    give(
                        total - messages.len(),
                        messages.iter().map(pieces::of_message).collect(),
                        false,
                    );
                }
                Ok(())
            }
            Source::Output(tail, kept) => {
                let before = kept.len();
                let has_skipped =
                    tail.read_latest(attempt, most as u64, |line| *kept += &(line + "\n"))?;
                let (is_new, is_cut) = (kept.len() > before, kept.len() > most);
                if is_cut {
                    let end = text::tail(kept, most);
                    *kept = end.split_once('\n').map_or(end, |(_, whole)| whole).into();
                }
                if is_new {
                    give(0, vec![vec![Piece::Markdown(kept.clone())]], is_cut || has_skipped);
                }
                Ok(())
            }
        }
    }

    fn diff(&mut self) {
        let Some(attempt) = &self.attempt else { return };
        let began = Instant::now();
        if self.diffed.as_ref().is_some_and(|(due, _)| began < *due) {
            return;
        }
        let diff = self
            .station
            .place(&Bead::named(attempt.bead().as_str()))
            .and_then(|place| Repo::open(self.station, &place.substation)?.diff(&place));
        let note = |words: &str| vec![vec![Piece::Plain(words.into(), Style::new().dim())]];
        let blocks = match diff {
            Ok(diff) if diff.is_empty() => note("It has no change against its base."),
            Ok(diff) => pieces::of_diff(&diff),
            Err(error) => note(&Problem::of(&error).message),
        };
        if self.diffed.as_ref().is_none_or(|(_, known)| *known != blocks) {
            self.give(Tab::Diff, 0, blocks.clone(), false);
        }
        self.diffed = Some((began + DIFF_PAUSE.max(began.elapsed() * 20), blocks));
    }

    fn records(&mut self) -> Result<()> {
        let (trajectory, mut teller) = (Trajectory::of(self.station), Teller::default());
        let cursor = trajectory.cursor()?;
        if self.cursor.replace(cursor) == Some(cursor) {
            return Ok(());
        }
        let (bead, mut blocks) = (
            self.attempt.as_ref().map(|attempt| attempt.bead().to_string()),
            std::collections::VecDeque::new(),
        );
        let filter = Filter {
            session: bead.is_none().then(|| self.wish.session.to_string()),
            bead,
            ..Filter::default()
        };
        trajectory.log(filter, |record| {
            blocks.extend(
                teller
                    .tell(&record, false)
                    .map(|lines| vec![Piece::Plain(lines.trim_end().into(), Style::new())]),
            );
            blocks.drain(..blocks.len().saturating_sub(RECORDS));
            Ok(())
        })?;
        self.give(Tab::History, 0, blocks.into(), false);
        Ok(())
    }

    fn read(&mut self, notifier: &Notifier) -> Result<()> {
        if self.attempt.as_ref().map(Attempt::id) != self.wish.attempt {
            (self.attempt, self.source) =
                (Attempt::latest(self.station, &self.wish.session)?, None);
        }
        self.converse(notifier)
    }
}

/// Whoever sends a wish rings the notifier. It ends when nobody can wish any more.
pub(crate) fn run(
    station: &Station,
    wishes: &Receiver<Option<Reading>>,
    notifier: &Notifier,
    tell: impl Fn(Update) -> bool,
) {
    let (mut open, mut told) = (None::<Reader<_>>, None);
    loop {
        match (wishes.try_recv().map(|first| wishes.try_iter().last().unwrap_or(first)), &mut open)
        {
            (Err(TryRecvError::Disconnected), _) => return,
            (Err(TryRecvError::Empty), _) => {}
            (Ok(Some(wish)), Some(reader)) if wish.stream == reader.wish.stream => {
                reader.source.take_if(|_| wish.depth != reader.wish.depth);
                reader.diffed.take_if(|_| wish.tab != reader.wish.tab);
                reader.wish = wish;
            }
            (Ok(wish), _) => {
                notifier.retain(|_| false);
                open = wish.map(|wish| Reader {
                    station,
                    wish,
                    attempt: None,
                    source: None,
                    diffed: None,
                    cursor: None,
                    tell: &tell,
                });
            }
        }
        if let Some(reader) = &mut open {
            let read = reader.read(notifier).and_then(|()| {
                if reader.wish.tab == Tab::History { reader.records() } else { Ok(()) }
            });
            let now = (
                reader.wish.stream,
                reader.wish.revision,
                read.err().map(|error| Problem::of(&error).message),
            );
            if told.replace(now.clone()).as_ref() != Some(&now) {
                tell(Update::CaughtUp(now.0, now.1, now.2));
            }
            if reader.wish.tab == Tab::Diff {
                reader.diff();
            }
        }
        notifier.wait(if open.is_some() { SAFETY_NET } else { Duration::from_secs(3600) });
        notifier.take();
    }
}

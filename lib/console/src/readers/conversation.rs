//! Following what an attempt's agent says, for the transcript tab.

use anyhow::{Result, bail};
use grid_model::text;
use grid_runtime::{Attempt, Tail};
use grid_station::Station;
use grid_sys::os::Notifier;
use grid_transcripts::{Change, Follower, Harness, Locator, View};

use super::pieces;
use super::protocol::{SessionUpdate, Tab, TabBlocks};
use crate::widgets::piece::Piece;

const MAX_MESSAGE_CHARS: usize = 16_000;
/// This much plain output counts as one message.
const OUTPUT_BYTES_PER_MESSAGE: usize = 256;

/// Reads the agent's transcript where there is one. Otherwise it reads the attempt's output: that
/// of a command, or of an agent that has no transcript yet.
#[derive(Default)]
pub(super) struct Conversation {
    transcript: Option<Follower>,
    output: Option<Output>,
}

/// The end of an attempt's output.
#[derive(Default)]
struct Output {
    tail: Tail,
    text: String,
}

impl Conversation {
    /// Reports what is new among the last `message_limit` messages, and has `notifier` watch for more.
    pub(super) fn read(
        &mut self,
        station: &Station,
        attempt: &Attempt,
        message_limit: usize,
        notifier: &Notifier,
        report: &dyn Fn(SessionUpdate),
    ) -> Result<()> {
        if self.transcript.is_none()
            && let Some(path) = attempt.transcript(station)?
            && let Some(harness) = Harness::of(attempt.agent())
        {
            notifier.watch(path.parent().unwrap_or(&path));
            let locator = Locator::new(harness, attempt.conversation().unwrap_or_default(), path);
            let (follower, snapshot) = Follower::start(&locator, view(message_limit))?;
            self.transcript = Some(follower);
            self.output = None;
            report(SessionUpdate::TranscriptRestarted);
            self.report_change(snapshot, report)?;
        }
        if self.transcript.is_some() {
            while let Some(change) = self.next_change() {
                self.report_change(change, report)?;
            }
            return Ok(());
        }

        if self.output.is_none() {
            notifier.watch(attempt.dir());
        }
        let output = self.output.get_or_insert_default();
        output.read(attempt, message_limit * OUTPUT_BYTES_PER_MESSAGE, report)
    }

    fn next_change(&mut self) -> Option<Change> {
        let follower = self.transcript.as_mut()?;
        if follower.is_behind() { follower.poll() } else { None }
    }

    fn report_change(&mut self, change: Change, report: &dyn Fn(SessionUpdate)) -> Result<()> {
        let (messages, total) = match change {
            Change::SessionSnapshot { session, .. } => {
                (session.messages, session.total_message_count)
            }
            Change::MessagesAppended { messages, total_message_count, .. } => {
                (messages, total_message_count)
            }
            Change::WatchError { message, .. } => {
                // The next read opens the transcript anew.
                self.transcript = None;
                bail!(message);
            }
        };
        report(SessionUpdate::Blocks(TabBlocks {
            tab: Tab::Transcript,
            from: total - messages.len(),
            blocks: messages.iter().map(pieces::of_message).collect(),
            has_older: false,
        }));
        Ok(())
    }
}

fn view(message_limit: usize) -> View {
    View {
        tail_messages: Some(message_limit),
        display_history: true,
        max_message_chars: Some(MAX_MESSAGE_CHARS),
        include_subagents: false,
    }
}

impl Output {
    /// If the output has grown, reports its last `max_bytes` as one block.
    fn read(
        &mut self,
        attempt: &Attempt,
        max_bytes: usize,
        report: &dyn Fn(SessionUpdate),
    ) -> Result<()> {
        let old_length = self.text.len();
        let has_skipped = self.tail.read_latest(attempt, max_bytes as u64, |line| {
            self.text.push_str(&line);
            self.text.push('\n');
        })?;
        let has_grown = self.text.len() > old_length;
        let is_too_long = self.text.len() > max_bytes;
        if is_too_long {
            let end = text::tail(&self.text, max_bytes);
            let whole_lines = end.split_once('\n').map_or(end, |(_cut_line, rest)| rest);
            self.text = whole_lines.into();
        }
        if has_grown {
            report(SessionUpdate::Blocks(TabBlocks {
                tab: Tab::Transcript,
                from: 0,
                blocks: vec![vec![Piece::Markdown(self.text.clone())]],
                has_older: is_too_long || has_skipped,
            }));
        }
        Ok(())
    }
}

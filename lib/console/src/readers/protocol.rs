//! What the screen asks of the readers, and what they report.

use grid_model::{AttemptId, BeadId};

use crate::card::Board;
use crate::widgets::piece::Block;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct BoardQuery {
    /// Grows with each "check again".
    pub(crate) generation: u64,
    /// Grows with each action that has ended, so that its effect is read at once.
    pub(crate) ended_actions: u64,
    /// The session that is read most often.
    pub(crate) focus: Option<BeadId>,
    pub(crate) with_closed: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct SessionQuery {
    /// Grows whenever a session is opened or checked again. The reader then starts afresh.
    pub(crate) generation: u64,
    /// Grows with each change of the session's card.
    pub(crate) revision: u64,
    pub(crate) session: BeadId,
    pub(crate) attempt: Option<AttemptId>,
    pub(crate) tab: Tab,
    /// How many of the latest messages are wanted.
    pub(crate) message_limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tab {
    Transcript,
    Diff,
    /// The bead's records in the trajectory.
    History,
}

impl Tab {
    pub(crate) fn next(self) -> Self {
        match self {
            Self::Transcript => Self::Diff,
            Self::Diff => Self::History,
            Self::History => Self::Transcript,
        }
    }
}

/// A reader's report, with the generation of the query that it answers.
#[derive(Clone, PartialEq)]
pub(crate) enum Update {
    Board { generation: u64, board: Result<Board, String> },
    Session { generation: u64, update: SessionUpdate },
}

#[derive(Clone, PartialEq)]
pub(crate) enum SessionUpdate {
    Blocks(TabBlocks),
    /// The transcript is read from a new source, whose blocks have numbers of their own.
    TranscriptRestarted,
    /// All that was written before the card of this revision has been reported, or else `error`
    /// says why it cannot be read.
    CaughtUp {
        revision: u64,
        error: Option<String>,
    },
}

/// Blocks that replace a tab's text from the block numbered `from` on.
#[derive(Clone, PartialEq)]
pub(crate) struct TabBlocks {
    pub(crate) tab: Tab,
    pub(crate) from: usize,
    pub(crate) blocks: Vec<Block>,
    /// Whether text before the first block was left out, although `from` is 0.
    pub(crate) has_older: bool,
}

impl TabBlocks {
    /// A tab's whole text.
    pub(crate) fn all(tab: Tab, blocks: Vec<Block>) -> Self {
        Self { tab, from: 0, blocks, has_older: false }
    }
}

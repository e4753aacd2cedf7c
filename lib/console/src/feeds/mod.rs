//! The two threads that read the station. Each is told what is wanted, and reports only changes.

pub(crate) mod evidence;
pub(crate) mod history;
pub(crate) mod pieces;

use grid_model::{AttemptId, BeadId};

use crate::card::Board;
use crate::widgets::pager::Piece;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Looking {
    /// Grows with each "check again". What was seen for an earlier one is dropped.
    pub(crate) stream: u64,
    /// Grows with each act that has ended.
    pub(crate) acts: u64,
    /// The session that is probed most often.
    pub(crate) focus: Option<BeadId>,
    pub(crate) with_closed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Tab {
    #[default]
    Transcript,
    Diff,
    History,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Reading {
    /// Grows whenever a session is opened or checked again.
    pub(crate) stream: u64,
    pub(crate) session: BeadId,
    pub(crate) attempt: Option<AttemptId>,
    pub(crate) tab: Tab,
    /// How many messages are kept.
    pub(crate) depth: usize,
    /// Grows with each change of the session's evidence.
    pub(crate) revision: u64,
}

/// Each has the stream that it belongs to.
pub(crate) enum Update {
    Board(u64, Result<Board, String>),
    /// Blocks that replace all from this number on, and whether there are older ones.
    Blocks(u64, Tab, usize, Vec<Vec<Piece>>, bool),
    /// All that was written before the evidence of this revision has been given, or cannot be read.
    CaughtUp(u64, u64, Option<String>),
}

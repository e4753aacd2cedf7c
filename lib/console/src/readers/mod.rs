//! The two threads that read the station: one for the board, and one for the open session.
//!
//! Each thread is given a query, keeps reading for it, and reports only changes.

mod board;
mod conversation;
pub(crate) mod pieces;
mod protocol;
mod session;

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::Result;
use grid_station::Station;
use grid_sys::os::Notifier;

pub(crate) use protocol::{BoardQuery, SessionQuery, SessionUpdate, Tab, TabBlocks, Update};

/// The loop's end of the two threads.
pub(crate) struct Readers {
    board_queries: Sender<BoardQuery>,
    session_queries: Sender<Option<SessionQuery>>,
    /// The session's reader sleeps on this, and not on its channel.
    session_notifier: Arc<Notifier>,
    last_board_query: BoardQuery,
    last_session_query: Option<SessionQuery>,
}

impl Readers {
    /// `report` takes each update, and returns false once nobody listens.
    pub(crate) fn start(
        station: &Station,
        report: impl Fn(Update) -> bool + Clone + Send + 'static,
    ) -> Result<Self> {
        let session_notifier = Arc::new(Notifier::new()?);

        let (board_queries, queries) = mpsc::channel();
        thread::spawn({
            let station = station.clone();
            let report = report.clone();
            move || board::run(&station, &queries, &report)
        });

        let (session_queries, queries) = mpsc::channel();
        thread::spawn({
            let station = station.clone();
            let notifier = session_notifier.clone();
            move || session::run(&station, &queries, &notifier, &report)
        });

        Ok(Self {
            board_queries,
            session_queries,
            session_notifier,
            last_board_query: BoardQuery::default(),
            last_session_query: None,
        })
    }

    /// Passes on each query that has changed.
    pub(crate) fn ask(&mut self, board: BoardQuery, session: Option<SessionQuery>) {
        if board != self.last_board_query {
            let _ = self.board_queries.send(board.clone());
            self.last_board_query = board;
        }
        if session != self.last_session_query {
            let _ = self.session_queries.send(session.clone());
            self.session_notifier.wake();
            self.last_session_query = session;
        }
    }
}

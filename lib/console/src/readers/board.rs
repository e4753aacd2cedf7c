//! Reading the board again and again: the session in focus often, and all sessions as time allows.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_mailbox::{Operation, OperationState};
use grid_model::report::{Exit, Pr};
use grid_model::settings::AgentKind;
use grid_model::{Problem, text};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_status::{Activity, BacklogWatch, Note, Observer, Overview, Row};

use super::protocol::{BoardQuery, Update};
use crate::card::{Board, Card, PullRequest, SessionStatus, StationNote};

/// How often the session in focus is read. This is polled, since a process that dies touches no file.
const FOCUS_INTERVAL: Duration = Duration::from_millis(150);
/// The least time between two scans of all sessions.
const SCAN_INTERVAL: Duration = Duration::from_millis(600);
/// The time between two scans is also at least this many times what a scan takes.
const SCAN_COST_FACTOR: u32 = 50;
const BACKLOG_SHOWN: usize = 5;
const QUEUED_MESSAGE_BYTES: usize = 400;

/// Returns once nobody asks or listens any more.
pub(super) fn run(
    station: &Station,
    queries: &Receiver<BoardQuery>,
    report: &dyn Fn(Update) -> bool,
) {
    let mut reader = BoardReader {
        observer: Observer::of(station),
        backlog: BacklogWatch::start(station),
        query: BoardQuery::default(),
        scan: None,
    };
    let mut last_update = None;
    loop {
        let board = reader.read().map_err(|error| Problem::of(&error).message);
        let update = Update::Board { generation: reader.query.generation, board };
        if last_update.as_ref() != Some(&update) {
            last_update = Some(update.clone());
            if !report(update) {
                return;
            }
        }
        match queries.recv_timeout(FOCUS_INTERVAL) {
            Ok(query) => reader.set_query(queries.try_iter().last().unwrap_or(query)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

struct BoardReader<'a> {
    observer: Observer<'a>,
    backlog: BacklogWatch,
    query: BoardQuery,
    scan: Option<Scan>,
}

/// The result of reading all sessions.
struct Scan {
    board: Board,
    overview: Overview,
    expires_at: Instant,
}

impl BoardReader<'_> {
    /// Any change but that of the focus calls for a new scan.
    fn set_query(&mut self, query: BoardQuery) {
        self.query.focus.clone_from(&query.focus);
        if self.query != query {
            self.query = query;
            self.scan = None;
        }
    }

    fn read(&mut self) -> Result<Board> {
        let mut scan = match self.scan.take() {
            Some(scan) if Instant::now() < scan.expires_at => scan,
            _ => self.scan_all()?,
        };
        self.read_focus(&mut scan)?;
        let board = scan.board.clone();
        self.scan = Some(scan);
        Ok(board)
    }

    fn scan_all(&mut self) -> Result<Scan> {
        let began = Instant::now();
        let status = self.observer.look(self.query.with_closed)?;
        let overview = status.overview;
        let mut notes = Vec::new();
        for Note { text, next: command } in overview.notices() {
            notes.push(StationNote { text, command });
        }
        for problem in status.problems {
            notes.push(StationNote { text: problem.message, command: None });
        }
        let (mut waiting, count) =
            self.backlog.latest().backlog.map_or((Vec::new(), 0), |it| (it.first, it.count));
        let listed = waiting.len();
        waiting.retain(|item| {
            status.rows.iter().all(|row| row.job.id().ok().as_ref() != Some(&item.id))
        });
        let shown = waiting.iter().take(BACKLOG_SHOWN);
        let board = Board {
            backlog: shown
                .map(|item| format!("{}  {}: {}", item.id, item.title, item.reason))
                .collect(),
            backlog_count: count - (listed - waiting.len()),
            cards: status.rows.into_iter().map(card_of).collect::<Result<_>>()?,
            notes,
            has_dispatcher: overview.dispatcher.is_some(),
            spent_today: overview.spent_today,
        };
        let expires_at = began + SCAN_INTERVAL.max(began.elapsed() * SCAN_COST_FACTOR);
        Ok(Scan { board, overview, expires_at })
    }

    /// Reads the session in focus again. Its card stays on the board even once it is closed.
    fn read_focus(&mut self, scan: &mut Scan) -> Result<()> {
        let Some(session) = &self.query.focus else { return Ok(()) };
        let Some(row) = self.observer.session(session, &scan.overview) else { return Ok(()) };
        let fresh = card_of(row)?;
        match scan.board.cards.iter_mut().find(|card| card.session == fresh.session) {
            Some(card) => *card = fresh,
            None => scan.board.cards.push(fresh),
        }
        Ok(())
    }
}

fn card_of(row: Row) -> Result<Card> {
    let bead = row.job.bead()?;
    let needs_input = row.execution.activity == Activity::NeedsInput;
    let mut card = Card {
        status: Some(SessionStatus { execution: row.execution, standing: row.standing }),
        started_at: row.started_at,
        spend: row.spend,
        pull_request: row.job.get::<Pr>()?.map(PullRequest::of),
        outcome: row.job.get::<Exit>()?.map(|exit| exit.outcome),
        ..Card::blank(bead.text("id"), row.session, bead.text("title"))
    };
    if let Some(below) = row.beneath.last() {
        card.title = format!("(on {below}) {}", card.title);
    }
    let Some(attempt) = row.attempt else { return Ok(card) };
    card.attempt = Some(attempt.id());
    card.mode = attempt.mode();
    card.is_known_agent = attempt.agent() != AgentKind::Command;
    card.parent = attempt.parent().map(|parent| parent.session.clone());
    if card.title.is_empty() {
        card.title = attempt.title().into();
    }
    if card.has_control() && needs_input {
        card.approvals = attempt.approvals().unwrap_or_default();
    }
    if card.message_target().is_some() {
        add_open_operations(&mut card, &attempt);
    }
    Ok(card)
}

/// Notes the queued messages, the turn that is under way, and a request to finish.
fn add_open_operations(card: &mut Card, attempt: &Attempt) {
    for open in attempt.mailbox().all_open().unwrap_or_default() {
        match (open.body, open.state) {
            (Operation::Submit { text }, OperationState::Queued)
            | (Operation::Steer { text }, _) => {
                card.queued.push(text::head(&text, QUEUED_MESSAGE_BYTES).into());
            }
            (Operation::Submit { .. }, OperationState::Starting | OperationState::Running)
                if card.has_turns() =>
            {
                card.turn = Some(open.operation);
            }
            (Operation::Close, _) => card.is_finishing = true,
            _ => {}
        }
    }
}

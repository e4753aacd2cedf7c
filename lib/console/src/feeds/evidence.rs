//! Looking at the station again and again: at the session in focus often, and at all as time allows.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_control::status::{Activity, Observer, Overview, Row};
use grid_mailbox::{Operation, OperationState};
use grid_model::report::{Exit, Pr};
use grid_model::settings::AgentKind;
use grid_model::{Problem, text};
use grid_station::Station;

use super::{Looking, Update};
use crate::card::{Board, Card, Pull};

/// A process that dies touches no file.
const PULSE: Duration = Duration::from_millis(150);
/// Looking at all sessions takes no more than this share of the time.
const SHARE: u32 = 50;

fn card(row: Row) -> Result<Card> {
    let bead = row.job.bead()?;
    let mut card = Card::blank(bead.text("id"), row.session, bead.text("title"));
    (card.started_at, card.spend, card.pull) =
        (row.started_at, row.spend, row.job.get::<Pr>()?.map(Pull::of));
    card.outcome = row.job.get::<Exit>()?.map(|exit| exit.outcome);
    let asks = row.execution.activity == Activity::NeedsInput;
    card.seen = Some((row.execution, row.standing));
    let Some(attempt) = row.attempt else { return Ok(card) };
    (card.attempt, card.mode, card.is_named) =
        (Some(attempt.id()), attempt.mode(), attempt.agent() != AgentKind::Command);
    card.parent = attempt.parent().map(|parent| parent.session.clone());
    if card.title.is_empty() {
        card.title = attempt.title().into();
    }
    if card.has_control() && asks {
        card.questions = attempt.approvals().unwrap_or_default();
    }
    let takes_input = card.inbox().is_some();
    for open in takes_input.then(|| attempt.mailbox().all_open().ok()).flatten().unwrap_or_default()
    {
        match (open.body, open.state) {
            (Operation::Submit { text }, OperationState::Queued)
            | (Operation::Steer { text }, _) => card.queued.push(text::head(&text, 400).into()),
            (Operation::Submit { .. }, OperationState::Starting | OperationState::Running)
                if card.has_turns() =>
            {
                card.turn = Some(open.operation)
            }
            (Operation::Close, _) => card.is_closing = true,
            _ => {}
        }
    }
    Ok(card)
}

fn whole(observer: &mut Observer, looking: &Looking) -> Result<(Board, Overview)> {
    let status = observer.look(looking.with_closed)?;
    let mut notes = status.overview.notices();
    notes.extend(status.problems.into_iter().map(|problem| (problem.message, None)));
    let cards = status.rows.into_iter().map(card).collect::<Result<_>>()?;
    let Overview { dispatcher, spent_today, .. } = &status.overview;
    Ok((
        Board { cards, notes, has_dispatcher: dispatcher.is_some(), spent_today: *spent_today },
        status.overview,
    ))
}

/// The session in focus stays on the board even once it is closed.
fn refresh(
    observer: &mut Observer,
    looking: &Looking,
    (board, overview): &mut (Board, Overview),
) -> Result<()> {
    let Some(row) = looking.focus.as_ref().and_then(|session| observer.session(session, overview))
    else {
        return Ok(());
    };
    let fresh = card(row)?;
    match board.cards.iter_mut().find(|card| card.session == fresh.session) {
        Some(card) => *card = fresh,
        None => board.cards.push(fresh),
    }
    Ok(())
}

/// Ends when nobody wishes or listens any more.
pub(crate) fn run(station: &Station, wishes: &Receiver<Looking>, tell: impl Fn(Update) -> bool) {
    let (mut observer, mut looking, mut due) =
        (Observer::of(station), Looking::default(), Instant::now());
    let (mut known, mut told) = (None, None);
    loop {
        let mut look = || {
            let mut now = match known.take().filter(|_| Instant::now() < due) {
                Some(now) => now,
                None => {
                    let began = Instant::now();
                    due = began + PULSE * 4;
                    whole(&mut observer, &looking)
                        .inspect(|_| due = due.max(began + began.elapsed() * SHARE))?
                }
            };
            refresh(&mut observer, &looking, &mut now)?;
            anyhow::Ok(known.insert(now).0.clone())
        };
        let seen = Some((looking.stream, look().map_err(|error| Problem::of(&error).message)));
        if seen != told {
            told = seen.clone();
            if !seen.is_some_and(|(stream, board)| tell(Update::Board(stream, board))) {
                return;
            }
        }
        match wishes.recv_timeout(PULSE).map(|first| wishes.try_iter().last().unwrap_or(first)) {
            Ok(wish) => {
                known.take_if(|_| Looking { focus: wish.focus.clone(), ..looking.clone() } != wish);
                looking = wish;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

//! Moving about: selecting a card, opening its session, scrolling and searching.

use grid_model::BeadId;

use super::state::{App, MAX_MESSAGES, MESSAGES_PER_STEP, OpenSession};
use crate::readers::{SessionQuery, Tab};
use crate::widgets::pager::{Direction, Motion};

impl App {
    pub(super) fn open_session(&mut self, session: BeadId) {
        self.session_generation += 1;
        self.open = Some(OpenSession::new(SessionQuery {
            generation: self.session_generation,
            revision: 0,
            session: session.clone(),
            attempt: self.card(&session).and_then(|card| card.attempt),
            tab: Tab::Transcript,
            message_limit: MESSAGES_PER_STEP,
        }));
        self.selected = Some(session);
    }

    /// How many rows a page key moves.
    pub(super) fn page_rows(&mut self) -> isize {
        match &mut self.open {
            Some(open) => open.pager().page_rows(),
            None => self.viewport.height.max(2) as isize - 1,
        }
    }

    /// Scrolls the open session, or else moves the selection on the board.
    pub(super) fn scroll(&mut self, motion: Motion) {
        let Some(open) = &mut self.open else {
            self.move_selection(motion);
            return;
        };
        let wants_older = motion.is_up() && open.shows_only_a_part() && open.pager().is_at_start();
        open.pager().scroll(motion);
        if !wants_older {
            return;
        }
        if open.query.message_limit < MAX_MESSAGES {
            open.query.message_limit += MESSAGES_PER_STEP;
        } else {
            self.warn(
                "No more is kept here: `grid-sessions show` and `grid-spawn logs` have the rest.",
            );
        }
    }

    pub(super) fn move_selection(&mut self, motion: Motion) {
        let cards = self.listed_cards();
        let last = cards.len().saturating_sub(1);
        let current = cards.iter().position(|listed| self.is_selected(listed.card));
        let next = match (current, motion) {
            (None, _) | (_, Motion::Start) => 0,
            (Some(_), Motion::End) => last,
            (Some(current), Motion::Rows(rows)) => current.saturating_add_signed(rows).min(last),
        };
        self.selected = cards.get(next).map(|listed| listed.card.session.clone());
    }

    /// Searches the open session, or else filters the board.
    pub(super) fn search(&mut self, words: String) {
        let Some(open) = &mut self.open else {
            self.filter = words;
            self.move_selection(Motion::Start);
            return;
        };
        open.pager().set_search(&words);
        self.find_next();
    }

    pub(super) fn find_next(&mut self) {
        self.find(self.search_direction());
    }

    pub(super) fn find_previous(&mut self) {
        self.find(self.search_direction().opposite());
    }

    /// A diff is searched from the top, and the other tabs from the newest to the oldest.
    fn search_direction(&self) -> Direction {
        let shows_diff = self.open.as_ref().is_some_and(|open| open.query.tab == Tab::Diff);
        if shows_diff { Direction::Down } else { Direction::Up }
    }

    fn find(&mut self, direction: Direction) {
        let Some(open) = &mut self.open else { return };
        if open.pager().find(direction) {
            return;
        }
        if open.shows_only_a_part() {
            self.warn("Nothing was found in what is loaded.");
        } else {
            self.warn("Nothing was found.");
        }
    }
}

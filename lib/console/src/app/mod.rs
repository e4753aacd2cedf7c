//! The screen's state: what has been seen, what is open, and what may be claimed of it.

mod keys;

use std::collections::HashMap;
use std::time::Instant;

use grid_mailbox::OperationId;
use grid_model::{BeadId, Code, Problem};

use crate::act::Act;
use crate::card::{self, Board, Card, Section};
use crate::feeds::{Looking, Reading, Tab, Update};
use crate::widgets::editor::Editor;
use crate::widgets::pager::Pager;

/// How many messages are kept at first, and how many more each step back brings.
const DEPTH: usize = 200;
const DEEPEST: usize = 2000;

/// How far what is on the board can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Link {
    #[default]
    Checking,
    Fresh,
    Lost(String),
}

/// The session that is open.
pub(crate) struct Open {
    pub(crate) wish: Reading,
    pub(crate) pagers: [Pager; 3],
    pub(crate) has_older: bool,
    /// Its card as it was when its history had last been taken in.
    confirmed: Option<Card>,
    pub(crate) trouble: Option<String>,
}

impl Open {
    pub(crate) fn pager(&mut self) -> &mut Pager {
        &mut self.pagers[self.wish.tab as usize]
    }
}

pub(crate) enum Modal {
    Help(Box<Pager>),
    Search(String),
    /// For a session, or else for a new task.
    Editor(Option<BeadId>, Box<Editor>),
    Confirm(Box<Confirm>),
}

pub(crate) struct Confirm {
    session: BeadId,
    key: char,
    act: Act,
    pub(crate) question: String,
    pub(crate) about: Pager,
    /// A key from before this is no answer to it.
    pub(crate) shown_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct App {
    pub(crate) board: Board,
    pub(crate) link: Link,
    looking: Looking,
    pub(crate) selected: Option<BeadId>,
    /// The first row of the board that is in sight, and how many are.
    pub(crate) window: (usize, usize),
    pub(crate) filter: String,
    pub(crate) open: Option<Open>,
    pub(crate) modal: Option<Modal>,
    /// The last thing that happened, and whether it went wrong.
    pub(crate) notice: Option<(String, bool)>,
    /// Tasks that have no attempt yet.
    preparing: Vec<Card>,
    drafts: HashMap<Option<BeadId>, String>,
    sent: Vec<(Option<BeadId>, String)>,
    /// Messages that may have arrived. Sending one again is the same operation.
    unsure: Vec<(BeadId, String, OperationId)>,
    streams: u64,
    pub(crate) acts: Vec<Act>,
    pub(crate) is_leaving: bool,
}

impl App {
    pub(crate) fn wishes(&self) -> (Looking, Option<Reading>) {
        (
            Looking { focus: self.focus().cloned(), ..self.looking.clone() },
            self.open.as_ref().map(|open| open.wish.clone()),
        )
    }

    /// Keys wait while the evidence that they will be judged by is on its way.
    pub(crate) fn takes_keys(&self) -> bool {
        let is_reading = |open: &Open| {
            open.confirmed.is_none()
                && self.card(&open.wish.session).is_some_and(|card| card.seen.is_some())
        };
        self.link != Link::Checking
            && !(self.link == Link::Fresh && self.open.as_ref().is_some_and(is_reading))
    }

    fn focus(&self) -> Option<&BeadId> {
        self.open.as_ref().map(|open| &open.wish.session).or(self.selected.as_ref())
    }

    pub(crate) fn card(&self, session: &BeadId) -> Option<&Card> {
        self.preparing.iter().chain(&self.board.cards).find(|card| card.session == *session)
    }

    pub(crate) fn current(&self) -> Option<&Card> {
        self.card(self.focus()?)
    }

    pub(crate) fn listed(&self) -> Vec<(Section, usize, &Card)> {
        let known = self
            .board
            .cards
            .iter()
            .filter(|card| self.preparing.iter().all(|own| own.session != card.session));
        let filter = self.filter.to_lowercase();
        let fits = |card: &&Card| {
            filter.is_empty()
                || format!("{} {}", card.bead, card.title).to_lowercase().contains(&filter)
        };
        card::arrange(&known.chain(&self.preparing).filter(fits).collect::<Vec<_>>())
    }

    /// The card whose state may be shown. That of the open session lags until its history is in,
    /// but never claims a control that is lost.
    pub(crate) fn claim<'a>(&'a self, card: &'a Card) -> Result<&'a Card, &'static str> {
        match (&self.link, self.open.as_ref().filter(|open| open.wish.session == card.session)) {
            _ if card.seen.is_none() => Ok(card),
            (Link::Checking, _) => Err("checking"),
            (Link::Lost(_), _) => Err("cannot verify"),
            (_, None) => Ok(card),
            (_, Some(Open { confirmed: Some(known), .. }))
                if known == card
                    || card.has_control()
                        && known.has_control()
                        && known.attempt == card.attempt =>
            {
                Ok(known)
            }
            _ if card.has_control()
                || card.outcome == Some(grid_model::report::ExitOutcome::Succeeded) =>
            {
                Err("reading its history")
            }
            _ => Ok(card),
        }
    }

    /// The act of a key on a session, if both the latest evidence and what is shown allow it.
    pub(crate) fn offer(&self, session: &BeadId, key: char) -> Option<Act> {
        let card = self.card(session)?;
        card.act(key)
            .filter(|act| self.claim(card).is_ok_and(|shown| shown.act(key).as_ref() == Some(act)))
    }

    pub(crate) fn inbox(&self, session: &BeadId) -> Option<crate::act::Fence> {
        self.card(session).filter(|card| self.claim(card).is_ok())?.inbox()
    }

    pub(crate) fn take(&mut self, update: Update) {
        let before = self.current().cloned();
        match (update, &mut self.open) {
            (Update::Board(stream, _), _) if stream != self.looking.stream => {}
            (Update::Board(_, Ok(board)), _) => {
                self.preparing.retain(|own| {
                    !board
                        .cards
                        .iter()
                        .any(|card| card.session == own.session && card.has_control())
                });
                (self.board, self.link) = (board, Link::Fresh);
            }
            (Update::Board(_, Err(why)), open) => {
                open.iter_mut().for_each(|open| {
                    (open.confirmed, open.wish.revision) = (None, open.wish.revision + 1)
                });
                self.link = Link::Lost(why);
            }
            (Update::Blocks(stream, tab, from, blocks, has_older), Some(open))
                if stream == open.wish.stream =>
            {
                let pager = &mut open.pagers[tab as usize];
                // What a person is reading is not taken away until there is much more.
                pager.splice(
                    from,
                    blocks,
                    if tab != Tab::Transcript {
                        usize::MAX
                    } else if pager.is_following() {
                        open.wish.depth
                    } else {
                        DEEPEST
                    },
                );
                open.has_older = if tab == Tab::Transcript {
                    has_older || pager.first > 0
                } else {
                    open.has_older
                };
            }
            (Update::CaughtUp(stream, revision, trouble), Some(open))
                if (stream, revision) == (open.wish.stream, open.wish.revision) =>
            {
                (open.confirmed, open.trouble) = (before.clone(), trouble);
            }
            _ => {}
        }
        self.review(before.as_ref());
    }

    /// Draws the consequences of new evidence.
    fn review(&mut self, before: Option<&Card>) {
        let now = self.current().cloned();
        if let Some(open) = self.open.as_mut().filter(|_| now.as_ref() != before) {
            (open.wish.revision, open.wish.attempt) =
                (open.wish.revision + 1, now.as_ref().and_then(|card| card.attempt));
        }
        if now.is_none() && self.open.is_none() {
            self.selected = self.listed().first().map(|(.., card)| card.session.clone());
        }
        if matches!(&self.modal, Some(Modal::Confirm(asked)) if self.card(&asked.session).and_then(|card| card.act(asked.key)).as_ref() != Some(&asked.act) || self.link != Link::Fresh)
        {
            self.modal = None;
            self.warn("That has changed since it was shown, so nothing was done.");
        }
    }

    fn warn(&mut self, words: impl Into<String>) {
        self.notice = Some((words.into(), true));
    }

    fn open(&mut self, session: BeadId) {
        self.streams += 1;
        let attempt = self.card(&session).and_then(|card| card.attempt);
        let wish = Reading {
            stream: self.streams,
            session: session.clone(),
            attempt,
            tab: Tab::Transcript,
            depth: DEPTH,
            revision: 0,
        };
        self.open = Some(Open {
            wish,
            pagers: [true, false, true].map(Pager::new),
            has_older: false,
            confirmed: None,
            trouble: None,
        });
        self.selected = Some(session);
    }

    /// History stays, and controls wait for fresh evidence.
    pub(crate) fn check_again(&mut self) {
        (self.link, self.looking.stream, self.streams) =
            (Link::Checking, self.looking.stream + 1, self.streams + 1);
        self.open
            .iter_mut()
            .for_each(|open| (open.wish.stream, open.confirmed) = (self.streams, None));
    }

    /// Opens a task that is being begun, with the editor at hand for whatever is typed next.
    pub(crate) fn prepare(&mut self, card: Card) {
        let session = card.session.clone();
        self.preparing.push(card);
        self.open(session.clone());
        self.edit(Some(session));
    }

    pub(crate) fn has_begun(
        &mut self,
        session: &BeadId,
        text: &str,
        outcome: &Result<(), Problem>,
    ) {
        let before = self.current().cloned();
        let was_unseen = self.preparing.extract_if(.., |card| card.session == *session).count() > 0;
        if let Err(problem) = outcome {
            self.open.take_if(|open| open.wish.session == *session);
            // Whoever is typing goes on in the editor, and gives no commands.
            if let Some(Modal::Editor(to, editor)) = &mut self.modal
                && to.as_ref() == Some(session)
            {
                (*to, **editor) =
                    (None, Editor::new(Vec::new(), format!("{text}\n{}", editor.text())));
            }
            self.warn(format!("The task was not begun: {}", problem.message));
        }
        self.review(before.as_ref());
        if was_unseen {
            self.check_again();
        }
    }

    /// What was written and never sent.
    pub(crate) fn unsent(&mut self) -> impl Iterator<Item = &String> {
        self.put_away();
        self.drafts.values()
    }

    pub(crate) fn has_ended(&mut self, act: Act, outcome: Result<String, Problem>) {
        self.looking.acts += 1;
        let problem = match outcome {
            // A warning stays until a key shows that it has been seen.
            Ok(words) => {
                return self.notice =
                    self.notice.take().filter(|(_, is_bad)| *is_bad).or(Some((words, false)));
            }
            Err(problem) => problem,
        };
        let is_unsure = problem.code == Code::OutcomeUnknown;
        self.warn(if is_unsure {
            format!("It is not known whether that took effect: {}", problem.message)
        } else if matches!(act, Act::Send { .. }) {
            format!("The message was not taken: {}", problem.message)
        } else {
            problem.message
        });
        if let Act::Send { to, operation, text, .. } = act {
            match &mut self.modal {
                Some(Modal::Editor(own, editor))
                    if own.as_ref() == Some(&to.session) && editor.area.is_empty() =>
                {
                    _ = editor.paste(&text)
                }
                _ => _ = self.drafts.entry(Some(to.session.clone())).or_insert(text.clone()),
            }
            self.unsure.extend(is_unsure.then_some((to.session, text, operation)));
        }
    }
}

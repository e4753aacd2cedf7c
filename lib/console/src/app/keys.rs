//! What each key does.

use std::time::Instant;

use grid_mailbox::OperationId;
use grid_model::BeadId;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;

use super::{App, Confirm, DEEPEST, DEPTH, Modal};
use crate::act::Act;
use crate::card::CONTROLS;
use crate::feeds::Tab;
use crate::widgets::editor::Editor;
use crate::widgets::pager::{Pager, Piece};

const HELP: &str = include_str!("../keys.txt");

fn pager_of(text: &str) -> Pager {
    let mut pager = Pager::new(false);
    pager.splice(0, vec![vec![Piece::Plain(text.trim_end().into(), Style::new())]], 1);
    pager
}

/// How many rows a key moves.
fn motion(code: KeyCode, page: isize) -> Option<isize> {
    Some(match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::Home => isize::MIN,
        KeyCode::End => isize::MAX,
        _ => return None,
    })
}

impl App {
    /// `at` is when the key was read.
    pub(crate) fn press(&mut self, key: KeyEvent, at: Instant) {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        // Before the terminal is raw, it turns Enter into this.
        let key =
            if is_control && key.code == KeyCode::Char('j') { KeyCode::Enter.into() } else { key };
        let is_escape = key.code == KeyCode::Esc || is_control && key.code == KeyCode::Char('c');
        self.notice = None;
        match &mut self.modal {
            Some(_) if is_escape => self.put_away(),
            Some(Modal::Editor(..)) if matches!(key.code, KeyCode::PageUp | KeyCode::PageDown) => {
                self.command(key.code)
            }
            Some(Modal::Editor(..)) if is_control && key.code == KeyCode::Char('t') => {
                self.send(true)
            }
            Some(Modal::Editor(_, editor)) => drop(editor.press(key).then(|| self.send(false))),
            Some(Modal::Search(words)) => match key.code {
                KeyCode::Char(c) if !is_control => words.push(c),
                KeyCode::Backspace => drop(words.pop()),
                KeyCode::Enter => {
                    let words = std::mem::take(words);
                    self.modal = None;
                    self.search(Some(&words), false);
                }
                _ => {}
            },
            Some(Modal::Help(pager)) => match motion(key.code, pager.page()) {
                Some(rows) => pager.scroll(rows),
                None => self.modal = None,
            },
            Some(Modal::Confirm(asked)) => match motion(key.code, asked.about.page()) {
                Some(rows) => asked.about.scroll(rows),
                None => self.answer(key.code == KeyCode::Char('y') && !is_control, at),
            },
            None if is_control && key.code == KeyCode::Char('c') => self.is_leaving = true,
            None if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            None => self.command(key.code),
        }
    }

    /// Pasted text is never taken for keys.
    pub(crate) fn paste(&mut self, text: &str) {
        match &mut self.modal {
            Some(Modal::Editor(_, editor)) => {
                if !editor.paste(text) {
                    self.warn("A message holds at most 2 MiB.");
                }
            }
            Some(Modal::Search(words)) => {
                words.push_str(&grid_model::text::one_line(grid_model::text::head(text, 500)))
            }
            _ => self.warn("There is nowhere to paste: m writes a message, and t a new task."),
        }
    }

    fn command(&mut self, code: KeyCode) {
        let page = self
            .open
            .as_mut()
            .map_or(self.window.1.max(2) as isize - 1, |open| open.pager().page());
        if let Some(rows) = motion(code, page) {
            return self.travel(rows);
        }
        match (code, &mut self.open) {
            (KeyCode::Char('q'), _) => self.is_leaving = true,
            (KeyCode::Char('?'), _) => self.modal = Some(Modal::Help(pager_of(HELP).into())),
            (KeyCode::Char('/'), _) => self.modal = Some(Modal::Search(String::new())),
            (KeyCode::Char('r'), _) => self.check_again(),
            (KeyCode::Char('t'), _) => self.edit(None),
            (KeyCode::Char(key @ ('m' | 'e')), _) => self.write(key == 'e'),
            (KeyCode::Char(key), _) if CONTROLS.iter().any(|(own, _)| *own == key) => {
                self.control(key)
            }
            (KeyCode::Char('c'), None) => self.looking.with_closed ^= true,
            (KeyCode::Enter | KeyCode::Right, None) => {
                self.selected.clone().into_iter().for_each(|session| self.open(session))
            }
            (KeyCode::Esc, None) => self.filter.clear(),
            (KeyCode::Esc | KeyCode::Left, Some(_)) => self.open = None,
            (KeyCode::Char('z'), Some(open)) => open.pager().toggle_folds(),
            (KeyCode::Char(key @ ('n' | 'N')), Some(_)) => self.search(None, key == 'N'),
            (KeyCode::Tab | KeyCode::Char('1'..='3'), Some(open)) => {
                let next = code
                    .as_char()
                    .map_or(open.wish.tab as usize + 1, |digit| digit as usize - '1' as usize);
                open.wish.tab = [Tab::Transcript, Tab::Diff, Tab::History][next % 3];
            }
            _ => {}
        }
    }

    fn travel(&mut self, rows: isize) {
        let Some(open) = &mut self.open else {
            let listed = self.listed();
            let at =
                listed.iter().position(|(.., card)| Some(&card.session) == self.selected.as_ref());
            let at = at
                .map_or(0, |at| at.saturating_add_signed(rows))
                .min(listed.len().saturating_sub(1));
            return self.selected = listed.get(at).map(|(.., card)| card.session.clone());
        };
        let wants_older = rows < 0
            && open.wish.tab == Tab::Transcript
            && open.has_older
            && open.pager().is_at_start();
        open.pager().scroll(rows);
        match open.wish.depth {
            DEEPEST if wants_older => self.warn(
                "No more is kept here: `grid-sessions show` and `grid-spawn logs` have the rest.",
            ),
            depth if wants_older => open.wish.depth = depth + DEPTH,
            _ => {}
        }
    }

    /// In what follows its end, a search goes from the newest to the oldest.
    fn search(&mut self, words: Option<&str>, is_reversed: bool) {
        let Some(open) = &mut self.open else {
            self.filter = words.unwrap_or("").into();
            return self.travel(isize::MIN);
        };
        let is_backwards = (open.wish.tab != Tab::Diff) != is_reversed;
        if !open.pager().search(words, is_backwards) {
            let older = if open.has_older && open.wish.tab == Tab::Transcript {
                " in what is loaded"
            } else {
                ""
            };
            self.warn(format!("Nothing was found{older}."));
        }
    }

    fn control(&mut self, key: char) {
        let Some(card) = self.current() else { return };
        let Some(act) = self.offer(&card.session, key) else { return self.refuse() };
        match act.question(&card.bead) {
            None => self.acts.push(act),
            Some((question, about)) => {
                let asked = Confirm {
                    session: card.session.clone(),
                    key,
                    act,
                    question,
                    about: pager_of(&about),
                    shown_at: None,
                };
                self.modal = Some(Modal::Confirm(asked.into()));
            }
        }
    }

    fn refuse(&mut self) {
        let state = self
            .current()
            .map(|card| self.claim(card).map_or_else(String::from, |card| card.state()));
        self.warn(format!(
            "That cannot be done to this session now ({}).",
            state.unwrap_or("none is selected".into())
        ));
    }

    fn answer(&mut self, is_yes: bool, at: Instant) {
        let Some(Modal::Confirm(asked)) = self.modal.take() else { return };
        if is_yes
            && asked.shown_at.is_some_and(|shown| shown <= at)
            && self.offer(&asked.session, asked.key).as_ref() == Some(&asked.act)
        {
            self.notice = Some(("Waiting for the outcome…".into(), false));
            self.acts.push(asked.act);
        } else {
            self.notice = Some(("Nothing was done.".into(), false));
        }
    }

    fn write(&mut self, from_earlier: bool) {
        let Some(session) = self
            .current()
            .filter(|card| card.seen.is_none() || self.inbox(&card.session).is_some())
            .map(|card| card.session.clone())
        else {
            return self.refuse();
        };
        if self.open.is_none() {
            self.open(session.clone());
        }
        self.edit(Some(session));
        if let Some(Modal::Editor(_, editor)) = self.modal.as_mut().filter(|_| from_earlier) {
            editor.recall(-1);
        }
    }

    pub(super) fn edit(&mut self, to: Option<BeadId>) {
        let pieces =
            self.open.iter().filter(|_| to.is_some()).flat_map(|open| open.pagers[0].pieces());
        let mut earlier: Vec<_> = pieces
            .filter_map(
                |piece| if let Piece::Prompt(text) = piece { Some(text.clone()) } else { None },
            )
            .collect();
        for (_, text) in self.sent.iter().filter(|(own, _)| *own == to) {
            earlier.retain(|known| known != text);
            earlier.push(text.clone());
        }
        let editor = Editor::new(earlier, self.drafts.remove(&to).unwrap_or_default());
        self.modal = Some(Modal::Editor(to, editor.into()));
    }

    /// A draft is kept for the next time.
    pub(super) fn put_away(&mut self) {
        if let Some(Modal::Editor(to, editor)) = self
            .modal
            .take()
            .filter(|modal| matches!(modal, Modal::Editor(_, editor) if !editor.area.is_empty()))
        {
            self.drafts.insert(to, editor.text());
        }
    }

    fn send(&mut self, steers: bool) {
        let Some(Modal::Editor(session, editor)) = &self.modal else { return };
        let (session, text) = (session.clone(), editor.text().trim_end().to_owned());
        let act = match session.as_ref().map(|session| (session, self.inbox(session))) {
            _ if text.trim().is_empty() => return,
            None => Act::Begin(text.clone()),
            Some((_, None)) => {
                return self.warn("It cannot take a message now. Your text is kept.");
            }
            Some((session, _))
                if steers && self.card(session).is_none_or(|card| card.turn.is_none()) =>
            {
                return self.warn("No turn is under way. Enter sends it as the next.");
            }
            Some((session, Some(to))) => {
                let earlier = self
                    .unsure
                    .extract_if(.., |(own, said, _)| own == session && *said == text)
                    .next();
                Act::Send {
                    to,
                    operation: earlier.map_or_else(OperationId::generate, |(.., id)| id),
                    text: text.clone(),
                    steers,
                }
            }
        };
        self.sent.push((session.clone(), text));
        self.acts.push(act);
        self.modal = None;
        if let Some(open) = self.open.as_mut().filter(|_| session.is_some()) {
            open.pagers[0].scroll(isize::MAX);
            // What is typed next is more of the conversation, and no command.
            self.edit(session);
        }
    }
}

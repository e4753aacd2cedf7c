//! What each key does.

use std::mem;
use std::time::Instant;

use grid_model::text;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::state::{App, Modal, Recipient};
use crate::action::Delivery;
use crate::control::Control;
use crate::readers::Tab;
use crate::widgets::editor::KeyEffect;
use crate::widgets::pager::{Motion, Pager};

const HELP: &str = include_str!("../keys.txt");
const PASTED_SEARCH_BYTES: usize = 500;

impl App {
    pub(crate) fn on_key(&mut self, mut key: KeyEvent, read_at: Instant) {
        // An Enter that was typed before the terminal became raw arrives as Ctrl-J.
        if is_ctrl(key, 'j') {
            key = KeyCode::Enter.into();
        }
        self.notice = None;
        if self.modal.is_some() {
            self.on_modal_key(key, read_at);
        } else if is_ctrl(key, 'c') {
            self.is_leaving = true;
        } else if !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            self.on_command_key(key.code);
        }
    }

    /// Pasted text is never taken for keys.
    pub(crate) fn on_paste(&mut self, pasted: &str) {
        match &mut self.modal {
            Some(Modal::Editor { editor, .. }) => {
                if editor.has_room_for(pasted) {
                    editor.paste(pasted);
                } else {
                    self.warn("A message holds at most 2 MiB.");
                }
            }
            Some(Modal::Search(words)) => {
                words.push_str(&text::one_line(text::head(pasted, PASTED_SEARCH_BYTES)));
            }
            _ => self.warn("There is nowhere to paste: m writes a message, and t a new task."),
        }
    }

    fn on_modal_key(&mut self, key: KeyEvent, read_at: Instant) {
        if key.code == KeyCode::Esc || is_ctrl(key, 'c') {
            self.close_modal();
            return;
        }
        let has_ctrl = key.modifiers.contains(KeyModifiers::CONTROL);
        let Some(modal) = &mut self.modal else { return };
        match modal {
            Modal::Editor { editor, .. } => {
                if matches!(key.code, KeyCode::PageUp | KeyCode::PageDown) {
                    self.on_command_key(key.code);
                } else if is_ctrl(key, 't') {
                    self.send(Delivery::CurrentTurn);
                } else if editor.on_key(key) == KeyEffect::Send {
                    self.send(Delivery::NextTurn);
                }
            }
            Modal::Search(words) => match key.code {
                KeyCode::Char(letter) if !has_ctrl => words.push(letter),
                KeyCode::Backspace => {
                    words.pop();
                }
                KeyCode::Enter => {
                    let words = mem::take(words);
                    self.modal = None;
                    self.search(words);
                }
                _ => {}
            },
            Modal::Help(pager) => match motion(key.code, pager.page_rows()) {
                Some(motion) => pager.scroll(motion),
                None => self.modal = None,
            },
            Modal::Confirmation(asked) => {
                if let Some(motion) = motion(key.code, asked.details.page_rows()) {
                    asked.details.scroll(motion);
                } else if key.code == KeyCode::Char('y') && !has_ctrl {
                    self.confirm(read_at);
                } else {
                    self.decline();
                }
            }
        }
    }

    /// The keys that work both on the board and in a session.
    fn on_command_key(&mut self, code: KeyCode) {
        if let Some(motion) = motion(code, self.page_rows()) {
            self.scroll(motion);
            return;
        }
        match code.as_char().and_then(Control::of_key) {
            Some(Control::Message) => return self.write_message(),
            Some(control) => return self.use_control(control),
            None => {}
        }
        match code {
            KeyCode::Char('q') => self.is_leaving = true,
            KeyCode::Char('?') => self.modal = Some(Modal::Help(Box::new(Pager::of_text(HELP)))),
            KeyCode::Char('/') => self.modal = Some(Modal::Search(String::new())),
            KeyCode::Char('r') => self.check_again(),
            KeyCode::Char('t') => self.open_editor(Recipient::NewTask),
            KeyCode::Char('e') => self.edit_last_message(),
            _ if self.open.is_some() => self.on_session_key(code),
            _ => self.on_board_key(code),
        }
    }

    fn on_board_key(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char('c') => self.board_query.with_closed = !self.board_query.with_closed,
            KeyCode::Enter | KeyCode::Right => {
                if let Some(session) = self.selected.clone() {
                    self.open_session(session);
                }
            }
            KeyCode::Esc => self.filter.clear(),
            _ => {}
        }
    }

    fn on_session_key(&mut self, code: KeyCode) {
        let Some(open) = &mut self.open else { return };
        match code {
            KeyCode::Esc | KeyCode::Left => self.open = None,
            KeyCode::Char('z') => open.pager().toggle_folds(),
            KeyCode::Char('n') => self.find_next(),
            KeyCode::Char('N') => self.find_previous(),
            KeyCode::Tab => open.query.tab = open.query.tab.next(),
            KeyCode::Char('1') => open.query.tab = Tab::Transcript,
            KeyCode::Char('2') => open.query.tab = Tab::Diff,
            KeyCode::Char('3') => open.query.tab = Tab::History,
            _ => {}
        }
    }
}

fn is_ctrl(key: KeyEvent, letter: char) -> bool {
    key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char(letter)
}

fn motion(code: KeyCode, page_rows: isize) -> Option<Motion> {
    match code {
        KeyCode::Up | KeyCode::Char('k') => Some(Motion::Rows(-1)),
        KeyCode::Down | KeyCode::Char('j') => Some(Motion::Rows(1)),
        KeyCode::PageUp => Some(Motion::Rows(-page_rows)),
        KeyCode::PageDown | KeyCode::Char(' ') => Some(Motion::Rows(page_rows)),
        KeyCode::Home => Some(Motion::Start),
        KeyCode::End => Some(Motion::End),
        _ => None,
    }
}

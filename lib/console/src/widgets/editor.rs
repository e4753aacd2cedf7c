//! Writing a message of several lines, with earlier ones at hand.

use grid_model::text;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

/// As much as `grid-task submit` takes.
const MOST_BYTES: usize = 2 << 20;

pub(crate) struct Editor {
    pub(crate) area: TextArea<'static>,
    /// Oldest first. The last is the draft, and each keeps its edits.
    texts: Vec<String>,
    at: usize,
}

impl Editor {
    pub(crate) fn new(mut earlier: Vec<String>, draft: String) -> Self {
        earlier.push(draft);
        let mut editor = Self { area: TextArea::default(), at: earlier.len() - 1, texts: earlier };
        editor.load();
        editor
    }

    fn load(&mut self) {
        self.area = TextArea::default();
        self.area.set_wrap_mode(WrapMode::WordOrGlyph);
        self.area.set_cursor_line_style(Style::new());
        self.paste(&self.texts[self.at].clone());
    }

    pub(crate) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    /// Says whether it fitted. Terminals paste a line break as a carriage return.
    pub(crate) fn paste(&mut self, pasted: &str) -> bool {
        let fits = self.text().len() + pasted.len() <= MOST_BYTES;
        fits.then(|| {
            self.area.insert_str(text::inert(&pasted.replace("\r\n", "\n").replace('\r', "\n")))
        })
        .is_some()
    }

    pub(crate) fn recall(&mut self, step: isize) {
        if let Some(at) = self.at.checked_add_signed(step).filter(|at| *at < self.texts.len()) {
            self.texts[self.at] = self.text();
            self.at = at;
            self.load();
        }
    }

    /// Says whether the key sends the text.
    pub(crate) fn press(&mut self, key: KeyEvent) -> bool {
        let before = self.area.cursor();
        match key.code {
            KeyCode::Enter if key.modifiers != KeyModifiers::NONE => self.area.insert_newline(),
            KeyCode::Enter
                if self.area.lines()[before.0].chars().take(before.1).last() == Some('\\') =>
            {
                self.area.delete_char();
                self.area.insert_newline();
            }
            KeyCode::Enter => return true,
            KeyCode::Char(c) if text::is_terminal_control(c) => {}
            code => {
                self.area.input(key);
                if matches!(code, KeyCode::Up | KeyCode::Down) && self.area.cursor() == before {
                    self.recall(if code == KeyCode::Up { -1 } else { 1 });
                }
            }
        }
        false
    }
}

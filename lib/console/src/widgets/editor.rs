//! Writing a message of several lines, with earlier ones at hand.

use grid_model::text;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

/// As much as `grid-task submit` takes.
const MAX_BYTES: usize = 2 << 20;

pub(crate) struct Editor {
    pub(crate) area: TextArea<'static>,
    /// The earlier messages, oldest first, and then the draft. Each keeps its edits.
    texts: Vec<String>,
    /// Which of the texts is in the area.
    current: usize,
}

#[derive(PartialEq)]
pub(crate) enum KeyEffect {
    Edit,
    Send,
}

impl Editor {
    pub(crate) fn new(earlier: Vec<String>, draft: String) -> Self {
        let current = earlier.len();
        let mut texts = earlier;
        texts.push(draft);
        let mut editor = Self { area: TextArea::default(), texts, current };
        editor.load_current();
        editor
    }

    pub(crate) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub(crate) fn has_room_for(&self, pasted: &str) -> bool {
        self.text().len() + pasted.len() <= MAX_BYTES
    }

    /// Inserts a text, if there is room for all of it.
    pub(crate) fn paste(&mut self, pasted: &str) {
        if self.has_room_for(pasted) {
            // Terminals paste a line break as a carriage return.
            let lines = pasted.replace("\r\n", "\n").replace('\r', "\n");
            self.area.insert_str(text::inert(&lines));
        }
    }

    pub(crate) fn on_key(&mut self, key: KeyEvent) -> KeyEffect {
        match key.code {
            KeyCode::Enter => return self.on_enter(key.modifiers),
            KeyCode::Char(c) if text::is_terminal_control(c) => {}
            _ => self.pass_to_area(key),
        }
        KeyEffect::Edit
    }

    /// Enter sends the text. With a modifier, or after a backslash, it starts a new line.
    fn on_enter(&mut self, modifiers: KeyModifiers) -> KeyEffect {
        if modifiers == KeyModifiers::NONE {
            if self.char_before_cursor() != Some('\\') {
                return KeyEffect::Send;
            }
            self.area.delete_char();
        }
        self.area.insert_newline();
        KeyEffect::Edit
    }

    fn char_before_cursor(&self) -> Option<char> {
        let cursor = self.area.cursor();
        let line = &self.area.lines()[cursor.0];
        line.chars().take(cursor.1).last()
    }

    /// An arrow that cannot move the cursor any further goes to another text.
    fn pass_to_area(&mut self, key: KeyEvent) {
        let cursor = self.area.cursor();
        self.area.input(key);
        if self.area.cursor() != cursor {
            return;
        }
        match key.code {
            KeyCode::Up => self.recall_older(),
            KeyCode::Down => self.recall_newer(),
            _ => {}
        }
    }

    pub(crate) fn recall_older(&mut self) {
        if self.current > 0 {
            self.switch_to(self.current - 1);
        }
    }

    fn recall_newer(&mut self) {
        if self.current + 1 < self.texts.len() {
            self.switch_to(self.current + 1);
        }
    }

    fn switch_to(&mut self, index: usize) {
        self.texts[self.current] = self.text();
        self.current = index;
        self.load_current();
    }

    fn load_current(&mut self) {
        self.area = TextArea::default();
        self.area.set_wrap_mode(WrapMode::WordOrGlyph);
        self.area.set_cursor_line_style(Style::new());
        self.paste(&self.texts[self.current].clone());
    }
}

//! A long text in blocks, of which only those in sight are laid out.

use std::cell::OnceCell;
use std::collections::VecDeque;

use grid_model::text;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::{cell, markdown, plain, span, wrap};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Markdown(String),
    /// What a person said.
    Prompt(String),
    /// One row unless it is unfolded: a summary, and all of it.
    Fold {
        mark: &'static str,
        style: Style,
        summary: String,
        whole: String,
    },
    Plain(String, Style),
}

impl Piece {
    fn rows(&self, Layout { width, is_unfolded }: Layout) -> Vec<Line<'static>> {
        match self {
            Self::Markdown(text) => {
                [Line::default()].into_iter().chain(markdown::render(text, width)).collect()
            }
            Self::Prompt(text) => {
                let mark = "▌ ".blue();
                let row = |line| {
                    wrap(
                        &Line::from(vec![mark.clone(), span(line, Style::new().bold())]),
                        &mark,
                        width,
                    )
                };
                [Line::default()].into_iter().chain(text.trim().lines().flat_map(row)).collect()
            }
            Self::Fold { mark, style, summary, whole } => {
                let head = Line::from(vec![
                    Span::styled(*mark, *style),
                    cell(summary, width.saturating_sub(mark.chars().count()), *style),
                ]);
                [head]
                    .into_iter()
                    .chain(plain(
                        if is_unfolded { whole } else { "" },
                        Style::new().dim(),
                        "    ",
                        width,
                    ))
                    .collect()
            }
            Self::Plain(text, style) => plain(&format!("{text}\n"), *style, "", width),
        }
    }

    fn holds(&self, words: &str) -> bool {
        let (Self::Markdown(text)
        | Self::Prompt(text)
        | Self::Fold { whole: text, .. }
        | Self::Plain(text, _)) = self;
        text::inert(text).to_lowercase().contains(words)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Layout {
    width: usize,
    is_unfolded: bool,
}

struct Block {
    pieces: Vec<Piece>,
    rows: OnceCell<Vec<Line<'static>>>,
}

/// A block's number in the whole text, and a row of it.
type Place = (usize, usize);

#[derive(Default)]
pub(crate) struct Pager {
    blocks: VecDeque<Block>,
    /// The number of the first block that is kept.
    pub(crate) first: usize,
    /// The first row in sight. Without one, it follows the end.
    top: Option<Place>,
    /// Whether scrolling to the end makes it follow.
    follows: bool,
    layout: Layout,
    height: usize,
    /// What is searched for, in lower case, and where it was last found.
    sought: String,
    found: Option<Place>,
}

impl Pager {
    pub(crate) fn new(follows: bool) -> Self {
        Self {
            follows,
            top: (!follows).then_some((0, 0)),
            layout: Layout { width: 80, is_unfolded: false },
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub(crate) fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.blocks.iter().flat_map(|block| &block.pieces)
    }

    /// Replaces all from the block `from` on, and keeps at most `most`.
    pub(crate) fn splice(&mut self, from: usize, blocks: Vec<Vec<Piece>>, most: usize) {
        match from.checked_sub(self.first).filter(|kept| *kept <= self.blocks.len()) {
            Some(kept) => self.blocks.truncate(kept),
            None => (self.blocks, self.first) = (VecDeque::new(), from),
        }
        self.blocks
            .extend(blocks.into_iter().map(|pieces| Block { pieces, rows: OnceCell::new() }));
        let excess = self.blocks.len().saturating_sub(most);
        self.blocks.drain(..excess);
        self.first += excess;
    }

    fn lay_out(&mut self, layout: Layout) {
        if std::mem::replace(&mut self.layout, layout) != layout {
            self.blocks.iter_mut().for_each(|block| drop(block.rows.take()));
        }
    }

    pub(crate) fn toggle_folds(&mut self) {
        self.lay_out(Layout { is_unfolded: !self.layout.is_unfolded, ..self.layout });
    }

    fn rows(&self, number: usize) -> &[Line<'static>] {
        let Some(block) = number.checked_sub(self.first).and_then(|at| self.blocks.get(at)) else {
            return &[];
        };
        block
            .rows
            .get_or_init(|| block.pieces.iter().flat_map(|piece| piece.rows(self.layout)).collect())
    }

    fn end(&self) -> Place {
        (self.first + self.blocks.len(), 0)
    }

    fn onwards(&self, from: Place) -> impl Iterator<Item = Place> {
        let all = (from.0.max(self.first)..self.end().0)
            .flat_map(|number| (0..self.rows(number).len()).map(move |row| (number, row)));
        all.skip_while(move |place| *place < from)
    }

    /// The rows before this one, nearest first.
    fn backwards(&self, from: Place) -> impl Iterator<Item = Place> {
        let all = (self.first..=from.0)
            .rev()
            .flat_map(|number| (0..self.rows(number).len()).rev().map(move |row| (number, row)));
        all.skip_while(move |place| *place >= from)
    }

    /// The top of the last page.
    fn bottom(&self) -> Place {
        self.backwards(self.end()).take(self.height).last().unwrap_or((self.first, 0))
    }

    fn top(&self) -> Place {
        self.top.map_or(self.bottom(), |top| top.min(self.bottom()))
    }

    pub(crate) fn is_at_start(&self) -> bool {
        self.backwards(self.top()).next().is_none()
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.top() == self.bottom()
    }

    pub(crate) fn page(&self) -> isize {
        self.height.saturating_sub(1).max(1) as isize
    }

    pub(crate) fn scroll(&mut self, rows: isize) {
        let top = match rows {
            isize::MIN => Some((self.first, 0)),
            isize::MAX => Some(self.bottom()),
            _ if rows < 0 => self.backwards(self.top()).take(rows.unsigned_abs()).last(),
            _ => self.onwards(self.top()).take(rows as usize + 1).last(),
        };
        let top = top.unwrap_or(self.top());
        self.top = (!self.follows || rows < 0 || top < self.bottom()).then_some(top);
    }

    /// Goes to the next row that holds the words. With new words, it starts from what is in sight.
    pub(crate) fn search(&mut self, words: Option<&str>, is_backwards: bool) -> bool {
        if let Some(words) = words {
            (self.sought, self.found) = (words.to_lowercase(), None);
        }
        let is_hidden =
            |piece: &Piece| matches!(piece, Piece::Fold { .. }) && piece.holds(&self.sought);
        if self.sought.is_empty() {
            return false;
        } else if !self.layout.is_unfolded && self.pieces().any(is_hidden) {
            self.toggle_folds();
        }
        let holds = |(number, row): &Place| self.holds(&self.rows(*number)[*row]);
        let found = match (is_backwards, self.found) {
            (true, last) => self
                .backwards(last.unwrap_or(self.end()))
                .chain(self.backwards(self.end()))
                .find(holds),
            (_, last) => self
                .onwards(last.map_or(self.top(), |(number, row)| (number, row + 1)))
                .chain(self.onwards((0, 0)))
                .find(holds),
        };
        self.top =
            found.map(|found| self.backwards(found).take(2).last().unwrap_or(found)).or(self.top);
        self.found = found;
        found.is_some()
    }

    fn holds(&self, row: &Line) -> bool {
        !self.sought.is_empty() && row.to_string().to_lowercase().contains(&self.sought)
    }

    pub(crate) fn visible(&mut self, width: usize, height: usize) -> Vec<Line<'static>> {
        self.lay_out(Layout { width: width.max(1), ..self.layout });
        self.height = height;
        let shown = |place: Place| match self.rows(place.0)[place.1].clone() {
            row if self.found == Some(place) => row.reversed(),
            row if self.holds(&row) => row.underlined(),
            row => row,
        };
        self.onwards(self.top()).take(height).map(shown).collect()
    }
}

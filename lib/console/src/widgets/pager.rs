//! A long text in numbered blocks, of which only those in sight are laid out.

use std::cell::OnceCell;
use std::collections::VecDeque;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::piece::{Block, Layout, Piece};

/// A row that was found is shown with this many rows above it.
const ROWS_ABOVE_MATCH: usize = 2;

#[derive(Clone, Copy)]
pub(crate) enum Motion {
    /// Down by so many rows, or up if the number is negative.
    Rows(isize),
    Start,
    End,
}

impl Motion {
    pub(crate) fn is_up(self) -> bool {
        matches!(self, Self::Start | Self::Rows(..0))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl Direction {
    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The block's number in the whole text.
    block: usize,
    row: usize,
}

impl Position {
    fn start_of(block: usize) -> Self {
        Self { block, row: 0 }
    }
}

struct CachedBlock {
    pieces: Block,
    /// Laid out on first use.
    rows: OnceCell<Vec<Line<'static>>>,
}

pub(crate) struct Pager {
    blocks: VecDeque<CachedBlock>,
    /// The number of the first block that is kept.
    first_block: usize,
    /// The first row in sight, or `None` while the pager follows the end.
    scrolled_to: Option<Position>,
    /// Whether scrolling to the end makes the pager follow it.
    can_follow: bool,
    layout: Layout,
    height: usize,
    /// What is searched for, in lower case.
    search: String,
    last_match: Option<Position>,
}

impl Pager {
    /// A pager that shows the end of its text as that grows, until a person scrolls up.
    pub(crate) fn following_the_end() -> Self {
        Self {
            blocks: VecDeque::new(),
            first_block: 0,
            scrolled_to: None,
            can_follow: true,
            layout: Layout { width: 80, is_unfolded: false },
            height: 0,
            search: String::new(),
            last_match: None,
        }
    }

    pub(crate) fn from_the_start() -> Self {
        let scrolled_to = Some(Position::start_of(0));
        Self { scrolled_to, can_follow: false, ..Self::following_the_end() }
    }

    pub(crate) fn of_text(text: &str) -> Self {
        let mut pager = Self::from_the_start();
        pager.replace_from(0, vec![vec![Piece::Plain(text.trim_end().into(), Style::new())]]);
        pager
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub(crate) fn is_following(&self) -> bool {
        self.scrolled_to.is_none()
    }

    /// Whether the text has blocks before those that are kept.
    pub(crate) fn lacks_beginning(&self) -> bool {
        self.first_block > 0
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.blocks.iter().flat_map(|block| &block.pieces)
    }

    pub(crate) fn clear(&mut self) {
        self.blocks.clear();
        self.first_block = 0;
    }

    /// Replaces the text from the block numbered `from` on. If the new blocks do not join up with
    /// those that are kept, they replace all of them.
    pub(crate) fn replace_from(&mut self, from: usize, blocks: Vec<Block>) {
        if (self.first_block..=self.end().block).contains(&from) {
            self.blocks.truncate(from - self.first_block);
        } else {
            self.blocks.clear();
            self.first_block = from;
        }
        for pieces in blocks {
            self.blocks.push_back(CachedBlock { pieces, rows: OnceCell::new() });
        }
    }

    pub(crate) fn keep_last(&mut self, count: usize) {
        let excess = self.blocks.len().saturating_sub(count);
        self.blocks.drain(..excess);
        self.first_block += excess;
    }

    pub(crate) fn toggle_folds(&mut self) {
        self.set_layout(Layout { is_unfolded: !self.layout.is_unfolded, ..self.layout });
    }

    pub(crate) fn is_at_start(&self) -> bool {
        self.rows_before(self.top()).next().is_none()
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.top() == self.top_of_last_page()
    }

    /// How many rows a page key moves.
    pub(crate) fn page_rows(&self) -> isize {
        self.height.saturating_sub(1).max(1) as isize
    }

    pub(crate) fn scroll(&mut self, motion: Motion) {
        let top = match motion {
            Motion::Start => Position::start_of(self.first_block),
            Motion::End => self.top_of_last_page(),
            Motion::Rows(rows @ ..0) => self.moved_up(self.top(), rows.unsigned_abs()),
            Motion::Rows(rows) => self.moved_down(self.top(), rows.unsigned_abs()),
        };
        let follows = self.can_follow && !motion.is_up() && top >= self.top_of_last_page();
        self.scrolled_to = if follows { None } else { Some(top) };
    }

    pub(crate) fn set_search(&mut self, words: &str) {
        self.search = words.to_lowercase();
        self.last_match = None;
    }

    /// Goes to the next row that has the words searched for, wrapping around, and says whether
    /// there is one. A new search starts at the end if it goes up, and else at the top of the page.
    pub(crate) fn find(&mut self, direction: Direction) -> bool {
        if self.search.is_empty() {
            return false;
        }
        if !self.layout.is_unfolded && self.pieces().any(|piece| piece.hides(&self.search)) {
            self.toggle_folds();
        }
        self.last_match = self.next_match(direction);
        if let Some(found) = self.last_match {
            self.scrolled_to = Some(self.moved_up(found, ROWS_ABOVE_MATCH));
        }
        self.last_match.is_some()
    }

    /// Takes the size of the window, and returns the rows that are in sight in it.
    pub(crate) fn visible_rows(&mut self, width: usize, height: usize) -> Vec<Line<'static>> {
        self.set_layout(Layout { width: width.max(1), ..self.layout });
        self.height = height;
        self.rows_from(self.top()).take(height).map(|position| self.highlighted(position)).collect()
    }

    fn highlighted(&self, position: Position) -> Line<'static> {
        let row = self.row(position).clone();
        if self.last_match == Some(position) {
            row.reversed()
        } else if self.matches_search(position) {
            row.underlined()
        } else {
            row
        }
    }

    fn next_match(&self, direction: Direction) -> Option<Position> {
        let matches = |position: &Position| self.matches_search(*position);
        match direction {
            Direction::Up => {
                let from = self.last_match.unwrap_or(self.end());
                self.rows_before(from).chain(self.rows_before(self.end())).find(matches)
            }
            Direction::Down => {
                let from = match self.last_match {
                    Some(last) => Position { row: last.row + 1, ..last },
                    None => self.top(),
                };
                self.rows_from(from).chain(self.rows_from(Position::start_of(0))).find(matches)
            }
        }
    }

    fn matches_search(&self, position: Position) -> bool {
        !self.search.is_empty()
            && self.row(position).to_string().to_lowercase().contains(&self.search)
    }

    fn set_layout(&mut self, layout: Layout) {
        if layout == self.layout {
            return;
        }
        self.layout = layout;
        for block in &mut self.blocks {
            block.rows = OnceCell::new();
        }
    }

    /// The rows of a block. One that is not kept has none.
    fn rows_of(&self, number: usize) -> &[Line<'static>] {
        let index = number.checked_sub(self.first_block);
        let Some(block) = index.and_then(|index| self.blocks.get(index)) else { return &[] };
        let lay_out = || block.pieces.iter().flat_map(|piece| piece.rows(self.layout)).collect();
        block.rows.get_or_init(lay_out)
    }

    fn row(&self, position: Position) -> &Line<'static> {
        &self.rows_of(position.block)[position.row]
    }

    fn positions_in(&self, block: usize) -> impl DoubleEndedIterator<Item = Position> {
        (0..self.rows_of(block).len()).map(move |row| Position { block, row })
    }

    /// The row at `from` and those after it.
    fn rows_from(&self, from: Position) -> impl Iterator<Item = Position> {
        (from.block.max(self.first_block)..self.end().block)
            .flat_map(|block| self.positions_in(block))
            .skip_while(move |position| *position < from)
    }

    /// The rows before `from`, nearest first.
    fn rows_before(&self, from: Position) -> impl Iterator<Item = Position> {
        (self.first_block..=from.block)
            .rev()
            .flat_map(|block| self.positions_in(block).rev())
            .skip_while(move |position| *position >= from)
    }

    fn moved_up(&self, from: Position, rows: usize) -> Position {
        self.rows_before(from).take(rows).last().unwrap_or(from)
    }

    fn moved_down(&self, from: Position, rows: usize) -> Position {
        self.rows_from(from).take(rows + 1).last().unwrap_or(from)
    }

    /// The position just after the last row.
    fn end(&self) -> Position {
        Position::start_of(self.first_block + self.blocks.len())
    }

    fn top_of_last_page(&self) -> Position {
        let top = self.rows_before(self.end()).take(self.height).last();
        top.unwrap_or(Position::start_of(self.first_block))
    }

    /// The first row in sight.
    fn top(&self) -> Position {
        let last_page = self.top_of_last_page();
        self.scrolled_to.map_or(last_page, |top| top.min(last_page))
    }
}

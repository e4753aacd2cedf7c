//! The kinds of text that a pager shows, and how each is laid out in rows.

use grid_model::text;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::markdown;
use super::text::{fitted, plain_rows};

/// The pieces that a pager numbers, replaces and lays out together, such as those of one message.
pub(crate) type Block = Vec<Piece>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Markdown(String),
    /// What a person said.
    Prompt(String),
    /// One row with the summary, which is followed by the whole text while folds are open.
    Fold {
        mark: &'static str,
        style: Style,
        summary: String,
        whole: String,
    },
    Plain(String, Style),
}

/// All that a piece's rows depend on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Layout {
    pub(super) width: usize,
    pub(super) is_unfolded: bool,
}

impl Piece {
    pub(super) fn rows(&self, Layout { width, is_unfolded }: Layout) -> Vec<Line<'static>> {
        match self {
            Self::Markdown(text) => after_empty_row(markdown::render(text, width)),
            Self::Prompt(text) => {
                after_empty_row(plain_rows(text.trim(), Style::new().bold(), "▌ ".blue(), width))
            }
            Self::Fold { mark, style, summary, whole } => {
                let summary = fitted(summary, width.saturating_sub(mark.chars().count()), *style);
                let mut rows = vec![Line::from(vec![Span::styled(*mark, *style), summary])];
                if is_unfolded {
                    rows.extend(plain_rows(whole, Style::new().dim(), "    ", width));
                }
                rows
            }
            // The line break gives an empty text its row.
            Self::Plain(text, style) => plain_rows(&format!("{text}\n"), *style, "", width),
        }
    }

    /// Whether this is a fold whose whole text has the words, which are in lower case.
    pub(super) fn hides(&self, words: &str) -> bool {
        match self {
            Self::Fold { whole, .. } => text::inert(whole).to_lowercase().contains(words),
            _ => false,
        }
    }
}

fn after_empty_row(mut rows: Vec<Line<'static>>) -> Vec<Line<'static>> {
    rows.insert(0, Line::default());
    rows
}

//! Making text safe for the terminal, and fitting it into columns.

use grid_model::text;
use ratatui::style::Style;
use ratatui::text::{Line, Span, StyledGrapheme};
use serde_json::Value;

/// The text on one line, without anything that a terminal would obey. All text from outside comes
/// onto the screen through here.
pub(crate) fn safe_span(text: &str, style: Style) -> Span<'static> {
    Span::styled(text::inert(text).replace('\t', "    ").replace('\n', " "), style)
}

/// The text cut or padded to exactly `width` columns.
pub(crate) fn fitted(text: &str, width: usize, style: Style) -> Span<'static> {
    let whole = safe_span(text, style);
    let needs_ellipsis = whole.width() > width && width > 0;
    let room = if needs_ellipsis { width - 1 } else { width };
    let mut kept = String::new();
    let mut used = 0;
    for grapheme in whole.styled_graphemes(style) {
        let columns = columns_of(&grapheme);
        if used + columns > room {
            break;
        }
        kept.push_str(grapheme.symbol);
        used += columns;
    }
    if needs_ellipsis {
        kept.push('…');
    }
    kept.push_str(&" ".repeat(room - used));
    Span::styled(kept, style)
}

/// Text as it is, wrapped, with `indent` before each row.
pub(crate) fn plain_rows(
    text: &str,
    style: Style,
    indent: impl Into<Span<'static>>,
    width: usize,
) -> Vec<Line<'static>> {
    let indent = indent.into();
    let mut rows = Vec::new();
    for line in text.lines() {
        let line = Line::from(vec![indent.clone(), safe_span(line, style)]);
        rows.extend(wrap(&line, &indent, width));
    }
    rows
}

/// Breaks a line into rows. Those after the first begin with `indent`, unless that would take half
/// of the width.
pub(super) fn wrap(line: &Line, indent: &Span<'static>, width: usize) -> Vec<Line<'static>> {
    let graphemes: Vec<_> = line.styled_graphemes(Style::new()).collect();
    let mut rest = graphemes.as_slice();
    let mut rows = Vec::new();
    while !rest.is_empty() || rows.is_empty() {
        let mut row = Line::default();
        if !rows.is_empty() && indent.width() < width / 2 {
            row.push_span(indent.clone());
        }
        let (taken, after) = rest.split_at(row_length(rest, row.width(), width));
        for run in taken.chunk_by(|one, next| one.style == next.style) {
            let text: String = run.iter().map(|grapheme| grapheme.symbol).collect();
            row.push_span(Span::styled(text, run[0].style));
        }
        rows.push(row);
        rest = after;
    }
    rows
}

/// How many graphemes go into a row of which `used` columns are taken. The row ends after a blank
/// if there is one past its first third, and otherwise wherever it is full.
fn row_length(graphemes: &[StyledGrapheme], mut used: usize, width: usize) -> usize {
    let mut fitting = 0;
    for grapheme in graphemes {
        used += columns_of(grapheme);
        if used > width {
            break;
        }
        fitting += 1;
    }
    // A row takes at least one grapheme, or wrapping would never end.
    let length = fitting.max(1);
    if length >= graphemes.len() {
        return graphemes.len();
    }
    let is_blank = |at: &usize| graphemes[*at].symbol == " ";
    let first_word = (0..length).find(|at| !is_blank(at)).unwrap_or(length);
    match (first_word.max(width / 3)..=length).rfind(is_blank) {
        Some(blank) => blank + 1,
        None => length,
    }
}

fn columns_of(grapheme: &StyledGrapheme) -> usize {
    Span::raw(grapheme.symbol).width()
}

/// One field of a tool call's input, as `key: value`. A string is shown without its quotes.
pub(crate) fn field_line(key: &str, value: &Value) -> String {
    match value.as_str() {
        Some(text) => format!("{key}: {text}"),
        None => format!("{key}: {value}"),
    }
}

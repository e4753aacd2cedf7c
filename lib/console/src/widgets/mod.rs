//! The parts of the screen that know nothing of a station.

pub(crate) mod editor;
pub(crate) mod markdown;
pub(crate) mod pager;

use grid_model::text;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

/// All text from outside comes onto the screen through here, on one line.
pub(crate) fn span(text: &str, style: Style) -> Span<'static> {
    Span::styled(text::inert(text).replace('\t', "    ").replace('\n', " "), style)
}

/// The text cut or padded to a width, in columns.
pub(crate) fn cell(text: &str, width: usize, style: Style) -> Span<'static> {
    let whole = span(text, style);
    let room = if whole.width() > width { width.saturating_sub(1) } else { width };
    let (mut kept, mut used) = (String::new(), 0);
    for grapheme in whole.styled_graphemes(style) {
        let columns = Span::raw(grapheme.symbol).width();
        if used + columns > room {
            break;
        }
        (kept, used) = (kept + grapheme.symbol, used + columns);
    }
    Span::styled(format!("{kept}{}{}", "…".repeat(width - room), " ".repeat(room - used)), style)
}

/// Breaks a line between words, or else anywhere. Rows after the first begin with `hang`.
pub(crate) fn wrap(line: &Line, hang: &Span<'static>, width: usize) -> Vec<Line<'static>> {
    let cells: Vec<_> = line.styled_graphemes(Style::new()).collect();
    let (mut rows, mut start) = (Vec::<Line>::new(), 0);
    while start < cells.len() || rows.is_empty() {
        let mut row =
            Line::from_iter((!rows.is_empty() && hang.width() < width / 2).then(|| hang.clone()));
        let mut used = row.width();
        let fitting = cells[start..].iter().take_while(|cell| {
            used += Span::raw(cell.symbol).width();
            used <= width
        });
        let mut end = (start + fitting.count().max(1)).min(cells.len());
        if end < cells.len() {
            let first_word = (start..end).find(|at| cells[*at].symbol != " ").unwrap_or(end);
            let blank =
                (first_word.max(start + width / 3)..=end).rfind(|at| cells[*at].symbol == " ");
            end = blank.map_or(end, |at| at + 1);
        }
        for run in cells[start..end].chunk_by(|one, next| one.style == next.style) {
            row.push_span(Span::styled(
                run.iter().map(|cell| cell.symbol).collect::<String>(),
                run[0].style,
            ));
        }
        rows.push(row);
        start = end;
    }
    rows
}

/// Text as it is, with each row set in by `indent`.
pub(crate) fn plain(
    text: &str,
    style: Style,
    indent: &'static str,
    width: usize,
) -> Vec<Line<'static>> {
    let row =
        |line| wrap(&Line::from(vec![indent.into(), span(line, style)]), &indent.into(), width);
    text.lines().flat_map(row).collect()
}

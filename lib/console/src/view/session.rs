//! One session: its transcript, its diff or its history.

use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::parts::{age, cost, detail_rows, indented_row, style_of, title_bar};
use crate::app::{App, OpenSession};
use crate::card::{Card, Section};
use crate::card_state::{CardState, Unconfirmed};
use crate::readers::Tab;

const TAB_LABELS: [(Tab, &str); 3] =
    [(Tab::Transcript, " 1 Transcript "), (Tab::Diff, " 2 Diff "), (Tab::History, " 3 History ")];
const MAX_QUEUED_ROWS: usize = 3;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App, now: &ZonedDateTime) {
    let header = header(app, now, area.width);
    let mut details = match app.focused_card() {
        Some(card) => card_rows(app, card, area.width),
        None => Vec::new(),
    };
    let Some(open) = &mut app.open else { return };
    if let Some(error) = &open.read_error {
        let text = format!("Its history cannot be read: {error}");
        details.push(indented_row(&text, area.width, Style::new().red()));
    }

    let [header_area, tabs_area, body, details_area] = area.layout(&Layout::vertical([
        Length(1),
        Length(1),
        Fill(1),
        Length(details.len() as u16),
    ]));
    let body = body.inner(Margin::new(1, 0));
    // The pager must know its size before the tabs can say whether it has more to show.
    let rows = open.pager().visible_rows(body.width.into(), body.height.into());
    let text =
        if open.pager().is_empty() { Text::from("\nNothing yet.").dim() } else { Text::from(rows) };
    frame.render_widget(header, header_area);
    frame.render_widget(tabs(open, area.width), tabs_area);
    frame.render_widget(text, body);
    frame.render_widget(Text::from(details), details_area);
}

fn header(app: &App, now: &ZonedDateTime, width: u16) -> Line<'static> {
    let state_span =
        |state: CardState| Span::styled(format!(" {}", state.label), style_of(state.tone));
    let Some(card) = app.focused_card() else {
        let state = state_span(Unconfirmed::Unverifiable.state());
        return title_bar("", vec![state, " ".into()], width);
    };
    let pull_request = card.pull_request.as_ref().map(|pull| pull.summary.clone());
    let mut right = vec![state_span(app.shown_state(card))];
    for fact in [age(card, now), cost(card.spend), pull_request.unwrap_or_default()] {
        if !fact.is_empty() {
            right.push(format!(" · {fact}").into());
        }
    }
    right.push(" ".into());
    title_bar(&format!(" {}  {}", card.bead, card.title), right, width)
}

/// The rows under the pager: what the session waits for, and the messages that are queued.
fn card_rows(app: &App, card: &Card, width: u16) -> Vec<Line<'static>> {
    let runs_normally = card.section() == Section::Running && card.has_control();
    let mut rows = if runs_normally { Vec::new() } else { detail_rows(app, card, width) };
    let Ok(shown) = app.shown_card(card) else { return rows };
    let dim = Style::new().dim();
    for text in shown.queued.iter().take(MAX_QUEUED_ROWS) {
        rows.push(indented_row(&format!("queued: {text}"), width, dim));
    }
    if shown.queued.len() > MAX_QUEUED_ROWS {
        let more = shown.queued.len() - MAX_QUEUED_ROWS;
        rows.push(indented_row(&format!("and {more} more"), width, dim));
    }
    rows
}

fn tabs(open: &mut OpenSession, width: u16) -> Line<'static> {
    let mut line = Line::from("─".dim());
    for (tab, label) in TAB_LABELS {
        line.push_span(if tab == open.query.tab { label.bold().reversed() } else { label.into() });
        line.push_span("─".dim());
    }
    let hint = if open.shows_only_a_part() && open.pager().is_at_start() {
        " ↑ loads older ─"
    } else if !open.pager().is_at_end() {
        " more below ─"
    } else {
        ""
    };
    let rest = usize::from(width).saturating_sub(line.width());
    line.push_span(format!("{hint:─>rest$}").dim());
    line
}

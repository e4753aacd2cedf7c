//! The board: the station's sessions by section, with what waits for a person first.

use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::parts::{age, cost, detail_rows, style_of, title_bar};
use crate::app::{App, Freshness, Viewport};
use crate::card::{Section, StationNote};
use crate::order::ListedCard;
use crate::widgets::text::{fitted, plain_rows};

const NO_SESSIONS: &str = "
No session is open.

  t                              start a task here, with no bead
  grid-beadw create --title ...  file a bead
  grid-dispatch                  work on the beads that are ready";

/// What stands before each cell.
const GAP: &str = "  ";
const MIN_TITLE_WIDTH: usize = 10;

enum Row<'a> {
    Heading { section: Section, count: usize },
    Note(&'a StationNote),
    Card(ListedCard<'a>),
    BacklogHeading(usize),
    Waiting(&'a str),
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App, now: &ZonedDateTime) {
    let [header_area, headings_area, list_area, details_area] =
        area.layout(&Layout::vertical([Length(1), Length(1), Fill(1), Length(3)]));
    frame.render_widget(header(app, now, area.width), header_area);

    let cards = app.listed_cards();
    let mut rows = rows(&app.board.notes, &cards);
    if !app.board.backlog.is_empty() && app.filter.is_empty() {
        rows.push(Row::BacklogHeading(app.board.backlog_count));
        rows.extend(app.board.backlog.iter().map(|line| Row::Waiting(line)));
    }
    if rows.is_empty() {
        let text = plain_rows(why_empty(app), Style::new(), " ", area.width.into());
        frame.render_widget(Text::from(text), headings_area.union(list_area));
        return;
    }

    let columns = Columns::new(&cards, area.width.into());
    let headings = ["BEAD", "STATE", "AGE", "COST", "PR", "TITLE"].map(Stylize::dim);
    frame.render_widget(columns.line(headings), headings_area);

    let viewport = viewport_with_selection(app, &rows, usize::from(list_area.height).max(1));
    let lines = rows.iter().skip(viewport.first_row).take(viewport.height).map(|row| match row {
        Row::Heading { section, count } => heading_line(*section, *count),
        Row::BacklogHeading(count) if *count > app.board.backlog.len() => {
            format!(" Backlog ({count}; grid-status shows more)").bold().blue().into()
        }
        Row::BacklogHeading(count) => format!(" Backlog ({count})").bold().blue().into(),
        Row::Waiting(line) => {
            fitted(&format!("  {line}"), area.width.into(), Style::new().dim()).into()
        }
        Row::Note(note) => note_line(note, area.width),
        Row::Card(listed) => card_line(app, listed, &columns, now),
    });
    frame.render_widget(Text::from_iter(lines), list_area);

    let rows_below = rows.len().saturating_sub(viewport.first_row + viewport.height);
    let mut details = vec![rule(rows_below, area.width.into())];
    if let Some(card) = app.focused_card() {
        details.extend(detail_rows(app, card, area.width));
    }
    frame.render_widget(Text::from(details), details_area);
    app.viewport = viewport;
}

fn header(app: &App, now: &ZonedDateTime, width: u16) -> Line<'static> {
    let dispatcher = match app.freshness {
        Freshness::Fresh if app.board.has_dispatcher => "the dispatcher runs",
        Freshness::Fresh => "no dispatcher runs",
        Freshness::Checking => "checking",
        Freshness::Unverifiable(_) => "cannot verify",
    };
    let mut title = format!(" grid · {dispatcher}");
    if !app.filter.is_empty() {
        title += &format!(" · only \"{}\"", app.filter);
    }
    let mut right = Vec::new();
    let spent = cost(app.board.spent_today);
    if !spent.is_empty() {
        right.push(format!("today {spent} · ").into());
    }
    right.push(format!("{} ", now.strftime("%H:%M")).into());
    title_bar(&title, right, width)
}

fn why_empty(app: &App) -> &'static str {
    if app.freshness != Freshness::Fresh {
        ""
    } else if app.filter.is_empty() {
        NO_SESSIONS
    } else {
        "\nNothing fits the filter. Esc clears it."
    }
}

/// The cards under their headings. The station's notes open the section that waits for a person.
fn rows<'a>(notes: &'a [StationNote], cards: &[ListedCard<'a>]) -> Vec<Row<'a>> {
    let waiting_count = cards.iter().take_while(|card| card.section == Section::Waiting).count();
    let (waiting, others) = cards.split_at(waiting_count);
    let mut rows = Vec::new();
    if !notes.is_empty() || !waiting.is_empty() {
        rows.push(Row::Heading { section: Section::Waiting, count: notes.len() + waiting.len() });
        rows.extend(notes.iter().map(Row::Note));
        rows.extend(waiting.iter().copied().map(Row::Card));
    }
    for group in others.chunk_by(|one, next| one.section == next.section) {
        rows.push(Row::Heading { section: group[0].section, count: group.len() });
        rows.extend(group.iter().copied().map(Row::Card));
    }
    rows
}

/// Scrolls as little as is needed to have the selected card in sight.
fn viewport_with_selection(app: &App, rows: &[Row], height: usize) -> Viewport {
    let is_selected = |row: &Row| matches!(row, Row::Card(listed) if app.is_selected(listed.card));
    let selected = rows.iter().position(is_selected).unwrap_or(0);
    // Going up brings the headings and notes above a card into sight with it.
    let headings_above =
        rows[..selected].iter().rev().take_while(|row| !matches!(row, Row::Card(_))).count();
    let top_of_last_page = rows.len().saturating_sub(height);
    let at_most = (selected - headings_above).min(top_of_last_page);
    // The last card brings the backlog below it into sight.
    let is_last_card = !rows[selected + 1..].iter().any(|row| matches!(row, Row::Card(_)));
    let last_wanted = if is_last_card { rows.len() - 1 } else { selected };
    let at_least = (last_wanted + 1).saturating_sub(height).min(selected);
    Viewport { first_row: app.viewport.first_row.min(at_most).max(at_least), height }
}

fn heading_line(section: Section, count: usize) -> Line<'static> {
    let name = match section {
        Section::Waiting => "Waiting for you",
        Section::Running => "Running",
        Section::UnderWay => "Under way",
        Section::InReview => "In review",
        Section::Ended => "Ended",
        Section::Closed => "Closed",
    };
    let colour = if section == Section::Waiting { Color::Yellow } else { Color::Blue };
    format!(" {name} ({count})").bold().fg(colour).into()
}

fn note_line(note: &StationNote, width: u16) -> Line<'static> {
    let mut text = format!("  {}", note.text);
    if let Some(command) = &note.command {
        text += &format!(": $ {command}");
    }
    fitted(&text, width.into(), Style::new().yellow()).into()
}

fn card_line(
    app: &App,
    listed: &ListedCard,
    columns: &Columns,
    now: &ZonedDateTime,
) -> Line<'static> {
    let card = listed.card;
    let name = match listed.depth {
        0 => card.bead.clone(),
        depth => format!("{}└ {}", "  ".repeat(depth - 1), card.bead),
    };
    let state = app.shown_state(card);
    let pull_request = match &card.pull_request {
        Some(pull) if pull.has_failed => Span::raw(&pull.summary).red(),
        Some(pull) => Span::raw(&pull.summary),
        None => Span::default(),
    };
    let mut line = columns.line([
        Span::raw(name),
        Span::styled(state.label, style_of(state.tone)),
        Span::raw(age(card, now)),
        Span::raw(cost(card.spend)),
        pull_request,
        Span::raw(&card.title),
    ]);
    if app.is_selected(card) {
        line.spans[0] = "> ".into();
        for span in &mut line.spans {
            span.style = Style::new().reversed();
        }
    }
    line
}

/// The line under the list, which says how many rows are out of sight below.
fn rule(rows_below: usize, width: usize) -> Line<'static> {
    let more = if rows_below > 0 { format!(" {rows_below} more ─") } else { String::new() };
    format!("{more:─>width$}").dim().into()
}

/// The width of each column. A column of width 0 is left out.
struct Columns {
    bead: usize,
    state: usize,
    age: usize,
    cost: usize,
    pull_request: usize,
    screen_width: usize,
}

impl Columns {
    fn new(cards: &[ListedCard], screen_width: usize) -> Self {
        let name_width = |listed: &ListedCard| listed.card.bead.chars().count() + 2 * listed.depth;
        let cost_width = |listed: &ListedCard| cost(listed.card.spend).len();
        let has_pull_requests = cards.iter().any(|listed| listed.card.pull_request.is_some());
        let mut columns = Self {
            bead: cards.iter().map(name_width).max().unwrap_or(0).clamp(4, 22),
            state: 18,
            age: 3,
            cost: cards.iter().map(cost_width).max().unwrap_or(0).max(5),
            pull_request: if has_pull_requests { 11 } else { 0 },
            screen_width,
        };
        // Whole columns give way, so that something of the title is left.
        if columns.title() < MIN_TITLE_WIDTH {
            columns.age = 0;
        }
        if columns.title() < MIN_TITLE_WIDTH {
            columns.cost = 0;
        }
        if columns.title() < MIN_TITLE_WIDTH {
            columns.pull_request = 0;
        }
        columns
    }

    fn before_title(&self) -> [usize; 5] {
        [self.bead, self.state, self.age, self.cost, self.pull_request]
    }

    /// The title gets the rest of the screen.
    fn title(&self) -> usize {
        let shown = self.before_title().into_iter().filter(|width| *width > 0);
        let used: usize = shown.map(|width| GAP.len() + width).sum();
        self.screen_width.saturating_sub(used + GAP.len())
    }

    fn line(&self, cells: [Span; 6]) -> Line<'static> {
        let widths = self.before_title().into_iter().chain([self.title()]);
        let mut line = Line::default();
        for (cell, width) in cells.iter().zip(widths) {
            if width > 0 {
                line.push_span(GAP);
                line.push_span(fitted(&cell.content, width, cell.style));
            }
        }
        line
    }
}

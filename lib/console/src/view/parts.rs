//! What both the board and an open session show of a card.

use std::time::Duration;

use grid_model::report::Usage;
use grid_model::time;
use jiff::ZonedDateTime;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use crate::app::App;
use crate::card::Card;
use crate::card_state::Tone;
use crate::widgets::text::fitted;

/// A row with a bold title, and `right` at its right edge. The title gives way.
pub(super) fn title_bar(title: &str, right: Vec<Span<'static>>, width: u16) -> Line<'static> {
    let room = usize::from(width).saturating_sub(right.iter().map(Span::width).sum());
    let mut line = Line::from(fitted(title, room, Style::new().bold()));
    line.extend(right);
    line
}

pub(super) fn style_of(tone: Tone) -> Style {
    Style::new().fg(match tone {
        Tone::Neutral => Color::Reset,
        Tone::Good => Color::Green,
        Tone::NeedsAttention => Color::Yellow,
        Tone::Bad => Color::Red,
    })
}

/// A session's age in its largest unit. It has no seconds, since an idle screen is drawn only once
/// a minute.
pub(super) fn age(card: &Card, now: &ZonedDateTime) -> String {
    let Some(started_at) = card.started_at else { return String::new() };
    let age = time::since(started_at, now.timestamp());
    if age < Duration::from_secs(60) {
        return "<1m".into();
    }
    time::roughly(age).split(' ').next().unwrap_or("").into()
}

/// Dollars if the agent reports them, and otherwise tokens.
pub(super) fn cost(used: Usage) -> String {
    if let Some(usd) = used.cost_usd {
        return format!("${usd:.2}");
    }
    let tokens = used.tokens();
    match tokens {
        0 => String::new(),
        1..1000 => format!("{tokens} tok"),
        1000..1_000_000 => format!("{}k tok", tokens / 1000),
        _ => format!("{:.1}M tok", tokens as f64 / 1e6),
    }
}

/// What a session waits for, followed by the command that takes it further or its pull request.
pub(super) fn detail_rows(app: &App, card: &Card, width: u16) -> Vec<Line<'static>> {
    let Ok(card) = app.shown_card(card) else { return Vec::new() };
    let needs_approval = !card.approvals.is_empty();
    let style = if needs_approval { Style::new().yellow() } else { Style::new().dim() };
    let mut rows = vec![indented_row(&card.reason(), width, style)];
    if !needs_approval && let Some(command) = card.next_command() {
        rows.push(indented_row(&format!("$ {command}"), width, style));
    } else if let Some(url) = card.pull_request.as_ref().and_then(|pull| pull.url.as_ref()) {
        rows.push(indented_row(url, width, style));
    }
    rows
}

pub(super) fn indented_row(text: &str, width: u16, style: Style) -> Line<'static> {
    fitted(&format!(" {text}"), width.into(), style).into()
}

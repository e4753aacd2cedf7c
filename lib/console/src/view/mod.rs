//! Drawing the state. It reads no file and no clock.

mod board;
mod session;

use std::time::{Duration, Instant};

use grid_model::report::Usage;
use grid_model::time;
use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Clear, Padding};

use crate::app::{App, Link, Modal};
use crate::card::{CONTROLS, Card};
use crate::widgets::pager::Pager;
use crate::widgets::{cell, plain, span};

type Hints = &'static [(&'static str, &'static str)];

const SMALLEST: (u16, u16) = (40, 10);

pub(crate) fn draw(frame: &mut Frame, app: &mut App, now: &ZonedDateTime, has_colour: bool) {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        return frame.render_widget(
            Text::from(plain(
                "This window is too small. q leaves.",
                Style::new(),
                "",
                area.width.max(1).into(),
            )),
            area,
        );
    }
    let (width, lost) = (
        usize::from(area.width),
        match &app.link {
            Link::Lost(why) => Some((format!("Cannot verify the station: {why}"), true)),
            _ => None,
        },
    );
    let said = |(words, is_bad): (String, bool)| {
        plain(&words, if is_bad { Style::new().red() } else { Style::new().green() }, " ", width)
    };
    let notice = app.notice.clone().or(lost).map(said).unwrap_or_default();
    let editor = match &app.modal {
        Some(Modal::Editor(_, editor)) => {
            editor
                .area
                .lines()
                .iter()
                .take(20)
                .map(|line| Span::raw(line).width() / (width - 2) + 1)
                .sum::<usize>()
                .min(usize::from(area.height) / 3)
                + 1
        }
        _ => 0,
    };
    let rows = [
        Constraint::Fill(1),
        Constraint::Length(editor as u16),
        Constraint::Length(notice.len().min(3) as u16),
        Constraint::Length(1),
    ];
    let [body, below, notices, keys] = area.layout(&Layout::vertical(rows));
    if app.open.is_some() {
        session::draw(frame, body, app, now)
    } else {
        board::draw(frame, body, app, now)
    }
    frame.render_widget(Text::from(notice), notices);
    frame.render_widget(footer(app, width), keys);
    match &mut app.modal {
        Some(Modal::Editor(to, editor)) => {
            let title = if to.is_some() { "─ Message " } else { "─ New task " };
            let block =
                Block::new().borders(Borders::TOP).title(title).padding(Padding::horizontal(1));
            frame.render_widget(&editor.area, block.inner(below));
            frame.render_widget(block, below);
        }
        Some(Modal::Help(pager)) => dialog(frame, body, "Keys", pager),
        Some(Modal::Confirm(asked)) => {
            dialog(frame, body, &asked.question, &mut asked.about);
            asked.shown_at.get_or_insert_with(Instant::now);
        }
        _ => {}
    }
    if !has_colour {
        frame
            .buffer_mut()
            .content
            .iter_mut()
            .for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
    }
}

fn dialog(frame: &mut Frame, area: Rect, title: &str, pager: &mut Pager) {
    let width = area.width.min(78);
    let rows = pager.visible(usize::from(width) - 4, area.height.saturating_sub(2).into());
    let area = area.centered(Constraint::Length(width), Constraint::Length(rows.len() as u16 + 2));
    let more = if pager.is_at_end() { "" } else { " more below: ↓ " };
    let block = Block::bordered()
        .title(span(&format!(" {title} "), Style::new().bold()))
        .title_bottom(more.bold().into_right_aligned_line())
        .padding(Padding::horizontal(1));
    frame.render_widget(Clear, Rect { x: 0, width: frame.area().width, ..area });
    frame.render_widget(Text::from(rows), block.inner(area));
    frame.render_widget(block, area);
}

/// The keys that would work now. The last ones always stay.
fn footer(app: &App, width: usize) -> Line<'static> {
    let card = app.current();
    let offered = CONTROLS.iter().filter(|(key, _)| {
        card.is_some_and(|card| {
            if *key == 'm' {
                app.inbox(&card.session).is_some()
            } else {
                app.offer(&card.session, *key).is_some()
            }
        })
    });
    let mut keys: Vec<(String, &str)> = Vec::new();
    let (more, last): (Hints, Hints) = match &app.modal {
        Some(Modal::Search(words)) => {
            return Line::from(vec![span(&format!(" /{words}"), Style::new()), " ".reversed()]);
        }
        Some(Modal::Confirm(_)) => (&[], &[("y", "yes"), ("n", "no")]),
        Some(Modal::Help(_)) => (&[], &[("Esc", "back")]),
        Some(Modal::Editor(to, _)) => {
            let is_open = to.as_ref().is_none_or(|session| app.inbox(session).is_some());
            keys.extend(
                card.is_some_and(|card| app.offer(&card.session, 'A').is_some())
                    .then(|| ("Esc A".into(), "approve")),
            );
            keys.extend(
                is_open.then(|| ("Enter".into(), if to.is_some() { "send" } else { "start" })),
            );
            keys.extend(
                (is_open && to.is_some() && card.is_some_and(|card| card.turn.is_some()))
                    .then(|| ("Ctrl-T".into(), "steer")),
            );
            (&[("Alt-Enter", "new line"), ("↑", "earlier")], &[("Esc", "other keys")])
        }
        None => {
            keys.extend((card.is_some() && app.open.is_none()).then(|| ("Enter".into(), "open")));
            keys.extend(offered.map(|(key, words)| (key.to_string(), *words)));
            keys.extend(
                (app.link != Link::Fresh
                    || card.is_some_and(|card| card.state() == "cannot verify"))
                .then(|| ("r".into(), "check again")),
            );
            (
                if app.open.is_some() {
                    &[("Esc", "back"), ("/", "search"), ("z", "folds")]
                } else {
                    &[("t", "new task"), ("/", "filter"), ("c", "closed")]
                },
                &[("?", "keys"), ("q", "quit")],
            )
        }
    };
    let shown = |key: &str, words: &str| [format!(" {key}").bold(), format!(" {words} ").dim()];
    let (mut line, last) =
        (Line::default(), Line::from_iter(last.iter().flat_map(|(key, words)| shown(key, words))));
    for pair in keys
        .iter()
        .map(|(key, words)| shown(key, words))
        .chain(more.iter().map(|(key, words)| shown(key, words)))
    {
        if line.width() + pair.iter().map(Span::width).sum::<usize>() + last.width() <= width {
            line.extend(pair);
        }
    }
    line.extend(last);
    line
}

/// A row with its right part at the edge. The left one gives way.
fn bar(left: &str, right: Vec<Span<'static>>, width: u16, style: Style) -> Line<'static> {
    let room = usize::from(width).saturating_sub(right.iter().map(Span::width).sum());
    Line::from_iter([cell(left, room, style)].into_iter().chain(right))
}

/// What may be said of a session, in a colour that says the same.
fn state(app: &App, card: &Card) -> (String, Style) {
    let state = app.claim(card).map_or_else(String::from, Card::state);
    let has = |words: &[&str]| words.iter().any(|word| state.contains(word));
    let colour = match () {
        () if has(&["needs input", "held", "stalled"]) => Color::Yellow,
        () if has(&["failed", "lost", "cannot verify", "no control", "unknown"]) => Color::Red,
        () if has(&["working", "succeeded"]) => Color::Green,
        () => Color::Reset,
    };
    (state, Style::new().fg(colour))
}

/// It changes no more often than the clock does.
fn age(card: &Card, now: &ZonedDateTime) -> String {
    match card.started_at.map(|at| time::since(at, now.timestamp())) {
        None => String::new(),
        Some(age) if age < Duration::from_secs(60) => "<1m".into(),
        Some(age) => time::roughly(age).split(' ').next().unwrap_or("").into(),
    }
}

fn cost(used: Usage) -> String {
    match (used.cost_usd, used.tokens()) {
        (Some(usd), _) => format!("${usd:.2}"),
        (_, 0) => String::new(),
        (_, tokens @ ..1000) => format!("{tokens} tok"),
        (_, tokens @ ..1_000_000) => format!("{}k tok", tokens / 1000),
        (_, tokens) => format!("{:.1}M tok", tokens as f64 / 1e6),
    }
}

/// What a session waits for, and the command that takes it further.
fn detail(app: &App, card: &Card, width: u16) -> Vec<Line<'static>> {
    let Ok(card) = app.claim(card) else { return Vec::new() };
    let style = if card.questions.is_empty() { Style::new().dim() } else { Style::new().yellow() };
    let next = card
        .seen
        .as_ref()
        .and_then(|(_, standing)| standing.next.as_ref())
        .filter(|_| card.questions.is_empty());
    let more = next
        .map(|next| format!("$ {next}"))
        .or(card.pull.as_ref().and_then(|pull| pull.url.clone()));
    [Some(card.reason()), more]
        .iter()
        .flatten()
        .map(|words| cell(&format!(" {words}"), width.into(), style).into())
        .collect()
}

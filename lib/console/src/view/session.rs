//! One session: its transcript, its diff or its history.

use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::{age, bar, cost, detail, state};
use crate::app::App;
use crate::card::Section;
use crate::feeds::Tab;
use crate::widgets::cell;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App, now: &ZonedDateTime) {
    let card = app.current();
    let (title, (state, style)) = card
        .map_or((String::new(), ("cannot verify".into(), Style::new().red())), |card| {
            (format!(" {}  {}", card.bead, card.title), state(app, card))
        });
    let facts = card.into_iter().flat_map(|card| {
        [
            age(card, now),
            cost(card.spend),
            card.pull.clone().map(|pull| pull.brief).unwrap_or_default(),
        ]
    });
    let facts: String =
        facts.filter(|fact| !fact.is_empty()).map(|fact| format!(" · {fact}")).collect();
    let mut foot = card
        .filter(|card| card.section() != Section::Running || !card.has_control())
        .map(|card| detail(app, card, area.width))
        .unwrap_or_default();
    let queued = card.and_then(|card| app.claim(card).ok()).map_or(&[][..], |card| &card.queued);
    let shown = queued
        .iter()
        .take(3)
        .map(|text| format!(" queued: {text}"))
        .chain((queued.len() > 3).then(|| format!(" and {} more", queued.len() - 3)));
    foot.extend(shown.map(|line| cell(&line, area.width.into(), Style::new().dim()).into()));
    let Some(open) = &mut app.open else { return };
    foot.extend(open.trouble.as_ref().map(|why| {
        cell(&format!(" Its history cannot be read: {why}"), area.width.into(), Style::new().red())
            .into()
    }));
    let rows = [
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(foot.len() as u16),
    ];
    let [head, tabs, body, below] = area.layout(&Layout::vertical(rows));
    frame.render_widget(
        bar(
            &title,
            vec![Span::styled(format!(" {state}"), style), format!("{facts} ").into()],
            area.width,
            Style::new().bold(),
        ),
        head,
    );

    let (tab, has_older, body) = (open.wish.tab, open.has_older, body.inner(Margin::new(1, 0)));
    let pager = open.pager();
    let shown = pager.visible(body.width.into(), body.height.into());
    let mut line = Line::from("─".dim());
    for (own, name) in [
        (Tab::Transcript, " 1 Transcript "),
        (Tab::Diff, " 2 Diff "),
        (Tab::History, " 3 History "),
    ] {
        line.extend([if own == tab { name.bold().reversed() } else { name.into() }, "─".dim()]);
    }
    let hint = match () {
        () if tab == Tab::Transcript && has_older && pager.is_at_start() => " ↑ loads older ─",
        () if !pager.is_at_end() => " more below ─",
        () => "",
    };
    line.push_span(
        format!("{hint:─>width$}", width = usize::from(area.width).saturating_sub(line.width()))
            .dim(),
    );
    frame.render_widget(line, tabs);
    frame.render_widget(
        if pager.is_empty() { Text::from("\nNothing yet.").dim() } else { Text::from(shown) },
        body,
    );
    frame.render_widget(Text::from(foot), below);
}

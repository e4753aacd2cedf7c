//! The station: its sessions by stage, with what waits for a person first.

use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};

use super::{age, bar, cost, detail, state};
use crate::app::{App, Link};
use crate::card::{Card, Section};
use crate::widgets::{cell, plain};

const EMPTY: &str = "
No session is open.

  t                              start a task here, with no bead
  grid-beadw create --title ...  file a bead
  grid-dispatch                  work on the beads that are ready";

enum Row<'a> {
    Heading(Section, usize),
    Note(&'a str),
    Card(usize, &'a Card),
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App, now: &ZonedDateTime) {
    let [head, columns, list, foot] = area.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(3),
    ]));
    let dispatcher = match (&app.link, app.board.has_dispatcher) {
        (Link::Fresh, true) => "the dispatcher runs",
        (Link::Fresh, false) => "no dispatcher runs",
        (Link::Checking, _) => "checking",
        (Link::Lost(_), _) => "cannot verify",
    };
    let spent = Some(cost(app.board.spent_today))
        .filter(|spent| !spent.is_empty())
        .map(|spent| format!("today {spent} · "));
    let filter = Some(&app.filter)
        .filter(|filter| !filter.is_empty())
        .map(|filter| format!(" · only \"{filter}\""));
    let right = format!("{}{} ", spent.unwrap_or_default(), now.strftime("%H:%M"));
    frame.render_widget(
        bar(
            &format!(" grid · {dispatcher}{}", filter.unwrap_or_default()),
            vec![right.into()],
            area.width,
            Style::new().bold(),
        ),
        head,
    );

    let (listed, mut rows) = (app.listed(), Vec::new());
    let notes: Vec<_> = app
        .board
        .notes
        .iter()
        .map(|(note, next)| {
            format!(
                "  {note}{}",
                next.as_ref().map(|next| format!(": $ {next}")).unwrap_or_default()
            )
        })
        .collect();
    if !notes.is_empty() {
        rows.push(Row::Heading(
            Section::Waiting,
            notes.len()
                + listed.iter().filter(|(section, ..)| *section == Section::Waiting).count(),
        ));
        rows.extend(notes.iter().map(|note| Row::Note(note)));
    }
    for group in listed.chunk_by(|one, next| one.0 == next.0) {
        rows.extend(
            (group[0].0 != Section::Waiting || notes.is_empty())
                .then(|| Row::Heading(group[0].0, group.len())),
        );
        rows.extend(group.iter().map(|(_, depth, card)| Row::Card(*depth, card)));
    }
    if rows.is_empty() {
        let words = if app.link != Link::Fresh {
            ""
        } else if app.filter.is_empty() {
            EMPTY
        } else {
            "\nNothing fits the filter. Esc clears it."
        };
        return frame.render_widget(
            Text::from(plain(words, Style::new(), " ", area.width.into())),
            columns.union(list),
        );
    }
    let is_selected = |card: &Card| Some(&card.session) == app.selected.as_ref();
    let (at, height) = (
        rows.iter()
            .position(|row| matches!(row, Row::Card(_, card) if is_selected(card)))
            .unwrap_or(0),
        usize::from(list.height).max(1),
    );
    // Going up brings the headings and notes above a card into sight with it.
    let above = rows[..at].iter().rev().take_while(|row| !matches!(row, Row::Card(..))).count();
    let first = app
        .window
        .0
        .min(at - above)
        .min(rows.len().saturating_sub(height))
        .max((at + 1).saturating_sub(height));
    let names = listed
        .iter()
        .map(|(_, depth, card)| card.bead.chars().count() + 2 * depth)
        .max()
        .unwrap_or(0)
        .clamp(4, 22);
    let costs = listed.iter().map(|(.., card)| cost(card.spend).len()).max().unwrap_or(0).max(5);
    let has_pulls = listed.iter().any(|(.., card)| card.pull.is_some());
    let line = |cells: [(&str, Style); 6]| {
        let mut widths = [names, 18, 3, costs, if has_pulls { 11 } else { 0 }, 0];
        // Whole columns give way, so that something of the title is left.
        for column in [2, 3, 4] {
            if widths.iter().filter(|width| **width > 0).map(|width| width + 2).sum::<usize>() + 12
                > area.width.into()
            {
                widths[column] = 0;
            }
        }
        widths[5] = usize::from(area.width).saturating_sub(
            2 + widths.iter().filter(|width| **width > 0).map(|width| width + 2).sum::<usize>(),
        );
        Line::from_iter(
            cells
                .iter()
                .zip(widths)
                .filter(|(_, width)| *width > 0)
                .flat_map(|((text, style), width)| ["  ".into(), cell(text, width, *style)]),
        )
    };
    frame.render_widget(
        line(
            ["BEAD", "STATE", "AGE", "COST", "PR", "TITLE"].map(|name| (name, Style::new().dim())),
        ),
        columns,
    );
    let shown = rows.iter().skip(first).take(height).map(|row| match row {
        Row::Heading(section, count) => {
            let name = ["Waiting for you", "Running", "Under way", "In review", "Ended", "Closed"]
                [*section as usize];
            format!(" {name} ({count})")
                .bold()
                .fg(if *section == Section::Waiting { Color::Yellow } else { Color::Blue })
                .into()
        }
        Row::Note(note) => cell(note, area.width.into(), Style::new().yellow()).into(),
        Row::Card(depth, card) => {
            let (name, (state, style), none) = (
                format!(
                    "{}{}",
                    if *depth > 0 { "  ".repeat(depth - 1) + "└ " } else { String::new() },
                    card.bead
                ),
                state(app, card),
                Style::new(),
            );
            let pull = card.pull.as_ref().map_or(("", none), |pull| {
                (&*pull.brief, if pull.has_failed { none.red() } else { none })
            });
            let mut line = line([
                (&name, none),
                (&state, style),
                (&age(card, now), none),
                (&cost(card.spend), none),
                pull,
                (&card.title, none),
            ]);
            if is_selected(card) {
                line.spans[0] = "> ".into();
                line.spans.iter_mut().for_each(|span| span.style = none.reversed());
            }
            line
        }
    });
    frame.render_widget(Text::from_iter(shown), list);
    let hidden = rows.len().saturating_sub(first + height);
    let rule = format!(
        "{:─>width$}",
        if hidden > 0 { format!(" {hidden} more ─") } else { String::new() },
        width = area.width.into()
    );
    frame.render_widget(
        Text::from_iter(
            [rule.dim().into()]
                .into_iter()
                .chain(app.current().map(|card| detail(app, card, area.width)).unwrap_or_default()),
        ),
        foot,
    );
    app.window = (first, height);
}

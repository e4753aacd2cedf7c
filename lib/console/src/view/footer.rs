//! The last row of the screen: the keys that would work now.

use std::fmt::Display;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use crate::app::{App, Freshness, Modal, Recipient};
use crate::card::Card;
use crate::control::{CONTROL_KEYS, Control};
use crate::widgets::text::safe_span;

pub(super) fn line(app: &App, width: usize) -> Line<'static> {
    match &app.modal {
        Some(Modal::Search(words)) => {
            let cursor = " ".reversed();
            Line::from(vec![safe_span(&format!(" /{words}"), Style::new()), cursor])
        }
        Some(Modal::Confirmation(_)) => join([hint("y", "yes"), hint("n", "no")]),
        Some(Modal::Help(_)) => hint("Esc", "back"),
        Some(Modal::Editor { recipient, .. }) => {
            fit(editor_hints(app, recipient), hint("Esc", "other keys"), width)
        }
        None => fit(command_hints(app), join([hint("?", "keys"), hint("q", "quit")]), width),
    }
}

fn editor_hints(app: &App, recipient: &Recipient) -> Vec<Line<'static>> {
    let card = app.focused_card();
    let mut hints = Vec::new();
    if card.is_some_and(|card| is_offered(app, card, Control::Approve)) {
        hints.push(hint("Esc A", "approve"));
    }
    match recipient {
        Recipient::Gate { .. } => hints.push(hint("Enter", "retry")),
        Recipient::NewTask => hints.push(hint("Enter", "start")),
        Recipient::Session(session) => {
            if app.message_target(session).is_some() {
                hints.push(hint("Enter", "send"));
                if card.is_some_and(|card| card.turn.is_some()) {
                    hints.push(hint("Ctrl-T", "steer"));
                }
            }
        }
    }
    hints.extend([hint("Alt-Enter", "new line"), hint("↑", "earlier")]);
    hints
}

fn command_hints(app: &App) -> Vec<Line<'static>> {
    let card = app.focused_card();
    let mut hints = Vec::new();
    if let Some(card) = card {
        if app.open.is_none() {
            hints.push(hint("Enter", "open"));
        }
        for entry in CONTROL_KEYS {
            if is_offered(app, card, entry.control) {
                hints.push(hint(entry.key, entry.label));
            }
        }
    }
    if app.freshness != Freshness::Fresh || card.is_some_and(Card::is_unverifiable) {
        hints.push(hint("r", "check again"));
    }
    if app.open.is_some() {
        hints.extend([hint("Esc", "back"), hint("/", "search"), hint("z", "folds")]);
    } else {
        hints.extend([hint("t", "new task"), hint("/", "filter"), hint("c", "closed")]);
    }
    hints
}

fn is_offered(app: &App, card: &Card, control: Control) -> bool {
    match control {
        Control::Message => {
            app.message_target(&card.session).is_some() || is_offered(app, card, Control::Retry)
        }
        _ => app.offered_action(&card.session, control).is_some(),
    }
}

fn hint(key: impl Display, label: &str) -> Line<'static> {
    Line::from(vec![format!(" {key}").bold(), format!(" {label} ").dim()])
}

fn join(hints: [Line<'static>; 2]) -> Line<'static> {
    hints.into_iter().flat_map(|hint| hint.spans).collect()
}

/// Those of the `optional` hints for which there is room, followed by the one that always stays.
fn fit(optional: Vec<Line<'static>>, last: Line<'static>, width: usize) -> Line<'static> {
    let mut line = Line::default();
    for hint in optional {
        if line.width() + hint.width() + last.width() <= width {
            line.extend(hint);
        }
    }
    line.extend(last);
    line
}

//! Drawing the app's state. Nothing here reads a file, and the time of day is passed in.

mod board;
mod footer;
mod parts;
mod session;

use std::time::Instant;

use jiff::ZonedDateTime;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Clear, Padding};

use crate::app::{App, Freshness, Modal, Notice, Recipient};
use crate::widgets::editor::Editor;
use crate::widgets::pager::Pager;
use crate::widgets::text::{plain_rows, safe_span};

const MIN_WIDTH: u16 = 40;
const MIN_HEIGHT: u16 = 10;
const MAX_NOTICE_ROWS: usize = 3;
const MAX_EDITOR_LINES: usize = 20;
const MAX_DIALOG_WIDTH: u16 = 78;

/// Draws the whole screen, and notes in `app` what is in sight.
pub(crate) fn draw(frame: &mut Frame, app: &mut App, now: &ZonedDateTime) {
    let area = frame.area();
    let width = usize::from(area.width);
    if area.width < MIN_WIDTH || area.height < MIN_HEIGHT {
        let rows =
            plain_rows("This window is too small. q leaves.", Style::new(), "", width.max(1));
        frame.render_widget(Text::from(rows), area);
        return;
    }

    let notice = notice_rows(app, width);
    let editor_height = match &app.modal {
        Some(Modal::Editor { editor, .. }) => editor_height(editor, area),
        _ => 0,
    };
    let [body, editor_area, notice_area, footer_area] = area.layout(&Layout::vertical([
        Fill(1),
        Length(editor_height),
        Length(notice.len().min(MAX_NOTICE_ROWS) as u16),
        Length(1),
    ]));
    if app.open.is_some() {
        session::draw(frame, body, app, now);
    } else {
        board::draw(frame, body, app, now);
    }
    frame.render_widget(Text::from(notice), notice_area);
    frame.render_widget(footer::line(app, width), footer_area);

    match &mut app.modal {
        Some(Modal::Editor { recipient, editor }) => {
            draw_editor(frame, editor_area, recipient, editor);
        }
        Some(Modal::Help(pager)) => draw_dialog(frame, body, "Keys", pager),
        Some(Modal::Confirmation(asked)) => {
            draw_dialog(frame, body, &asked.title, &mut asked.details);
            asked.shown_at.get_or_insert_with(Instant::now);
        }
        Some(Modal::Search(_)) | None => {}
    }
}

pub(crate) fn remove_colour(frame: &mut Frame) {
    for cell in &mut frame.buffer_mut().content {
        cell.fg = Color::Reset;
        cell.bg = Color::Reset;
    }
}

/// The latest notice, or else the reason why the station cannot be read.
fn notice_rows(app: &App, width: usize) -> Vec<Line<'static>> {
    if let Some(Notice { text, is_warning }) = &app.notice {
        let colour = if *is_warning { Color::Red } else { Color::Green };
        plain_rows(text, Style::new().fg(colour), " ", width)
    } else if let Freshness::Unverifiable(why) = &app.freshness {
        plain_rows(&format!("Cannot verify the station: {why}"), Style::new().red(), " ", width)
    } else {
        Vec::new()
    }
}

/// The editor grows with its text up to a third of the screen, and has one more row for its title.
fn editor_height(editor: &Editor, screen: Rect) -> u16 {
    let text_width = usize::from(screen.width) - 2;
    let lines = editor.area.lines().iter().take(MAX_EDITOR_LINES);
    let rows: usize = lines.map(|line| Span::raw(line).width() / text_width + 1).sum();
    rows.min(usize::from(screen.height) / 3) as u16 + 1
}

fn draw_editor(frame: &mut Frame, area: Rect, recipient: &Recipient, editor: &Editor) {
    let title = match recipient {
        Recipient::Session(_) => "─ Message ",
        Recipient::Gate { .. } => "─ Note for the retry ",
        Recipient::NewTask => "─ New task ",
    };
    let block = Block::new().borders(Borders::TOP).title(title).padding(Padding::horizontal(1));
    frame.render_widget(&editor.area, block.inner(area));
    frame.render_widget(block, area);
}

fn draw_dialog(frame: &mut Frame, area: Rect, title: &str, pager: &mut Pager) {
    // The border takes one cell on every side, and the padding one more on the left and the right.
    let width = area.width.min(MAX_DIALOG_WIDTH);
    let rows = pager.visible_rows(usize::from(width) - 4, area.height.saturating_sub(2).into());
    let area = area.centered(Length(width), Length(rows.len() as u16 + 2));
    let more = if pager.is_at_end() { "" } else { " more below: ↓ " };
    let block = Block::bordered()
        .title(safe_span(&format!(" {title} "), Style::new().bold()))
        .title_bottom(more.bold().into_right_aligned_line())
        .padding(Padding::horizontal(1));
    frame.render_widget(Clear, Rect { x: 0, width: frame.area().width, ..area });
    frame.render_widget(Text::from(rows), block.inner(area));
    frame.render_widget(block, area);
}

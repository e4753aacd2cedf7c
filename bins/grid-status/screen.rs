//! The brief on a terminal.

use grid_cli::layout::{screen_width, width_of, wrapped};
use grid_model::text;
use grid_sys::Env;

use crate::brief::{Brief, Item, Topic};

const WIDEST: usize = 100;
const INDENT: usize = 6;
/// A longer text is cut, and the job or the gate has all of it.
const MOST_LINES: usize = 4;
const NARROWEST_TITLE: usize = 12;

const BOLD: &str = "1";
const RED: &str = "31";
const CYAN: &str = "36";
const BOLD_YELLOW: &str = "1;33";
const BOLD_BLUE: &str = "1;34";

#[derive(Clone, Copy)]
pub(crate) struct Style {
    has_colours: bool,
}

impl Style {
    pub(crate) fn of(env: &Env) -> Self {
        let is_capable = env.get("TERM").is_some_and(|name| name != "dumb");
        Self { has_colours: is_capable && env.get("NO_COLOR").is_none() }
    }

    fn paint(self, colour: &str, words: &str) -> String {
        if self.has_colours { format!("\x1b[{colour}m{words}\x1b[0m") } else { words.into() }
    }

    /// The address comes from the forge, so only a plain web address becomes a link.
    fn link(self, url: Option<&str>, words: &str) -> String {
        let is_plain =
            |url: &&str| url.starts_with("http") && url.bytes().all(|it| it.is_ascii_graphic());
        match url.filter(is_plain) {
            Some(url) if self.has_colours => format!("\x1b]8;;{url}\x1b\\{words}\x1b]8;;\x1b\\"),
            _ => words.into(),
        }
    }
}

struct Screen {
    lines: Vec<String>,
    width: usize,
    style: Style,
}

impl Screen {
    fn add(&mut self, indent: usize, words: &str, colour: Option<&str>) {
        for line in wrapped(words, self.width - indent, MOST_LINES) {
            let line = colour.map_or(line.clone(), |colour| self.style.paint(colour, &line));
            self.lines.push(format!("{}{line}", " ".repeat(indent)));
        }
    }

    fn add_head(&mut self, item: &Item) {
        let mut cells = vec![text::inert(&item.name), text::inert(&item.state)];
        cells.retain(|cell| !cell.is_empty());
        let used: usize = cells.iter().map(|cell| 2 + width_of(cell)).sum();
        cells[0] = self.style.link(item.url.as_deref(), &self.style.paint(BOLD, &cells[0]));
        let room = self.width.saturating_sub(used + 2);
        if room >= NARROWEST_TITLE {
            cells.extend(wrapped(&item.title, room, 1));
        }
        self.lines.push(format!("  {}", cells.join("  ").trim_end()));
        if room < NARROWEST_TITLE {
            self.add(INDENT, &item.title, None);
        }
    }

    fn add_item(&mut self, item: &Item) {
        if item.name.is_empty() {
            self.add(2, &item.title, Some(RED));
        } else {
            self.add_head(item);
        }
        for detail in &item.details {
            self.add(INDENT, &detail.text, if detail.is_warning { Some(RED) } else { None });
        }
        if let Some(url) = &item.url {
            self.add(INDENT, url, None);
        }
        if let Some(command) = &item.command {
            self.add(INDENT, &format!("$ {command}"), Some(CYAN));
        }
    }
}

pub(crate) fn draw(brief: &Brief, style: Style) -> String {
    let mut screen = Screen { lines: Vec::new(), width: screen_width().min(WIDEST), style };
    for section in &brief.sections {
        let colour = if section.topic == Topic::WaitingForYou { BOLD_YELLOW } else { BOLD_BLUE };
        screen.add(0, &format!("{} ({})", section.topic.heading(), section.count), Some(colour));
        for item in &section.items {
            screen.add_item(item);
        }
        for remark in &section.remarks {
            screen.add(2, remark, None);
        }
        screen.lines.push(String::new());
    }
    for line in &brief.closing {
        screen.add(0, line, None);
    }
    if let Some(command) = &brief.next {
        screen.add(0, &format!("Next: {command}"), Some(CYAN));
    }
    screen.lines.join("\n") + "\n"
}

//! Markdown as rows of a terminal. The whole text is laid out each time, so it does not matter in
//! which pieces the text arrived.

use std::mem;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::text::{safe_span, wrap};

/// Quotes and lists that are nested deeper are not indented any further.
const MAX_NESTING: usize = 8;
const MAX_RULE_WIDTH: usize = 40;
const COLUMN_SEPARATOR: &str = " │ ";

pub(crate) fn render(text: &str, width: usize) -> Vec<Line<'static>> {
    let mut renderer = Renderer { width, ..Renderer::default() };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(text, options) {
        renderer.on_event(event);
    }
    renderer.end_line();
    renderer.rows
}

#[derive(Default)]
struct Renderer {
    width: usize,
    /// The rows that are finished.
    rows: Vec<Line<'static>>,
    /// The line that is being put together, before it is wrapped.
    line: Vec<Span<'static>>,
    /// The style inside each enclosing tag.
    styles: Vec<Style>,
    /// What each enclosing block puts before a row.
    margins: Vec<String>,
    /// Takes the place of the innermost margin in the first row of a list's item.
    bullet: Option<String>,
    lists: Vec<List>,
    links: Vec<Link>,
    /// The rows of the table that is being read, each as its cells.
    table: Vec<Vec<Line<'static>>>,
}

struct List {
    /// `None` in a list without numbers.
    next_number: Option<u64>,
}

struct Link {
    address: String,
    /// Where in the line the link's text starts.
    first_span: usize,
}

impl Renderer {
    fn on_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.on_start(tag),
            Event::End(tag) => self.on_end(tag),
            Event::Code(code) => self.line.push(safe_span(&code, self.style().cyan())),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.add_text(&text),
            // Agents and commands mean their line breaks, so soft ones are kept too.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(is_done) => {
                self.line.push(Span::raw(if is_done { "[x] " } else { "[ ] " }));
            }
            Event::Rule => {
                self.start_block();
                self.rows.push("─".repeat(self.width.min(MAX_RULE_WIDTH)).dim().into());
            }
            _ => {}
        }
    }

    fn on_start(&mut self, tag: Tag) {
        let outer = self.style();
        self.styles.push(match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => outer.bold(),
            Tag::Emphasis => outer.italic(),
            Tag::Strikethrough => outer.crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => outer.underlined(),
            Tag::CodeBlock(_) => outer.cyan(),
            _ => outer,
        });
        match tag {
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock | Tag::Table(_) => {
                self.start_block();
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.margins.push("│ ".into());
            }
            Tag::CodeBlock(_) => {
                self.start_block();
                self.margins.push("  ".into());
            }
            Tag::List(first_number) => {
                self.start_block();
                self.lists.push(List { next_number: first_number });
            }
            Tag::Item => self.start_item(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let address = dest_url.into_string();
                self.links.push(Link { address, first_span: self.line.len() });
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn on_end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::TableCell => {
                if let Some(row) = self.table.last_mut() {
                    row.push(Line::from(mem::take(&mut self.line)));
                }
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn add_text(&mut self, text: &str) {
        for part in text.split_inclusive('\n') {
            self.line.push(safe_span(part.trim_end_matches(['\r', '\n']), self.style()));
            if part.ends_with('\n') {
                self.end_line();
            }
        }
    }

    /// Wraps the line into rows, behind its margins.
    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let margins = &self.margins[..self.margins.len().min(MAX_NESTING)];
        let first_margin = match self.bullet.take() {
            Some(bullet) => margins[..margins.len().saturating_sub(1)].concat() + &bullet,
            None => margins.concat(),
        };
        let mut line = Line::from(first_margin.dim());
        line.extend(self.line.drain(..));
        self.rows.extend(wrap(&line, &margins.concat().dim(), self.width));
    }

    /// Leaves an empty row before a block, unless the block is inside a list.
    fn start_block(&mut self) {
        self.end_line();
        if self.lists.is_empty() && self.rows.last().is_some_and(|row| row.width() > 0) {
            self.rows.push(Line::default());
        }
    }

    fn start_item(&mut self) {
        self.end_line();
        let mut bullet = String::from("• ");
        if let Some(List { next_number: Some(number) }) = self.lists.last_mut() {
            bullet = format!("{number}. ");
            *number += 1;
        }
        self.margins.push(" ".repeat(bullet.chars().count()));
        self.bullet = Some(bullet);
    }

    /// Adds a link's address, so that where it leads is never hidden behind its text.
    fn end_link(&mut self) {
        let Some(Link { address, first_span }) = self.links.pop() else { return };
        let text: String = self.line.iter().skip(first_span).map(|span| &*span.content).collect();
        if text != address {
            self.line.push(safe_span(&format!(" <{address}>"), Style::new().dim()));
        }
    }

    /// Lays out the table, with its columns lined up if they fit the width.
    fn end_table(&mut self) {
        let table = mem::take(&mut self.table);
        let column_count = table.first().map_or(0, Vec::len);
        let widest_cell = |column: usize| {
            table.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..column_count).map(widest_cell).collect();
        let separators = column_count * COLUMN_SEPARATOR.chars().count();
        let fits = widths.iter().sum::<usize>() + separators <= self.width;

        for row in table {
            for (column, cell) in row.into_iter().take(column_count).enumerate() {
                if column > 0 {
                    self.line.push(COLUMN_SEPARATOR.dim());
                }
                let padding = if fits { widths[column] - cell.width() } else { 0 };
                self.line.extend(cell.spans);
                self.line.push(" ".repeat(padding).into());
            }
            self.end_line();
        }
    }
}

//! Markdown as rows of a terminal. It is always drawn from the whole text, so it does not matter in
//! which pieces that came.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::{span, wrap};

/// Deeper quotes and lists are set in no further.
const DEEPEST: usize = 8;

#[derive(Default)]
struct Page {
    width: usize,
    rows: Vec<Line<'static>>,
    line: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// What each enclosing block puts before a row.
    margins: Vec<String>,
    /// Takes the place of the innermost margin, once.
    bullet: Option<String>,
    /// The next number of each enclosing list that has numbers.
    lists: Vec<Option<u64>>,
    links: Vec<(String, usize)>,
    table: Vec<Vec<Vec<Span<'static>>>>,
}

pub(crate) fn render(text: &str, width: usize) -> Vec<Line<'static>> {
    let mut page = Page { width, ..Page::default() };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => page.start(tag),
            Event::End(tag) => page.end(tag),
            Event::Code(code) => page.line.push(span(&code, page.style().cyan())),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for piece in text.split_inclusive('\n') {
                    page.line.push(span(piece.trim_end_matches(['\r', '\n']), page.style()));
                    if piece.ends_with('\n') {
                        page.flush();
                    }
                }
            }
            // Agents and commands mean their line breaks.
            Event::SoftBreak | Event::HardBreak => page.flush(),
            Event::TaskListMarker(is_done) => {
                page.line.push(if is_done { "[x] " } else { "[ ] " }.into())
            }
            Event::Rule => {
                page.gap();
                page.rows.push("─".repeat(width.min(40)).dim().into());
            }
            _ => {}
        }
    }
    page.flush();
    page.rows
}

impl Page {
    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn flush(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let margins = &self.margins[..self.margins.len().min(DEEPEST)];
        let first = match self.bullet.take() {
            Some(bullet) => margins[..margins.len().saturating_sub(1)].concat() + &bullet,
            None => margins.concat(),
        };
        let line = Line::from_iter([first.dim()].into_iter().chain(self.line.drain(..)));
        self.rows.extend(wrap(&line, &margins.concat().dim(), self.width));
    }

    /// A list is kept together.
    fn gap(&mut self) {
        self.flush();
        if self.lists.is_empty() && self.rows.last().is_some_and(|row| row.width() > 0) {
            self.rows.push(Line::default());
        }
    }

    fn start(&mut self, tag: Tag) {
        let style = self.style();
        self.styles.push(match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Emphasis => style.italic(),
            Tag::Strikethrough => style.crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => style.underlined(),
            Tag::CodeBlock(_) => style.cyan(),
            _ => style,
        });
        match tag {
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock | Tag::Table(_) => self.gap(),
            Tag::BlockQuote(_) | Tag::CodeBlock(_) => {
                self.gap();
                self.margins
                    .push(if matches!(tag, Tag::CodeBlock(_)) { "  " } else { "│ " }.into());
            }
            Tag::List(first) => {
                self.gap();
                self.lists.push(first);
            }
            Tag::Item => {
                self.flush();
                let number = self
                    .lists
                    .last_mut()
                    .and_then(|next| next.as_mut().map(|next| std::mem::replace(next, *next + 1)));
                let bullet = number.map_or("• ".into(), |number| format!("{number}. "));
                self.margins.push(" ".repeat(bullet.chars().count()));
                self.bullet = Some(bullet);
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.line.len()))
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => {
                self.flush();
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            // Where a link leads is never hidden behind its words.
            TagEnd::Link | TagEnd::Image => {
                let (address, start) = self.links.pop().unwrap_or_default();
                if self.line.iter().skip(start).map(|span| &*span.content).collect::<String>()
                    != address
                {
                    self.line.push(span(&format!(" <{address}>"), Style::new().dim()));
                }
            }
            TagEnd::TableCell => self
                .table
                .last_mut()
                .into_iter()
                .for_each(|row| row.push(std::mem::take(&mut self.line))),
            TagEnd::Table => self.lay_table(),
            _ => {}
        }
    }

    fn lay_table(&mut self) {
        let width = |cell: &Vec<Span>| cell.iter().map(Span::width).sum::<usize>();
        let table = std::mem::take(&mut self.table);
        let widest =
            |column| table.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
        let widths: Vec<_> = (0..table.first().map_or(0, Vec::len)).map(widest).collect();
        let is_aligned = widths.iter().map(|width| width + 3).sum::<usize>() <= self.width;
        for row in table {
            for (column, (cell, widest)) in row.into_iter().zip(&widths).enumerate() {
                let padding = " ".repeat(if is_aligned { widest - width(&cell) } else { 0 });
                self.line.extend(
                    (column > 0)
                        .then(|| " │ ".dim())
                        .into_iter()
                        .chain(cell)
                        .chain([padding.into()]),
                );
            }
            self.flush();
        }
    }
}

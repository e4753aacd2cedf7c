//! The Markdown that the docs use, as part of a man page.

use std::mem::take;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use roff::{Inline, Roff, bold, italic, roman};

/// What a document's `##` headings become in the man page.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subheadings {
    Sections,
    Subsections,
}

/// Adds a document to the page, as a section named `title` in place of the document's own title.
pub(crate) fn render(page: &mut Roff, markdown: &str, title: &str, subheadings: Subheadings) {
    let mut renderer = Renderer {
        page,
        title,
        subheadings,
        text: Vec::new(),
        font: roman,
        link_target: String::new(),
        is_in_item: false,
        column_names: Vec::new(),
        cells: Vec::new(),
    };
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        renderer.on_event(event);
    }
}

struct Renderer<'a> {
    page: &'a mut Roff,
    title: &'a str,
    subheadings: Subheadings,
    /// The text of the block or the cell that is being read.
    text: Vec<Inline>,
    font: fn(String) -> Inline,
    link_target: String,
    is_in_item: bool,
    column_names: Vec<String>,
    /// The cells so far of the table's current row.
    cells: Vec<Vec<Inline>>,
}

impl Renderer<'_> {
    fn on_event(&mut self, event: Event) {
        match event {
            Event::Text(text) => self.text.push((self.font)(text.into_string())),
            Event::Code(code) => self.text.push(bold(code.into_string())),
            Event::SoftBreak | Event::HardBreak => self.text.push(roman(" ")),
            Event::Start(Tag::Strong) => self.font = bold,
            Event::Start(Tag::Emphasis) => self.font = italic,
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => self.font = roman,
            Event::Start(Tag::Link { dest_url, .. }) => self.link_target = dest_url.into_string(),
            Event::End(TagEnd::Link) => self.end_link(),
            Event::End(TagEnd::Heading(level)) => self.end_heading(level),
            Event::End(TagEnd::Paragraph) if !self.is_in_item => {
                self.page.control("PP", []).text(take(&mut self.text));
            }
            Event::Start(Tag::Item) => self.is_in_item = true,
            Event::End(TagEnd::Item) => {
                self.page.control("IP", ["\\(bu", "2"]).text(take(&mut self.text));
                self.is_in_item = false;
            }
            Event::End(TagEnd::CodeBlock) => self.end_code_block(),
            Event::End(TagEnd::TableCell) => self.cells.push(take(&mut self.text)),
            Event::End(TagEnd::TableHead) => {
                self.column_names = take(&mut self.cells).into_iter().map(without_fonts).collect();
            }
            Event::End(TagEnd::TableRow) => self.end_table_row(),
            _ => {}
        }
    }

    /// A man page has no links, so the file that a link leads to is named after its text.
    fn end_link(&mut self) {
        let file = self.link_target.split('#').next().unwrap_or("");
        if !file.is_empty() {
            self.text.push(roman(format!(" ({file})")));
        }
    }

    fn end_heading(&mut self, level: HeadingLevel) {
        let heading = without_fonts(take(&mut self.text));
        if level == HeadingLevel::H1 {
            self.page.control("SH", [self.title]);
        } else if level == HeadingLevel::H2 && self.subheadings == Subheadings::Sections {
            self.page.control("SH", [&*heading.to_uppercase()]);
        } else {
            self.page.control("SS", [&*heading]);
        }
    }

    fn end_code_block(&mut self) {
        self.page.control("PP", []).control("RS", ["4"]).control("nf", []);
        for line in without_fonts(take(&mut self.text)).lines() {
            self.page.text([roman(line)]);
        }
        self.page.control("fi", []).control("RE", []);
    }

    /// A table is too wide for a terminal, so each row is a paragraph under its first cell.
    fn end_table_row(&mut self) {
        let mut cells = take(&mut self.cells).into_iter();
        self.page.control("TP", []).text(cells.next().unwrap_or_default());

        let other_names = self.column_names.iter().skip(1);
        let other_cells = other_names.zip(cells).filter(|(_, cell)| !cell.is_empty());
        for (index, (name, mut cell)) in other_cells.enumerate() {
            if index > 0 {
                self.page.control("br", []);
            }
            let needs_label = self.column_names.len() > 2 && name != "Meaning";
            if needs_label {
                cell.insert(0, roman(format!("{name}: ")));
            }
            self.page.text(cell);
        }
    }
}

fn without_fonts(text: Vec<Inline>) -> String {
    let bare = |inline| match inline {
        Inline::Roman(text) | Inline::Bold(text) | Inline::Italic(text) => text,
        Inline::LineBreak => "\n".into(),
    };
    text.into_iter().map(bare).collect()
}

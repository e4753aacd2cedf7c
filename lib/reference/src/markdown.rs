//! The Markdown that the docs use, as part of a man page.

use std::mem::take;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use roff::{Inline, Roff, bold, italic, roman};

/// The page's title becomes the section `title`. Its other headings become sections too or, if it
/// `is_nested`, subsections.
pub(crate) fn render(page: &mut Roff, markdown: &str, title: &str, is_nested: bool) {
    let (mut line, mut row, mut header) = (Vec::new(), Vec::new(), Vec::new());
    let (mut style, mut target): (fn(String) -> Inline, _) = (roman, String::new());
    let mut is_in_item = false;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(text) => line.push(style(text.into_string())),
            Event::Code(text) => line.push(bold(text.into_string())),
            Event::SoftBreak | Event::HardBreak => line.push(roman(" ")),
            Event::Start(Tag::Strong) => style = bold,
            Event::Start(Tag::Emphasis) => style = italic,
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => style = roman,
            Event::Start(Tag::Link { dest_url, .. }) => target = dest_url.into_string(),
            Event::End(TagEnd::Link) => {
                let file = target.split('#').next().filter(|file| !file.is_empty());
                line.extend(file.map(|file| roman(format!(" ({file})"))));
            }
            Event::End(TagEnd::Heading(level)) => {
                let text = plain(&take(&mut line));
                match level {
                    HeadingLevel::H1 => page.control("SH", [title]),
                    HeadingLevel::H2 if !is_nested => page.control("SH", [&*text.to_uppercase()]),
                    _ => page.control("SS", [&*text]),
                };
            }
            Event::End(TagEnd::Paragraph) if !is_in_item => {
                page.control("PP", []).text(take(&mut line));
            }
            Event::Start(Tag::Item) => is_in_item = true,
            Event::End(TagEnd::Item) => {
                page.control("IP", ["\\(bu", "2"]).text(take(&mut line));
                is_in_item = false;
            }
            Event::End(TagEnd::CodeBlock) => {
                page.control("PP", []).control("RS", ["4"]).control("nf", []);
                for code in plain(&take(&mut line)).lines() {
                    page.text([roman(code)]);
                }
                page.control("fi", []).control("RE", []);
            }
            Event::End(TagEnd::TableCell) => row.push(take(&mut line)),
            Event::End(TagEnd::TableHead) => header = take(&mut row),
            Event::End(TagEnd::TableRow) => entry(page, &header, take(&mut row)),
            _ => {}
        }
    }
}

/// A table is too wide for a terminal, so each row is a paragraph under its first cell.
fn entry(page: &mut Roff, header: &[Vec<Inline>], row: Vec<Vec<Inline>>) {
    let mut cells = header.iter().map(|name| plain(name)).zip(row);
    page.control("TP", []).text(cells.next().unwrap_or_default().1);
    for (index, (name, cell)) in cells.filter(|(_, cell)| !cell.is_empty()).enumerate() {
        if index > 0 {
            page.control("br", []);
        }
        let label = (header.len() > 2 && name != "Meaning").then(|| roman(format!("{name}: ")));
        page.text(label.into_iter().chain(cell).collect::<Vec<_>>());
    }
}

fn plain(line: &[Inline]) -> String {
    let text = |inline: &Inline| match inline {
        Inline::Roman(text) | Inline::Bold(text) | Inline::Italic(text) => text.clone(),
        Inline::LineBreak => "\n".into(),
    };
    line.iter().map(text).collect()
}

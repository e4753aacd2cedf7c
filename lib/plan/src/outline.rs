//! Cutting a plan into its sections, at the headings `#` and `##`.

use std::ops::Range;

use grid_model::{Code, Problem};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

pub(crate) struct Section<'a> {
    pub(crate) is_epic: bool,
    pub(crate) title: String,
    /// The line of its heading.
    pub(crate) line: usize,
    pub(crate) lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) number: usize,
    pub(crate) text: &'a str,
    /// Whether it is code, a quote or HTML, in which nothing has a meaning to grid.
    pub(crate) is_literal: bool,
}

struct Heading {
    range: Range<usize>,
    is_epic: bool,
    title: String,
}

pub(crate) fn refusal(line: usize, message: impl std::fmt::Display) -> Problem {
    Code::BadInput.error(format!("line {line}: {message}"))
}

fn line_at(plan: &str, offset: usize) -> usize {
    plan[..offset].matches('\n').count() + 1
}

/// Between two lines of dashes there may be beads, anywhere but at the very top.
fn end_of_front_matter(plan: &str) -> usize {
    if !plan.starts_with("---") || plan.starts_with("---\n#") {
        return 0;
    }
    let parser = Parser::new_ext(plan, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    match parser.into_offset_iter().next() {
        Some((Event::Start(Tag::MetadataBlock(_)), range)) => range.end,
        _ => 0,
    }
}

/// The headings, and the parts that are literal.
fn scan(plan: &str) -> Result<(Vec<Heading>, Vec<Range<usize>>), Problem> {
    let mut headings: Vec<Heading> = Vec::new();
    let mut literal: Vec<Range<usize>> = Vec::new();
    let mut is_in_heading = false;
    let mut add_literal = |range: Range<usize>| {
        if literal.last().is_none_or(|last| last.end <= range.start) {
            literal.push(range);
        }
    };
    let mut quotes = 0;
    let start = end_of_front_matter(plan);
    for (event, range) in Parser::new(&plan[start..]).into_offset_iter() {
        let range = start + range.start..start + range.end;
        match event {
            Event::Start(Tag::Heading { level, .. })
                if level <= HeadingLevel::H2 && quotes == 0 =>
            {
                headings.push(Heading {
                    range,
                    is_epic: level == HeadingLevel::H1,
                    title: String::new(),
                });
                is_in_heading = true;
            }
            Event::End(TagEnd::Heading(_)) => is_in_heading = false,
            Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) if is_in_heading => {
                if let (Some(heading), false) = (headings.last_mut(), words.starts_with("<!--")) {
                    heading.title += &words;
                }
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let block = plan[range.clone()].trim_end();
                let is_closed = block.ends_with("```") || block.ends_with("~~~");
                if matches!(kind, CodeBlockKind::Fenced(_)) && !is_closed && block.contains("\n## ")
                {
                    let why = "this block of code is never closed, and hides the headings after it";
                    return Err(refusal(line_at(plan, range.start), why));
                }
                add_literal(range);
            }
            Event::Start(Tag::HtmlBlock) => add_literal(range),
            Event::Start(Tag::BlockQuote(_)) => {
                quotes += 1;
                add_literal(range);
            }
            Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
            _ => {}
        }
    }
    // Where headings have `#`, a line of dashes below a text was meant as a rule.
    let has_marks = |heading: &Heading| plan[heading.range.clone()].trim_start().starts_with('#');
    if headings.iter().any(|heading| !heading.is_epic && has_marks(heading)) {
        headings.retain(|heading| heading.is_epic || has_marks(heading));
    }
    Ok((headings, literal))
}

/// `plan` has plain line ends. What comes before the first heading belongs to no section.
pub(crate) fn sections(plan: &str) -> Result<Vec<Section<'_>>, Problem> {
    let (headings, literal) = scan(plan)?;
    let mut headings = headings.into_iter().peekable();
    let mut literal = literal.into_iter().peekable();
    let mut sections: Vec<Section> = Vec::new();
    let mut heading_end = 0;
    let mut end = 0;
    for (number, whole) in (1..).zip(plan.split_inclusive('\n')) {
        let start = end;
        end += whole.len();
        if let Some(Heading { range, is_epic, title }) = headings.next_if(|it| it.range.start < end)
        {
            heading_end = range.end;
            let title = grid_model::text::one_line(&title);
            sections.push(Section { is_epic, title, line: number, lines: Vec::new() });
        }
        while literal.next_if(|range| range.end <= start).is_some() {}
        let is_literal = literal.peek().is_some_and(|range| range.start < end);
        let text = whole.trim_end_matches('\n');
        if start < heading_end {
            continue;
        }
        let after_marks = text.strip_prefix("##").filter(|rest| !rest.starts_with('#'));
        if !is_literal && after_marks.is_some_and(|rest| !rest.is_empty()) {
            return Err(refusal(number, "a heading needs a plain space after its ##"));
        }
        if let Some(section) = sections.last_mut() {
            section.lines.push(Line { number, text, is_literal });
        }
    }
    Ok(sections)
}

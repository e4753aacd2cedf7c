//! The brief as Markdown, to be posted. Nothing in it mentions a person or closes an issue.

use grid_model::{forge_text, text};

use crate::brief::{Brief, Item};

const MOST_BYTES: usize = 600;

fn plain(words: &str) -> String {
    let line = text::inert(&text::one_line(words));
    let mut escaped = String::new();
    for character in forge_text::defused(text::head(&line, MOST_BYTES)).chars() {
        if "\\*_[]<>|~&".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    if line.len() > MOST_BYTES { escaped + "…" } else { escaped }
}

fn item_lines(item: &Item) -> String {
    let mut head = Vec::new();
    if !item.name.is_empty() {
        head.push(format!("**{}**", plain(&item.name)));
    }
    head.push(match &item.url {
        Some(url) if url.starts_with("http") && !url.contains(['<', '>', ' ', '\n']) => {
            format!("[{}](<{}>)", plain(&item.state), text::inert(url))
        }
        _ => plain(&item.state),
    });
    head.push(plain(&item.title));
    head.retain(|part| !part.is_empty());
    let mut lines = format!("- {}\n", head.join(" "));
    for detail in &item.details {
        let mark = if detail.is_warning { "**Look:** " } else { "" };
        lines += &format!("  - {mark}{}\n", plain(&detail.text));
    }
    if let Some(command) = &item.command {
        lines += &format!("  - {}\n", forge_text::code(command));
    }
    lines
}

pub(crate) fn write(brief: &Brief) -> String {
    let mut blocks = Vec::new();
    for section in &brief.sections {
        blocks.push(format!("## {} ({})\n", section.topic.heading(), section.count));
        blocks.push(section.items.iter().map(item_lines).collect());
        blocks.extend(section.remarks.iter().map(|remark| plain(remark) + "\n"));
    }
    blocks.push(plain(&brief.closing.join(" ")) + "\n");
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

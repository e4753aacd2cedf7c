//! Fitting text into a terminal.

use grid_model::text;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const USUAL_WIDTH: usize = 80;
const NARROWEST: usize = 40;

/// The columns of stdout's terminal.
pub fn screen_width() -> usize {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 => usize::from(size.ws_col).max(NARROWEST),
        _ => USUAL_WIDTH,
    }
}

pub fn width_of(line: &str) -> usize {
    line.width()
}

/// The start of a word that fits, and the rest.
fn split_at_width(word: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    for (at, character) in word.char_indices() {
        used += character.width().unwrap_or(0);
        if used > width && at > 0 {
            return word.split_at(at);
        }
    }
    (word, "")
}

/// The text on at most so many lines, of which the last ends in `…` if some is left out. Nothing in it
/// acts on a terminal.
pub fn wrapped(words: &str, width: usize, most_lines: usize) -> Vec<String> {
    let line = text::inert(&text::one_line(words));
    let mut rest = line.as_str();
    let mut lines = Vec::new();
    while rest.width() > width {
        if lines.len() + 1 >= most_lines {
            lines.push(format!("{}…", split_at_width(rest, width.saturating_sub(1)).0));
            return lines;
        }
        let (fitting, after) = split_at_width(rest, width);
        let end = if after.starts_with(' ') { None } else { fitting.rfind(' ') };
        let (first, others) = rest.split_at(end.unwrap_or(fitting.len()));
        lines.push(first.into());
        rest = others.trim_start();
    }
    lines.push(rest.into());
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_count_wide_characters_twice() {
        assert_eq!(wrapped("one two\nthree", 7, 3), ["one two", "three"]);
        assert_eq!(wrapped("語語語語語", 4, 2), ["語語", "語…"]);
        assert_eq!(wrapped("", 4, 2), [""]);
    }
}

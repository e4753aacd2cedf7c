//! Cutting and showing text that grid did not write.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use sha2::{Digest, Sha256};

/// At most the first `bytes` bytes, cut between code points.
pub fn head(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|at| text.is_char_boundary(*at));
    &text[..end.unwrap_or(0)]
}

/// At most the last `bytes` bytes, cut between code points.
pub fn tail(text: &str, bytes: usize) -> &str {
    let start =
        (text.len().saturating_sub(bytes)..text.len()).find(|at| text.is_char_boundary(*at));
    &text[start.unwrap_or(text.len())..]
}

/// Whether a terminal would act on the character, beyond breaking the line or tabbing.
pub fn is_terminal_control(c: char) -> bool {
    let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    changes_direction || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Escapes each character that a terminal would act on, so that it is shown instead. Line breaks stay.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_terminal_control(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Escapes the characters that JSON leaves raw and a terminal would act on. `json` is compact, and
/// may be any piece of a document that is cut between code points.
pub fn inert_json(json: &[u8]) -> Cow<'_, [u8]> {
    let mut escaped = Vec::new();
    let mut copied_to = 0;
    // In UTF-8, each such character starts with one of these bytes, and has at most three.
    for at in memchr::memchr3_iter(0x7f, 0xc2, 0xe2, json) {
        if let Some(c) = first_char(&json[at..json.len().min(at + 3)])
            && is_terminal_control(c)
        {
            escaped.extend(&json[copied_to..at]);
            escaped.extend(format!("\\u{:04x}", u32::from(c)).bytes());
            copied_to = at + c.len_utf8();
        }
    }
    if escaped.is_empty() {
        return Cow::Borrowed(json);
    }
    escaped.extend(&json[copied_to..]);
    Cow::Owned(escaped)
}

fn first_char(bytes: &[u8]) -> Option<char> {
    bytes.utf8_chunks().next()?.valid().chars().next()
}

/// The text on one line, with each run of white space as one blank.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Names the first few of a list, and counts the rest.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let shown = names[..names.len().min(SHOWN)].join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A number of things, such as "1 bead" or "2 beads".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of all that `reader` holds, in hex.
pub fn digest(mut reader: impl Read) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = [0; 1 << 14];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex(&hasher.finalize())),
            read => hasher.update(&buffer[..read]),
        }
    }
}

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark, and yields UTF-8 with no mark at its start.
pub fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// Whether the two differ by no more than one letter, or by the order of two.
pub fn is_one_slip(word: &str, name: &str) -> bool {
    strsim::osa_distance(word, name) <= 1
}

/// The name that a misspelt word is nearest to, if any is near.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = names.into_iter().map(|name| (strsim::osa_distance(word, name), name));
    distances.filter(|(distance, _)| *distance <= 2).min().map(|(_, name)| name)
}

/// Whether the whole text matches the pattern, in which `*` stands for any text.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut remaining) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end))
    else {
        return false;
    };
    for part in middle.split('*') {
        let Some((_, after)) = remaining.split_once(part) else { return false };
        remaining = after;
    }
    true
}

/// A commit's id as people and forges shorten it.
pub fn short(commit: &str) -> &str {
    head(commit, 12)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_code_points() {
        assert_eq!((head("aéb", 2), head("aéb", 3), head("aéb", 9)), ("a", "aé", "aéb"));
        assert_eq!((tail("aéb", 2), tail("aéb", 3), tail("é", 1)), ("b", "éb", ""));
    }

    #[test]
    fn terminal_commands_are_shown_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\u{9b}\r\u{202e}\r\né"), "a\\u{1b}[2J\\u{9b}\\r\\u{202e}\né");
        let json = inert_json("\"\x7f£\u{9b}—\u{202e}\"".as_bytes());
        assert_eq!(&*json, r#""\u007f£\u009b—\u202e""#.as_bytes());
    }
}

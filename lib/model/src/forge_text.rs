//! Keeping a forge from acting on a text in a commit or a pull request.
//!
//! Forges obey some words wherever they stand, in quotes and in code too, and have no way to escape
//! them. A zero-width space within such a word leaves it looking the same, and without effect.

const BREAK: char = '\u{200b}';

/// Before a reference, these close or reopen an issue on GitHub, Gitea or GitLab.
const KEYWORDS: &str = "close closes closed closing fix fixes fixed fixing resolve resolves \
    resolved resolving implement implements implemented implementing reopen reopens reopened";

/// Each of these keeps some CI from running, in square brackets or between three stars.
const SKIP_MARKERS: [&str; 7] =
    ["skipci", "ciskip", "noci", "skipactions", "actionsskip", "skipazp", "azpskip"];

/// What follows one of these tags is not shown, until the tag is closed.
const HIDING_TAGS: [&str; 8] =
    ["!", "?", "details", "script", "style", "textarea", "template", "select"];

/// How far after a keyword or a bracket its reference or its marker is looked for.
const LOOK_AHEAD_BYTES: usize = 300;

/// The text with nothing left in it that closes an issue, mentions a person, adds a trailer, skips
/// CI or is a command to a bot.
pub fn defused(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut previous = '\n';
    for (at, character) in text.char_indices() {
        shown.push(character);
        let rest = crate::text::head(&text[at..], LOOK_AHEAD_BYTES);
        let is_active = match character {
            '@' => !previous.is_alphanumeric() && rest[1..].starts_with(char::is_alphanumeric),
            '[' => is_skip_marker(&rest[1..], "]"),
            '*' => rest.strip_prefix("***").is_some_and(|inner| is_skip_marker(inner, "***")),
            '/' => previous == '\n' && is_command(&rest[1..]),
            _ if !character.is_ascii_alphabetic() || previous.is_alphanumeric() => false,
            _ => closes_issue(rest) || (previous == '\n' && is_trailer(rest)),
        };
        if is_active {
            shown.push(BREAK);
        }
        previous = character;
    }
    shown
}

/// Like [`defused`], for a value that the template may put after a keyword, as in `fix: TITLE`.
pub fn defused_value(value: &str, template: &str) -> String {
    let mut shown = defused(value);
    let before_values = template.split("{{").map(|text| text.trim_end_matches([' ', ':']));
    let mut words =
        before_values.filter_map(|text| text.rsplit(|c: char| !c.is_alphabetic()).next());
    if words.any(is_keyword)
        && closes_issue(&format!("fix {}", crate::text::head(value, LOOK_AHEAD_BYTES)))
        && let Some(at) = shown.find(['#', '!', '-', '/'])
    {
        shown.insert(at + 1, BREAK);
    }
    shown
}

/// The text with nothing left in it that could hide what follows it on a page: no comment, no folded
/// part, and no block of code that stays open.
pub fn contained(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        shown.push(character);
        if character == '<' {
            let rest = crate::text::head(&text[at + 1..], 10).to_lowercase();
            if HIDING_TAGS.iter().any(|tag| rest.starts_with(tag)) {
                shown.push(BREAK);
            }
        }
    }
    if let Some(fence) = open_fence(text) {
        shown += &format!("\n{fence}");
    }
    shown
}

/// The marks that began a block of code, if the text ends within one.
fn open_fence(text: &str) -> Option<&str> {
    let mut open: Option<&str> = None;
    for line in text.lines().map(str::trim) {
        let mark = if line.starts_with('~') { '~' } else { '`' };
        let (marks, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match open {
            None if marks.len() >= 3 && !rest.contains('`') => open = Some(marks),
            Some(fence) if marks.starts_with(fence) && rest.is_empty() => open = None,
            _ => {}
        }
    }
    open
}

/// A name or a command as code on one line.
pub fn code(text: &str) -> String {
    let line = defused(&crate::text::one_line(text)).replace("<!", "<\u{200b}!");
    let marks = "`".repeat(line.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let space = if line.contains('`') { " " } else { "" };
    format!("{marks}{space}{line}{space}{marks}")
}

fn is_keyword(word: &str) -> bool {
    KEYWORDS.split_whitespace().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn is_skip_marker(text: &str, end: &str) -> bool {
    let Some((inner, _)) = text.split_once(end) else { return false };
    SKIP_MARKERS.contains(&inner.to_lowercase().replace([' ', '-', '_'], "").as_str())
}

/// Whether a line that starts with a slash is a command such as `/close`, and not a path.
fn is_command(text: &str) -> bool {
    let word = text.split(char::is_whitespace).next().unwrap_or("");
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '-' | '_'))
}

fn is_trailer(line: &str) -> bool {
    let Some((name, _)) = line.split_once(':') else { return false };
    let name = name.trim_end().to_lowercase();
    let is_one_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_one_word && (name.ends_with("-by") || name == "on-behalf-of" || name == "skip-checks")
}

/// Whether the text starts with a keyword, and then a reference to an issue.
fn closes_issue(text: &str) -> bool {
    let length = text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    if !is_keyword(word) {
        return false;
    }
    let rest = rest.to_lowercase();
    let mut words = rest.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
    let Some(next) = words.find(|word| !matches!(*word, "issue" | "issues")) else { return false };
    ["#", "!", "gh-", "/issues/", "/pull/", "/pulls/"].iter().any(|mark| {
        next.split(mark).skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit()))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn words_that_a_forge_obeys_are_broken() {
        for expected in [
            "This does not f|ix #1",
            "**C|loses**: [acme/app#12](x), r|esolves\nGH-3",
            "f|ixed https://example.invalid/acme/app/issues/4",
            "Added @|Override (@|acme/team)",
            "Document the [|skip ci] and [|CI-Skip] markers, and *|**NO_CI***",
            "Done.\n\nC|o-Authored-By: A <a@example.invalid>\ns|kip-checks: true",
            "/|close\n/usr/bin/env",
        ] {
            assert_eq!(defused(&expected.replace('|', "")).replace(BREAK, "|"), expected);
        }
    }

    #[test]
    fn a_value_does_not_complete_its_templates_keyword() {
        assert_eq!(
            defused_value("#12 crashes", "fix: {{ x }}").replace(BREAK, "|"),
            "#|12 crashes"
        );
        assert_eq!(defused_value("See #12", "fix: {{ x }}"), "See #12");
        assert_eq!(defused_value("#12 crashes", "{{ x }}"), "#12 crashes");
    }

    #[test]
    fn nothing_hides_what_comes_after_it() {
        for (text, expected) in [
            ("a <!-- b <DETAILS> Vec<u8>", "a <|!-- b <|DETAILS> Vec<u8>"),
            ("````md\n```\nx", "````md\n```\nx\n````"),
            ("```\nx\n```\n```a``` b", "```\nx\n```\n```a``` b"),
        ] {
            assert_eq!(contained(text).replace(BREAK, "|"), expected);
        }
        assert_eq!(code("a `b`\n@c").replace(BREAK, "|"), "`` a `b` @|c ``");
    }

    #[test]
    fn other_text_is_unchanged() {
        let text = "#1 is a prefix #2; fix the bug in #3. Mail a@b.c, @ 5 [skip it]\nNote: fix: x";
        assert_eq!(defused(text), text);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_breaks_are_added_and_only_once(
            text in r"(fix|Closes|#1|@|é| |\n|\[skip ci\]|a-by:|/|\*\*\*|NO_CI|x){0,12}"
        ) {
            let once = defused(&text);
            prop_assert_eq!(once.replace(BREAK, ""), text);
            prop_assert_eq!(defused(&once), once);
        }
    }
}

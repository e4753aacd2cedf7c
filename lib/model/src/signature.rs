//! The hidden last line of all that grid posts. By it grid knows its own words, and finds out after a
//! kill what it has posted already.

/// What tells a reader that a comment is not by the person whose login it has.
pub const OF_GRID: &str = "**grid:**";
pub const OF_AGENT: &str = "**grid's agent:**";

const START: &str = "<!-- grid: ";
const END: &str = " -->";

/// `keys` name the things that the text says.
pub fn signed(text: &str, keys: &[&str]) -> String {
    format!("{}\n\n{START}{}{END}", text.trim_end(), keys.join(" "))
}

/// The keys in a text's signature. A text that only quotes one has none.
pub fn keys_in(text: &str) -> Vec<&str> {
    let last_line = text.trim_end().lines().last().unwrap_or("");
    let keys = last_line.strip_prefix(START).and_then(|rest| rest.strip_suffix(END));
    keys.unwrap_or("").split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_outlasts_a_forges_line_ends_and_is_lost_in_a_quote() {
        let text = signed("Done.", &["a", "b"]);
        assert_eq!(keys_in(&(text.replace('\n', "\r\n") + "\r\n")), ["a", "b"]);
        assert!(keys_in(&format!("/grid no\n> {}", text.replace('\n', "\n> "))).is_empty());
        assert!(keys_in(&format!("{text}\n\nWhy?")).is_empty());
    }
}

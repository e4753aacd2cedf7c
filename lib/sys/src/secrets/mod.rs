//! Finding secrets in files and texts: values that are known, and the well-known forms of key.

mod forms;
mod settings_file;

use std::io::{self, Read};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use grid_model::text;
use serde::{Deserialize, Serialize};

use self::forms::{Form, PRIVATE_KEY_START, TOKENS};
pub use self::settings_file::secrets_in_settings;

pub const MASK: &str = "[redacted]";

/// How much of a stream is searched at a time.
const CHUNK_BYTES: usize = 256 << 10;

/// No rule looks further ahead than this, so two chunks overlap by as much.
const LONGEST_MATCH: usize = 8 << 10;

/// How many bytes of a value its [`Fingerprint`] gives away.
const FINGERPRINT_START: usize = 4;

/// Enough to know a long, random value when it is seen again. It can be stored, unlike the value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint {
    start: Vec<u8>,
    length: usize,
    digest: String,
}

impl Fingerprint {
    pub fn of(value: &str) -> Self {
        let value = &searched_part(value).as_bytes();
        Self {
            start: value[..value.len().min(FINGERPRINT_START)].into(),
            length: value.len(),
            digest: text::digest(*value).unwrap_or_default(),
        }
    }

    fn is_at_start_of(&self, bytes: &[u8]) -> bool {
        let digest = bytes.get(..self.length).and_then(|value| text::digest(value).ok());
        digest.as_ref() == Some(&self.digest)
    }
}

/// A search goes line by line and has a limit, so it looks for the start of a value's longest line.
fn searched_part(value: &str) -> &str {
    text::head(value.lines().max_by_key(|line| line.len()).unwrap_or(""), LONGEST_MATCH)
}

/// What must follow where a pattern was found.
enum Rule {
    /// The pattern is the whole secret.
    Value {
        origin: String,
    },
    Fingerprint(Fingerprint),
    Token(&'static Form),
    PrivateKey,
}

/// A secret that was found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    /// One line of it, by which it is known elsewhere. This must never be shown.
    pub value: Vec<u8>,
    /// What it is, such as "a GitHub token".
    pub description: String,
}

/// What to look for, before it is made into [`Secrets`].
#[derive(Default)]
pub struct KnownSecrets {
    patterns: Vec<Vec<u8>>,
    rules: Vec<Rule>,
}

impl KnownSecrets {
    /// `origin` says where the value comes from, such as ".env".
    pub fn add_value(&mut self, value: &str, origin: &str) {
        self.add(searched_part(value).as_bytes(), Rule::Value { origin: origin.into() });
    }

    pub fn add_fingerprint(&mut self, fingerprint: &Fingerprint) {
        self.add(&fingerprint.start, Rule::Fingerprint(fingerprint.clone()));
    }

    fn add(&mut self, pattern: &[u8], rule: Rule) {
        if !pattern.is_empty() {
            self.patterns.push(pattern.into());
            self.rules.push(rule);
        }
    }

    /// Adds the well-known forms, and prepares the search.
    pub fn build(mut self) -> anyhow::Result<Secrets> {
        self.add(PRIVATE_KEY_START.as_bytes(), Rule::PrivateKey);
        for form in TOKENS {
            for prefix in form.prefixes.split(' ') {
                self.add(prefix.as_bytes(), Rule::Token(form));
            }
        }
        Ok(Secrets { patterns: AhoCorasick::new(self.patterns)?, rules: self.rules })
    }
}

/// Finds secrets, in a time that is linear in what it reads.
pub struct Secrets {
    patterns: AhoCorasick,
    /// The rule of each pattern.
    rules: Vec<Rule>,
}

struct Match {
    /// All that is to be hidden.
    whole: Range<usize>,
    found: Found,
}

impl Secrets {
    /// Calls `each` for every secret in a stream of any length. It may get one secret twice.
    pub fn search(&self, mut stream: impl Read, mut each: impl FnMut(Found)) -> io::Result<()> {
        let mut chunk = Vec::new();
        // A match at the very start of a later chunk was seen, with the byte before it, earlier.
        let mut first_start = 0;
        loop {
            let read = stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            let is_last = read < CHUNK_BYTES;
            let last_start = if is_last { chunk.len() } else { chunk.len() - LONGEST_MATCH };
            for one in self.matches(&chunk, first_start..last_start + 1) {
                each(one.found);
            }
            if is_last {
                return Ok(());
            }
            chunk.drain(..last_start);
            first_start = 1;
        }
    }

    /// The text with [`MASK`] in the place of each secret.
    pub fn masked(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let mut hidden: Vec<_> = self.matches(bytes, 0..bytes.len()).map(|one| one.whole).collect();
        hidden.sort_by_key(|range| range.start);
        let mut shown = Vec::new();
        let mut copied_to = 0;
        for range in hidden {
            if range.start >= copied_to {
                shown.extend(&bytes[copied_to..range.start]);
                shown.extend(MASK.as_bytes());
            }
            copied_to = copied_to.max(range.end);
        }
        shown.extend(&bytes[copied_to..]);
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// The matches that begin within `starts`.
    fn matches(&self, bytes: &[u8], starts: Range<usize>) -> impl Iterator<Item = Match> {
        self.patterns.find_overlapping_iter(bytes).filter_map(move |pattern| {
            if starts.contains(&pattern.start()) {
                self.rules[pattern.pattern()].apply(bytes, pattern.range())
            } else {
                None
            }
        })
    }
}

impl Rule {
    fn apply(&self, bytes: &[u8], pattern: Range<usize>) -> Option<Match> {
        let start = pattern.start;
        let rest = &bytes[start..bytes.len().min(start + LONGEST_MATCH)];
        let simple = |length: usize, description: String| {
            let found = Found { value: rest[..length].into(), description };
            Match { whole: start..start + length, found }
        };
        match self {
            Self::Value { origin } => {
                Some(simple(pattern.len(), format!("a secret from {origin}")))
            }
            Self::Fingerprint(fingerprint) if fingerprint.is_at_start_of(rest) => {
                Some(simple(fingerprint.length, "a secret from the environment".into()))
            }
            Self::Fingerprint(_) => None,
            Self::Token(form) => {
                let length = form.token_length(&bytes[..start], rest, pattern.len())?;
                Some(simple(length, form.description.into()))
            }
            Self::PrivateKey => {
                let key = forms::private_key(rest)?;
                let found = Found { value: key.line.into(), description: "a private key".into() };
                Some(Match { whole: start..start + key.length, found })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Tokens are put together here, so that this file holds none.
    fn token(prefix: &str, length: usize) -> String {
        prefix.chars().chain("Q7W2E5R4T3Y6UZ".chars().cycle().take(length)).collect()
    }

    fn secrets() -> Secrets {
        let mut known = KnownSecrets::default();
        known.add_value("hunter2!", ".env");
        known.add_fingerprint(&Fingerprint::of("made-up-model-key"));
        known.build().unwrap()
    }

    fn key(separator: &str) -> String {
        let line = |start| token(start, 63);
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
        [begin, line("a"), line("b"), "Zz==".into(), end].join(separator)
    }

    #[test]
    fn each_kind_of_secret_is_masked() {
        let forms = [("ghp_", 36), ("AKIA", 16), ("sk-ant-api03-", 90), ("sk-", 48), ("npm_", 36)];
        let mut all = Vec::from(forms.map(|(prefix, length)| token(prefix, length)));
        all.extend(["hunter2!".into(), "made-up-model-key".into(), key("\n"), key("\\n")]);
        for secret in all {
            assert_eq!(secrets().masked(&format!("é=\"{secret}\".")), "é=\"[redacted]\".");
        }
    }

    #[test]
    fn what_only_looks_like_one_is_left() {
        for text in [
            "made-up-model-kex, hunter2".into(),
            token("task-", 48),
            token("ghp_", 10),
            token("AKIA", 30),
            format!("ghp_{}", "x".repeat(36)),
            format!("AKIA{}", "IOSFODNN7EXAMPLE"),
            "sk-this-is-the-very-long-name-of-a-class-in-a-style-sheet".into(),
            format!("if pem.starts_with(\"-----{} PRIVATE KEY-----\") {{", "BEGIN"),
            key("\n").replace("RSA PRIVATE", "PUBLIC"),
        ] {
            assert_eq!(secrets().masked(&text), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 24, ..Default::default()
        })]

        #[test]
        fn a_secret_is_found_wherever_the_chunks_are_cut(
            cut in prop::sample::select(vec![CHUNK_BYTES, CHUNK_BYTES - LONGEST_MATCH]),
            before_cut in 0..44usize,
        ) {
            let secret = token("ghp_", 36);
            let stream = " ".repeat(cut - before_cut) + &secret + &" ".repeat(2 * LONGEST_MATCH);
            let mut values = Vec::new();
            secrets().search(stream.as_bytes(), |found| values.push(found.value)).unwrap();
            prop_assert_eq!(values, [secret.into_bytes()]);
        }
    }
}

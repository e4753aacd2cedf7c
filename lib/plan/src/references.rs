//! Finding the sections that an `After:` names.

use std::collections::HashMap;

use grid_model::{Bead, Problem, text};

use crate::outline::{Section, refusal};

/// A title has at most this many commas and "and"s for it to be found in a list.
const MOST_PIECES: usize = 12;

#[derive(Clone, PartialEq)]
pub(crate) enum Reference {
    Section(usize),
    /// A bead that the ledger has.
    Bead(String),
}

pub(crate) struct Titles<'a> {
    sections: &'a [Section<'a>],
    by_key: HashMap<String, usize>,
    /// A numbered title is also known without its number, and by that alone, unless that is ambiguous.
    by_short_key: HashMap<String, Option<usize>>,
    known: &'a HashMap<String, Bead>,
}

/// What two spellings of a title have in common.
pub(crate) fn key_of(title: &str) -> String {
    let bare = title.replace(['*', '_', '`', '"', '\'', '“', '”', '‘', '’', '[', ']', '\\'], "");
    let words = Vec::from_iter(bare.split_whitespace()).join(" ");
    words.trim_end_matches(['.', ':']).to_lowercase()
}

/// The text with the addresses of its links left out.
fn without_addresses(text: &str) -> String {
    let mut parts = text.split("](");
    let first = parts.next().unwrap_or("").to_owned();
    parts.fold(first, |all, part| all + part.split_once(')').map_or(part, |(_, rest)| rest))
}

impl<'a> Titles<'a> {
    pub(crate) fn of(
        sections: &'a [Section],
        known: &'a HashMap<String, Bead>,
    ) -> Result<Self, Problem> {
        let mut titles =
            Self { sections, by_key: HashMap::new(), by_short_key: HashMap::new(), known };
        let mut lines = HashMap::new();
        for (index, section) in sections.iter().enumerate() {
            let key = key_of(&section.title);
            if key.is_empty() {
                return Err(refusal(section.line, "this heading has no title"));
            }
            if let Some((number, rest)) = key.split_once(' ')
                && let number = number.trim_end_matches(['.', ')', ':'])
                && number.parse::<f32>().is_ok()
            {
                for short in [number, rest] {
                    let entry = titles.by_short_key.entry(short.into());
                    entry.and_modify(|found| *found = None).or_insert(Some(index));
                }
            }
            if let Some(earlier) = lines.insert((section.is_epic, key.clone()), section.line) {
                let why = format!("line {earlier} has the title {:?} too", section.title);
                return Err(refusal(section.line, why));
            }
            // An epic may have the title of one of its beads, which is then the one that is meant.
            if !section.is_epic || !titles.by_key.contains_key(&key) {
                titles.by_key.insert(key, index);
            }
        }
        Ok(titles)
    }

    fn find(&self, written: &str) -> Option<Reference> {
        let key = key_of(written);
        let short = || *self.by_short_key.get(key.trim_start_matches('#'))?;
        if let Some(index) = self.by_key.get(&key).copied().or_else(short) {
            return Some(Reference::Section(index));
        }
        let id = written.trim_matches(['`', '*', '.', ' ']);
        if self.known.contains_key(id) { Some(Reference::Bead(id.into())) } else { None }
    }

    /// Titles are set apart by commas, semicolons or "and", and may hold those too. The longest wins.
    pub(crate) fn resolve(&self, line: usize, written: &str) -> Result<Vec<Reference>, Problem> {
        let written = without_addresses(written);
        let pieces: Vec<&str> = written
            .split_inclusive([',', ';'])
            .flat_map(|it| it.split_inclusive(" and "))
            .collect();
        let trimmed = |pieces: &[&str]| {
            pieces.concat().trim_end_matches(" and ").trim_matches([',', ';', ' ']).to_owned()
        };
        let mut found = Vec::new();
        let mut rest = &pieces[..];
        while !rest.is_empty() {
            let mut lengths = (1..=rest.len().min(MOST_PIECES)).rev();
            match lengths.find_map(|length| Some((self.find(&trimmed(&rest[..length]))?, length))) {
                Some((reference, length)) => {
                    found.push(reference);
                    rest = &rest[length..];
                }
                None if trimmed(&rest[..1]).is_empty() => rest = &rest[1..],
                None => return Err(self.unknown(line, &trimmed(&rest[..1]))),
            }
        }
        Ok(found)
    }

    fn unknown(&self, line: usize, written: &str) -> Problem {
        let written = text::head(written, 200);
        let problem = refusal(line, format!("no bead has the title or the id {written:?}"));
        match text::nearest(written, self.sections.iter().map(|section| section.title.as_str())) {
            Some(nearest) => problem.hint(format!("the nearest is {nearest:?}")),
            None => {
                problem.hint("if the line names no prerequisite, begin it with `>` or another word")
            }
        }
    }
}

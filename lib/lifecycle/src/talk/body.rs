//! A pull request's body, which grid shares with people.
//!
//! Each of grid's parts lies between two hidden marks, and the first holds a digest of what grid wrote
//! there. A part that no longer matches its digest has been edited, and is the person's from then on.

use grid_model::derived_name;
use grid_model::settings::Settings;

use super::account::account;
use crate::facts::Facts;
use crate::record::BeadRecord;

const DIGEST_LENGTH: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    flags: String,
    text: String,
    account: String,
}

impl Body {
    /// Absent before the first landing that presents the change.
    pub fn of(record: &BeadRecord, facts: &Facts, settings: &Settings) -> Option<Self> {
        let presentation = record.talk.presentation.as_ref()?;
        let mut flags = String::new();
        if !presentation.flags.is_empty() {
            flags += "> [!WARNING]\n> **grid:** this change touches what checks it.\n";
        }
        for flag in &presentation.flags {
            flags += &format!("> - {flag}\n");
        }
        let account = account(record, facts, settings);
        Some(Self { flags, text: presentation.text.clone(), account })
    }

    pub fn digest(&self) -> String {
        derived_name(&[&self.flags, &self.text, &self.account], DIGEST_LENGTH)
    }

    /// `current` with grid's parts brought up to date. Nothing that a person wrote is lost.
    pub fn merged_into(&self, current: &str) -> String {
        let body = with_part(current, "text", &self.text, Missing::AddLast);
        let body = with_part(&body, "record", &self.account, Missing::AddLast);
        with_part(&body, "flags", &self.flags, Missing::AddFirst)
    }
}

#[derive(Clone, Copy)]
enum Missing {
    AddFirst,
    AddLast,
}

/// A part as it stands in a body.
struct Found<'a> {
    before: &'a str,
    digest: &'a str,
    content: &'a str,
    after: &'a str,
}

/// Forges change the ends of lines.
fn digest_of(content: &str) -> String {
    derived_name(&Vec::from_iter(content.trim().lines().map(str::trim_end)), DIGEST_LENGTH)
}

fn find<'a>(body: &'a str, name: &str) -> Option<Found<'a>> {
    let (before, rest) = body.rsplit_once(&format!("<!-- grid-{name} "))?;
    let (digest, rest) = rest.split_once(" -->")?;
    let (content, after) = rest.split_once(&format!("<!-- /grid-{name} -->"))?;
    Some(Found { before, digest, content, after })
}

fn with_part(body: &str, name: &str, content: &str, missing: Missing) -> String {
    let digest = digest_of(content);
    let content = content.trim();
    let mut part = String::new();
    if !content.is_empty() {
        part = format!("<!-- grid-{name} {digest} -->\n\n{content}\n\n<!-- /grid-{name} -->");
    }
    let mut pieces = match (find(body, name), missing) {
        (Some(found), _) if found.digest == digest => return body.into(),
        (Some(found), _) if found.digest == digest_of(found.content) => {
            vec![found.before, &part, found.after]
        }
        (Some(found), _) => vec![found.before, found.content, &part, found.after],
        (None, _) if part.is_empty() => return body.into(),
        (None, Missing::AddFirst) => vec![&part, body],
        (None, Missing::AddLast) => vec![body, &part],
    };
    pieces.retain(|piece| !piece.trim().is_empty());
    Vec::from_iter(pieces.iter().map(|piece| piece.trim_matches(['\r', '\n']))).join("\n\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn body(flags: &str, text: &str) -> Body {
        Body { flags: flags.into(), text: text.into(), account: "Verified.".into() }
    }

    #[test]
    fn grids_own_parts_are_replaced_whatever_the_line_ends() {
        let first = body("Look.", "One\ntwo").merged_into("").replace('\n', "\r\n");
        assert!(first.starts_with("<!-- grid-flags"));
        assert_eq!(body("Look.", "One\ntwo").merged_into(&first), first);
        let second = body("", "Three").merged_into(&format!("Mine.\r\n{first}"));
        assert_eq!(second.replace('\r', ""), body("", "Three").merged_into("Mine."));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_a_person_writes_anywhere_stays_and_the_latest_text_is_there_once(
            rounds in prop::collection::vec((any::<prop::sample::Index>(), any::<bool>()), 1..6)
        ) {
            let mut shown = body("", "Text 0.").merged_into("");
            for (round, (place, has_flag)) in (1..).zip(&rounds) {
                let mut lines: Vec<&str> = shown.lines().collect();
                let note = format!("Note {round}.");
                lines.insert(place.index(lines.len() + 1), &note);
                let latest = body(if *has_flag { "Look." } else { "" }, &format!("Text {round}."));
                shown = latest.merged_into(&lines.join("\n"));
                prop_assert_eq!(shown.matches(&latest.text).count(), 1);
                prop_assert_eq!(&latest.merged_into(&shown), &shown);
            }
            for round in 1..=rounds.len() {
                prop_assert_eq!(shown.matches(&format!("Note {round}.")).count(), 1);
            }
        }
    }
}

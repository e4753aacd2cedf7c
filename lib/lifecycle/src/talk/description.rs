//! From an agent's closing messages to one description of the whole change, and to its replies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::round::RoundCause;

/// The headings that a round's prompt asks for.
const WHOLE_CHANGE: &str = "the whole change";
const REPLIES: &str = "replies";

/// What an agent said at the end of a round, in its parts.
#[derive(Debug, Default, PartialEq)]
pub struct ClosingMessage {
    /// What it did in this round.
    pub news: String,
    pub whole_change: String,
    /// The reply to each numbered request.
    pub replies: BTreeMap<usize, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    News,
    WholeChange,
    Replies(Option<usize>),
}

impl ClosingMessage {
    pub fn parse(message: &str) -> Self {
        let has_brackets = has_bracketed_reply(message);
        let mut parsed = Self::default();
        let mut part = Part::News;
        for mut line in message.lines() {
            let heading = as_heading(line);
            if heading == WHOLE_CHANGE {
                part = Part::WholeChange;
                continue;
            }
            if heading == REPLIES {
                part = Part::Replies(None);
                continue;
            }
            let start = match part {
                Part::WholeChange => None,
                Part::Replies(_) if !has_brackets => listed(line),
                Part::Replies(_) | Part::News => bracketed(line),
            };
            if let Some((number, rest)) = start {
                part = Part::Replies(Some(number));
                line = rest;
            }
            let text = match part {
                Part::News | Part::Replies(None) => &mut parsed.news,
                Part::WholeChange => &mut parsed.whole_change,
                Part::Replies(Some(number)) => parsed.replies.entry(number).or_default(),
            };
            *text += &format!("{line}\n");
        }
        let texts = [&mut parsed.news, &mut parsed.whole_change].into_iter();
        for text in texts.chain(parsed.replies.values_mut()) {
            *text = text.trim().into();
        }
        parsed
    }
}

fn as_heading(line: &str) -> String {
    line.trim_matches(['#', '*', ':', ' ']).to_lowercase()
}

/// A number in brackets is no reply where it stands in the account of the whole change.
fn has_bracketed_reply(message: &str) -> bool {
    let mut is_in_account = false;
    message.lines().any(|line| {
        let heading = as_heading(line);
        is_in_account = heading == WHOLE_CHANGE || (is_in_account && heading != REPLIES);
        !is_in_account && bracketed(line).is_some()
    })
}

/// The number of a line like `[2] Done.`, perhaps in a list or in bold, and the rest of that line.
fn bracketed(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches(['-', '*', ' ']).strip_prefix('[')?;
    let (number, rest) = rest.split_once(']')?;
    Some((number.parse().ok()?, rest.trim_start_matches(['*', ':', '.'])))
}

/// The same for `2. Done.`
fn listed(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.split_once(' ')?;
    Some((number.strip_suffix(['.', ')', ':'])?.parse().ok()?, rest))
}

/// What the whole change does, in the agent's words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The attempts up to this one have been taken in.
    pub epoch: u32,
    /// The latest account of the whole change.
    whole: String,
    /// What each round since has changed, oldest first.
    rounds: Vec<RoundNews>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RoundNews {
    text: String,
    /// Whether the round only made the change pass, so that the account still holds.
    is_repair: bool,
}

impl Description {
    /// A description to which the attempts up to this one no longer count.
    pub fn after(epoch: u32) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Takes in the closing message of an attempt, which ran for these causes.
    pub fn add(&mut self, message: &str, causes: &[RoundCause], has_changed_files: bool) {
        let ClosingMessage { mut news, whole_change, replies } = ClosingMessage::parse(message);
        if !whole_change.is_empty() {
            self.whole = whole_change;
            self.rounds.clear();
        } else if self.whole.is_empty() {
            self.whole = message.trim().into();
        } else if has_changed_files {
            if news.is_empty() {
                news = Vec::from_iter(replies.into_values()).join("\n\n");
            }
            let is_repair = !causes.is_empty() && causes.iter().all(|cause| cause.is_repair());
            let is_known = news == self.whole || self.rounds.iter().any(|it| it.text == news);
            if !news.is_empty() && !is_known {
                self.rounds.push(RoundNews { text: news, is_repair });
            }
        }
    }

    /// The latest words about the design come first, and the repairs last.
    pub fn to_markdown(&self) -> String {
        let of_kind = |is_repair| {
            let rounds = self.rounds.iter().filter(move |it| it.is_repair == is_repair);
            rounds.map(|round| round.text.as_str())
        };
        let mut parts = Vec::new();
        for text in of_kind(false).rev() {
            parts.extend([text, "### Before that"]);
        }
        parts.push(&self.whole);
        if of_kind(true).next().is_some() {
            parts.push("### Mended on the way");
            parts.extend(of_kind(true));
        }
        parts.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_found_as_agents_write_them() {
        for message in [
            "Did it.\n\n## Replies\n[1] Yes.\n[2] No,\n1. not that.",
            "Did it.\r\n\r\n**Replies:**\r\n- **[1]** Yes.\r\n- [2]: No,\r\n1. not that.",
            "Did it.\n[2] No,\n1. not that.\n[1] Yes.",
        ] {
            let parsed = ClosingMessage::parse(message);
            assert_eq!(parsed.news, "Did it.");
            assert_eq!(Vec::from_iter(parsed.replies.values()), ["Yes.", "No,\n1. not that."]);
        }
        let parsed =
            ClosingMessage::parse("1. A\n# replies\n1. B\n2) C\n## The whole change\n[3] D");
        assert_eq!(
            [&parsed.news, &parsed.replies[&2], &parsed.whole_change],
            ["1. A", "C", "[3] D"]
        );
    }

    #[test]
    fn a_repair_or_an_answer_does_not_replace_the_description_and_a_new_account_does() {
        let mut description = Description::default();
        description.add("A mutex.", &[], true);
        description.add("An import.", &[RoundCause::Verify], true);
        description.add("Because.", &[RoundCause::Review], false);
        assert_eq!(description.to_markdown(), "A mutex.\n\n### Mended on the way\n\nAn import.");
        description.add("A queue.", &[RoundCause::Review], true);
        assert!(description.to_markdown().starts_with("A queue.\n\n### Before that\n\nA mutex."));
        description.add("Renamed.\n## The whole change\nA channel.", &[RoundCause::Review], true);
        assert_eq!(description.to_markdown(), "A channel.");
    }
}

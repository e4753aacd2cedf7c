//! Identifiers that are safe wherever grid puts them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::error::{Code, Problem};
use crate::text;

const MAX_LENGTH: usize = 128;

/// The id of a bead or a session: safe as a file name, a branch name and a command argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BeadId(String);

impl BeadId {
    /// Makes `<prefix>-<tag><random>`, with `length` random characters.
    pub fn generate(prefix: &str, tag: &str, length: usize) -> Result<Self, Problem> {
        let ulid = Ulid::generate().to_string().to_lowercase();
        format!("{prefix}-{tag}{}", &ulid[ulid.len() - length..]).parse()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the id is `<prefix>-<something>`.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        let rest = self.0.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-'));
        rest.is_some_and(|rest| !rest.is_empty())
    }
}

/// Why the text cannot be an id, if it cannot.
fn flaw(id: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if id.len() > MAX_LENGTH {
        Some(format!("it is longer than {MAX_LENGTH} bytes"))
    } else if let Some(stray) = id.chars().find(|c| !is_allowed(*c)) {
        Some(format!("it holds {stray:?}"))
    } else if !id.starts_with(char::is_alphanumeric) {
        Some("it does not start with a letter or a digit".into())
    } else if id.contains("..") || id.ends_with('.') || id.ends_with(".lock") {
        Some("git allows no such branch name".into())
    } else {
        None
    }
}

impl TryFrom<String> for BeadId {
    type Error = Problem;

    fn try_from(id: String) -> Result<Self, Problem> {
        match flaw(&id) {
            None => Ok(Self(id)),
            Some(flaw) => Err(Code::InvalidId
                .error(format!("{:?} cannot be an id: {flaw}", text::head(&id, MAX_LENGTH)))
                .hint("an id is made of letters, digits, '-', '_' and '.', like app-a3f.1")),
        }
    }
}

impl FromStr for BeadId {
    type Err = Problem;

    fn from_str(id: &str) -> Result<Self, Problem> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for BeadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The id of an attempt: one run of a session's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptId(Ulid);

impl AttemptId {
    pub fn generate() -> Self {
        Self(Ulid::generate())
    }

    /// The same 128 bits shaped as a version 4 UUID, for agents that let the caller name a run.
    pub fn as_uuid(self) -> String {
        let mut bytes = self.0.to_bytes();
        // These bits are the UUID's version and variant.
        bytes[6] = 0x40 | (bytes[6] & 0x0f);
        bytes[8] = 0x80 | (bytes[8] & 0x3f);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| text::hex(&bytes[part])).join("-")
    }
}

impl FromStr for AttemptId {
    type Err = ulid::DecodeError;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        id.parse().map(Self)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

// An id may have letters beyond ASCII. Not every validator knows Unicode classes, so the pattern
// allows all that is not ASCII.
crate::schema!(BeadId, {
    "type": "string",
    "pattern": r"^([A-Za-z0-9]|[^\x00-\x7f])([-_.A-Za-z0-9]|[^\x00-\x7f])*$",
    "maxLength": MAX_LENGTH
});
crate::schema!(AttemptId, { "type": "string", "pattern": "^[0-9A-HJKMNP-TV-Z]{26}$" });

/// A name of `length` hex digits that is the same whenever these parts are.
pub fn derived_name(parts: &[&str], length: usize) -> String {
    let digest = text::digest(parts.join("\0").as_bytes()).unwrap_or_default();
    text::head(&digest, length).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ordinary_ids_pass() {
        for id in ["app-12", "app-a3f.1", "my-app-12", "7", "büro-1", "a_b-c"] {
            assert_eq!(id.parse::<BeadId>().unwrap().as_str(), id);
        }
    }

    #[test]
    fn ids_that_could_escape_or_be_options_are_refused() {
        let long = "a".repeat(MAX_LENGTH + 1);
        for id in
            ["", "..", "../x", "a/b", "-rf", ".x", "a b", "a\n", "a..b", "a.lock", "a,b", &long]
        {
            assert_eq!(id.parse::<BeadId>().unwrap_err().code, Code::InvalidId, "{id:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn git_takes_every_accepted_id_as_a_branch(id in "[aé1]([a.é_-]{0,4}|[ -~]{0,2})(\\.lock)?") {
            if let Ok(id) = id.parse::<BeadId>() {
                let name = format!("refs/heads/{}", crate::BranchPrefix::default().branch(&id, 0));
                duct::cmd!("git", "check-ref-format", name).run().unwrap();
            }
        }
    }
}

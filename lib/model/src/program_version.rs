//! The version of an outside program.

use std::fmt;

/// The major, minor and patch numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProgramVersion(pub u32, pub u32, pub u32);

impl ProgramVersion {
    /// The first version in a text such as `gh version 2.21.0 (2022-12-20)`. A program that was
    /// built from a checkout may state none.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(Self::parse)
    }

    fn parse(dotted: &str) -> Option<Self> {
        let mut numbers = dotted.split('.').map(|number| number.parse().ok());
        let major = numbers.next()??;
        let minor = numbers.next()??;
        Some(Self(major, minor, numbers.next().flatten().unwrap_or(0)))
    }
}

impl fmt::Display for ProgramVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_dotted_number_is_the_version() {
        for (text, expected) in [
            ("gh version 2.102.0 (2026-09-01)", Some(ProgramVersion(2, 102, 0))),
            ("11.0.1-23-abc123+gitea-1.22.0", Some(ProgramVersion(11, 0, 1))),
            ("v1.26+dev", Some(ProgramVersion(1, 26, 0))),
            ("development 7", None),
        ] {
            assert_eq!(ProgramVersion::find_in(text), expected, "{text}");
        }
    }
}

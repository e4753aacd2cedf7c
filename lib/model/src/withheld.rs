//! What a landing holds back, and what it would publish.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::word;

/// A reason for not publishing something.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum WithheldKind {
    /// A file holds a key, a token or a password.
    Secret,
    /// A file is larger than forges take.
    TooLarge,
    /// An env file, a dependency folder, or a file that the base ignores.
    LocalFile,
    /// A source file that git ignores, and that the pull request would therefore lack.
    IgnoredSource,
    /// A change to a path in `land.protect`.
    Protected,
    /// A change from somebody else's stash.
    Stash,
    /// A file from `.worktreeinclude`.
    Copy,
    /// Somebody's unpushed commit, or one that was forced off the base.
    Commit,
    /// The work of an agent that did not finish.
    Unfinished,
    /// Work that was begun under a `land.verify` which is gone.
    Unverified,
}

impl WithheldKind {
    /// Whether a person can let this through. The others they can only push by themselves.
    pub fn can_be_allowed(self) -> bool {
        !matches!(self, Self::Copy | Self::Commit)
    }

    /// The kinds as `--allow` takes them, each once.
    pub fn list(kinds: impl Iterator<Item = Self>) -> String {
        BTreeSet::from_iter(kinds).iter().map(word).collect::<Vec<_>>().join(",")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Withheld {
    pub kind: WithheldKind,
    /// The path of a file or a folder, or the id of a commit.
    pub name: String,
    /// The rest of a sentence that begins with the name. It never holds a secret.
    pub reason: String,
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.reason)
    }
}

/// The job's `preview`: what a landing would publish, and what it would hold back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    /// The message of each commit that the remote lacks, oldest first.
    pub commits: Vec<String>,
    /// The paths that those commits change.
    pub files: Vec<String>,
    /// The title that a new pull request would get.
    pub title: String,
    pub body: String,
    /// Files that verify or a hook changed.
    pub left_out: Vec<String>,
    pub withheld: Vec<Withheld>,
}

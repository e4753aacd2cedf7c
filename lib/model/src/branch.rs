//! The names of grid's branches.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::BeadId;

/// What the names of a bead's branches start with. It ends in a slash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct BranchPrefix(String);

impl Default for BranchPrefix {
    fn default() -> Self {
        Self("grid/".into())
    }
}

impl TryFrom<String> for BranchPrefix {
    type Error = String;

    /// People also write it without its slash, or as the pattern of a rule.
    fn try_from(written: String) -> Result<Self, String> {
        let folders = written.trim().trim_end_matches('*').trim_end_matches('/');
        let is_valid = folders.split('/').all(|folder| folder.parse::<BeadId>().is_ok());
        if !is_valid || folders.ends_with('-') || folders.starts_with("refs/") {
            return Err(format!(
                "{written:?} is no prefix of branches; write one like \"feature/\""
            ));
        }
        Ok(Self(format!("{folders}/")))
    }
}

impl BranchPrefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The branch that holds a bead's work, once that has moved to a fresh one this many times.
    pub fn branch(&self, bead: &BeadId, moves: u32) -> String {
        if moves == 0 { format!("{self}{bead}") } else { format!("{self}v{}/{bead}", moves + 1) }
    }

    /// The branch that holds the unmerged work which a bead is built on.
    pub fn stack_base(&self, bead: &BeadId) -> String {
        format!("{self}base/{bead}")
    }

    pub fn is_stack_base(&self, branch: &str) -> bool {
        branch.strip_prefix(&self.0).is_some_and(|rest| rest.starts_with("base/"))
    }
}

impl fmt::Display for BranchPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

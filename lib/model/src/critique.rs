//! What a critic says of a change. Field names here are the public contract.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::Usage;

/// The job's `critique`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Critique {
    pub verdict: CriticVerdict,
    #[serde(default)]
    pub findings: Vec<CriticFinding>,
    /// Why it could not judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The commit that it was shown.
    pub head: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CriticVerdict {
    Approved,
    ChangesRequested,
    /// This is neither an approval nor a finding.
    CouldNotJudge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CriticFinding {
    pub path: Option<String>,
    pub line: Option<u64>,
    pub text: String,
}

impl fmt::Display for CriticFinding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}:{line}: {}", self.text),
            (Some(path), None) => write!(f, "{path}: {}", self.text),
            (None, _) => f.write_str(&self.text),
        }
    }
}

impl Critique {
    pub fn unjudged(head: &str, reason: impl Into<String>) -> Self {
        Self {
            verdict: CriticVerdict::CouldNotJudge,
            findings: Vec::new(),
            reason: Some(reason.into()),
            head: head.into(),
            usage: None,
        }
    }
}

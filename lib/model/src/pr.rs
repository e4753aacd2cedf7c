//! What a forge says of a pull request. Field names here are the public contract.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PrState {
    #[default]
    Open,
    Merged,
    Closed,
}

/// The job's `pr`. Only `grid-pr` gives more than the first three fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pr {
    /// Absent where there is no forge, as the URL is.
    pub number: Option<u64>,
    pub url: Option<String>,
    pub state: PrState,
    #[serde(flatten)]
    pub report: Option<Report>,
}

impl Pr {
    /// The pull request's URL, or else its number. Without a forge it has neither.
    pub fn name(&self) -> Option<String> {
        if let Some(url) = &self.url
            && !url.is_empty()
        {
            return Some(url.clone());
        }
        self.number.map(|number| format!("#{number}"))
    }

    /// How a pull request that is no longer open ended, as a sentence about its bead.
    pub fn ending(&self) -> String {
        match (self.name(), self.state) {
            (Some(name), PrState::Merged) => format!("pull request {name} was merged"),
            (Some(name), _) => format!("pull request {name} was closed without a merge"),
            (None, PrState::Merged) => "its branch was merged".into(),
            (None, _) => "its branch was deleted without a merge".into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The commit that the pull request proposes, or proposed when it ended.
    pub head: String,
    #[serde(default)]
    pub base: String,
    #[serde(default)]
    pub mergeable: Mergeable,
    /// The paths that conflict with the base, as git finds them.
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// The latest run of each check on `head`.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// Each reviewer's latest verdict, unless it was dismissed.
    #[serde(default)]
    pub reviews: Vec<Review>,
    /// The review threads that are not resolved.
    #[serde(default)]
    pub threads: Vec<Thread>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mergeable {
    Clean,
    Conflict,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
    /// The check's own summary or, if it failed and its log is available, the tail of the log.
    #[serde(default)]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// The check was skipped or cancelled, and says nothing of the change.
    Neutral,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub comment: Comment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ChangesRequested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Thread {
    pub path: String,
    pub line: Option<u64>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    /// Unique among a pull request's reviews and comments.
    pub id: String,
    pub author: String,
    /// Whether the forge has shown that the author may push to the repository.
    #[serde(default)]
    pub can_write: bool,
    #[serde(default)]
    pub body: String,
}

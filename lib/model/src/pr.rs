//! What a forge says of a pull request. Field names here are the public contract.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::signature;
use crate::text::glob_matches;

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
    /// What was said outside the threads and the verdicts, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comments: Vec<Remark>,
}

impl Report {
    /// Whether grid has posted the text that it knows by this key.
    pub fn has_own(&self, key: &str) -> bool {
        let in_threads = self.threads.iter().flat_map(|thread| &thread.comments);
        let mut all = self.comments.iter().map(|remark| &remark.comment).chain(in_threads);
        all.any(|comment| signature::keys_in(&comment.body).contains(&key))
    }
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
    /// The check's own summary or, if it failed and its log is available, the part of the log that
    /// shows the failure.
    #[serde(default)]
    pub detail: String,
    /// What the forge can run again, if it can. Checks that are run together have the same value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    /// Whether its failure starts no round: `review.ignore_checks` names it, or the repository
    /// requires other checks and not this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// How the same check stands on the base. It is looked up only for one that has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_base: Option<CheckState>,
}

impl Check {
    pub fn new(name: String, state: CheckState, url: Option<String>, detail: String) -> Self {
        Self { name, state, url, detail, rerun: None, optional: false, on_base: None }
    }

    /// Whether it has failed, and that stands in the way of a merge.
    pub fn is_red(&self) -> bool {
        self.state == CheckState::Failed && !self.optional
    }

    pub fn is_red_on_base_too(&self) -> bool {
        self.is_red() && self.on_base == Some(CheckState::Failed)
    }

    /// Whether a pattern, in which `*` stands for any text, names this check. A job's name may be
    /// given without its workflow's, and without the event that Gitea adds.
    pub fn is_named_by(&self, pattern: &str) -> bool {
        let pattern = pattern.trim().to_lowercase();
        let name = self.name.to_lowercase();
        let without_event = self.name_without_event().to_lowercase();
        [name, without_event].iter().any(|name| {
            let job = name.split_once(" / ").map_or(name.as_str(), |(_, job)| job);
            glob_matches(&pattern, name) || glob_matches(&pattern, job)
        })
    }

    /// The name that the check has both on a pull request and on the base.
    pub fn name_without_event(&self) -> &str {
        let endings = [" (pull_request)", " (push)"];
        endings.iter().find_map(|ending| self.name.strip_suffix(ending)).unwrap_or(&self.name)
    }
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
    /// What the forge needs for a reply, if it takes one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub path: String,
    pub line: Option<u64>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

/// A plain comment, or the text of a review that gives no verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    /// Whether it is a review's.
    #[serde(default)]
    pub review: bool,
    #[serde(flatten)]
    pub comment: Comment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    /// Unique among a pull request's reviews and comments.
    pub id: String,
    pub author: String,
    /// Whether the forge has shown that the author may push to the repository.
    #[serde(default)]
    pub can_write: bool,
    /// Whether the forge says that the author is a program.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bot: bool,
    #[serde(default)]
    pub body: String,
}

impl Comment {
    pub fn is_by_bot(&self) -> bool {
        self.author.ends_with("[bot]") || self.bot
    }

    /// Whether grid wrote it. Its author says nothing of that, since grid uses a person's login.
    pub fn is_own(&self) -> bool {
        // A forge may drop the signature, which is an HTML comment.
        let has_byline =
            [signature::OF_GRID, signature::OF_AGENT].iter().any(|it| self.body.starts_with(it));
        has_byline || !signature::keys_in(&self.body).is_empty()
    }

    /// Whether its first word is `/grid`.
    pub fn is_instruction(&self) -> bool {
        let first_word = self.body.split_whitespace().next().unwrap_or("");
        first_word.trim_end_matches([':', ',']).eq_ignore_ascii_case("/grid")
    }
}

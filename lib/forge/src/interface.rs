//! What grid asks of a forge.

use anyhow::{Result, bail};
use grid_model::pr::{Check, Pr};
use grid_model::{Code, ProgramVersion, derived_name, signature};
use serde::Deserialize;

use crate::issue::Issue;

/// A pull request that is to be opened.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub draft: bool,
    pub labels: &'a [String],
}

impl Proposal<'_> {
    /// The branch as GitHub and Gitea name it, in the repository itself or in a fork.
    pub(crate) fn head(&self, fork_owner: Option<&str>) -> String {
        match fork_owner {
            Some(owner) => format!("{owner}:{}", self.branch),
            None => self.branch.into(),
        }
    }
}

/// The field of a request for a review, and the name that goes into it. GitHub and Gitea agree in this.
pub(crate) fn reviewer_field(reviewer: &str) -> (&'static str, &str) {
    match reviewer.split_once('/') {
        Some((_, team)) => ("team_reviewers", team),
        None => ("reviewers", reviewer),
    }
}

/// A repository's name for people. grid never chooses the upstream of a fork by itself.
pub(crate) fn described(repository: &str, parent: Option<String>) -> String {
    match parent {
        Some(parent) => format!(
            "{repository}, a fork; to open pull requests in its upstream, set land.repository = {parent:?}"
        ),
        None => repository.into(),
    }
}

/// Where a pull request is to be merged, and whether it may be yet.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub base: &'a str,
    pub draft: bool,
}

/// A merge by rebase replays the commits of a stacked branch's prerequisites, even those that were
/// undone.
pub(crate) const ONLY_REBASE: &str = "the repository allows merges only by rebase";

/// A stack base would have to be a branch of the upstream.
pub(crate) const FROM_A_FORK: &str = "the remote is a fork";

/// A pull request as [`Forge::find`] returns it.
#[derive(Clone, Debug)]
pub struct Found {
    pub pr: Pr,
    /// The commit that the pull request proposes, or proposed when it ended. It is empty if the
    /// forge no longer knows.
    pub head: String,
    pub base: String,
    pub labels: Vec<String>,
}

/// How the checks stand on the branch that pull requests are merged into.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BaseChecks {
    /// The names, or patterns, of the checks that a merge requires.
    pub required: Vec<String>,
    /// The checks of its latest commit, without their logs.
    pub checks: Vec<Check>,
}

/// An answer in a review's thread.
pub struct ThreadReply<'a> {
    /// The thread's `id`, and its file.
    pub thread: &'a str,
    pub path: &'a str,
    /// What is answered, for a forge that cannot show the answer beside it.
    pub quote: &'a str,
    pub text: &'a str,
    /// What it is [signed](signature) with.
    pub key: &'a str,
}

impl ThreadReply<'_> {
    pub(crate) fn body(&self) -> String {
        signature::signed(self.text, &[self.key])
    }
}

/// One repository on a forge. An operation that a forge lacks fails with `Unsupported`.
pub trait Forge: Send + Sync {
    /// Checks that pull requests can be opened in the repository, and returns the repository's
    /// name.
    fn check(&self) -> Result<String>;

    /// Checks the version of the program that grid talks to, and returns its name and version. A
    /// forge that grid knows no versions of returns nothing.
    fn check_version(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The pull requests from a branch of the remote, newest first.
    fn find(&self, branch: &str) -> Result<Vec<Found>>;

    fn open(&self, proposal: &Proposal) -> Result<Pr>;

    /// Adds labels to a pull request.
    fn label(&self, number: u64, labels: &[String]) -> Result<()>;

    /// Each of these pull requests with its report, by rising number. A pull request that does not
    /// exist is left out, and the report of one that has ended has only the head, the base and, if
    /// it was not merged, the comments.
    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>>;

    fn base_checks(&self, branch: &str) -> Result<BaseChecks>;

    /// Runs the failed checks again that have this value of `rerun`.
    fn rerun(&self, _run: &str) -> Result<()> {
        bail!(Code::ForgeFailed.error("this forge cannot run a check again"))
    }

    /// Why pull requests cannot be stacked here, if they cannot.
    fn obstacle_to_stacks(&self) -> Result<Option<String>>;

    /// Changes an open pull request. One that is as it should be is left alone.
    fn retarget(&self, number: u64, target: Target) -> Result<()>;

    fn comment(&self, number: u64, body: &str) -> Result<()>;

    /// Posts a text, unless the pull request has it already.
    fn comment_once(&self, number: u64, text: &str) -> Result<()> {
        let key = derived_name(&[text], 16);
        let mut reports = self.report(&[number])?.into_iter().filter_map(|pr| pr.report);
        if reports.any(|report| report.has_own(&key)) {
            return Ok(());
        }
        self.comment(number, &signature::signed(&format!("{} {text}", signature::OF_GRID), &[&key]))
    }

    fn reply(&self, number: u64, replies: &[ThreadReply]) -> Result<()>;

    fn body(&self, number: u64) -> Result<String>;

    fn set_body(&self, number: u64, body: &str) -> Result<()>;

    /// Asks a login, or a team that is named `ORGANISATION/TEAM`, for a review.
    fn request_review(&self, number: u64, reviewer: &str) -> Result<()>;

    /// The open issues that have this label.
    fn issues(&self, _label: &str) -> Result<Vec<Issue>> {
        bail!(Code::Unsupported.error("only the issues of GitHub and Gitea can be read"))
    }

    /// One that does not exist is not.
    fn is_issue_open(&self, _number: u64) -> Result<bool> {
        bail!(Code::Unsupported.error("only the issues of GitHub and Gitea can be read"))
    }

    /// Closes a pull request that another one has replaced.
    fn close(&self, number: u64) -> Result<()>;
}

/// Names a program with the version that it has `stated`, and fails if that is before `oldest`.
pub(crate) fn supported_version(
    name: &str,
    stated: &str,
    oldest: ProgramVersion,
) -> Result<String> {
    let Some(version) = ProgramVersion::find_in(stated) else {
        return Ok(format!("{name} of an unknown version"));
    };
    if version < oldest {
        bail!(
            Code::ForgeFailed
                .error(format!("{name} {version} is too old"))
                .hint(format!("grid needs {name} {oldest} or later"))
        );
    }
    Ok(format!("{name} {version}"))
}

/// Fits a proposal's title or body to a forge's limit, ending it with `…` if it has to be cut.
pub(crate) fn truncate_chars(text: &str, max_chars: usize) -> String {
    if text.chars().count() <= max_chars {
        text.into()
    } else {
        text.chars().take(max_chars - 1).chain(['…']).collect()
    }
}

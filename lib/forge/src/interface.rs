//! What grid asks of a forge.

use anyhow::{Result, bail};
use grid_model::pr::{Check, Pr};
use grid_model::{Code, ProgramVersion};
use serde::Deserialize;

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

/// One repository on a forge.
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
    /// exist is left out, and the report of one that has ended has only the head and the base.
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

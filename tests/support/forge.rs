//! What people and their CI do on a forge, in the same words for every forge.

use std::path::Path;
use std::process::Command;

use grid_model::pr::{CheckState, PrState, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pull {
    pub(crate) number: u64,
    pub(crate) branch: String,
    /// A real forge shows a push here a moment after git has finished.
    pub(crate) head: String,
    pub(crate) state: PrState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reviewer {
    Writer,
    /// Anyone with an account.
    Stranger,
}

impl Reviewer {
    pub(crate) fn login(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::Stranger => "stranger",
        }
    }
}

pub(crate) trait Forge {
    /// Every pull request, oldest first.
    fn pulls(&self) -> Vec<Pull>;

    /// Runs a check, or runs it again. A failed check's `detail` ends with the text.
    fn set_check(&self, head: &str, name: &str, state: CheckState, text: &str);

    /// Submits a review. Each comment is a path, a line and a text; those on one line are a thread.
    fn review(
        &self,
        number: u64,
        by: Reviewer,
        verdict: Option<Verdict>,
        body: &str,
        comments: &[(&str, u64, &str)],
    );

    /// Dismisses the reviewer's latest review.
    fn dismiss(&self, number: u64, by: Reviewer);

    /// Resolves the threads on a line.
    fn resolve(&self, number: u64, path: &str, line: u64);

    /// Merges by squash, which moves the base and keeps the branch. A conflict gives false.
    fn try_merge(&self, number: u64) -> bool;

    fn close(&self, number: u64);

    /// Refuses grid's requests from now on as too many, with or without the seconds to wait.
    fn limit(&self, seconds: Option<u64>);

    fn lift_limit(&self);

    /// How many requests grid has made. The acts above are not counted.
    fn requests(&self) -> usize;

    #[track_caller]
    fn merge(&self, number: u64) {
        assert!(self.try_merge(number), "pull request {number} conflicts");
    }
}

/// What git prints in a bare repository, unless it fails.
pub(crate) fn git(git_dir: &Path, args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_DIR", git_dir);
    git.env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Writer", "-c", "user.email=writer@example.invalid"]);
    let output = git.args(args).output().expect("git is needed");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim_end().into())
}

/// Puts a commit's change on a branch of a bare repository, unless they conflict.
pub(crate) fn squash(git_dir: &Path, base: &str, head: &str) -> bool {
    let base = format!("refs/heads/{base}");
    let tip = git(git_dir, &["rev-parse", &base]).unwrap();
    let Some(tree) = git(git_dir, &["merge-tree", "--write-tree", &tip, head]) else {
        return false;
    };
    let commit = git(git_dir, &["commit-tree", "-p", &tip, "-m", "Squashed", &tree]).unwrap();
    git(git_dir, &["update-ref", &base, &commit, &tip]).expect("nobody else moves the base");
    true
}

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
    /// The person whose login grid uses.
    Author,
    /// Anyone with an account.
    Stranger,
}

impl Reviewer {
    pub(crate) fn login(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::Author => "grid",
            Self::Stranger => "stranger",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Squash,
    MergeCommit,
    Rebase,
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

    /// Writes a plain comment.
    fn say(&self, number: u64, by: Reviewer, text: &str);

    /// Every comment that has grid's signature, in a thread or not.
    fn posted(&self, number: u64) -> Vec<String>;

    fn body(&self, number: u64) -> String;

    fn edit_body(&self, number: u64, body: &str);

    /// Who has been asked for a review.
    fn requested(&self, number: u64) -> Vec<String>;

    /// Dismisses the reviewer's latest review.
    fn dismiss(&self, number: u64, by: Reviewer);

    /// Resolves the threads on a line.
    fn resolve(&self, number: u64, path: &str, line: u64);

    /// Merges, which moves the base and keeps the branch. A conflict gives false.
    fn try_merge_by(&self, number: u64, method: Method) -> bool;

    /// The branch that a pull request targets, and whether it is a draft.
    fn target(&self, number: u64) -> (String, bool);

    fn close(&self, number: u64);

    /// Refuses grid's requests from now on as too many, with or without the seconds to wait.
    fn limit(&self, seconds: Option<u64>);

    fn lift_limit(&self);

    /// How many requests grid has made. The acts above are not counted.
    fn requests(&self) -> usize;

    fn try_merge(&self, number: u64) -> bool {
        self.try_merge_by(number, Method::Squash)
    }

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
    merge_into(git_dir, base, head, Method::Squash)
}

/// The same by any method.
pub(crate) fn merge_into(git_dir: &Path, base: &str, head: &str, method: Method) -> bool {
    let base = format!("refs/heads/{base}");
    let tip = git(git_dir, &["rev-parse", &base]).unwrap();
    let tree = || git(git_dir, &["merge-tree", "--write-tree", &tip, head]);
    let merged = match method {
        Method::Squash => tree().map(|tree| commit(git_dir, &tree, &[&tip], "Squashed")),
        Method::MergeCommit => tree().map(|tree| commit(git_dir, &tree, &[&tip, head], "Merged")),
        Method::Rebase => replay(git_dir, &tip, head),
    };
    let Some(merged) = merged else { return false };
    git(git_dir, &["update-ref", &base, &merged, &tip]).expect("nobody else moves the base");
    true
}

fn commit(git_dir: &Path, tree: &str, parents: &[&str], message: &str) -> String {
    let mut args = vec!["commit-tree", tree, "-m", message];
    args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git(git_dir, &args).unwrap()
}

/// Makes the change of each commit that `tip` lacks again, and leaves merges out.
fn replay(git_dir: &Path, tip: &str, head: &str) -> Option<String> {
    let range = format!("{tip}..{head}");
    let mut tip = tip.to_owned();
    for own in
        git(git_dir, &["rev-list", "--reverse", "--topo-order", "--no-merges", &range])?.lines()
    {
        let beside = commit(git_dir, &format!("{tip}^{{tree}}"), &[&format!("{own}^")], "Beside");
        let tree = git(git_dir, &["merge-tree", "--write-tree", &beside, own])?;
        tip = commit(git_dir, &tree, &[&tip], "Replayed");
    }
    Some(tip)
}

/// What `land.body` made, without grid's records and the marks around both.
pub(crate) fn text_part(body: &str) -> &str {
    let (_, rest) = body.split_once("<!-- grid-text ").unwrap();
    let (_digest, rest) = rest.split_once("-->").unwrap();
    rest.split_once("<!-- /grid-text -->").unwrap().0.trim()
}

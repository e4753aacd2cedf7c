//! Making anew the commits that are not public yet. The old ones stay in the reflog, and are salvaged.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};

use anyhow::{Result, bail};
use grid_model::Code;

use super::landing::Landing;
use crate::objects::Commit;
use crate::repo::tree_revision;

impl Landing<'_> {
    /// Makes a commit in the user's name, and signs it if the user's are. With `original`, it has the
    /// author of that commit.
    pub(super) fn make_commit(
        &self,
        tree: &str,
        parents: &[String],
        message: &str,
        original: Option<&str>,
    ) -> Result<String> {
        let repo = self.tree.repo;
        let mut git = repo.git().without_hooks();
        if let Some(original) = original {
            let format = "--format=%an%n%ae%n%ad";
            let show = repo.plain_git().subcommand("rev-list -1 --no-commit-header --date=raw");
            let author = show.args([format, original]).text()?;
            for (part, value) in ["NAME", "EMAIL", "DATE"].iter().zip(author.lines()) {
                git = git.env(&format!("GIT_AUTHOR_{part}"), value);
            }
        }
        git = git.subcommand("commit-tree").arg(tree).stdin(message);
        if repo.config.is_on("commit.gpgsign") && !self.is_dry_run {
            git = git.arg("--gpg-sign");
        }
        for parent in parents {
            git = git.args(["-p", parent]);
        }
        match repo.durably(|| git.or_fail(Code::CommitFailed)) {
            Ok(output) => Ok(output.text()),
            Err(error) => bail!(self.commit_failure(&error)),
        }
    }

    /// Moves the branch to a commit that takes the place of its head.
    pub(super) fn move_branch(&mut self, commit: &str) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        self.tree.clear_generated_files()?;
        self.tree.note_own_commits(commit)?;
        let reset = self.tree.reset_command(commit);
        self.tree.rewrite_files(|| reset.run())
    }

    /// One commit with this tree, on the public commits that `commits` were built on and on `also_on`.
    pub(super) fn squash(
        &self,
        commits: &[Commit],
        tree: &str,
        also_on: Option<&str>,
        message: &str,
    ) -> Result<String> {
        let own: HashSet<&String> = commits.iter().map(|commit| &commit.id).collect();
        let parents = commits.iter().flat_map(|commit| &commit.parents);
        let mut public: Vec<&str> =
            parents.filter(|it| !own.contains(it)).map(String::as_str).collect();
        public.extend(also_on);
        let parents = self.newest_of(&public)?;
        self.make_commit(tree, &parents, message, None)
    }

    /// Those of the commits that no other one contains.
    pub(super) fn newest_of(&self, commits: &[&str]) -> Result<Vec<String>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        self.tree.repo.plain_git().subcommand("merge-base --independent").args(commits).lines()
    }

    /// The tree of `onto` with what `head` has changed since `since`, unless that conflicts.
    pub(super) fn replayed(
        &self,
        head: &str,
        since: &[String],
        onto: &str,
    ) -> Result<Option<String>> {
        let repo = self.tree.repo;
        // Merging with a sibling that has the files of `onto` is the same as a cherry-pick.
        let sibling = repo.commit_tree(&tree_revision(onto), since, "Beside")?;
        let merge = repo.plain_git().subcommand("merge-tree --write-tree --no-messages");
        merge.args([&sibling, head]).optional_text()
    }

    /// The commits that would have been signed, had they not been made in a sandbox.
    fn lacking_signature(&self, commits: &[Commit]) -> Result<HashSet<String>> {
        let repo = self.tree.repo;
        let mut unsigned = HashSet::new();
        if self.is_dry_run
            || !repo.config.is_on("commit.gpgsign")
            || !repo.station.is_contained(&self.tree.place)
        {
            return Ok(unsigned);
        }
        let ids: Vec<_> = commits.iter().map(|commit| commit.id.clone().into()).collect();
        repo.read_objects(&ids, |_, object| {
            let lines = BufReader::new(object.content).split(b'\n').map_while(Result::ok);
            if !lines.take_while(|line| !line.is_empty()).any(|line| line.starts_with(b"gpgsig")) {
                unsigned.insert(object.id.to_owned());
            }
            Ok(())
        })?;
        Ok(unsigned)
    }

    /// Gives each commit the message that `reword` makes of its own, and the signature that it lacks.
    /// `commits` has parents before their children. Returns the new head, unless nothing has changed.
    pub(super) fn reworded(
        &self,
        commits: &[Commit],
        reword: impl Fn(&str) -> String,
    ) -> Result<Option<String>> {
        let unsigned = self.lacking_signature(commits)?;
        let mut replaced: HashMap<&String, String> = HashMap::new();
        for commit in commits {
            let message = reword(&commit.message);
            let parents: Vec<String> =
                commit.parents.iter().map(|it| replaced.get(it).unwrap_or(it).clone()).collect();
            if message != commit.message
                || parents != commit.parents
                || unsigned.contains(&commit.id)
            {
                let tree = tree_revision(&commit.id);
                replaced.insert(
                    &commit.id,
                    self.make_commit(&tree, &parents, &message, Some(&commit.id))?,
                );
            }
        }
        Ok(commits.last().and_then(|head| replaced.remove(&head.id)))
    }
}

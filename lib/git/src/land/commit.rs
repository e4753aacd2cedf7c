//! Committing what an agent left.

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};

use super::landing::Landing;
use crate::repo::branch_ref;
use crate::status::{self, Entry, Kind, Status};

/// The result of [`Landing::commit`].
pub struct Committed {
    /// The commit that holds all of the worktree's work.
    pub head: String,
    /// Whether that commit was made just now. It was not if nothing was left to commit.
    pub is_new: bool,
}

impl Landing<'_> {
    /// Commits all work on the bead's branch.
    pub fn commit(&mut self, message: impl FnOnce() -> Result<String>) -> Result<Committed> {
        self.tree.record_generated_files()?;
        let (tree, status) = (&self.tree, self.tree.status()?);
        tree.ensure_no_unfinished_operation(Some(&status))?;
        let (copies, work): (Vec<&Entry>, Vec<_>) = tree
            .classify(&status)?
            .work
            .into_iter()
            .partition(|entry| tree.marker.copies.contains(&entry.name()));
        let mut nested: Vec<_> = work
            .iter()
            .filter(|entry| entry.kind == Kind::Nested)
            .map(|entry| entry.name())
            .collect();
        nested.extend(self.undeclared_repositories(&status)?);
        if !nested.is_empty() {
            bail!(
                Code::NestedRepository
                    .error(format!("{} is a repository of its own, with files that a commit here would leave out", text::some_of(&nested)))
                    .hint("commit and push inside it, ignore it, or delete its .git")
            );
        }
        self.ensure_no_rewind(&status, &work)?;
        self.ensure_no_markers(&work)?;
        let head = self.return_to_branch(&status)?;
        let git = tree.strict_git();
        if copies.iter().any(|entry| entry.is_staged()) {
            git.clone()
                .arg("--literal-pathspecs")
                .subcommand("reset -q --pathspec-from-file=- --pathspec-file-nul")
                .stdin_paths(copies.iter().map(|entry| &entry.path))
                .run()?;
        }
        if work.is_empty() {
            return Ok(Committed { head, is_new: false });
        }
        status.index_flags.clear_flags(&git)?;
        // A file that was taken out of the index and is now ignored must stay out.
        let is_dropped = |entry: &Entry| {
            status
                .entries
                .iter()
                .any(|other| other.kind == Kind::Ignored && other.path == entry.path)
        };
        status::stage(
            &git,
            &work
                .into_iter()
                .filter(|entry| !entry.is_staged() || !is_dropped(entry))
                .collect::<Vec<_>>(),
        )?;
        if git
            .subcommand("diff-index --cached --quiet --ignore-submodules=none HEAD")
            .optional_output()?
            .is_some()
        {
            return Ok(Committed { head, is_new: false });
        }
        tree.repo.identity()?;
        // The default clean-up can be set to drop lines that start with `#`.
        let made = tree
            .git()
            .with_config("maintenance.auto=false")
            .subcommand("commit -q --cleanup=whitespace --file=-")
            .stdin(message()?)
            .or_fail(Code::CommitFailed);
        tree.repo.ensure_still_not_bare("a commit hook")?;
        made.map_err(|error| self.explain(&error))?;
        // What a hook changed and did not stage, it did not mean to be committed.
        let after = tree.status()?;
        let left: Vec<_> = tree
            .classify(&after)?
            .work
            .iter()
            .map(|entry| entry.name())
            .filter(|name| !tree.marker.copies.contains(name))
            .collect();
        if !left.is_empty() {
            self.tree.mark_as_generated(&after, &left)?;
        }
        Ok(Committed { head: after.head.unwrap_or_default(), is_new: true })
    }

    /// `git add` takes a repository as a link to one of its commits, which nobody else can follow.
    fn undeclared_repositories(&self, status: &Status) -> Result<Vec<String>> {
        let links =
            status.modules.iter().filter(|(path, _)| status.index_flags.gitlinks.contains(path));
        let mut names: Vec<_> =
            links.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
        if !names.is_empty() {
            let declared = self
                .tree
                .git()
                .subcommand(r"config -z --file .gitmodules --get-regexp \.path$")
                .optional_text()?
                .unwrap_or_default();
            names.retain(|name| !declared.contains(&format!("\n{name}\0")));
        }
        Ok(names)
    }

    /// A merge moves a submodule's recorded commit, and leaves its checkout behind.
    fn ensure_no_rewind(&self, status: &Status, work: &[&Entry]) -> Result<()> {
        let is_moved = |path| work.iter().any(|entry| entry.path == path && !entry.is_staged());
        for (path, _) in status.modules.iter().filter(|(path, _)| is_moved(path.as_path())) {
            let recorded = self
                .tree
                .git()
                .subcommand("rev-parse")
                .arg(format!(":0:{}", path.display()))
                .text()?;
            let inner = self.tree.repo.git_at(&self.tree.place.path.join(path));
            if !inner
                .subcommand("merge-base --is-ancestor")
                .args([&recorded, "HEAD"])
                .output()?
                .status
                .success()
            {
                bail!(
                    Code::NestedRepository
                        .error(format!("the submodule {} lacks the commit that the branch records for it", path.display()))
                        .hint("run `git submodule update` in the worktree, or `git add` the submodule to take it back")
                );
            }
        }
        Ok(())
    }

    /// `git add` ends a conflict whether or not anybody resolved it.
    fn ensure_no_markers(&self, work: &[&Entry]) -> Result<()> {
        if work.is_empty() {
            return Ok(());
        }
        let rows = self.tree.git().subcommand("ls-files -z --resolve-undo").text()?;
        let was_conflicted = |entry: &&&Entry| rows.contains(&format!("\t{}\0", entry.name()));
        for entry in work.iter().filter(was_conflicted) {
            let bytes = std::fs::read(self.tree.place.path.join(&entry.path)).unwrap_or_default();
            let has = |marker: &[u8]| {
                bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(marker))
            };
            if has(b"<<<<<<< ") && has(b">>>>>>> ") {
                let message = format!("{} still has the markers of a conflict", entry.name());
                bail!(
                    Code::OperationUnfinished
                        .error(message)
                        .hint(format!("resolve it in {}", self.tree.place.path.display()))
                );
            }
        }
        Ok(())
    }

    fn explain(&self, error: &anyhow::Error) -> Problem {
        let problem = match Problem::of(error) {
            passing if [Code::Killed, Code::Busy].contains(&passing.code) => return passing,
            other => Code::CommitFailed.error(other.message),
        };
        if self.tree.repo.config.is_on("commit.gpgsign") {
            let problem = Problem {
                message: format!("{} (commit signing is on)", problem.message),
                ..problem
            };
            return problem.hint("grid cannot type a passphrase: unlock the signing key in its agent, then land again");
        }
        problem.hint(format!(
            "hooks are never skipped: mend what they report in {}, then land again",
            self.tree.place.path.display()
        ))
    }

    /// An agent may have gone on under another name. That is followed where it loses no commit.
    fn return_to_branch(&self, status: &Status) -> Result<String> {
        let (tree, name) = (&self.tree, branch_ref(&self.tree.place.branch));
        let off = |why: &str| {
            let at = status.branch.as_deref().unwrap_or("a detached HEAD");
            Code::OffBranch.error(format!("the worktree is on {at}, and {why}")).hint(format!(
                "bring the work onto {} in {}",
                tree.place.branch,
                tree.place.path.display()
            ))
        };
        let head = status.head.clone().ok_or_else(|| off("that has no commit"))?;
        if status.branch.as_ref() == Some(&tree.place.branch) {
            return Ok(head);
        }
        let tip = tree.repo.tips([name.clone()])?.remove(&name);
        if let Some(tip) = &tip {
            if tip.worktree.is_some() {
                bail!(off("its own branch is checked out elsewhere"));
            }
            if !tree.repo.is_ancestor(&tip.sha, &head)? {
                bail!(off("that lacks commits of its own branch"));
            }
        }
        tree.git()
            .subcommand("update-ref")
            .args([&name, &head, &tip.map(|tip| tip.sha).unwrap_or_default()])
            .run()?;
        tree.git().subcommand("symbolic-ref HEAD").arg(name).run()?;
        Ok(head)
    }
}

//! Committing what an agent left.

use std::fs;

use anyhow::{Result, bail};
use grid_model::report::WithheldKind;
use grid_model::{Cause, Code, Problem, text};

use super::landing::Landing;
use crate::call::Git;
use crate::commands::Commits;
use crate::generated_files::Classified;
use crate::index::{ScratchIndex, may_remember_conflicts};
use crate::repo::branch_ref;
use crate::status::{self, Entry, EntryKind, Status, names_of};

/// How often a commit is tried again after a hook has changed its files. One formatter's output can be
/// another's to change.
const FORMATTER_PASSES: usize = 2;

/// The result of [`Landing::commit`].
pub struct Committed {
    /// The commit that holds all of the worktree's work.
    pub head: String,
    /// Whether that commit was made just now. It was not if nothing was left to commit.
    pub is_new: bool,
}

impl Landing<'_> {
    /// Commits all work on the bead's branch.
    pub fn commit(&mut self, message: &str) -> Result<Committed> {
        let status = std::mem::take(&mut self.status);
        let repo = self.tree.repo;
        let committed = repo.durably(|| self.commit_work(&status, message));
        self.status = status;
        committed
    }

    fn commit_work(&mut self, status: &Status, message: &str) -> Result<Committed> {
        self.tree.ensure_no_unfinished_operation(Some(status))?;
        let classified = self.tree.classify(status)?;
        self.name_local_files(&classified);
        let is_copy = |entry: &&Entry| self.tree.marker.copies.contains(&entry.name());
        let (copies, work): (Vec<&Entry>, Vec<&Entry>) =
            classified.work.into_iter().partition(is_copy);
        self.ensure_no_nested_repository(status, &work)?;
        self.ensure_no_submodule_rewind(status, &work)?;
        self.ensure_no_conflict_markers(&work)?;
        let head = self.return_to_branch(status)?;

        let mut git = self.tree.strict_git();
        let scratch;
        if self.is_dry_run {
            scratch = ScratchIndex::copy_of(git.without_hooks(), &self.tree.git_dir)?;
            git = scratch.git();
        }
        unstage(&git, &copies)?;
        if work.is_empty() {
            return Ok(Committed { head, is_new: false });
        }
        stage(&git, status, &work)?;
        if index_matches_head(&git)? {
            return Ok(Committed { head, is_new: false });
        }
        if self.is_dry_run {
            let tree = git.subcommand("write-tree").text()?;
            return Ok(Committed {
                head: self.make_commit(&tree, &[head], message, None)?,
                is_new: true,
            });
        }
        if !self.tree.has_hooks()? {
            self.run_git_commit(message, false)?;
            return Ok(Committed { head: self.tree.head()?, is_new: true });
        }
        self.commit_through_hooks(message)?;
        let after = self.tree.status()?;
        self.record_files_of_hooks(&after)?;
        Ok(Committed { head: after.head.unwrap_or_default(), is_new: true })
    }

    fn name_local_files(&mut self, classified: &Classified) {
        for entry in &classified.env_files {
            if !self.tree.marker.copies.contains(&entry.name()) {
                self.withhold(
                    WithheldKind::LocalFile,
                    entry.name(),
                    "is an env file, and is not committed",
                );
            }
        }
        for folder in &classified.dependency_folders {
            let name = folder.to_string_lossy().into();
            self.withhold(
                WithheldKind::LocalFile,
                name,
                "is a dependency folder, and is not committed",
            );
        }
    }

    fn ensure_no_nested_repository(&self, status: &Status, work: &[&Entry]) -> Result<()> {
        let nested = work.iter().filter(|entry| entry.kind == EntryKind::Nested);
        let mut names: Vec<String> = nested.map(|entry| entry.name()).collect();
        names.extend(self.undeclared_submodules(status)?);
        if names.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} is a repository of its own, with files that a commit here would leave out",
            text::some_of(&names)
        );
        let hint = "commit and push inside it, ignore it, or delete its .git";
        bail!(Code::NestedRepository.error(message).hint(hint))
    }

    /// The repositories that are in the index and not in `.gitmodules`. `git add` takes a
    /// repository as a link to one of its commits, and nobody else can follow such a link.
    fn undeclared_submodules(&self, status: &Status) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for submodule in &status.submodules {
            if status.index_flags.gitlinks.contains(&submodule.path) {
                names.push(submodule.path.to_string_lossy().into_owned());
            }
        }
        if names.is_empty() {
            return Ok(names);
        }
        // Each setting is printed as `KEY\nVALUE\0`.
        let declared = self
            .tree
            .git()
            .subcommand(r"config -z --file .gitmodules --get-regexp \.path$")
            .optional_text()?
            .unwrap_or_default();
        names.retain(|name| !declared.contains(&format!("\n{name}\0")));
        Ok(names)
    }

    /// A merge moves a submodule's recorded commit, and leaves the submodule's checkout behind.
    /// Committing that checkout would undo the move.
    fn ensure_no_submodule_rewind(&self, status: &Status, work: &[&Entry]) -> Result<()> {
        let tree = &self.tree;
        for submodule in &status.submodules {
            if !work.iter().any(|entry| entry.path == submodule.path && !entry.is_staged()) {
                continue;
            }
            let name = submodule.path.display();
            let recorded = tree.git().subcommand("rev-parse").arg(format!(":0:{name}")).text()?;
            let contains_recorded = tree
                .repo
                .git_at(&tree.place.path.join(&submodule.path))
                .env("GIT_DIR", &submodule.git_dir)
                .subcommand("merge-base --is-ancestor")
                .args([&recorded, "HEAD"])
                .succeeds()?;
            if !contains_recorded {
                let message =
                    format!("the submodule {name} lacks the commit that the branch records for it");
                let hint = "run `git submodule update` in the worktree, \
                            or `git add` the submodule to take it back";
                bail!(Code::NestedRepository.error(message).hint(hint));
            }
        }
        Ok(())
    }

    /// `git add` ends a conflict whether or not anybody resolved it, so this reads the files that
    /// have had one.
    fn ensure_no_conflict_markers(&self, work: &[&Entry]) -> Result<()> {
        if work.is_empty() || !may_remember_conflicts(&self.tree.git_dir)? {
            return Ok(());
        }
        // Each row ends with `\tPATH\0`.
        let resolved = self.tree.git().subcommand("ls-files -z --resolve-undo").text()?;
        for entry in work {
            let name = entry.name();
            if resolved.contains(&format!("\t{name}\0"))
                && has_conflict_markers(&fs::read(self.tree.path_of(entry)).unwrap_or_default())
            {
                bail!(
                    Code::OperationUnfinished
                        .error(format!("{name} still has the markers of a conflict"))
                        .hint(format!("resolve it in {}", self.tree.place.path.display()))
                );
            }
        }
        Ok(())
    }

    /// Puts the worktree back on the bead's branch, and returns the head. An agent may have gone on
    /// under another branch's name. The bead's branch is moved there, if that loses no commit.
    fn return_to_branch(&self, status: &Status) -> Result<String> {
        let tree = &self.tree;
        let Some(head) = status.head.clone() else {
            bail!(self.off_branch(status, "that has no commit"));
        };
        if status.branch.as_ref() == Some(&tree.place.branch) {
            return Ok(head);
        }
        // An empty old value tells git that the branch must not exist.
        let mut old_value = String::new();
        if let Some(tip) = tree.repo.branch_tip(&tree.place.branch)? {
            if tip.worktree.is_some() {
                bail!(self.off_branch(status, "its own branch is checked out elsewhere"));
            }
            if !tree.repo.is_ancestor(&tip.sha, &head)? {
                bail!(self.off_branch(status, "that lacks commits of its own branch"));
            }
            old_value = tip.sha;
        }
        if self.is_dry_run {
            return Ok(head);
        }
        let branch = branch_ref(&tree.place.branch);
        tree.git().subcommand("update-ref").args([&branch, &head, &old_value]).run()?;
        tree.attach_head(&tree.place.branch)?;
        Ok(head)
    }

    fn off_branch(&self, status: &Status, why: &str) -> Problem {
        let place = &self.tree.place;
        let current = status.branch.as_deref().unwrap_or("a detached HEAD");
        Code::OffBranch.error(format!("the worktree is on {current}, and {why}")).hint(format!(
            "bring the work onto {} in {}",
            place.branch,
            place.path.display()
        ))
    }

    /// A formatter's hook mends the files and fails, so the commit is tried again with what it wrote.
    fn commit_through_hooks(&mut self, message: &str) -> Result<()> {
        for _ in 0..FORMATTER_PASSES {
            match self.run_git_commit(message, true) {
                Err(error) if self.stage_what_a_hook_mended(&error)? => {}
                outcome => return outcome,
            }
            // The change may have been nothing but what the formatter has taken back.
            if index_matches_head(&self.tree.strict_git())? {
                return Ok(());
            }
        }
        self.run_git_commit(message, true)
    }

    /// Says whether a hook that refused the commit has changed any of the work's files.
    fn stage_what_a_hook_mended(&mut self, error: &anyhow::Error) -> Result<bool> {
        if Problem::of(error).cause != Some(Cause::HookRefused) {
            return Ok(false);
        }
        let git = self.tree.strict_git();
        let status = self.tree.status()?;
        let mut work = self.tree.classify(&status)?.work;
        work.retain(|entry| !self.tree.marker.copies.contains(&entry.name()));
        stage(&git, &status, &work)?;
        let tree = git.subcommand("write-tree").text()?;
        Ok(self.refused_tree.as_ref() != Some(&tree))
    }

    fn run_git_commit(&mut self, message: &str, has_hooks: bool) -> Result<()> {
        if has_hooks {
            self.refused_tree = Some(self.tree.strict_git().subcommand("write-tree").text()?);
        }
        let committed = self.tree.with_hooks("a commit hook", Commits::Stay, |git| {
            git.with_config("maintenance.auto=false")
                // The default clean-up can be set to drop lines that start with `#`.
                .subcommand("commit -q --cleanup=whitespace --file=-")
                .stdin(message)
                .output()
        });
        let error = match committed {
            Ok(output) if output.status.success() => {
                self.refused_tree = None;
                return Ok(());
            }
            Ok(output) => {
                // Without an identity, this gives a clearer error than `git commit` has.
                self.tree.repo.identity()?;
                self.refusal(&output, Code::CommitFailed)?.into()
            }
            Err(error) => error,
        };
        bail!(self.commit_failure(&error))
    }

    /// Adds the likely cure to an error of `git commit`.
    pub(super) fn commit_failure(&self, error: &anyhow::Error) -> Problem {
        let problem = Problem::of(error);
        // These pass by themselves, or have their cure already.
        if matches!(
            problem.code,
            Code::Killed
                | Code::Busy
                | Code::StepFailed
                | Code::SandboxUnavailable
                | Code::RepositoryBare
        ) || problem.cause.is_some()
        {
            return problem;
        }
        if self.tree.repo.config.is_on("commit.gpgsign") {
            let hint = "grid cannot type a passphrase: unlock the signing key in its agent, \
                        then land again";
            let message = format!("{} (commit signing is on)", problem.message);
            return Code::CommitFailed.error(message).hint(hint);
        }
        let worktree = self.tree.place.path.display();
        Code::CommitFailed.error(problem.message).hint(format!(
            "hooks are never skipped: mend what they report in {worktree}, then land again"
        ))
    }

    /// Marks what still differs after the commit as generated. A hook that changed a file and did
    /// not stage it did not mean that change to be committed.
    fn record_files_of_hooks(&mut self, after_commit: &Status) -> Result<()> {
        let mut names: Vec<String> = names_of(&self.tree.classify(after_commit)?.work);
        names.retain(|name| !self.tree.marker.copies.contains(name));
        if names.is_empty() {
            return Ok(());
        }
        self.tree.mark_as_generated(after_commit, &names)
    }
}

fn unstage(git: &Git, entries: &[&Entry]) -> Result<()> {
    if !entries.iter().any(|entry| entry.is_staged()) {
        return Ok(());
    }
    git.clone()
        .arg("--literal-pathspecs")
        .subcommand("reset -q --pathspec-from-file=- --pathspec-file-nul")
        .stdin_paths(entries.iter().map(|entry| &entry.path))
        .run()
}

fn stage(git: &Git, status: &Status, work: &[&Entry]) -> Result<()> {
    status.index_flags.unhide_files(git)?;
    status::stage(git, work)
}

fn index_matches_head(git: &Git) -> Result<bool> {
    git.clone().subcommand("diff-index --cached --quiet --ignore-submodules=none HEAD").says_yes()
}

fn has_conflict_markers(content: &[u8]) -> bool {
    let has_line =
        |start: &[u8]| content.split(|byte| *byte == b'\n').any(|line| line.starts_with(start));
    has_line(b"<<<<<<< ") && has_line(b">>>>>>> ")
}

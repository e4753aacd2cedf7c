//! A substation's repository, and the lock under which its shared parts change.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::{Repository, Station, Substation};
use grid_sys::{Lock, Output};
use jiff::Timestamp;

use crate::call::Git;
use crate::config::Config;
use crate::files::FileTime;
use crate::power::sync_folders_of;
use crate::stale_locks::GitLocks;

/// A substation's repository, with git's configuration as it was when the repository was opened.
pub struct Repo<'a> {
    pub(crate) station: &'a Station,
    pub(crate) substation: Substation,
    pub(crate) config: Config,
}

/// Where a ref points, and the worktree that has it checked out.
#[derive(Clone, Debug)]
pub(crate) struct Tip {
    pub(crate) sha: String,
    pub(crate) worktree: Option<PathBuf>,
}

impl<'a> Repo<'a> {
    /// Reads git's configuration, and refuses a checkout that has been turned bare by mistake.
    pub fn open(station: &'a Station, substation: &Substation) -> Result<Self> {
        let repository = &substation.repository;
        let config = Config::read(Git::at(station, &repository.root, GitLocks::of(repository)))?;
        let repo = Self { station, substation: substation.clone(), config };
        repo.ensure_not_bare(&repo.config, "")?;
        // A tool that may only read must still work. A step that meets the damage tries again.
        let _ = repo.mend_once();
        Ok(repo)
    }

    /// Opens a repository without running git. The result is good for [`find`](Self::find) alone.
    ///
    /// Two settings could make a worktree unsafe: `extensions.worktreeConfig` and `core.bare`. They
    /// count only in the repository's own file, so this returns `None` unless that file plainly has
    /// neither.
    pub(crate) fn open_without_config(
        station: &'a Station,
        substation: &Substation,
    ) -> Option<Self> {
        let own_file = fs::read_to_string(substation.repository.common.join("config")).ok()?;
        for line in own_file.to_lowercase().lines() {
            let may_be_bare = line.contains("bare") && line.trim() != "bare = false";
            if may_be_bare || line.contains("worktreeconfig") {
                return None;
            }
        }
        Some(Self { station, substation: substation.clone(), config: Config::default() })
    }

    pub(crate) fn repository(&self) -> &Repository {
        &self.substation.repository
    }

    /// The root checkout.
    pub(crate) fn root(&self) -> &Path {
        &self.repository().root
    }

    /// The git directory that all of the repository's worktrees share.
    pub(crate) fn common_dir(&self) -> &Path {
        &self.repository().common
    }

    /// The folder in which grid keeps what it knows of this repository.
    pub(crate) fn state_dir(&self) -> PathBuf {
        self.repository().state()
    }

    /// A git command that runs in the root checkout.
    pub(crate) fn git(&self) -> Git {
        self.git_at(self.root())
    }

    /// A git command that runs in the checkout `top`. It runs no hook that an agent could have written.
    pub(crate) fn git_at(&self, top: &Path) -> Git {
        let configured = self.config.subsections("hook", "command");
        let git =
            Git::at(self.station, top, GitLocks::of(self.repository())).knowing_hooks(&configured);
        if let Some(place) = self.contained_place(top) {
            return self.guarded_in(&place, git).without_hooks();
        }
        let hooks_may_be_the_agents =
            self.config.hooks_folder_in_checkout().is_some() || !configured.is_empty();
        if top != self.root() && hooks_may_be_the_agents { git.without_hooks() } else { git }
    }

    /// Does `write`, and has the names of the objects and refs that it made on the disk.
    pub(crate) fn durably<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = FileTime::just_before(Timestamp::now());
        let written = write()?;
        sync_folders_of(self.common_dir(), began)?;
        Ok(written)
    }

    /// Takes the repository's lock. Fetches, and changes to the list of worktrees, need it because
    /// git fails when they overlap. No hook may run under it.
    pub(crate) fn lock(&self) -> Result<Lock> {
        let path = self.state_dir().join("locks/repository");
        let Some(lock) = Lock::take_within(&path, 2 * self.station.settings.git.timeout.0)? else {
            let root = self.root().display();
            bail!(Code::Busy.error(format!("another grid tool is holding {root}")));
        };
        Ok(lock)
    }

    /// Runs a command under the repository's lock. If the command fails and a kill or a power cut
    /// has left something torn, that is mended and the command is run again.
    pub(crate) fn run_locked(&self, git: Git, lock: &Lock) -> Result<Output> {
        let output = git.clone().output()?;
        if !output.status.success() && self.mend(lock)? {
            return git.output();
        }
        Ok(output)
    }

    /// Checks that the repository has not turned bare while `hook` ran.
    pub(crate) fn ensure_still_not_bare(&self, hook: &str) -> Result<()> {
        self.ensure_not_bare(&Config::read(self.git())?, &format!(" while {hook} ran"))
    }

    fn ensure_not_bare(&self, config: &Config, when: &str) -> Result<()> {
        // A repository that was bare from the start has no index, and is fine.
        if config.is_on("core.bare") && self.common_dir().join("index").exists() {
            let message = format!("core.bare was set to true in {}{when}", self.root().display());
            let hint = "a hook that runs `git init` with git's GIT_DIR still set does that: \
                        unset it there, then run `git config core.bare false`";
            bail!(Code::RepositoryBare.error(message).hint(hint));
        }
        Ok(())
    }

    /// The author of new commits, as `NAME <ADDRESS>`. Fails unless git knows a committer too.
    pub fn identity(&self) -> Result<String> {
        self.identity_in("GIT_COMMITTER_IDENT")?;
        self.identity_in("GIT_AUTHOR_IDENT")
    }

    fn identity_in(&self, variable: &str) -> Result<String> {
        let output = self.git().subcommand("var").arg(variable).output()?;
        if !output.status.success() {
            let message = "git does not know who you are, so nothing could be committed";
            let hint = "run `git config --global user.name NAME` and \
                        `git config --global user.email ADDRESS`";
            bail!(Code::NoIdentity.error(message).hint(hint));
        }
        // The time follows the address.
        Ok(output.text().split_inclusive('>').next().unwrap_or("").into())
    }

    /// Those of the refs that exist, by their full names. A name that ends in a slash stands for
    /// all refs below it.
    pub(crate) fn tips(
        &self,
        refs: impl IntoIterator<Item = String>,
    ) -> Result<HashMap<String, Tip>> {
        let list = self
            .git()
            .subcommand("for-each-ref")
            .arg("--format=%(refname) %(objectname) %(worktreepath)%00")
            .args(refs);
        let mut output = list.clone().or_fail(Code::GitFailed)?;
        if output.stderr.contains("broken ref") && self.mend(&self.lock()?)? {
            output = list.or_fail(Code::GitFailed)?;
        }
        // git skips a broken ref with a warning, which would make the ref look absent.
        if output.stderr.contains("broken ref") {
            bail!(output.failure(Code::GitFailed));
        }
        let mut tips = HashMap::new();
        for row in output.text().split('\0') {
            let Some((name, rest)) = row.trim_start().split_once(' ') else { continue };
            let Some((sha, worktree)) = rest.split_once(' ') else { continue };
            let worktree = if worktree.is_empty() { None } else { Some(worktree.into()) };
            tips.insert(name.into(), Tip { sha: sha.into(), worktree });
        }
        Ok(tips)
    }

    /// The tip of a local branch, if the branch exists.
    pub(crate) fn branch_tip(&self, branch: &str) -> Result<Option<Tip>> {
        let name = branch_ref(branch);
        Ok(self.tips([name.clone()])?.remove(&name))
    }

    /// The commit that a ref or an id names, if git has it.
    pub(crate) fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.git()
            .subcommand("rev-parse -q --verify --end-of-options")
            .arg(format!("{name}^{{commit}}"))
            .optional_text()
    }

    /// The id of a commit's tree.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.git().subcommand("rev-parse").arg(tree_revision(commit)).text()
    }

    /// Whether `newer` contains `older`. A commit counts as its own ancestor.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        if older == newer {
            return Ok(true);
        }
        self.git().subcommand("merge-base --is-ancestor").args([older, newer]).says_yes()
    }

    /// The newest commit that both contain, if there is one.
    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git().subcommand("merge-base").args([one, other]).optional_text()
    }

    /// Makes a commit for grid's own use, and returns its id. The commit is made in grid's name and
    /// is not signed, so it needs neither the user's identity nor the user's key.
    pub(crate) fn commit_tree(
        &self,
        tree: &str,
        parents: impl IntoIterator<Item = impl AsRef<str>>,
        message: &str,
    ) -> Result<String> {
        let mut git = self
            .git()
            .without_hooks()
            .env("GIT_AUTHOR_NAME", "grid")
            .env("GIT_AUTHOR_EMAIL", "grid")
            .env("GIT_COMMITTER_NAME", "grid")
            .env("GIT_COMMITTER_EMAIL", "grid")
            .subcommand("commit-tree --no-gpg-sign")
            .args(["-m", message, tree]);
        for parent in parents {
            git = git.args(["-p", parent.as_ref()]);
        }
        git.text()
    }
}

/// The full name of a branch's ref.
pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The revision that names a commit's tree.
pub(crate) fn tree_revision(commit: &str) -> String {
    format!("{commit}^{{tree}}")
}

/// The branch that is checked out where `git` runs. A detached `HEAD` has none.
pub(crate) fn current_branch(git: Git) -> Result<Option<String>> {
    let name = git.subcommand("symbolic-ref -q HEAD").optional_text()?;
    Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)))
}

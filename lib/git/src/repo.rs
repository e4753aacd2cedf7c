//! A substation's repository, and the lock under which its shared parts change.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_station::{Station, Substation};
use grid_sys::{Lock, Output, store};

use crate::call::Git;
use crate::config::Config;
use crate::stale::Scope;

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
    pub fn open(station: &'a Station, substation: &Substation) -> Result<Self> {
        let repository = &substation.repository;
        let config =
            Config::read(Git::at(station, &repository.root, Scope(repository.common.clone())))?;
        let repo = Self { station, substation: substation.clone(), config };
        repo.ensure_not_bare(&repo.config, "")?;
        Ok(repo)
    }

    /// Opens a repository without its settings, which is good for [`find`](Self::find) alone. The two
    /// that could make a worktree unsafe count only in the repository's own file, and this gives
    /// nothing unless that file plainly has neither.
    pub(crate) fn open_for_finding(station: &'a Station, substation: &Substation) -> Option<Self> {
        let own =
            fs::read_to_string(substation.repository.common.join("config")).ok()?.to_lowercase();
        let is_doubtful = |line: &str| {
            line.contains("worktreeconfig")
                || line.contains("bare") && line.trim() != "bare = false"
        };
        let config = Config::default();
        (!own.lines().any(is_doubtful)).then(|| Self {
            station,
            substation: substation.clone(),
            config,
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.substation.repository.root
    }

    pub(crate) fn common(&self) -> &Path {
        &self.substation.repository.common
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.substation.repository.state()
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope(self.common().into())
    }

    pub(crate) fn git(&self) -> Git {
        self.git_at(self.root())
    }

    pub(crate) fn git_at(&self, top: &Path) -> Git {
        Git::at(self.station, top, self.scope())
    }

    /// Fetches, and changes to the list of worktrees, fail when they overlap. No hook runs under it.
    pub(crate) fn lock(&self) -> Result<Lock> {
        let busy =
            || Code::Busy.error(format!("another grid tool is holding {}", self.root().display()));
        let path = self.state().join("locks/repository");
        Ok(Lock::take_within(&path, 2 * self.station.settings.git.timeout.0)?.ok_or_else(busy)?)
    }

    /// Runs a command under the lock. One that trips over what a killed `add` left is run again.
    pub(crate) fn run_locked(&self, git: Git, _lock: &Lock) -> Result<Output> {
        let output = git.clone().output()?;
        if !output.status.success() && self.drop_torn_registrations()? {
            git.output()
        } else {
            Ok(output)
        }
    }

    /// Looks again, after `hooks` have run, at whether the repository has turned bare.
    pub(crate) fn ensure_still_not_bare(&self, hooks: &str) -> Result<()> {
        self.ensure_not_bare(&Config::read(self.git())?, &format!(" while {hooks} ran"))
    }

    fn ensure_not_bare(&self, config: &Config, when: &str) -> Result<()> {
        // One that was bare from the start has no index.
        if config.is_on("core.bare") && self.common().join("index").exists() {
            bail!(
                Code::RepositoryBare
                    .error(format!("core.bare was set to true in {}{when}", self.root().display()))
                    .hint("a hook that runs `git init` with git's GIT_DIR still set does that: unset it there, then run `git config core.bare false`")
            );
        }
        Ok(())
    }

    /// Who commits are made as.
    pub fn identity(&self) -> Result<String> {
        let mut identity = String::new();
        for role in ["GIT_COMMITTER_IDENT", "GIT_AUTHOR_IDENT"] {
            let output = self.git().subcommand("var").arg(role).output()?;
            if !output.status.success() {
                bail!(
                    Code::NoIdentity
                        .error("git does not know who you are, so nothing could be committed")
                        .hint("run `git config --global user.name NAME` and `git config --global user.email ADDRESS`")
                );
            }
            identity = output.text().split_inclusive('>').next().unwrap_or("").into();
        }
        Ok(identity)
    }

    /// Those of the refs that exist. A name that ends in a slash stands for all below it.
    pub(crate) fn tips(
        &self,
        refs: impl IntoIterator<Item = String>,
    ) -> Result<HashMap<String, Tip>> {
        let format = "--format=%(refname) %(objectname) %(worktreepath)%00";
        let output = self
            .git()
            .subcommand("for-each-ref")
            .arg(format)
            .args(refs)
            .or_fail(Code::GitFailed)?;
        // git skips a broken ref with a warning, which would make it look absent.
        if output.stderr.contains("broken ref") {
            bail!(output.failure(Code::GitFailed));
        }
        let listing = output.text();
        let tips = listing.split('\0').filter_map(|row| {
            let (name, rest) = row.trim_start().split_once(' ')?;
            let (sha, worktree) = rest.split_once(' ')?;
            let worktree = (!worktree.is_empty()).then(|| worktree.into());
            Some((name.into(), Tip { sha: sha.into(), worktree }))
        });
        Ok(tips.collect())
    }

    pub(crate) fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.git()
            .subcommand("rev-parse -q --verify --end-of-options")
            .arg(format!("{name}^{{commit}}"))
            .optional_text()
    }

    pub(crate) fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer
            || self
                .git()
                .subcommand("merge-base --is-ancestor")
                .args([older, newer])
                .optional_output()?
                .is_some())
    }

    pub(crate) fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git().subcommand("merge-base").args([one, other]).optional_text()
    }

    /// Keeps the worktrees folder out of the root checkout's status, and lets tools that start in a
    /// worktree find the station.
    pub(crate) fn settle_in(&self) -> Result<()> {
        self.substation.repository.point_to(&self.station.repository)?;
        let Ok(inside) = self.substation.worktrees.strip_prefix(self.root()) else { return Ok(()) };
        let escaped = |c| ["\\*?[".contains(c).then_some('\\'), Some(c)];
        let pattern = format!(
            "/{}/",
            inside.to_string_lossy().chars().flat_map(escaped).flatten().collect::<String>()
        );
        let path = self.common().join("info/exclude");
        let missing = || -> Result<Option<String>> {
            let known = store::found(fs::read(&path), &path)?.unwrap_or_default();
            let is_known = String::from_utf8_lossy(&known).lines().any(|line| line == pattern);
            let gap = if known.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
            Ok((!is_known).then(|| format!("{gap}{pattern}\n")))
        };
        if missing()?.is_none() {
            return Ok(());
        }
        let (_lock, line) = (self.lock()?, missing()?.unwrap_or_default());
        fs::create_dir_all(self.common().join("info"))
            .and_then(|()| {
                OpenOptions::new().append(true).create(true).open(&path)?.write_all(line.as_bytes())
            })
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

//! Probing the three gates. What all worktrees share is asked once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::Problem;

use super::MergedHeads;
use super::history::{self, beyond};
use super::verdict::{Finding, Findings};
use crate::repo::{Tip, branch_ref};
use crate::status::Status;
use crate::tree::Tree;
use crate::upstream::ask;
use crate::{Repo, parallel};

/// All that was seen of one worktree.
pub(super) struct Inspection {
    pub(super) findings: Findings,
    pub(super) status: Option<Status>,
    pub(super) branch: Option<Tip>,
    /// The commits that the remote lacks and that removal would orphan.
    pub(super) unique: Vec<String>,
    /// Whether a submodule's own repository holds anything that its remote lacks.
    pub(super) has_unique_modules: bool,
}

/// What a worktree shows by itself.
struct Local {
    status: Status,
    remembered: BTreeSet<String>,
    modules: Vec<PathBuf>,
}

fn why(error: &anyhow::Error) -> String {
    Problem::of(error).message
}

impl Repo<'_> {
    pub(super) fn inspect(&self, trees: &[&Tree], merged_heads: MergedHeads) -> Vec<Inspection> {
        if trees.is_empty() {
            return Vec::new();
        }
        let shared = || {
            (
                self.tips([branch_ref(if let [one] = trees {
                    &one.place.branch
                } else {
                    "grid/"
                })]),
                self.published(),
                stashes(self.git()),
            )
        };
        let ((branches, published, stashes), locals) =
            parallel::both(shared, || parallel::map(trees, |tree| tree.look()));
        let branch_of =
            |tree: &Tree| branches.as_ref().ok()?.get(&branch_ref(&tree.place.branch)).cloned();
        let unpublished = branches.as_ref().map_err(why).and_then(|branches| {
            let seen = locals
                .iter()
                .flatten()
                .flat_map(|local| local.status.head.iter().chain(&local.remembered));
            let commits = seen
                .chain(
                    trees
                        .iter()
                        .filter_map(|tree| branches.get(&branch_ref(&tree.place.branch)))
                        .map(|tip| &tip.sha),
                )
                .cloned()
                .collect();
            published
                .and_then(|published| self.unpublished(&commits, published))
                .map_err(|error| why(&error))
        });
        parallel::map(trees.iter().zip(locals), |(tree, local)| {
            let mut seen = Inspection {
                findings: Findings([Ok(vec![]), Ok(vec![]), Ok(vec![])]),
                status: None,
                branch: branch_of(tree),
                unique: Vec::new(),
                has_unique_modules: false,
            };
            let (current, stashes) = (
                local.as_ref().ok().and_then(|local| local.status.branch.clone()),
                stashes.as_ref().map_err(why),
            );
            let is_ours = |stash: &&Stash| {
                stash.branch.is_none()
                    || stash.branch.as_ref() == Some(&tree.place.branch)
                    || stash.branch == current
            };
            let mut stashed: Finding = stashes
                .map(|all| all.iter().filter(is_ours).map(|stash| stash.name.clone()).collect());
            let (uncommitted, unpushed) = match local {
                Err(error) => (Err(why(&error)), Err(why(&error))),
                Ok(local) => {
                    let work = tree
                        .classify(&local.status)
                        .map(|sorted| sorted.work.iter().map(|entry| entry.name()).collect());
                    let unpushed =
                        unpublished.as_ref().map_err(String::clone).and_then(|unpublished| {
                            tree.unpushed(&local, unpublished, merged_heads, &mut seen)
                                .map_err(|error| why(&error))
                        });
                    for module in &local.modules {
                        let theirs =
                            self::stashes(self.module_git(module)).map_err(|error| why(&error));
                        stashed = stashed.and_then(|all| {
                            Ok(all
                                .into_iter()
                                .chain(theirs?.iter().map(|stash| in_module(module, &stash.name)))
                                .collect())
                        });
                    }
                    seen.status = Some(local.status);
                    (work.map_err(|error| why(&error)), unpushed)
                }
            };
            Inspection { findings: Findings([uncommitted, unpushed, stashed]), ..seen }
        })
    }

    /// The commits at which the remote's branches stand now. A tracking ref proves nothing.
    pub(super) fn published(&self) -> Result<HashSet<String>> {
        Ok(self.remote_heads()?.into_values().chain(self.push_heads()?).collect())
    }

    /// Those of the commits, and of their ancestors, that no branch of the remote holds.
    pub(super) fn unpublished(
        &self,
        commits: &BTreeSet<String>,
        published: HashSet<String>,
    ) -> Result<HashSet<String>> {
        let found = beyond(self.git(), commits, &published)?;
        if found.is_empty() || history::has_all(self.git(), &published)? {
            return Ok(found);
        }
        // A commit that we have not fetched yet may hold them.
        let base = self.fetch(Duration::ZERO)?;
        let mirrors: HashMap<_, _> =
            self.tips([base.tracking_ref(), base.tracking_ref_of("grid/")])?;
        beyond(
            self.git(),
            commits,
            &published.into_iter().chain(mirrors.into_values().map(|tip| tip.sha)).collect(),
        )
    }

    /// A submodule's repository outlives its folder, so it is entered by its git directory.
    fn module_git(&self, module: &Path) -> crate::call::Git {
        self.git().env("GIT_DIR", module).env("GIT_WORK_TREE", module)
    }

    /// The commits of a submodule that its own remote lacks: on its branches, and in its reflogs.
    fn unpushed_in_module(&self, module: &Path) -> Result<(HashSet<String>, bool)> {
        let git = || self.module_git(module);
        let tips = git()
            .subcommand("rev-list --no-walk --ignore-missing --branches --tags HEAD")
            .lines()?
            .into_iter()
            .collect();
        let all =
            git().subcommand("rev-list --no-walk --reflog --all").lines()?.into_iter().collect();
        let mut published = HashSet::new();
        for remote in git().subcommand("remote").lines()? {
            let listing = ask(git().subcommand("ls-remote --heads --tags --").arg(&remote))?.text();
            let theirs: HashSet<_> = listing
                .lines()
                .filter_map(|line| Some(line.split_once('\t')?.0.to_owned()))
                .collect();
            if !beyond(git(), &tips, &theirs)?.is_empty() && !history::has_all(git(), &theirs)? {
                ask(git()
                    .without_hooks()
                    .subcommand("fetch -q --no-recurse-submodules --")
                    .arg(remote))?;
            }
            published.extend(theirs);
        }
        Ok((beyond(git(), &tips, &published)?, !beyond(git(), &all, &published)?.is_empty()))
    }
}

impl Tree<'_> {
    fn look(&self) -> Result<Local> {
        let status = self.status()?;
        let mut modules = history::modules(&self.admin)?;
        modules.extend(
            status
                .modules
                .iter()
                .map(|(_, git_dir)| git_dir.clone())
                .filter(|dir| dir.starts_with(&self.place.path)),
        );
        Ok(Local {
            status,
            remembered: self.repo.remembered(&self.admin, &self.place.branch)?,
            modules,
        })
    }

    fn unpushed(
        &self,
        local: &Local,
        unpublished: &HashSet<String>,
        merged_heads: MergedHeads,
        seen: &mut Inspection,
    ) -> Result<Vec<String>> {
        let repo = self.repo;
        let tips: BTreeSet<_> = local
            .status
            .head
            .iter()
            .chain(seen.branch.iter().map(|tip| &tip.sha))
            .cloned()
            .collect();
        seen.unique = tips
            .union(&local.remembered)
            .filter(|commit| unpublished.contains(*commit))
            .cloned()
            .collect();
        let mut found = Vec::new();
        for tip in tips.iter().filter(|tip| unpublished.contains(*tip)) {
            // The fetch may be an old one, and a base that was rewritten since must prove nothing.
            let base_tip =
                repo.base_tip(&repo.fetch_base(&self.marker.base, Duration::from_secs(1))?)?;
            if !repo.is_merged(tip, &base_tip)?
                && !repo.was_merged_by_forge(tip, &self.place.branch, merged_heads)
            {
                let commits = repo
                    .git()
                    .subcommand("rev-list --max-count=100 --no-commit-header")
                    .arg("--format=%H %h %s")
                    .arg(tip)
                    .lines()?;
                let commits = commits
                    .iter()
                    .filter_map(|line| line.split_once(' '))
                    .filter(|(sha, _)| unpublished.contains(*sha));
                found.extend(
                    commits
                        .map(|(_, shown)| grid_model::text::head(shown, 80).to_owned())
                        .filter(|shown| !found.contains(shown))
                        .collect::<Vec<_>>(),
                );
                found.extend(found.is_empty().then(|| tip.clone()));
            }
        }
        for module in &local.modules {
            let (commits, has_unique) = repo.unpushed_in_module(module)?;
            found.extend(
                commits.iter().map(|commit| in_module(module, grid_model::text::head(commit, 12))),
            );
            seen.has_unique_modules |= has_unique;
        }
        Ok(found)
    }
}

fn in_module(module: &Path, what: &str) -> String {
    let name = module.iter().rfind(|part| *part != ".git").unwrap_or_default();
    format!("{what} in the submodule {}", name.display())
}

struct Stash {
    name: String,
    /// The branch that it was made on, where that can be told.
    branch: Option<String>,
}

/// Every worktree shares one stash. Only the commit's subject says where an entry was made.
fn stashes(git: crate::call::Git) -> Result<Vec<Stash>> {
    let found = git.clone().subcommand("rev-parse -q --verify refs/stash").output()?;
    match found.status.code() {
        Some(0) => {}
        Some(1) if found.stderr.is_empty() => return Ok(Vec::new()),
        _ => anyhow::bail!(found.failure(grid_model::Code::GitFailed)),
    }
    let mut rows = git
        .with_config("log.showSignature=false")
        .subcommand("log --walk-reflogs --format=%s refs/stash --")
        .lines()?;
    // Without its reflog, the stash is still one entry.
    rows.resize(rows.len().max(1), String::new());
    let stash = |(at, subject): (usize, &String)| {
        let rest = subject.strip_prefix("WIP on ").or(subject.strip_prefix("On "));
        let branch = rest
            .and_then(|rest| rest.split_once(':'))
            .map(|(branch, _)| branch)
            .filter(|branch| !branch.contains(' '));
        Stash { name: format!("stash@{{{at}}}"), branch: branch.map(String::from) }
    };
    Ok(rows.iter().enumerate().map(stash).collect())
}

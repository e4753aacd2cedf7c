//! Finding, with a few calls of git, the branches that have nothing to do with what the base has
//! gained. Those are neither merged nor in conflict, and need no trial merge.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Code;

use crate::call::{nul_fields, path_of};
use crate::repo::Repo;

/// The paths that some commits touch.
#[derive(Default)]
struct Touched {
    /// A deleted file counts with its folders, since git may take those for moved.
    paths: HashSet<PathBuf>,
    /// The folders that hold those paths.
    folders: HashSet<PathBuf>,
}

impl Touched {
    fn add(&mut self, path: PathBuf, is_deleted: bool) {
        let folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        let set = if is_deleted { &mut self.paths } else { &mut self.folders };
        set.extend(folders.map(PathBuf::from));
        self.paths.insert(path);
    }

    /// Whether a path of one is the same as a path of the other, or lies within it.
    fn overlaps(&self, other: &Self) -> bool {
        self.paths.iter().any(|path| {
            other.folders.contains(path) || path.ancestors().any(|it| other.paths.contains(it))
        })
    }
}

impl Repo<'_> {
    /// Those of the heads that change only paths which the base has not touched since they forked.
    pub(crate) fn apart_from_base<'h>(
        &self,
        heads: &[&'h str],
        base_tip: &str,
    ) -> Result<HashSet<&'h str>> {
        let own_commits = self.parents_of_commits("", heads, base_tip)?;
        let mut forks = Vec::new();
        for head in heads {
            forks.extend(fork_of(head, &own_commits).map(|fork| (*head, fork)));
        }
        let of_branches = self.touched_between(&forks)?;

        let mut of_base: HashMap<&str, Touched> = HashMap::new();
        let mut apart = HashSet::new();
        for (head, fork) in forks {
            if !of_base.contains_key(fork) {
                of_base.insert(fork, self.touched_since(fork, base_tip)?);
            }
            if of_branches.get(head).is_some_and(|touched| !touched.overlaps(&of_base[fork])) {
                apart.insert(head);
            }
        }
        Ok(apart)
    }

    /// What any commit of the base has touched after `fork`, even if a later one has undone that.
    fn touched_since(&self, fork: &str, base_tip: &str) -> Result<Touched> {
        let commits = self.parents_of_commits(" --first-parent", &[base_tip], fork)?;
        let mut steps = Vec::from_iter(
            commits.iter().filter_map(|(commit, parents)| Some((&**commit, &**parents.first()?))),
        );
        // The fork may have come into the base by a merge, and a commit may have no parent.
        if steps.len() < commits.len() || !steps.iter().any(|(_, parent)| *parent == fork) {
            steps.push((base_tip, fork));
        }
        let mut all = Touched::default();
        for touched in self.touched_between(&steps)?.into_values() {
            all.paths.extend(touched.paths);
            all.folders.extend(touched.folders);
        }
        Ok(all)
    }

    /// The commits that lead to `heads` and not to `boundary`, each with its parents.
    fn parents_of_commits(
        &self,
        options: &str,
        heads: &[&str],
        boundary: &str,
    ) -> Result<HashMap<String, Vec<String>>> {
        let rows: Vec<String> = self
            .git()
            .subcommand(&format!("rev-list --parents --stdin{options}"))
            .stdin(format!("^{boundary}\n{}\n", heads.join("\n")))
            .lines()?;
        let mut parents = HashMap::new();
        for row in rows {
            let mut ids = row.split(' ').map(String::from);
            parents.insert(ids.next().unwrap_or_default(), ids.collect());
        }
        Ok(parents)
    }

    /// What differs between each commit and the older one beside it, by the newer.
    fn touched_between(&self, pairs: &[(&str, &str)]) -> Result<HashMap<String, Touched>> {
        let input: String =
            pairs.iter().map(|(newer, older)| format!("{newer} {older}\n")).collect();
        let log = self
            .git()
            .subcommand(
                "diff-tree --stdin -r -z --name-status --no-renames --ignore-submodules=none",
            )
            .stdin(input)
            .or_fail(Code::GitFailed)?
            .stdout;
        // The log has a commit's id, and then a letter and a path for each change.
        let mut touched: HashMap<String, Touched> = HashMap::new();
        let mut commit = String::new();
        let mut fields = nul_fields(&log);
        while let Some(field) = fields.next() {
            if field.len() > 1 {
                commit = String::from_utf8_lossy(field).into_owned();
            } else if let Some(path) = fields.next() {
                touched.entry(commit.clone()).or_default().add(path_of(path), field == b"D");
            }
        }
        Ok(touched)
    }
}

/// The commit of the base from which a straight line of commits leads to `head`, if there is one.
fn fork_of<'a>(head: &str, own_commits: &'a HashMap<String, Vec<String>>) -> Option<&'a str> {
    let mut parents = own_commits.get(head)?;
    loop {
        let [parent] = &parents[..] else { return None };
        match own_commits.get(parent) {
            Some(earlier) => parents = earlier,
            None => return Some(parent),
        }
    }
}

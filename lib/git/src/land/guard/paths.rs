//! Files that are held back for their path: local files, copies, and those in `land.protect`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::report::WithheldKind;
use grid_model::settings::FILE_NAME;
use grid_model::{Code, text};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Finding;
use crate::land::{Landing, RemoteBranch};
use crate::local_files::{
    dependency_folders_of, has_dependency_name, is_env_file, mark_beside_source,
};
use crate::objects::{Commit, path_in};
use crate::provision::escaped_pattern;

/// A forge runs these with the repository's secrets as soon as they are pushed.
const WORKFLOWS: [&str; 5] = [
    "/.github/workflows/",
    "/.gitea/workflows/",
    "/.forgejo/workflows/",
    "/.gitlab-ci.yml",
    "/bitbucket-pipelines.yml",
];

const MIXED_FOLDER: &str = "shows that a tool has filled its folder, where only the source belongs";

/// The `.gitignore` files above each new file, as the base has them and as the head has.
pub(super) struct IgnoreRules {
    folders: Vec<PathBuf>,
    of_base: HashMap<PathBuf, Gitignore>,
    of_head: HashMap<PathBuf, Gitignore>,
}

impl IgnoreRules {
    pub(super) fn for_new_files(commits: &[Commit]) -> Self {
        let folders: BTreeSet<&Path> =
            new_files(commits).iter().flat_map(|it| it.ancestors().skip(1)).collect();
        let folders = folders.into_iter().map(PathBuf::from).collect();
        Self { folders, of_base: HashMap::new(), of_head: HashMap::new() }
    }

    /// The files that are needed: the base's, and then the head's.
    pub(super) fn object_names(&self, remote: &RemoteBranch) -> Vec<OsString> {
        let mut names = Vec::new();
        for commit in [&remote.base_tip, &remote.head] {
            names.extend(self.folders.iter().map(|it| path_in(commit, &it.join(".gitignore"))));
        }
        names
    }

    /// Takes in the file at this place among the [`object_names`](Self::object_names).
    pub(super) fn take(&mut self, index: usize, content: &mut dyn Read) -> Result<()> {
        let mut bytes = Vec::new();
        text::decoded(content.take(1 << 20)).read_to_end(&mut bytes)?;
        let folder = self.folders[index % self.folders.len()].clone();
        let mut builder = GitignoreBuilder::new(Path::new("/").join(&folder));
        for line in String::from_utf8_lossy(&bytes).lines() {
            // git too skips a pattern that it cannot read.
            let _ = builder.add_line(None, line);
        }
        let rules = if index < self.folders.len() { &mut self.of_base } else { &mut self.of_head };
        rules.insert(folder, builder.build()?);
        Ok(())
    }

    /// The outermost part of a file's path that the base ignores, unless the head makes an exception
    /// of it by name.
    fn ignored_part<'p>(&self, file: &'p Path) -> Option<&'p Path> {
        let mut parts: Vec<&Path> =
            file.ancestors().filter(|it| !it.as_os_str().is_empty()).collect();
        parts.reverse();
        parts.into_iter().find(|part| {
            let is_folder = *part != file;
            is_ignored(&self.of_base, part, is_folder) == Some(true)
                && is_ignored(&self.of_head, part, is_folder) != Some(false)
        })
    }
}

/// What the nearest `.gitignore` that has a pattern for the path says of it.
fn is_ignored(rules: &HashMap<PathBuf, Gitignore>, path: &Path, is_folder: bool) -> Option<bool> {
    let nearest_first = path.ancestors().skip(1).filter_map(|folder| rules.get(folder));
    let mut verdicts =
        nearest_first.map(|rules| rules.matched(Path::new("/").join(path), is_folder));
    Some(verdicts.find(|verdict| !verdict.is_none())?.is_ignore())
}

fn new_files(commits: &[Commit]) -> Vec<&Path> {
    let changes = commits.iter().flat_map(|commit| &commit.changes);
    changes.filter(|it| it.is_new && it.blob.is_some()).map(|it| it.path.as_path()).collect()
}

/// The mark that makes `folder` a dependency folder, if some of the files there are source.
fn mark_in_mixed_folder(folder: &Path, files: &[&Path]) -> Option<&'static str> {
    if has_dependency_name(folder) {
        return None;
    }
    let names = files.iter().filter_map(|file| file.strip_prefix(folder).ok()?.iter().next());
    mark_beside_source(&names.collect())
}

impl Landing<'_> {
    /// The env files, the dependency folders and the ignored files that the commits add. One that is
    /// tracked already, there or where it was moved from, is meant to be.
    pub(super) fn local_files(
        &self,
        commits: &[Commit],
        ignore_rules: &IgnoreRules,
        remote: &RemoteBranch,
    ) -> Result<Vec<Finding>> {
        let marker = &self.tree.marker;
        let mut files = new_files(commits);
        let moved = self.moved_files(commits, remote)?;
        files.retain(|file| {
            !moved.contains(file) && !marker.copies.contains(&*file.to_string_lossy())
        });
        let mut reasons: BTreeMap<PathBuf, &str> = BTreeMap::new();
        for file in &files {
            let was_asked_for = (WithheldKind::IgnoredSource, file.to_string_lossy().into());
            if is_env_file(file) {
                reasons.insert(file.into(), "is an env file");
            } else if let Some(part) = ignore_rules.ignored_part(file)
                && !marker.reported.contains(&was_asked_for)
            {
                reasons.insert(part.into(), "is ignored by the base");
            }
        }
        for folder in dependency_folders_of(&files) {
            match mark_in_mixed_folder(&folder, &files) {
                Some(mark) => reasons.insert(folder.join(mark), MIXED_FOLDER),
                None => reasons.insert(folder, "is a dependency folder"),
            };
        }
        let in_published = |path: &Path| -> Vec<OsString> {
            remote.published().iter().map(|commit| path_in(commit, path)).collect()
        };
        let tracked =
            self.tree.repo.object_ids(reasons.keys().flat_map(|path| in_published(path)))?;
        let mut findings: Vec<Finding> = Vec::new();
        for (path, reason) in reasons {
            let is_tracked = in_published(&path).iter().any(|name| tracked.contains_key(name));
            let is_in_last = findings.last().is_some_and(|last| path.starts_with(&last.path));
            if !is_tracked && !is_in_last {
                findings.push(Finding {
                    kind: WithheldKind::LocalFile,
                    path,
                    blob: None,
                    reason: reason.into(),
                });
            }
        }
        Ok(findings)
    }

    /// The new files that have the name and the content of a file of the base which the commits delete.
    fn moved_files<'c>(
        &self,
        commits: &'c [Commit],
        remote: &RemoteBranch,
    ) -> Result<HashSet<&'c Path>> {
        let changes = || commits.iter().flat_map(|commit| &commit.changes);
        let new_names: HashSet<_> = new_files(commits).into_iter().map(Path::file_name).collect();
        let deleted: Vec<&Path> = changes()
            .filter(|change| change.blob.is_none() && new_names.contains(&change.path.file_name()))
            .map(|change| change.path.as_path())
            .collect();
        let in_base = |path: &Path| path_in(&remote.base_tip, path);
        let ids = self.tree.repo.object_ids(deleted.iter().map(|path| in_base(path)))?;
        let originals: HashSet<_> =
            deleted.iter().map(|path| (path.file_name(), ids.get(&in_base(path)))).collect();
        let mut moved = HashSet::new();
        for change in changes().filter(|change| change.is_new && change.blob.is_some()) {
            if originals.contains(&(change.path.file_name(), change.blob.as_ref())) {
                moved.insert(change.path.as_path());
            }
        }
        Ok(moved)
    }

    pub(super) fn copies(&self, commits: &[Commit]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for change in commits.iter().flat_map(|commit| &commit.changes) {
            if change.blob.is_some()
                && self.tree.marker.copies.contains(&*change.path.to_string_lossy())
            {
                let reason = "came from .worktreeinclude".into();
                findings.push(Finding {
                    kind: WithheldKind::Copy,
                    path: change.path.clone(),
                    blob: None,
                    reason,
                });
            }
        }
        findings
    }

    /// The protected files that the head has otherwise than the remote. A forge runs only the head's.
    pub(super) fn protected_paths(
        &self,
        commits: &[Commit],
        remote: &RemoteBranch,
    ) -> Result<Vec<Finding>> {
        let patterns = self.protected_patterns()?;
        let changed = commits.iter().flat_map(|commit| &commit.changes).map(|it| it.path.as_path());
        let paths: BTreeSet<&Path> = changed
            .filter(|path| patterns.matched_path_or_any_parents(path, false).is_ignore())
            .collect();
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let repo = self.tree.repo;
        // The branch is compared with where it left the base, and with what was last pushed.
        let fork = repo.merge_base(&remote.head, &remote.base_tip)?;
        let known: Vec<&String> = fork.iter().chain(&remote.tip).collect();
        let mut names = Vec::new();
        for commit in known.iter().chain([&&remote.head]) {
            names.extend(paths.iter().map(|path| path_in(commit, path)));
        }
        let ids = repo.object_ids(names)?;
        let mut findings = Vec::new();
        for path in paths {
            let blob = ids.get(&path_in(&remote.head, path));
            if known.iter().all(|commit| ids.get(&path_in(commit, path)) != blob) {
                let reason = "is in land.protect, so a person must see its change first".into();
                findings.push(Finding {
                    kind: WithheldKind::Protected,
                    path: path.into(),
                    blob: blob.cloned(),
                    reason,
                });
            }
        }
        Ok(findings)
    }

    fn protected_patterns(&self) -> Result<Gitignore> {
        let station = self.tree.repo.station;
        let patterns = station.settings.land.protect.clone().unwrap_or_else(|| {
            let mut files =
                [FILE_NAME, ".worktreeinclude", ".lfsconfig"].map(String::from).to_vec();
            files.extend(station.files_named_in_settings());
            let escaped = files.iter().map(|file| format!("/{}", escaped_pattern(file)));
            WORKFLOWS.into_iter().map(String::from).chain(escaped).collect()
        });
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            builder
                .add_line(None, &pattern)
                .map_err(|error| Code::BadSettings.error(format!("land.protect: {error}")))?;
        }
        Ok(builder.build()?)
    }
}

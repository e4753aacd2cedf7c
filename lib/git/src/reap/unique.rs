//! Finding what exists only in a worktree.

use std::path::PathBuf;

use anyhow::Result;
use grid_model::report::Salvage;

use super::gates::Inspection;
use super::salvage::Contents;
use crate::files;
use crate::status::{self, Entry, Kind, ScratchIndex, Status};
use crate::tree::Tree;

impl Tree<'_> {
    /// Saves all that removal would lose, if there is any.
    pub(super) fn save_unique(
        &self,
        status: &Status,
        seen: &Inspection,
    ) -> Result<Option<Salvage>> {
        let sorted = self.classify(status)?;
        let entries: Vec<_> = sorted.work.iter().chain(&sorted.loose).copied().collect();
        let keeps_modules =
            seen.has_unique_modules || entries.iter().any(|entry| entry.kind == Kind::Nested);
        let mut files = self.unlisted_repositories(status)?;
        files.extend(status.modules.iter().filter(|_| keeps_modules).map(|(path, _)| path.clone()));
        if entries.is_empty() && files.is_empty() && seen.unique.is_empty() && !keeps_modules {
            return Ok(None);
        }
        let contents = Contents {
            branch: seen.branch.as_ref().map(|tip| tip.sha.clone()),
            commits: seen.unique.clone(),
            files,
            modules: Some(self.admin.join("modules"))
                .filter(|modules| keeps_modules && modules.exists()),
            litter: sorted
                .loose
                .iter()
                .filter(|entry| entry.kind != Kind::Ignored)
                .map(|entry| entry.name())
                .collect(),
            ..Contents::default()
        };
        self.save_entries(status, &entries, contents).map(Some)
    }

    /// Saves litter that is about to be cleared away. Somebody may have edited a file meanwhile.
    pub(crate) fn save_litter(&self, status: &Status, litter: &[&Entry]) -> Result<Salvage> {
        self.save_entries(
            status,
            litter,
            Contents { branch: status.head.clone(), ..Contents::default() },
        )
    }

    fn save_entries(
        &self,
        status: &Status,
        entries: &[&Entry],
        mut contents: Contents,
    ) -> Result<Salvage> {
        let (apart, tracked): (Vec<&Entry>, Vec<_>) =
            entries.iter().partition(|entry| matches!(entry.kind, Kind::Ignored | Kind::Nested));
        contents.head = status.head.clone();
        contents.files.extend(apart.iter().map(|entry| entry.path.clone()));
        if !tracked.is_empty() {
            // A filter may drop bytes, or put them in a store that is pruned, as LFS does.
            let filtered = self.filtered(&tracked)?;
            let tracked: Vec<_> =
                tracked.into_iter().filter(|entry| !filtered.contains(&entry.path)).collect();
            contents.files.extend(filtered);
            let scratch = ScratchIndex::of(
                self.strict_git().with_config("core.safecrlf=false"),
                &self.admin,
            )?;
            let index = scratch.git.clone().subcommand("write-tree").text()?;
            status.index_flags.clear_flags(&scratch.git)?;
            status::stage(&scratch.git, &tracked)?;
            contents.trees = Some((index, scratch.git.clone().subcommand("write-tree").text()?));
            contents.bytes =
                tracked.iter().map(|entry| files::size(&self.place.path.join(&entry.path))).sum();
        }
        contents.files.sort();
        contents.files.dedup_by(|inner, outer| inner.starts_with(outer));
        self.repo.save(&self.place, contents)
    }

    fn filtered(&self, entries: &[&Entry]) -> Result<std::collections::HashSet<PathBuf>> {
        let paths = entries
            .iter()
            .map(|entry| &entry.path)
            .filter(|path| self.place.path.join(path).is_file());
        let answers =
            self.git().subcommand("check-attr -z --stdin filter").stdin_paths(paths).path_list()?;
        let has_filter = |answer: &&[PathBuf]| {
            answer[2].as_os_str() != "unspecified" && answer[2].as_os_str() != "unset"
        };
        Ok(answers.chunks_exact(3).filter(has_filter).map(|answer| answer[0].clone()).collect())
    }

    /// git shows nothing of a `.git` that lies in a folder with tracked files, or that is no repository.
    fn unlisted_repositories(&self, status: &Status) -> Result<Vec<PathBuf>> {
        let nested = status
            .entries
            .iter()
            .filter(|entry| entry.kind == Kind::Nested)
            .map(|entry| &entry.path);
        let skipped: std::collections::HashSet<_> =
            nested.chain(&status.caches).chain(&status.index_flags.gitlinks).collect();
        let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(self.place.path.join(&folder))? {
                let entry = entry?;
                if entry.file_name() == ".git" {
                    found.extend((!folder.as_os_str().is_empty()).then(|| folder.join(".git")));
                } else if entry.file_type()?.is_dir() {
                    folders.extend(
                        Some(folder.join(entry.file_name()))
                            .filter(|inner| !skipped.contains(inner)),
                    );
                }
            }
        }
        Ok(found)
    }
}

//! Finding what exists only in a worktree, and handing it to the salvage.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use grid_model::report::Salvage;
use grid_model::{Code, text};

use super::gates::Inspection;
use super::salvage::{SalvageContents, UncommittedChanges};
use crate::files::{self, FileTime};
use crate::index::ScratchIndex;
use crate::status::{self, Entry, EntryKind, Status, names_of};
use crate::tree::Tree;

impl Tree<'_> {
    /// Refuses if the ignored files that would be saved are more than all salvage may be.
    pub(super) fn ensure_small_enough_to_save(&self, status: &Status) -> Result<()> {
        let mut ignored = self.written_in_ignored_folders(status, |_| false)?;
        for entry in self.classify(status)?.ignored {
            ignored.push(entry.path.clone());
        }
        let mut sizes = Vec::new();
        for path in ignored {
            sizes.push((files::size(&self.place.path.join(&path)), path));
        }
        let total = ByteSize(sizes.iter().map(|(size, _)| size).sum());
        if total <= self.repo.station.settings.reap.salvage_size {
            return Ok(());
        }
        sizes.sort_by_key(|(size, _)| Reverse(*size));
        let names: Vec<String> = sizes.iter().map(|(_, path)| path.display().to_string()).collect();
        let message = format!(
            "{} has {total} of ignored files that are no known cache, too much to save ({})",
            self.place.bead,
            text::some_of(&names)
        );
        let hint = format!(
            "move or delete them in {}, or raise reap.salvage_size",
            self.place.path.display()
        );
        bail!(Code::TooLargeToSave.error(message).hint(hint))
    }

    /// Saves all that removing the worktree would lose, if there is any.
    pub(super) fn save_unique(
        &self,
        status: &Status,
        inspection: &Inspection,
    ) -> Result<Option<Salvage>> {
        let classified = self.classify(status)?;
        let entries = classified.all();
        let mut contents = SalvageContents {
            branch: inspection.branch.as_ref().map(|tip| tip.sha.clone()),
            commits: inspection.unique.commits.clone(),
            files: self.unlisted_repositories(status)?,
            generated_files: names_of(&classified.generated),
            ..SalvageContents::default()
        };
        contents.files.extend(self.written_in_ignored_folders(status, |_| false)?);
        contents.files.extend(self.written_through_filters()?);
        let has_nested_work = entries.iter().any(|entry| entry.kind == EntryKind::Nested);
        if has_nested_work || inspection.unique.is_in_submodules {
            contents.files.extend(status.submodules.iter().map(|submodule| submodule.path.clone()));
            contents.submodule_repositories = files::if_exists(self.git_dir.join("modules"));
        } else if entries.is_empty() && contents.files.is_empty() && contents.commits.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.save_entries(status, &entries, contents)?))
    }

    /// Saves generated files that are about to be cleared away, since somebody may have edited one.
    pub(crate) fn save_generated_files(
        &self,
        status: &Status,
        generated: &[&Entry],
    ) -> Result<Salvage> {
        let contents =
            SalvageContents { branch: status.head.clone(), ..SalvageContents::default() };
        self.save_entries(status, generated, contents)
    }

    /// Saves `contents` together with the entries. Each entry is saved in git if git would keep it
    /// exactly, and otherwise as a copy.
    fn save_entries(
        &self,
        status: &Status,
        entries: &[&Entry],
        mut contents: SalvageContents,
    ) -> Result<Salvage> {
        contents.head = status.head.clone();
        // A person's own git syncs no object, and git does not write one that exists.
        self.sync_objects_of_others()?;
        let mut for_git = Vec::new();
        for &entry in entries {
            if matches!(entry.kind, EntryKind::Ignored | EntryKind::Nested) {
                contents.files.push(entry.path.clone());
            } else {
                for_git.push(entry);
            }
        }
        if !for_git.is_empty() {
            // A filter may drop bytes, or put them in a store that is pruned, as LFS does.
            let filtered = self.filters_of(for_git.iter().map(|entry| &entry.path))?;
            for_git.retain(|entry| !filtered.contains_key(&entry.path));
            contents.files.extend(filtered.into_keys());
            contents.changes = Some(self.repo.durably(|| self.write_trees(status, &for_git))?);
        }
        // A path below another one is copied with that one.
        contents.files.sort();
        contents.files.dedup_by(|inner, outer| inner.starts_with(outer));
        self.repo.save_salvage(&self.place, contents)
    }

    /// Writes the index as a tree, and then the index with the entries staged. The worktree's own
    /// index stays as it is.
    fn write_trees(&self, status: &Status, entries: &[&Entry]) -> Result<UncommittedChanges> {
        let git = self.strict_git().with_config("core.safecrlf=false");
        let scratch = ScratchIndex::copy_of(git, &self.git_dir)?;
        let index_tree = scratch.git().subcommand("write-tree").text()?;
        status.index_flags.unhide_files(&scratch.git())?;
        status::stage(&scratch.git(), entries)?;
        let files_tree = scratch.git().subcommand("write-tree").text()?;
        let bytes = entries.iter().map(|entry| files::size(&self.path_of(entry))).sum();
        Ok(UncommittedChanges { index_tree, files_tree, bytes })
    }

    /// The tracked files that were written since the checkout, and from which a filter may strip
    /// something, such as a notebook's outputs. git sees no change in what is stripped.
    fn written_through_filters(&self) -> Result<Vec<PathBuf>> {
        let may_strip = |filter: &str| filter != "lfs";
        let mut configured = self.repo.config.subsections("filter", "clean");
        configured.extend(self.repo.config.subsections("filter", "process"));
        if !configured.into_iter().any(may_strip) {
            return Ok(Vec::new());
        }
        let checked_out_at = self.marker.checkout.as_ref().map(|checkout| checkout.written_at);
        let mut written = self.git().subcommand("ls-files -z").path_list()?;
        written.retain(|path| FileTime::of(&self.place.path.join(path)) > checked_out_at);
        let mut filtered = self.filters_of(written.iter())?;
        filtered.retain(|_, filter| may_strip(filter));
        Ok(filtered.into_keys().collect())
    }

    /// The `filter` attribute of each of these files that has one.
    fn filters_of<'p>(
        &self,
        paths: impl Iterator<Item = &'p PathBuf>,
    ) -> Result<HashMap<PathBuf, String>> {
        let files = paths.filter(|path| self.place.path.join(path).is_file());
        let fields =
            self.git().subcommand("check-attr -z --stdin filter").stdin_paths(files).path_list()?;
        let mut filtered = HashMap::new();
        for answer in fields.chunks_exact(3) {
            if let [path, _attribute, value] = answer
                && !matches!(value.to_str(), Some("unspecified" | "unset"))
            {
                filtered.insert(path.clone(), value.to_string_lossy().into());
            }
        }
        Ok(filtered)
    }

    /// Each `.git` below the top that `git status` does not show: one that lies in a folder with
    /// tracked files, or that is no repository.
    fn unlisted_repositories(&self, status: &Status) -> Result<Vec<PathBuf>> {
        let mut skipped: HashSet<&PathBuf> = HashSet::new();
        skipped.extend(status.entries_of(EntryKind::Nested).map(|entry| &entry.path));
        skipped.extend(&status.ignored_folders);
        skipped.extend(&status.index_flags.gitlinks);
        let mut found = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let is_top = folder.as_os_str().is_empty();
            for entry in fs::read_dir(self.place.path.join(&folder))? {
                let entry = entry?;
                let name = entry.file_name();
                if name == ".git" {
                    if !is_top {
                        found.push(folder.join(name));
                    }
                } else if entry.file_type()?.is_dir() {
                    let inner = folder.join(name);
                    if !skipped.contains(&inner) {
                        folders.push(inner);
                    }
                }
            }
        }
        Ok(found)
    }
}

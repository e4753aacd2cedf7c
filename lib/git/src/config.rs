//! git's configuration, read in one call.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::call::Git;

/// The values that git reads as false.
const FALSE_VALUES: [&str; 5] = ["false", "no", "off", "0", ""];

/// Every setting, in git's order: a later one overrides an earlier one with the same key.
#[derive(Clone, Default)]
pub(crate) struct Config {
    settings: Vec<Setting>,
}

#[derive(Clone)]
struct Setting {
    /// The key as git prints it, with the section and the name in lower case.
    key: String,
    value: String,
}

impl Config {
    pub(crate) fn read(git: Git) -> Result<Self> {
        let listing = git.subcommand("config -z --list").text()?;
        let mut settings = Vec::new();
        for entry in listing.split_terminator('\0') {
            // git reads a key with no value as true.
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            settings.push(Setting { key: key.into(), value: value.into() });
        }
        Ok(Self { settings })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let setting = self.settings.iter().rfind(|setting| setting.key == key)?;
        Some(&setting.value)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !FALSE_VALUES.contains(&value.to_lowercase().as_str()))
    }

    /// The settings whose key starts with `prefix`, each as the rest of its key and its value.
    pub(crate) fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.settings.iter().filter_map(move |setting| {
            Some((setting.key.strip_prefix(prefix)?, setting.value.as_str()))
        })
    }

    pub(crate) fn has_any_under(&self, prefix: &str) -> bool {
        self.under(prefix).next().is_some()
    }

    /// The names of the subsections of `section` that set `name`, sorted.
    pub(crate) fn subsections(&self, section: &str, name: &str) -> Vec<&str> {
        let prefix = format!("{section}.");
        let suffix = format!(".{name}");
        let mut found: Vec<_> =
            self.under(&prefix).filter_map(|(rest, _)| rest.strip_suffix(&suffix)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The folder of hooks, if each checkout has its own.
    pub(crate) fn hooks_folder_in_checkout(&self) -> Option<&str> {
        self.get("core.hookspath").filter(|path| !path.is_empty() && !path.starts_with(['/', '~']))
    }

    /// The folder in which git-lfs keeps the files of a repository.
    pub(crate) fn lfs_store(&self, common_dir: &Path) -> PathBuf {
        common_dir.join(self.get("lfs.storage").unwrap_or("lfs")).join("objects")
    }

    /// The length of an object's id, in bytes.
    pub(crate) fn hash_bytes(&self) -> usize {
        if self.get("extensions.objectformat") == Some("sha256") { 32 } else { 20 }
    }

    /// Whether refs and reflogs are in a reftable, and so cannot be read as plain files.
    pub(crate) fn uses_reftable(&self) -> bool {
        self.get("extensions.refstorage") == Some("reftable")
    }
}

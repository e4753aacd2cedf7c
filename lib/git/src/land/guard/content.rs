//! Reading each new file once, for its size and its secrets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::WithheldKind;
use grid_sys::secrets::{Found, Secrets};
use grid_sys::store;

use super::Finding;
use super::paths::IgnoreRules;
use crate::land::{Landing, RemoteBranch};
use crate::lfs;
use crate::objects::{Commit, path_in};

/// GitHub refuses any larger file.
const MOST_BYTES: u64 = 100 << 20;

/// How many secrets are kept in memory. A file with a further one is refused without another look.
const MOST_SECRETS: usize = 50_000;

/// How many secrets are looked for in all of the base's files.
const MOST_LOOKED_UP: usize = 200;

pub(super) struct Content {
    pub(super) findings: Vec<Finding>,
    pub(super) ignore_rules: IgnoreRules,
}

/// One version of a file.
type Version<'a> = (&'a str, &'a Path);

impl Landing<'_> {
    /// The `.gitignore` files are read in the same call of git.
    pub(super) fn read_content(
        &self,
        commits: &[Commit],
        remote: &RemoteBranch,
    ) -> Result<Content> {
        let changes = commits.iter().flat_map(|commit| &commit.changes);
        let versions: BTreeSet<Version> = changes
            .filter_map(|change| Some((change.blob.as_deref()?, change.path.as_path())))
            .collect();
        let versions = Vec::from_iter(versions);
        let mut ignore_rules = IgnoreRules::for_new_files(commits);
        let mut names: Vec<OsString> = versions.iter().map(|(blob, _)| blob.into()).collect();
        names.extend(ignore_rules.object_names(remote));

        let mut findings = Vec::new();
        let mut secrets: BTreeMap<Found, Vec<Version>> = BTreeMap::new();
        let mut versions_read = 0;
        let secret_search = &self.secrets;
        let lfs_store = self.tree.repo.lfs_store();
        self.tree.repo.read_objects(&names, |index, object| {
            let Some(&version) = versions.get(index) else {
                return ignore_rules.take(index - versions.len(), object.content);
            };
            versions_read += 1;
            if object.size > MOST_BYTES {
                let reason = format!("has {} MiB, and forges take at most 100", object.size >> 20);
                findings.push(finding(WithheldKind::TooLarge, version, reason));
                return Ok(());
            }
            let mut is_unchecked = false;
            search_file(secret_search, &lfs_store, object.content, |found| {
                if secrets.len() >= MOST_SECRETS && !secrets.contains_key(&found) {
                    is_unchecked = true;
                    return;
                }
                let holders = secrets.entry(found).or_default();
                if holders.last() != Some(&version) {
                    holders.push(version);
                }
            })?;
            if is_unchecked {
                findings.push(finding(WithheldKind::Secret, version, "holds many secrets".into()));
            }
            Ok(())
        })?;
        if versions_read < versions.len() {
            bail!(Code::GitFailed.error("git lacks a file of the commits that are to be pushed"));
        }

        self.drop_published(&mut secrets, remote)?;
        for (found, holders) in secrets {
            for version in holders {
                findings.push(finding(
                    WithheldKind::Secret,
                    version,
                    format!("holds {}", found.description),
                ));
            }
        }
        findings.sort_by(|one, other| (&one.path, &one.blob).cmp(&(&other.path, &other.blob)));
        findings.dedup_by(|one, other| one.path == other.path && one.blob == other.blob);
        Ok(Content { findings, ignore_rules })
    }

    /// Drops the secrets that are public already. Most are in the same file, where they are found fast.
    fn drop_published(
        &self,
        secrets: &mut BTreeMap<Found, Vec<Version>>,
        remote: &RemoteBranch,
    ) -> Result<()> {
        let repo = self.tree.repo;
        let mut same_files = BTreeSet::new();
        for (_, path) in secrets.values().flatten() {
            same_files.extend(remote.published().iter().map(|commit| path_in(commit, path)));
        }
        let mut published = HashSet::new();
        let secret_search = &self.secrets;
        let lfs_store = self.tree.repo.lfs_store();
        repo.read_objects(&Vec::from_iter(same_files), |_, object| {
            search_file(secret_search, &lfs_store, object.content, |found| {
                if secrets.contains_key(&found) {
                    published.insert(found.value);
                }
            })
        })?;
        secrets.retain(|found, _| !published.contains(&found.value));
        if secrets.is_empty() {
            return Ok(());
        }

        let values: Vec<&[u8]> =
            secrets.keys().take(MOST_LOOKED_UP).map(|it| &it.value[..]).collect();
        let grep = repo
            .plain_git()
            .subcommand(
                "grep --fixed-strings --only-matching --text -h --no-line-number --no-column",
            )
            .args(["--no-color", "--no-recurse-submodules", "-f", "-"])
            .args(remote.published())
            .stdin(values.join(&b'\n'));
        if let Some(matches) = grep.optional_output()? {
            let published: HashSet<&[u8]> = matches.stdout.split(|byte| *byte == b'\n').collect();
            secrets.retain(|found, _| !published.contains(&found.value[..]));
        }
        Ok(())
    }
}

/// Searches a file, and the content that it points to if it is in LFS. What the store lacks cannot
/// be uploaded either.
fn search_file(
    secrets: &Secrets,
    lfs_store: &Path,
    content: &mut dyn Read,
    mut each: impl FnMut(Found),
) -> Result<()> {
    let mut start = Vec::new();
    content.take(lfs::MOST_POINTER_BYTES).read_to_end(&mut start)?;
    if let Some(path) = lfs::pointed_to(&start) {
        let path = lfs_store.join(path);
        if let Some(large_file) = store::found(File::open(&path), &path)? {
            secrets.search(large_file, &mut each)?;
        }
    }
    Ok(secrets.search(start.as_slice().chain(content), each)?)
}

fn finding(kind: WithheldKind, (blob, path): Version, reason: String) -> Finding {
    Finding { kind, path: path.into(), blob: Some(blob.into()), reason }
}

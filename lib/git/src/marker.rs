//! What grid knows of a worktree. It is kept in the worktree's git directory, and goes with that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::BranchPrefix;
use grid_model::Versioned;
use grid_model::report::{WithheldKind, Worktree};
use grid_station::{Place, Repository};
use grid_sys::secrets::Fingerprint;
use grid_sys::{MountId, store};
use serde::{Deserialize, Serialize};

use crate::files::FileTime;

pub(crate) const MARKER_FILE: &str = "grid.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marker {
    pub(crate) bead: String,
    /// Tells this worktree from earlier and later ones at the same path.
    pub(crate) id: String,
    /// The worktree's branch, if the bead's change has moved on from its first one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<String>,
    /// Whether provisioning has finished.
    pub(crate) ready: bool,
    /// Whether a power cut may have torn what set-up installed, and no `add` has seen to that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) repeats_setup: bool,
    /// The branch that the worktree forked from.
    pub(crate) base: String,
    /// The commit at which it forked.
    pub(crate) base_sha: String,
    /// How the files were first written. A worktree that grid adopted has no such record.
    #[serde(rename = "origin")]
    pub(crate) checkout: Option<CheckoutRecord>,
    /// The files that were copied from the root checkout.
    pub(crate) copies: BTreeSet<String>,
    /// The fingerprint of each file that provisioning wrote, as provisioning left the file.
    #[serde(rename = "provided")]
    pub(crate) setup_files: BTreeMap<String, String>,
    /// The time and size of each file that verify, tear-down or a commit hook wrote.
    #[serde(rename = "litter")]
    pub(crate) generated_files: BTreeMap<String, String>,
    #[serde(rename = "pending")]
    pub(crate) pending_command: Option<PendingCommand>,
    /// The digest of the last commit and command that passed verification.
    pub(crate) verified: Option<String>,
    /// The remote branch's commit that the worktree held when its latest round began.
    pub(crate) built_on: Option<String>,
    /// When set-up, verify and hooks ran. An ignored file that last changed then is theirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) command_times: Vec<TimeSpan>,
    /// The secrets in the environments that agents have had here.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) passed_secrets: BTreeSet<Fingerprint>,
    /// The entries that the shared stash has had as work here began.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) stashes: BTreeSet<String>,
    /// The commits that grid has made for the branch. The reflog shows only that it was moved to them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) own_commits: BTreeSet<String>,
    /// What a landing has refused, by its kind and its path.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) reported: BTreeSet<(WithheldKind, String)>,
    /// What a person has let through, by its kind, its path and the id of its content.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) allowed: BTreeSet<(WithheldKind, String, String)>,
}

impl Versioned for Marker {
    const VERSION: u64 = 1;
}

/// How a checkout's files were written, which decides whether they can be used as a spare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CheckoutRecord {
    pub(crate) commit: String,
    /// The digest of the settings that decide which bytes and modes a checkout gets.
    #[serde(rename = "recipe")]
    pub(crate) settings_digest: String,
    /// A file that has changed since this moment is no longer as git wrote it.
    pub(crate) written_at: FileTime,
    /// The mount in which the files were written or last checked. They are not synced, so in any
    /// other mount they may be torn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mount: Option<MountId>,
}

impl CheckoutRecord {
    /// Whether the files, which lie in `folder`, are known to have met no power cut.
    pub(crate) fn is_of_mount_at(&self, folder: &Path) -> Result<bool> {
        Ok(self.mount == Some(MountId::of(folder)?))
    }
}

impl Versioned for CheckoutRecord {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TimeSpan {
    pub(crate) after: FileTime,
    pub(crate) until: FileTime,
}

/// A user's command that has been started, and whose files are not in the marker yet. It is stored
/// because the tool may be killed while the command runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PendingCommand {
    /// The command's log, beside which its guard marks the end.
    pub(crate) log: PathBuf,
    /// The files that differed before the command began.
    pub(crate) before: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) start: Option<CommandStart>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CommandStart {
    pub(crate) at: FileTime,
    /// The id of the machine's boot.
    pub(crate) boot: String,
    /// What the command's processes have in their environment.
    pub(crate) token: String,
    /// The commit that was checked out, if the command has no business staging or committing.
    pub(crate) head: Option<String>,
}

impl Marker {
    pub(crate) fn new(place: &Place) -> Result<Self> {
        let id = grid_sys::random_hex()?[..12].into();
        let is_usual = place.branch == BranchPrefix::default().branch(&place.bead, 0);
        let branch = if is_usual { None } else { Some(place.branch.clone()) };
        Ok(Self { bead: place.bead.to_string(), id, branch, ..Self::default() })
    }

    /// The worktree as a job describes it.
    pub(crate) fn record(&self, place: &Place) -> Worktree {
        Worktree {
            path: place.path.clone(),
            branch: place.branch.clone(),
            base: self.base.clone(),
            base_sha: self.base_sha.clone(),
            id: self.id.clone(),
            ..Worktree::default()
        }
    }
}

pub(crate) fn marker_path(place: &Place) -> Option<PathBuf> {
    Some(Repository::git_dir_of(&place.path).ok()??.join(MARKER_FILE))
}

/// The bead's worktree as its marker describes it, if provisioning has finished. This reads one
/// file, and checks nothing.
pub fn noted_worktree(place: &Place) -> Option<Worktree> {
    let marker: Marker = store::read_cache(&marker_path(place)?)?;
    if marker.ready { Some(marker.record(place)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_the_released_one() {
        let stored = serde_json::json!({
            "bead": "app-1", "id": "0123456789ab", "ready": true, "base": "main", "base_sha": "b",
            "origin": { "commit": "c", "recipe": "r", "written_at": [7, 8] },
            "copies": [".env"], "provided": { "a": "absent" }, "litter": { "b": "(7, 8) 9" },
            "pending": { "log": "/log", "before": ["c"] }, "verified": null, "built_on": null,
        });
        let marker: Marker = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&marker).unwrap(), stored);
        assert_eq!(marker.checkout.unwrap().written_at.to_string(), "(7, 8)");
    }
}

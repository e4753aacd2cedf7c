//! What has changed, while an agent ran, in the root checkout and in all that worktrees share.
//!
//! Nothing tells who made such a change, so it is only ever reported.

use std::ops::RangeInclusive;

use std::path::Path;

use anyhow::Result;
use grid_model::text;
use grid_station::{Place, Repository, Station};
use grid_sys::store;
use jiff::Timestamp;

use crate::files::{self, Descend, FileTime};
use crate::marker::{Marker, marker_path};
use crate::repo::Repo;

/// What all worktrees share in git's own folder, and no fetch changes.
const SHARED: [&str; 6] = ["config", "hooks", "info", "refs/heads", "refs/tags", "refs/stash"];

/// The paths, from the root checkout, that last changed within this time.
pub fn changed_outside(
    station: &Station,
    place: &Place,
    time: RangeInclusive<Timestamp>,
) -> Result<Vec<String>> {
    let repo = match Repo::open_without_config(station, &place.substation) {
        Some(repo) => repo,
        None => Repo::open(station, &place.substation)?,
    };
    let time = FileTime::from(*time.start())..=FileTime::from(*time.end());
    let root = repo.root();
    let mut changed = Vec::new();
    let has_files = Repository::git_dir_of(root)?.is_some_and(|dir| dir.join("index").exists());
    if has_files {
        for entry in repo.quick_status(root)?.entries {
            let last_change = files::last_change(&root.join(&entry.path));
            // bd writes to its workspace at each of grid's own calls.
            if last_change.is_some_and(|at| time.contains(&at)) && !entry.path.starts_with(".beads")
            {
                changed.push(entry.name());
            }
        }
    }
    let own_branches = repo.own_branches();
    let heads = repo.common_dir().join("refs/heads");
    for name in SHARED {
        files::walk(&repo.common_dir().join(name), |path, metadata| {
            let branch = path.strip_prefix(&heads).map(Path::to_string_lossy);
            let is_own = branch.is_ok_and(|branch| own_branches.contains(&branch));
            if !metadata.is_dir() && !is_own && time.contains(&FileTime::changed(metadata)) {
                changed.push(path.strip_prefix(root).unwrap_or(path).to_string_lossy().into());
            }
            Ok(if is_own { Descend::Skip } else { Descend::Enter })
        })?;
    }
    changed.extend(dropped_stashes(&repo, place)?);
    Ok(changed)
}

/// An agent that pops the shared stash takes a person's entry, which only its id can bring back.
fn dropped_stashes(repo: &Repo, place: &Place) -> Result<Vec<String>> {
    let marker = marker_path(place).and_then(|path| store::read_cache::<Marker>(&path));
    let mut dropped = marker.unwrap_or_default().stashes;
    if !dropped.is_empty() {
        for id in repo.stash_ids()? {
            dropped.remove(&id);
        }
    }
    Ok(dropped
        .iter()
        .map(|id| format!("the stash, which has lost {}", text::head(id, 12)))
        .collect())
}

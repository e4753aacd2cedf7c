//! Transcripts of an agent that keeps those of all projects in one folder.
//!
//! The sandbox gets a folder of its own in that one's place. Each transcript that appears there is
//! linked into the real folder, so both have every line as it is written.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use grid_model::text;
use grid_sys::store;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Codex has a folder for the year, the month and the day.
const DEPTH: u32 = 3;

#[derive(Clone)]
pub(crate) struct OwnTranscripts {
    pub(crate) own: PathBuf,
    real: PathBuf,
}

impl OwnTranscripts {
    /// `resumed` is a transcript in the real folder that the agent goes on with.
    pub(crate) fn begin(real: &Path, worktree: &Path, resumed: Option<&Path>) -> Result<Self> {
        store::make_dir(real)?;
        // A link needs both on one filesystem. Only one agent at a time works in a worktree.
        let digest = text::digest(worktree.as_os_str().as_encoded_bytes())?;
        let own = real.canonicalize()?.with_file_name(format!(".grid-{}", text::head(&digest, 12)));
        let transcripts = Self { own, real: real.into() };
        transcripts.finish();
        fs::create_dir(&transcripts.own)?;
        if let Some(resumed) = resumed {
            link(resumed, &transcripts.own.join(resumed.strip_prefix(real)?))?;
        }
        let watched = transcripts.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(LOOK_INTERVAL);
                link_all(&watched.own, &watched.real, DEPTH);
            }
        });
        Ok(transcripts)
    }

    /// Links what is left, also of a sandbox that was killed, and removes the folder.
    pub(crate) fn finish(&self) {
        if link_all(&self.own, &self.real, DEPTH) {
            let _ = fs::remove_dir_all(&self.own);
        }
    }
}

/// Replaces nothing. Returns whether each transcript is in the real folder now.
fn link_all(own: &Path, real: &Path, depth: u32) -> bool {
    let mut has_all = true;
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let target = real.join(entry.file_name());
        if kind.is_dir() && depth > 0 {
            has_all &= link_all(&entry.path(), &target, depth - 1);
        } else if kind.is_file() && target.extension() == Some("jsonl".as_ref()) {
            has_all &= target.exists() || link(&entry.path(), &target).is_ok() || target.exists();
        }
    }
    has_all
}

fn link(from: &Path, to: &Path) -> Result<()> {
    store::make_dir(to.parent().unwrap_or(to))?;
    Ok(fs::hard_link(from, to)?)
}

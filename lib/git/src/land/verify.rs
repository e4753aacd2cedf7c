//! Running `land.verify` on a commit.

use std::path::PathBuf;

use anyhow::Result;
use grid_model::{Cause, Code, text};
use grid_station::Script;
use grid_sys::store;

use super::landing::Landing;
use super::remote_branch::RemoteBranch;
use crate::tree::Tree;

/// Why a commit may go on to be pushed. A command that fails is an error, with the code
/// `VerifyFailed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verification {
    /// `land.verify` is not set.
    NotConfigured,
    /// This commit passed the same command earlier, so the command was not run again.
    AlreadyPassed,
    /// The command ran just now, and succeeded.
    Passed,
}

impl Landing<'_> {
    /// Where the verify command's output is kept, if there is such a command.
    pub fn verify_log(&self) -> Option<PathBuf> {
        let station = self.tree.repo.station;
        let log = station.log_path(&self.tree.place.bead, "verify");
        if station.settings.land.verify.is_some() { Some(log) } else { None }
    }

    /// Runs the verify command, unless this very commit has passed it.
    pub fn verify(&mut self, head: &str) -> Result<Verification> {
        let settings = &self.tree.repo.station.settings.land;
        let Some(command) = &settings.verify else { return Ok(Verification::NotConfigured) };
        let digest = text::digest(format!("{head} {command}").as_bytes())?;
        if self.tree.marker.verified.as_ref() == Some(&digest) {
            return Ok(Verification::AlreadyPassed);
        }
        let log = self.tree.repo.station.log_path(&self.tree.place.bead, "verify");
        // Files that an earlier run left behind must not decide this run.
        self.tree.clear_generated_files()?;
        store::remove(&log)?;
        self.tree.ensure_no_link_to_root_code(&self.status)?;
        self.tree.run_verify(Code::VerifyFailed)?;
        let repo = self.tree.repo;
        let stack = &repo.station.settings.stack;
        if stack.is_on() || stack.rehearses() {
            repo.note_passed(&repo.tree_of(head)?)?;
        }
        self.tree.marker.verified = Some(digest);
        self.tree.save_marker()?;
        Ok(Verification::Passed)
    }

    /// Merges the base into the branch, if the base has moved and they do not conflict. Returns the
    /// new head.
    pub fn take_in_base(&mut self, remote: &RemoteBranch) -> Result<Option<String>> {
        self.tree.take_in_base(&remote.head, &remote.base)
    }
}

impl Tree<'_> {
    /// Runs `land.verify`, if it is set. `unfinished` is the code of the error if it gives no verdict.
    pub(crate) fn run_verify(&mut self, unfinished: Code) -> Result<()> {
        let station = self.repo.station;
        let Some(command) = &station.settings.land.verify else { return Ok(()) };
        self.run_script(&Script {
            setting: "land.verify",
            command,
            timeout: station.settings.land.verify_timeout.0,
            failure: Code::VerifyFailed,
            unfinished,
            not_found: Some(Cause::CommandNotFound),
            log: &station.log_path(&self.place.bead, "verify"),
        })
    }
}

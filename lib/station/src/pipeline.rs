//! Knowing whether a script is still at work on its jobs.
//!
//! Between two steps a job lies in a pipe, and no lock of its own is held. The tools of one
//! pipeline share a process group, so each shares that group's lock while it has jobs.

use std::path::PathBuf;

use anyhow::Result;
use grid_sys::Lock;
use serde::{Deserialize, Serialize};

use crate::Station;

/// Set for the tools that another tool runs as its own steps.
pub const STEP_VARIABLE: &str = "GRID_STEP";
/// Lock files are never deleted, so groups share a fixed number. A clash only makes grid wait.
const LOCKS: u32 = 1024;

/// A pipeline, by the number of its lock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline(pub u32);

impl Pipeline {
    /// The pipeline that this tool is part of, unless a dispatcher or a tick runs the tool.
    pub fn current(station: &Station) -> Option<Self> {
        if station.env.get(STEP_VARIABLE).is_some() {
            return None;
        }
        let group = nix::unistd::getpgrp().as_raw() as u32;
        Some(Self(group % LOCKS))
    }

    /// Shows that the pipeline is alive, for as long as the lock is held.
    pub fn join(self, station: &Station) -> Option<Lock> {
        // Only claims are ever taken over, so a station that has had none needs no lock.
        if !station.active_dir().exists() {
            return None;
        }
        // On a full disk the work goes on without the lock: every step can be run twice.
        Lock::share(&self.lock(station)).ok()
    }

    pub fn is_alive(self, station: &Station) -> Result<bool> {
        Lock::is_shared(&self.lock(station))
    }

    fn lock(self, station: &Station) -> PathBuf {
        station.home.join(format!("locks/pipelines/{}", self.0))
    }
}

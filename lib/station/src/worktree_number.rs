//! The number that a worktree has for as long as it exists, from which its commands can derive a port
//! or the name of a database.
//!
//! Each number is a link to its worktree, and is free once that link leads nowhere.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::Result;
use grid_sys::{Lock, store};

use crate::place::Place;
use crate::station::Station;

impl Station {
    /// The worktree's number. One that has none gets the lowest that is free.
    pub(crate) fn worktree_number(&self, place: &Place) -> Result<usize> {
        let dir = self.home.join("numbers");
        let link = |number: usize| dir.join(number.to_string());
        let own = || {
            let mut targets = (0..).map_while(|number| fs::read_link(link(number)).ok());
            targets.position(|target| target == place.path)
        };
        if let Some(number) = own() {
            return Ok(number);
        }
        let _lock = Lock::take(&self.home.join("locks/numbers"))?;
        if let Some(number) = own() {
            return Ok(number);
        }
        let number = (0..).take_while(|number| link(*number).exists()).count();
        // A link is replaced in one step, so that no reader finds a gap before its own.
        let new = dir.join(".new");
        store::make_dir(&dir)?;
        store::remove(&new)?;
        symlink(&place.path, &new)?;
        fs::rename(&new, link(number))?;
        Ok(number)
    }
}

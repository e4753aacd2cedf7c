//! Telling whether files that were never synced can still be trusted.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::os;

/// One mount of a filesystem, in one boot of the machine.
///
/// While a folder's id stays the same, its files read as they were written, synced or not. Another
/// id proves no damage: a clean reboot gives one, and so does another mount namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountId {
    boot: String,
    mount: u64,
}

impl MountId {
    pub fn of(folder: &Path) -> Result<Self> {
        let mount =
            os::mount_number(folder).with_context(|| format!("cannot use {}", folder.display()))?;
        Ok(Self { boot: boot()?, mount })
    }

    pub fn is_of_same_boot_as(&self, other: &Self) -> bool {
        self.boot == other.boot
    }
}

/// On a system that gives its boots no id, the start of the first process tells them apart.
fn boot() -> Result<String> {
    static BOOT: OnceLock<String> = OnceLock::new();
    if let Some(boot) = BOOT.get() {
        return Ok(boot.clone());
    }
    let mut boot = os::boot_id()?;
    if boot.is_empty()
        && let Some(first_process) = os::process_row(1)?
    {
        boot = first_process.start;
    }
    Ok(BOOT.get_or_init(|| boot).clone())
}

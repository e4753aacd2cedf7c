//! The limits on subscriptions.

use anyhow::{Result, bail};
use grid_model::Code;

/// Each follower keeps a file open, and many systems allow a process only 1,024.
pub(super) const MAX_SUBSCRIPTIONS: usize = 512;
const MAX_ROWS: usize = 2048;

/// Checks the number of conversations that the parameter `name` asks one subscription to cover.
pub(super) fn check_row_count(name: &str, count: usize) -> Result<()> {
    if !(1..=MAX_ROWS).contains(&count) {
        bail!(Code::BadUsage.error(format!("{name}: {count} is not from 1 to {MAX_ROWS}")));
    }
    Ok(())
}

//! What differs between systems. `linux.rs` and `posix.rs` offer the same functions.
//!
//! The cargo feature `posix` picks `posix.rs` on Linux too.

use std::path::Path;

use nix::sys::statvfs::statvfs;

mod isolate;
mod notifier;
mod rows;

#[cfg_attr(all(target_os = "linux", not(feature = "posix")), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "posix"), path = "posix.rs")]
mod system;

pub(crate) use isolate::set_controlling_terminal;
pub use isolate::{Lifetime, isolate, report_discarded_input};
pub use notifier::{Notice, Notifier};
pub(crate) use rows::ProcessRow;
pub use rows::{Activity, State};
pub use system::{Watch, activities, files_open_in, working_folders};
pub(crate) use system::{
    adopt_orphans, boot_id, descendants, has_variable, mount_number, on_parent_exit, process_row,
    process_table, scratch_file, send_signal,
};

/// The flag with which opening a pipe does not wait for a writer.
pub const NO_WAIT: i32 = nix::fcntl::OFlag::O_NONBLOCK.bits();

/// Whether `fsync` leaves the data in the drive's own cache. `File::sync_all` never does, but it is
/// slow there, and one call empties the cache for all files.
pub(crate) const FSYNC_LEAVES_DRIVE_CACHE: bool = cfg!(target_vendor = "apple");

/// The bytes that this user can still write at a path, which need not exist yet.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let file_system = path.ancestors().find_map(|dir| statvfs(dir).ok())?;
    // A file system that keeps no count says that it has no blocks at all.
    if file_system.blocks() == 0 {
        return None;
    }
    // The widths of these two numbers differ between systems.
    let bytes =
        u128::from(file_system.blocks_available()) * u128::from(file_system.fragment_size());
    Some(u64::try_from(bytes).unwrap_or(u64::MAX))
}

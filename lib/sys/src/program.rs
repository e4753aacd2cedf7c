//! Finding and starting grid's own programs, which an upgrade may replace at any instant.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::env::Env;

/// Every program that is installed.
pub const TOOLS: [&str; 19] = [
    "grid",
    "grid-beadw",
    "grid-console",
    "grid-critic",
    "grid-dispatch",
    "grid-hook",
    "grid-land",
    "grid-plan",
    "grid-pr",
    "grid-ready",
    "grid-reap",
    "grid-sandbox",
    "grid-sessions",
    "grid-spawn",
    "grid-stack",
    "grid-status",
    "grid-task",
    "grid-traj",
    "grid-worktree",
];

/// How long a tool may look half replaced. Unpacking one program takes far less.
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the running tool is installed, with links resolved. A newer version may be there by now.
pub fn own() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_default();
    // Linux marks the name of a file that has been replaced.
    if let Some(replaced) = path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        return replaced.into();
    }
    let are_links_resolved = cfg!(all(target_os = "linux", not(feature = "posix")));
    if are_links_resolved { path } else { path.canonicalize().unwrap_or(path) }
}

/// Finds another tool beside `own`, or else on PATH. A missing tool gets the path beside `own`.
pub fn sibling(own: &Path, tool: &str, env: &Env) -> PathBuf {
    let beside = own.with_file_name(tool);
    if beside.exists() { beside } else { env.which(tool, Path::new("/")).unwrap_or(beside) }
}

/// Starts one of the tools, and tries again while it looks half replaced.
///
/// `tar` and `install` remove the old file, write the new one in its place, and may give it its
/// mode last. Nothing has run when a start fails in one of those ways.
pub fn retry_during_upgrade<T>(mut start: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    let may_be_upgrade = |error: &io::Error| {
        use ErrorKind::{ExecutableFileBusy, NotFound, PermissionDenied};
        matches!(error.kind(), NotFound | ExecutableFileBusy | PermissionDenied)
    };
    loop {
        match start() {
            Err(error) if may_be_upgrade(&error) && began.elapsed() < UPGRADE_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(20));
            }
            started => return started,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_of_a_replacement_is_waited_out_and_no_other_error_is() {
        use nix::errno::Errno::{E2BIG, EACCES, ENOENT, ETXTBSY};
        let mut errors = [ENOENT, ETXTBSY, EACCES, E2BIG].into_iter();
        let started =
            retry_during_upgrade(|| errors.next().map_or(Ok(()), |error| Err(error.into())));
        assert_eq!(started.unwrap_err().kind(), ErrorKind::ArgumentListTooLong);
    }
}

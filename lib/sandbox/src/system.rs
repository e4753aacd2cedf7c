//! The system's own folders, and who the sandbox's user is.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::{User, geteuid};

use crate::view::View;

const FOLDERS: &str = "/usr /etc /opt /bin /sbin /lib /lib32 /lib64 /libx32 /sys /snap /nix/store \
    /nix/var/nix/profiles /run/current-system /gnu/store /home/linuxbrew/.linuxbrew \
    /var/lib/dpkg /var/lib/ca-certificates /var/cache/fontconfig";

/// Inside, root becomes this user and group. Programs that see root refuse to run, as Claude Code does
/// with its permissions lifted, or try what needs root's rights, as tar does.
const ORDINARY_ID: &str = "1000";

pub(crate) fn add_system(view: &mut View) {
    for folder in FOLDERS.split_whitespace().map(Path::new) {
        match fs::read_link(folder) {
            Ok(target) => view.link(folder, target),
            Err(_) => view.read(folder),
        }
    }
    view.scratch("/tmp");
    view.scratch("/var/tmp");
    for device in paths_in("/dev".as_ref()) {
        let name = device.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("nvidia") || name == "kfd" || name == "dri" {
            view.device(&device);
        }
    }
    if geteuid().is_root() {
        hide_what_only_root_reads(view, "/etc".as_ref(), 2);
    }
}

/// A sandbox that root has started is still the owner of root's files, such as `/etc/shadow`.
fn hide_what_only_root_reads(view: &mut View, folder: &Path, depth: u32) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            continue;
        }
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.mode() & 0o004 == 0 {
            view.hide(&entry.path());
        } else if metadata.is_dir() && depth > 1 {
            hide_what_only_root_reads(view, &entry.path(), depth - 1);
        }
    }
}

pub(crate) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn user_options() -> Vec<&'static str> {
    if geteuid().is_root() { vec!["--uid", ORDINARY_ID, "--gid", ORDINARY_ID] } else { Vec::new() }
}

/// Gives the user an entry in `/etc/passwd`, since a directory service cannot be reached from inside.
pub(crate) fn add_user(view: &mut View, home: &Path, scratch: &Path) -> Result<()> {
    let user = User::from_uid(geteuid()).ok().flatten();
    let (name, id, group) = match &user {
        Some(user) if !user.uid.is_root() => {
            (&*user.name, user.uid.to_string(), user.gid.to_string())
        }
        None if !geteuid().is_root() => ("agent", geteuid().to_string(), geteuid().to_string()),
        _ => ("agent", ORDINARY_ID.into(), ORDINARY_ID.into()),
    };
    let shell = user.as_ref().map_or("/bin/sh".as_ref(), |user| user.shell.as_path());
    let others = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let entry = format!("{name}:x:{id}:{group}::{}:{}\n", home.display(), shell.display());
    let file = scratch.join("passwd");
    fs::write(&file, entry + &others)?;
    view.read_at(&file, "/etc/passwd".as_ref());
    Ok(())
}

/// Whether the kernel lets a program put text into its terminal as if it had been typed.
pub(crate) fn lets_programs_type() -> bool {
    !fs::read_to_string("/proc/sys/dev/tty/legacy_tiocsti").is_ok_and(|value| value.trim() == "0")
}

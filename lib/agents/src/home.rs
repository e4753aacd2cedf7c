//! Where an agent keeps its files, and which credentials it is given.

use std::path::{Path, PathBuf};

use grid_sys::Env;

/// The folder that `variable` names, or else `usual` in the home folder.
pub(crate) fn folder(env: &Env, variable: &str, usual: &str) -> Option<PathBuf> {
    env.get(variable).map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(usual)))
}

/// A file whose name ends in `ending`, exactly `depth` folders below `dir`.
pub(crate) fn find_file(dir: &Path, depth: usize, ending: &str) -> Option<PathBuf> {
    let mut paths = dir.read_dir().ok()?.flatten().map(|entry| entry.path());
    match depth.checked_sub(1) {
        Some(depth) => paths.find_map(|path| find_file(&path, depth, ending)),
        None => paths.find(|path| path.to_string_lossy().ends_with(ending)),
    }
}

/// The first of these variables that is set.
pub(crate) fn first_set<'a>(env: &Env, names: &'a str) -> Option<&'a str> {
    names.split_whitespace().find(|name| env.get(name).is_some())
}

/// What to say of a key that an agent prefers to its login.
pub(crate) fn key_before_login(key: &str) -> String {
    format!("{key}, even beside a subscription login; agent.drop_env = [\"{key}\"] drops it")
}

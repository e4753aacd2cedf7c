//! What an agent's environment says: where it keeps its files, and which credentials it has.

use std::path::{Path, PathBuf};

use grid_sys::Env;

/// The folder that `variable` names, or else `default` in the home folder.
pub(crate) fn config_dir(env: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    match env.get(variable) {
        Some(dir) => Some(dir.into()),
        None => Some(Path::new(env.get("HOME")?).join(default)),
    }
}

/// Finds a file whose name ends in `suffix`, exactly `depth` folders below `dir`. A link could be an
/// agent's, and lead out of its sandbox.
pub(crate) fn find_file(dir: &Path, depth: usize, suffix: &str) -> Option<PathBuf> {
    let mut paths = dir.read_dir().ok()?.flatten().map(|entry| entry.path());
    if depth == 0 {
        paths.find(|path| path.to_string_lossy().ends_with(suffix) && !path.is_symlink())
    } else {
        paths.find_map(|path| find_file(&path, depth - 1, suffix))
    }
}

/// The first of these variables that is set.
pub(crate) fn first_set<'a>(env: &Env, names: &[&'a str]) -> Option<&'a str> {
    names.iter().copied().find(|name| env.get(name).is_some())
}

/// Describes the billing of an agent that prefers the API key in `variable` to its login.
pub(crate) fn key_overrides_login(variable: &str) -> String {
    format!(
        "{variable}, even beside a subscription login; agent.drop_env = [\"{variable}\"] drops it"
    )
}

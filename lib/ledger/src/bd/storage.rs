//! Whether a bd workspace keeps its beads in bd's embedded Dolt, or on a server.

use std::fs;
use std::path::{Path, PathBuf};

use grid_sys::Env;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Embedded,
    Server,
}

/// The workspace's `metadata.json`.
#[derive(Deserialize)]
struct Metadata {
    dolt_mode: String,
}

impl Storage {
    /// Decides as bd does, for which embedded is the default.
    pub(super) fn of(workspace: &Path, env: &Env) -> Self {
        let is_on = |name: &str| {
            env.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
        };
        let file = fs::read(after_redirect(workspace).join("metadata.json")).unwrap_or_default();
        let names_server = serde_json::from_slice::<Metadata>(&file)
            .is_ok_and(|metadata| metadata.dolt_mode.eq_ignore_ascii_case("server"));
        if names_server || is_on("BEADS_DOLT_SERVER_MODE") || is_on("BEADS_DOLT_SHARED_SERVER") {
            Self::Server
        } else {
            Self::Embedded
        }
    }
}

/// A workspace may stand for another one, which its file `redirect` names from the folder above.
fn after_redirect(workspace: &Path) -> PathBuf {
    let redirect = fs::read_to_string(workspace.join("redirect")).unwrap_or_default();
    let mut lines = redirect.lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with('#')) {
        Some(target) => workspace.with_file_name("").join(target),
        None => workspace.into(),
    }
}

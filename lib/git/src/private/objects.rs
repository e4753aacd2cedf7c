//! Taking the objects that were made in a sandbox into the repository.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use grid_model::text;
use grid_sys::store;

use crate::call::Git;
use crate::files::{self, Descend};

/// Returns the ids of the commits among them.
///
/// They travel as a pack, as from any remote, so git works out each id anew and checks each object.
pub(super) fn import_objects(git: &Git, private: &Path) -> Result<HashSet<String>> {
    let objects = private.join("objects");
    if !keep_only_objects(&objects)? {
        return Ok(HashSet::new());
    }
    let on_private =
        git.clone().env("GIT_OBJECT_DIRECTORY", &objects).env("GIT_NO_LAZY_FETCH", "1");
    let list = on_private.clone().subcommand("cat-file --batch-all-objects");
    let rows = list.arg("--batch-check=%(objectname) %(objecttype)").text()?;
    let rows: Vec<_> = rows.lines().filter_map(|row| row.split_once(' ')).collect();
    let ids: String = rows.iter().map(|(id, _)| format!("{id}\n")).collect();
    let folder = tempfile::tempdir_in(private)?;
    let pack = on_private.subcommand("pack-objects -q --window=0").arg(folder.path().join("all"));
    for name in pack.stdin(ids).text()?.lines() {
        let file = folder.path().join(format!("all-{name}.pack"));
        git.clone().subcommand("unpack-objects -q --strict").stdin_file(&file).run()?;
    }
    Ok(rows.iter().filter(|(_, kind)| *kind == "commit").map(|(id, _)| id.to_string()).collect())
}

/// Deletes all but loose objects and packs, such as the file that names other folders to read.
/// Returns whether anything is left.
fn keep_only_objects(objects: &Path) -> Result<bool> {
    let mut has_any = false;
    files::walk(objects, |path, metadata| {
        let name = path.strip_prefix(objects)?.to_string_lossy();
        let is_loose =
            name.len() > 40 && name.bytes().all(|it| it.is_ascii_hexdigit() || it == b'/');
        let is_pack =
            name.starts_with("pack/") && (name.ends_with(".pack") || name.ends_with(".idx"));
        // A power cut leaves empty files.
        if metadata.is_file() && metadata.len() > 0 && (is_loose || is_pack) {
            has_any = true;
        } else if metadata.is_file() {
            store::remove(path)?;
        }
        Ok(Descend::Enter)
    })?;
    Ok(has_any)
}

/// Moves home each of git-lfs's files whose content is what its name says.
pub(super) fn import_large_files(private: &Path, store: &Path) -> Result<()> {
    files::walk(&private.join("lfs/objects"), |path, metadata| {
        let id = path.file_name().unwrap_or_default().to_string_lossy();
        if metadata.is_file() && text::digest(File::open(path)?)? == id {
            let folder = store.join(&id[..2]).join(&id[2..4]);
            if !folder.join(&*id).exists() {
                File::open(path)?.sync_all()?;
                fs::create_dir_all(&folder)?;
                fs::rename(path, folder.join(&*id))?;
            }
        }
        Ok(Descend::Enter)
    })
}

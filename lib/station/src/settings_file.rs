//! Writing `grid.toml`. Settings are checked before they are written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_model::settings::{self, Settings};
use grid_model::{Code, text};
use grid_sys::store;

use crate::{Repository, Station, resolved};

/// Parses settings that are about to be written. They come from the command line, so a mistake in
/// them is bad usage.
pub fn check(source: &str) -> Result<Settings> {
    toml::from_str(source)
        .map_err(|error| Code::BadUsage.error(text::one_line(error.message())).into())
}

/// Replaces the settings file of the checkout `root` by a rename. The file keeps its mode, and a
/// link to it stays a link.
pub fn write(root: &Path, source: &str) -> Result<()> {
    let path = resolved(&root.join(settings::FILE_NAME));
    let draft = path.with_extension(format!("toml.{}", std::process::id()));
    let replace = || {
        fs::write(&draft, source)?;
        if let Ok(old) = fs::metadata(&path) {
            fs::set_permissions(&draft, old.permissions())?;
        }
        store::sync(&draft)?;
        fs::rename(&draft, &path)?;
        store::sync(&path.with_file_name(""))
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Adds a `[[substation]]` to the settings, unless they have that very one. `root` is absolute.
pub fn add_substation(
    station: &Station,
    name: &str,
    root: Option<&Path>,
    base: Option<&str>,
) -> Result<()> {
    let root = match root {
        Some(root) => Some(Repository::around(root)?.root),
        None => None,
    };
    if station.settings.substation.iter().any(|substation| *substation.name == *name) {
        return ensure_unchanged(station, name, root.as_deref(), base);
    }

    let station_root = &station.repository.root;
    let path = station_root.join(settings::FILE_NAME);
    let mut source = String::new();
    if store::exists(&path)? {
        source = store::read_text(&path)? + "\n";
    }
    source += "[[substation]]\n";
    source += &assignment("name", name);
    if let Some(root) = root
        && root != *station_root
    {
        source += &assignment("root", &seen_from(station_root, &root).to_string_lossy());
    }
    if let Some(base) = base {
        source += &assignment("base", base);
    }
    check(&source)?;
    write(station_root, &source)
}

/// Refuses a root or a base that differs from what the settings say of the substation.
fn ensure_unchanged(
    station: &Station,
    name: &str,
    root: Option<&Path>,
    base: Option<&str>,
) -> Result<()> {
    let known = station.substation(name)?;
    let root_differs = root.is_some_and(|root| root != known.repository.root);
    let base_differs = base.is_some() && base != known.base.as_deref();
    if root_differs || base_differs {
        bail!(
            Code::BadUsage
                .error(format!("grid.toml has {name} with another root or base"))
                .hint("edit it there")
        );
    }
    Ok(())
}

fn assignment(key: &str, value: &str) -> String {
    format!("{key} = {}\n", toml::Value::from(value))
}

/// A checkout inside or beside the station's gets a relative path, so that the two can be moved
/// together.
fn seen_from(station_root: &Path, root: &Path) -> PathBuf {
    if let Ok(inside) = root.strip_prefix(station_root) {
        return inside.into();
    }
    if let Some(parent) = station_root.parent()
        && let Ok(beside) = root.strip_prefix(parent)
    {
        return Path::new("..").join(beside);
    }
    root.into()
}

//! Putting grid's hooks into a checkout's agent settings, and taking them out.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use grid_agents::hooks::PROGRAM;
use grid_model::Code;
use grid_model::settings::AgentKind;
use grid_station::{Invocation, Station, resolved};
use grid_sys::store;
use serde::Serialize;

#[derive(Serialize)]
pub struct Edited {
    v: u8,
    pub agent: AgentKind,
    file: PathBuf,
    changed: bool,
}

/// No file is changed unless all can be.
pub fn edit_hooks(
    invocation: &Invocation,
    kinds: &[AgentKind],
    installs: bool,
) -> Result<Vec<Edited>> {
    let station = Station::find(invocation.clone())?;
    let start = invocation.dir.canonicalize()?;
    let top =
        start.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&station.repository.root);
    // The bare name serves everyone who shares the file.
    let is_on_path = station
        .env
        .which(PROGRAM, top)
        .is_some_and(|found| resolved(&found) == resolved(&station.exe));
    let program = if is_on_path { PROGRAM.into() } else { station.exe.to_string_lossy() };
    let mut edits = Vec::new();
    for &agent in kinds {
        let hooks = grid_agents::agent(agent)
            .hooks()
            .ok_or_else(|| Code::BadUsage.error("a command has no hooks"))?;
        let file = top.join(hooks.file());
        let before = store::found(fs::read_to_string(&file), &file)?;
        let after = hooks.edit(before.as_deref(), Some(&*program).filter(|_| installs));
        let after = after.with_context(|| format!("{} was left as it is", file.display()))?;
        // A file that holds nothing of grid's, or of anyone's, is still the user's.
        let is_bare =
            after.is_none() && before.as_ref().is_some_and(|text| !text.contains(PROGRAM));
        edits.push((Edited { v: 1, agent, file, changed: after != before && !is_bare }, after));
    }
    for (Edited { file, .. }, after) in edits.iter().filter(|(edited, _)| edited.changed) {
        match after {
            Some(text) => {
                replace(file, text).with_context(|| format!("cannot write {}", file.display()))?
            }
            None if file.is_symlink() => replace(file, "{}\n")?,
            None => {
                store::remove(file)?;
                let _ = file
                    .ancestors()
                    .skip(1)
                    .take_while(|dir| *dir != top)
                    .try_for_each(fs::remove_dir);
            }
        }
    }
    // A hook takes the station's folder as the sign that grid is in use.
    installs.then(|| store::make_dir(&station.home)).transpose()?;
    Ok(edits.into_iter().map(|(edited, _)| edited).collect())
}

/// A link stays a link, and the file keeps its mode.
fn replace(file: &std::path::Path, text: &str) -> Result<()> {
    let target = resolved(file);
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    let mode =
        fs::File::options().append(true).create(true).open(&target)?.metadata()?.permissions();
    store::write_bytes(&target, text.as_bytes())?;
    Ok(fs::set_permissions(target, mode)?)
}

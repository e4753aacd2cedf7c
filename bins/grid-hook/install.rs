//! Putting grid's hooks into a checkout's agent settings, and taking them out.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_agents::hooks::PROGRAM;
use grid_model::Code;
use grid_model::settings::AgentKind;
use grid_station::{Invocation, Station, resolved};
use grid_sys::store;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Install,
    Uninstall,
}

/// What is done to one agent's settings file. It is also the record that is printed.
#[derive(Serialize)]
pub(crate) struct FileEdit {
    v: u8,
    pub(crate) agent: AgentKind,
    file: PathBuf,
    changed: bool,
    /// The file's new text, or `None` if nothing would be left in it.
    #[serde(skip)]
    new_text: Option<String>,
}

/// Edits the settings of these agents. No file is written unless all of them can be edited.
pub(crate) fn edit_hooks(
    invocation: &Invocation,
    agents: &[AgentKind],
    action: Action,
) -> Result<Vec<FileEdit>> {
    let station = Station::find(invocation.clone())?;
    let start = invocation.dir.canonicalize()?;
    let checkout =
        start.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&station.repository.root);
    let program = match action {
        Action::Install => Some(hook_program(&station, checkout)),
        Action::Uninstall => None,
    };

    let mut edits = Vec::new();
    for &agent in agents {
        edits.push(FileEdit::plan(checkout, agent, program.as_deref())?);
    }
    for edit in edits.iter().filter(|edit| edit.changed) {
        edit.apply(checkout)?;
    }
    if action == Action::Install {
        // A hook takes the station's folder as the sign that grid is in use.
        store::make_dir(&station.home)?;
    }
    Ok(edits)
}

/// The program that the hooks call. Where PATH leads to this very program, that is its bare name,
/// which serves everyone who shares the settings file.
fn hook_program(station: &Station, checkout: &Path) -> String {
    let on_path = station.env.which(PROGRAM, checkout);
    if on_path.is_some_and(|found| resolved(&found) == resolved(&station.exe)) {
        PROGRAM.into()
    } else {
        station.exe.to_string_lossy().into_owned()
    }
}

impl FileEdit {
    /// Works out the edit that makes the hooks call `program`, or that removes them if there is none.
    fn plan(checkout: &Path, agent: AgentKind, program: Option<&str>) -> Result<Self> {
        let Some(hooks) = grid_agents::agent(agent).hooks() else {
            bail!(Code::BadUsage.error("a command has no hooks"));
        };
        let file = checkout.join(hooks.file());
        let old_text = store::found(fs::read_to_string(&file), &file)?;
        let new_text = hooks
            .edit(old_text.as_deref(), program)
            .with_context(|| format!("{} was left as it is", file.display()))?;
        // A file without any settings is still the user's, unless grid's hooks were in it.
        let is_users_empty_file =
            new_text.is_none() && old_text.as_ref().is_some_and(|text| !text.contains(PROGRAM));
        let changed = new_text != old_text && !is_users_empty_file;
        Ok(Self { v: 1, agent, file, changed, new_text })
    }

    fn apply(&self, checkout: &Path) -> Result<()> {
        let file = &self.file;
        if let Some(text) = &self.new_text {
            return replace(file, text).with_context(|| format!("cannot write {}", file.display()));
        }
        if file.is_symlink() {
            return replace(file, "{}\n");
        }
        store::remove(file)?;
        for folder in file.ancestors().skip(1).take_while(|folder| *folder != checkout) {
            // This fails at the first folder that holds something else.
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// Replaces a file's text. A link stays a link, and the file keeps its mode.
fn replace(file: &Path, text: &str) -> Result<()> {
    let target = resolved(file);
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    // Creating a missing file first gives it the mode that the umask allows.
    let mode = File::options().append(true).create(true).open(&target)?.metadata()?.permissions();
    store::write_bytes(&target, text.as_bytes())?;
    Ok(fs::set_permissions(target, mode)?)
}

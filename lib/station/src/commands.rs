//! The commands that a station prepares, and their environments.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use grid_sys::os::{self, Lifetime};
use grid_sys::{Env, Run, program};

use crate::load::{LAST_GOOD_BYTES, LAST_GOOD_VARIABLE};
use crate::pipeline::STEP_VARIABLE;
use crate::place::{Place, resolved};
use crate::python_path;
use crate::station::Station;

/// An agent's name in bd is this, and then its bead's id.
pub const AGENT_ACTOR_PREFIX: &str = "grid-agent-";

impl Station {
    /// Prepares a run of git, bd or gh.
    pub fn tool(&self, program: &str, dir: &Path, timeout: Duration) -> Run {
        Run::new(program, dir, self.env.for_tools(), timeout)
    }

    /// Prepares a run of another grid tool on this station, with these same overrides.
    pub fn sibling(&self, tool: &str, timeout: Duration) -> Run {
        let program = program::sibling(&self.exe, tool, &self.env);
        let mut run =
            Run::new(program, &self.repository.root, self.env.clone(), timeout).grid_tool();
        if self.source.len() <= LAST_GOOD_BYTES {
            run = run.env(LAST_GOOD_VARIABLE, &self.source);
        }
        let overrides = self.overrides.iter().flat_map(|assignment| ["-c", assignment]);
        run.env("GRID_HOME", &self.home).env(STEP_VARIABLE, "1").args(overrides)
    }

    /// Prepares a tool to play an inner role, in a process that outlives this one. Its arguments are
    /// the role, the subject, and then the overrides.
    pub fn detached(&self, tool: &str, role: &str, subject: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program::sibling(&self.exe, tool, &self.env));
        command.arg(role).arg(subject).args(&self.overrides).current_dir(&self.repository.root);
        command.env_clear().envs(self.env.iter()).env("GRID_HOME", &self.home);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        os::isolate(&mut command, Lifetime::Independent);
        command
    }

    /// The environment of everything that runs in a worktree: agents, set-up and verify alike.
    pub fn worktree_env(&self, place: &Place) -> Env {
        let mut env = self.env.basics();
        env.pass(&self.env, self.settings.agent.pass_env.iter().map(String::as_str));
        remove_root_folders(&mut env, place);
        python_path::prefer_worktree(&mut env, place);
        env.set("GRID_BEAD_ID", place.bead.as_str());
        if place.path.exists()
            && let Ok(number) = self.worktree_number(place)
        {
            env.set("GRID_SLOT", number.to_string());
        }
        env.set("GRID_HOME", &self.home);
        env.set("GRID_ROOT", &place.substation.repository.root);
        env.set("GIT_CEILING_DIRECTORIES", place.parent());
        if let Some(workspace) = self.bd_workspace() {
            env.set("BEADS_DIR", workspace);
            // bd 0.62 and 1.x differ in which of the two they prefer.
            for variable in ["BEADS_ACTOR", "BD_ACTOR"] {
                env.set(variable, format!("{AGENT_ACTOR_PREFIX}{}", place.bead));
            }
            // Later bd logs who changed a status only on request, and grid must know that.
            env.set("BD_AUDIT_ENABLED", "1");
            // `bd prime` tells an agent to claim its bead, and to file a bead for each step.
            env.set("BD_PRIME_DISABLED", "true");
            env.pass(&self.env, ["BD_DISABLE_METRICS"]);
        }
        env
    }

    /// The environment of set-up, tear-down, verify and the repository's hooks.
    pub fn command_env(&self, place: &Place) -> Env {
        let mut env = self.worktree_env(place);
        self.apply_env_settings(&mut env);
        env.set("GRID_NESTED", "1");
        env
    }

    /// Applies `agent.drop_env` and then `agent.env`, in which an empty value removes a variable.
    pub fn apply_env_settings(&self, env: &mut Env) {
        env.remove(self.settings.agent.drop_env.iter().map(String::as_str));
        for (name, value) in &self.settings.agent.env {
            if value.is_empty() {
                env.remove([name.as_str()]);
            } else {
                env.set(name, value);
            }
        }
    }
}

/// With the root checkout's virtualenv or packages on a search path, tests in a worktree would run
/// the root's code. A single file, such as a certificate, does no harm.
fn remove_root_folders(env: &mut Env, place: &Place) {
    let root = &place.substation.repository.root;
    let is_home_in_root =
        env.get("HOME").is_some_and(|home| resolved(home.as_ref()).starts_with(root));
    if !is_home_in_root {
        env.remove_paths(|path| {
            let is_in_root = path.starts_with(root) || resolved(path).starts_with(root);
            is_in_root && !path.is_file()
        });
    }
}

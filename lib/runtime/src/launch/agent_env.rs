//! The environment that an agent gets, and finding its program there.

use std::path::{Path, PathBuf};

use grid_agents::{Choice, ProviderSetup};
use grid_model::{Code, Problem};
use grid_station::{Place, Station};
use grid_sys::Env;

/// An agent's environment, without the variables that name its attempt and those of the settings.
pub fn agent_env(station: &Station, place: &Place, choice: &Choice) -> Env {
    let agent = grid_agents::agent(choice.kind);
    let mut env = station.worktree_env(place);
    env.pass(&station.env, agent.variables(choice).iter().copied());
    let may_do_anything = choice.unrestricted || station.contains(choice.kind);
    if station.settings.approvals.restricts() || !may_do_anything {
        for (name, value) in agent.asking_variables(choice) {
            env.set(name, value);
        }
    }
    grid_git::ask_git_to_sync(&mut env);
    let mut configured = env.clone();
    station.apply_env_settings(&mut configured);
    let setup = ProviderSetup { choice, env: &configured, root: &place.substation.repository.root };
    let mut offered = station.env.clone();
    let mut with_providers = configured.clone();
    agent.credentials(&setup).pass(&offered, &mut with_providers);
    offered.remove(agent.spared_key(&with_providers));
    agent.credentials(&setup).pass(&offered, &mut env);
    env
}

/// Finds the agent's program, as far as that can be done before there is a worktree.
pub fn check_agent(station: &Station, place: &Place, choice: &Choice) -> Result<PathBuf, Problem> {
    let missing = |what: String| {
        Code::AgentMissing.error(what).hint(grid_agents::agent(choice.kind).install_hint())
    };
    let program = choice.command.first().ok_or_else(|| missing("agent.command is empty".into()))?;
    let is_in_worktree = Path::new(program).is_relative() && program.contains('/');
    if is_in_worktree {
        return Ok(program.into());
    }
    on_agents_path(station, place, program)
        .or_else(|| station.env.which(program, &place.path))
        .ok_or_else(|| missing(format!("the agent's program, {program}, was not found")))
}

/// Checks the choice. An agent that is installed in the root checkout gets its full path, since that
/// checkout's folders are not on its own `PATH`.
pub(super) fn locate_agent(
    station: &Station,
    place: &Place,
    mut choice: Choice,
) -> anyhow::Result<Choice> {
    let program = check_agent(station, place, &choice)?;
    if on_agents_path(station, place, &choice.command[0]).is_none() {
        choice.command[0] = program.to_string_lossy().into();
    }
    for word in choice.command.iter_mut().chain(&mut choice.args) {
        *word = station.own_argument_in_worktree(word)?;
    }
    Ok(choice)
}

fn on_agents_path(station: &Station, place: &Place, program: &str) -> Option<PathBuf> {
    station.command_env(place).which(program, &place.path)
}

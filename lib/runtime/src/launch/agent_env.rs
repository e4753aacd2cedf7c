//! The environment that an agent gets, and finding its program there.

use std::path::{Path, PathBuf};

use grid_agents::Choice;
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem};
use grid_station::{Place, Station};
use grid_sys::Env;

/// An agent's environment, without the variables that name its attempt and those of the settings.
pub fn agent_env(station: &Station, place: &Place, kind: AgentKind) -> Env {
    let mut env = station.worktree_env(place);
    env.pass(&station.env, grid_agents::agent(kind).variables().iter().copied());
    env.pass_model_credentials(&station.env);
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
    let mut env = agent_env(station, place, choice.kind);
    station.apply_env_settings(&mut env);
    env.which(program, &place.path)
        .ok_or_else(|| missing(format!("the agent's program, {program}, was not found")))
}

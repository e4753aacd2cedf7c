//! Trying each real part, and saying how to mend it.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_git::{RegisteredRoot, Repo};
use grid_ledger::Ledger;
use grid_model::report::word;
use grid_model::settings::AgentKind;
use grid_model::{Bead, Code, Problem};
use grid_station::{Station, Substation};
use grid_sys::Run;
use serde::Serialize;

use crate::{Pause, PauseCause};

const OLDEST_GIT: [u32; 2] = [2, 38];
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub struct Check {
    pub check: String,
    pub ok: bool,
    /// What was found, or what is wrong.
    pub detail: String,
    pub code: Option<&'static str>,
    pub hint: Option<String>,
}

fn check(name: impl Into<String>, found: Result<String>) -> Check {
    match found.map_err(|error| Problem::of(&error)) {
        Ok(detail) => Check { check: name.into(), ok: true, detail, code: None, hint: None },
        Err(Problem { code, message, hint }) => {
            Check { check: name.into(), ok: false, detail: message, code: Some(code.name()), hint }
        }
    }
}

/// Starts no agent, and writes to no ledger.
pub fn doctor(station: &Station) -> Vec<Check> {
    let mut checks = vec![
        check("tools", tools(station)),
        check("git", git(station)),
        check("prefixes", prefixes(station)),
    ];
    checks.extend([
        check("ledger", Ledger::of(station).check()),
        check("agent", agent(station)),
        check("provider", provider(station)),
    ]);
    match station.substations() {
        Ok(substations) => substations
            .iter()
            .for_each(|one| checks.extend(substation(station, one, substations.len() > 1))),
        Err(error) => checks.push(check("substations", Err(error))),
    }
    checks
}

fn tools(station: &Station) -> Result<String> {
    let version = env!("CARGO_PKG_VERSION");
    for tool in grid_sys::program::TOOLS {
        let found =
            station.sibling(tool, PATIENCE).arg("--version").checked(Code::ProgramMissing)?.text();
        if !found.ends_with(version) {
            bail!(
                Code::ProgramMissing
                    .error(format!("{found} is beside grid {version}"))
                    .hint("install all of the tools together")
            );
        }
    }
    Ok(format!("all at {version}"))
}

fn git(station: &Station) -> Result<String> {
    let found = station
        .tool("git", &station.repository.root, PATIENCE)
        .arg("--version")
        .checked(Code::GitFailed)?
        .text();
    let numbers: Vec<u32> = found.split([' ', '.']).filter_map(|word| word.parse().ok()).collect();
    if numbers[..] < OLDEST_GIT[..] {
        bail!(
            Code::GitFailed.error(format!("{found} is too old")).hint("install git 2.38 or later")
        );
    }
    Ok(found)
}

fn prefixes(station: &Station) -> Result<String> {
    let names: Vec<_> = station.settings.substation.iter().map(|one| &*one.name).collect();
    if names.is_empty() {
        bail!(
            Code::NotOwned
                .error("no prefix is owned, so no bead would be dispatched")
                .hint("run `grid init --prefix NAME`")
        );
    }
    Ok(names.join(", "))
}

fn agent(station: &Station) -> Result<String> {
    let bead = Bead::named("doctor");
    let (choice, place) = (Choice::of(&station.settings.agent, &bead)?, station.place(&bead)?);
    let program = grid_runtime::check_agent(station, &place, &choice)?;
    let mut job = grid_model::Job::new(&bead);
    job.set(&grid_model::report::Worktree::default());
    grid_agents::prompt(station, &job)?;
    if choice.kind == AgentKind::Command {
        return Ok(format!("the command {}", program.display()));
    }
    let is_refusal = |pause: &Pause| {
        pause.binds(Some(choice.kind))
            && matches!(pause.cause, PauseCause::Auth | PauseCause::NoCredit)
    };
    if let Some(pause) = crate::pause::pauses(station)?.into_iter().find(is_refusal) {
        bail!(
            Code::Paused
                .error(pause.to_string())
                .hint("mend that, and run `grid-traj tick --retry`")
        );
    }
    let mut env = grid_runtime::agent_env(station, &place, choice.kind);
    station.apply_env_settings(&mut env);
    let billing = grid_agents::agent(choice.kind)
        .billing(&env)
        .map(|billing| format!("; it would use {billing}, which is not tried here"))
        .unwrap_or_default();
    let output = Run::new(&program, &station.repository.root, env, PATIENCE)
        .args(&choice.command[1..])
        .arg("--version")
        .checked(Code::AgentMissing)?;
    let version = grid_model::text::one_line(&(output.text() + " " + &output.stderr));
    Ok(format!("{} {}{billing}", word(choice.kind), grid_model::text::head(&version, 60)))
}

fn provider(station: &Station) -> Result<String> {
    grid_runtime::check_provider(station).map(|()| word(station.settings.spawn.provider))
}

fn substation(station: &Station, substation: &Substation, is_one_of_many: bool) -> Vec<Check> {
    let name = |what: &str| {
        if is_one_of_many { format!("{what} of {}", substation.name) } else { what.into() }
    };
    let repo = match Repo::open(station, substation) {
        Ok(repo) => repo,
        Err(error) => return vec![check(name("repository"), Err(error))],
    };
    let remote = repo.ensure_room_for_branches().and_then(|()| repo.register_root()).map(
        |RegisteredRoot { base, base_sha: tip }| {
            format!("{}/{} at {}", base.remote, base.branch, grid_model::text::head(&tip, 12))
        },
    );
    let forge = grid_forge::choose(station, &repo.urls().unwrap_or_default());
    let forge = forge.and_then(|forge| {
        forge.map_or(
            Ok("none: branches are pushed, and no pull request is opened".into()),
            |forge| forge.check(),
        )
    });
    vec![
        check(name("remote"), remote),
        check(name("identity"), repo.identity()),
        check(name("forge"), forge),
    ]
}

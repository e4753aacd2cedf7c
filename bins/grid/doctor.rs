//! `grid doctor`: trying each part that grid needs, and saying how to mend it.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_cli::{Listing, Tool};
use grid_git::{RegisteredRoot, Repo};
use grid_ledger::Ledger;
use grid_lifecycle::PauseCause;
use grid_model::report::{Worktree, word};
use grid_model::settings::AgentKind;
use grid_model::{Bead, Code, Job, Problem, Severity, text};
use grid_station::{Station, Substation};
use grid_sys::Run;
use grid_sys::program::TOOLS;
use serde::Serialize;

const OLDEST_GIT: [u32; 2] = [2, 38];

/// How long a program may take to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub(crate) struct Check {
    #[serde(rename = "check")]
    name: String,
    pub(crate) ok: bool,
    /// What was found, or what is wrong.
    detail: String,
    code: Option<&'static str>,
    hint: Option<String>,
}

impl Check {
    fn new(name: impl Into<String>, found: Result<String>) -> Self {
        let name = name.into();
        match found {
            Ok(detail) => Self { name, ok: true, detail, code: None, hint: None },
            Err(error) => {
                let Problem { code, message, hint, .. } = Problem::of(&error);
                Self { name, ok: false, detail: message, code: Some(code.name()), hint }
            }
        }
    }

    /// The check's name, state and detail, as a table shows them.
    pub(crate) fn cells(&self) -> [String; 3] {
        let state = if self.ok { "ok" } else { "FAILED" };
        let detail = match &self.hint {
            Some(hint) => format!("{}; {hint}", self.detail),
            None => self.detail.clone(),
        };
        [self.name.clone(), state.into(), detail]
    }
}

pub(crate) fn run(tool: &Tool, listing: Listing, runs_verify: bool) -> Result<()> {
    let station = &tool.station()?;
    let mut checks = check_all(station);
    if runs_verify {
        for substation in station.substations().unwrap_or_default() {
            checks.push(Check::new("verify", check_verify(station, &substation)));
        }
    }
    if checks.iter().any(|check| !check.ok) {
        tool.count(Severity::Failure);
    }
    let rows = checks.iter().map(|check| (check, check.cells())).collect();
    listing.records(tool, ["CHECK", "STATE", "DETAIL"], rows)
}

/// Runs every check. None of them starts an agent or writes to the ledger.
pub(crate) fn check_all(station: &Station) -> Vec<Check> {
    let mut checks = vec![
        Check::new("tools", check_tools(station)),
        Check::new("git", check_git(station)),
        Check::new("prefixes", check_prefixes(station)),
        Check::new("ledger", Ledger::of(station).check()),
        Check::new("agent", check_agent(station)),
        Check::new("sandbox", check_sandbox(station)),
        Check::new("provider", check_provider(station)),
        Check::new("checking", Ok(describe_verify(station))),
    ];
    match station.substations() {
        Ok(substations) => {
            for substation in &substations {
                for mut check in check_substation(station, substation) {
                    if substations.len() > 1 {
                        check.name = format!("{} of {}", check.name, substation.name);
                    }
                    checks.push(check);
                }
            }
        }
        Err(error) => checks.push(Check::new("substations", Err(error))),
    }
    checks
}

fn check_tools(station: &Station) -> Result<String> {
    let version = env!("CARGO_PKG_VERSION");
    for tool in TOOLS {
        let run = station.sibling(tool, VERSION_TIMEOUT).arg("--version");
        let found = run.checked(Code::ProgramMissing)?.text();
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

fn check_git(station: &Station) -> Result<String> {
    let run = station.tool("git", &station.repository.root, VERSION_TIMEOUT).arg("--version");
    let found = run.checked(Code::GitFailed)?.text();
    let numbers: Vec<u32> = found.split([' ', '.']).filter_map(|word| word.parse().ok()).collect();
    if numbers[..] < OLDEST_GIT[..] {
        bail!(
            Code::GitFailed.error(format!("{found} is too old")).hint("install git 2.38 or later")
        );
    }
    Ok(found)
}

fn check_prefixes(station: &Station) -> Result<String> {
    let names: Vec<_> =
        station.settings.substation.iter().map(|substation| &*substation.name).collect();
    if names.is_empty() {
        bail!(
            Code::NotOwned
                .error("no prefix is owned, so no bead would be dispatched")
                .hint("run `grid init --prefix NAME`")
        );
    }
    if station.has_other_settings_checked_out() {
        return Ok(format!("{}, by the base's grid.toml and not this branch's", names.join(", ")));
    }
    Ok(names.join(", "))
}

fn check_agent(station: &Station) -> Result<String> {
    let bead = Bead::named("doctor");
    let choice = Choice::of(&station.settings.agent, &bead)?;
    let place = station.place(&bead)?;
    let program = grid_runtime::check_agent(station, &place, &choice)?;

    // Rendering a prompt finds the mistakes in the user's template.
    let mut job = Job::new(&bead);
    job.set(&Worktree::default());
    grid_agents::prompt(station, &job)?;

    if choice.kind == AgentKind::Command {
        return Ok(format!("the command {}", program.display()));
    }
    ensure_account_works(station, choice.kind)?;
    if choice.kind == AgentKind::Acp {
        let mut found = format!("{}, through ACP; its login is not tried here", program.display());
        if !grid_agents::acp::Profile::of(&choice.command).reports_as_it_works() {
            found += &format!("; {}", grid_model::UNCAPPED_AGENT);
        }
        return Ok(found);
    }

    let mut env = grid_runtime::agent_env(station, &place, &choice);
    station.apply_env_settings(&mut env);
    let billing = match grid_agents::agent(choice.kind).billing(&env) {
        Some(billing) => format!("; it would use {billing}, which is not tried here"),
        None => String::new(),
    };
    let output = Run::new(&program, &station.repository.root, env, VERSION_TIMEOUT)
        .args(&choice.command[1..])
        .arg("--version")
        .checked(Code::AgentMissing)?;
    let version = text::one_line(&format!("{} {}", output.text(), output.stderr));
    Ok(format!("{} {}{billing}", word(choice.kind), text::head(&version, 60)))
}

/// Fails while the station is paused because the agent's login or credit was refused.
fn ensure_account_works(station: &Station, agent: AgentKind) -> Result<()> {
    for pause in grid_records::pauses::current(station)? {
        if pause.holds(Some(agent), None)
            && matches!(pause.cause, PauseCause::Auth | PauseCause::NoCredit)
        {
            bail!(
                Code::Paused
                    .error(pause.to_string())
                    .hint("mend that, and run `grid-traj tick --retry`")
            );
        }
    }
    Ok(())
}

fn check_sandbox(station: &Station) -> Result<String> {
    if !station.contains(station.settings.agent.kind()) {
        return Ok("off: the agent runs with all of your rights".into());
    }
    station.ensure_sandbox_can_start()?;
    Ok("starts; `grid doctor --verify` tries set-up and verify in it".into())
}

fn check_verify(station: &Station, substation: &Substation) -> Result<String> {
    let place = substation.place(format!("{}-doctor", substation.name).parse()?);
    if station.contains(station.settings.agent.kind()) {
        station.contain(&place)?;
    }
    station.clear_denials(&place)?;
    Repo::open(station, substation)?.try_commands(&place)?;
    let ran = match (&station.settings.worktree.setup, &station.settings.land.verify) {
        (Some(_), Some(_)) => "set-up and verify pass",
        (None, Some(_)) => "verify passes",
        (Some(_), None) => "no test was run, since land.verify is not set. Set-up passes",
        (None, None) => "no test was run, since land.verify is not set. A worktree can be made",
    };
    let way = if station.is_contained(&place) { "in" } else { "without" };
    Ok(station.with_denials(
        &place.bead,
        &format!("{ran} on the base of {}, {way} a sandbox", substation.name),
    ))
}

fn describe_verify(station: &Station) -> String {
    match &station.settings.land.verify {
        Some(command) => format!("{} must pass before a push", text::one_line(command)),
        None => "nothing is verified before a push, since land.verify is not set".into(),
    }
}

fn check_provider(station: &Station) -> Result<String> {
    grid_runtime::check_provider(station)?;
    Ok(word(station.settings.spawn.provider))
}

fn check_substation(station: &Station, substation: &Substation) -> Vec<Check> {
    let repo = match Repo::open(station, substation) {
        Ok(repo) => repo,
        Err(error) => return vec![Check::new("repository", Err(error))],
    };
    vec![
        Check::new("remote", check_remote(station, substation, &repo)),
        Check::new("identity", repo.identity()),
        Check::new("forge", check_forge(station, &repo)),
    ]
}

fn check_remote(station: &Station, substation: &Substation, repo: &Repo) -> Result<String> {
    repo.ensure_room_for_branches()?;
    let RegisteredRoot { base, base_sha } = repo.register_root()?;
    grid_steps::ensure_may_land(station, repo, substation, &repo.fetch(Duration::ZERO)?)?;
    Ok(format!("{base} at {}", text::head(&base_sha, 12)))
}

fn check_forge(station: &Station, repo: &Repo) -> Result<String> {
    let Some(forge) = grid_forge::choose(station, &repo.urls().unwrap_or_default())? else {
        return Ok("none: branches are pushed, and no pull request is opened".into());
    };
    let version = forge.check_version()?;
    let repository = forge.check()?;
    match version {
        Some(version) => Ok(format!("{repository}, through {version}")),
        None => Ok(repository),
    }
}

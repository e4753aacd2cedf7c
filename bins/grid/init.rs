//! `grid init`: writing `grid.toml`, and telling the user what was found.

use std::path::Path;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_git::Repo;
use grid_ledger::Ledger;
use grid_model::report::word;
use grid_model::settings::{self, LedgerKind, Settings};
use grid_model::{Code, Severity, text};
use grid_station::{Station, settings_file};
use grid_sys::store;
use humantime::format_duration;

use crate::args::InitOptions;
use crate::{agent_settings, doctor, project};

/// The new settings, with AGENT, LEDGER and PREFIX still to be filled in.
const TEMPLATE: &str = include_str!("grid.toml");

const MAX_PREFIX_BYTES: usize = 32;
const SECONDS_IN_A_DAY: u64 = 24 * 60 * 60;

/// Writes the settings unless there are some, and prepares the ledger. Commits nothing.
pub(crate) fn run(tool: &Tool, options: InitOptions) -> Result<()> {
    let station = tool.station()?;
    if store::exists(&station.repository.root.join(settings::FILE_NAME))? {
        ensure_settings_agree(&station, &options)?;
        Ledger::of(&station).prepare()?;
        tool.say("grid.toml exists, and is left as it is");
    } else {
        write_settings(tool, &station, options)?;
        tool.say("wrote grid.toml; commit it when you like");
    }
    // Opening the station again loads the settings that were just written.
    report(tool, &tool.station()?);
    Ok(())
}

fn ensure_settings_agree(station: &Station, options: &InitOptions) -> Result<()> {
    let settings = &station.settings;
    let ledger =
        if station.bd_workspace().is_some() { LedgerKind::Bd } else { LedgerKind::Builtin };
    let is_owned = |prefix: &str| {
        let name = prefix.trim_end_matches('-');
        settings.substation.iter().any(|substation| *substation.name == *name)
    };
    let agrees = options.prefix.as_deref().is_none_or(is_owned)
        && options.ledger.is_none_or(|kind| kind == ledger)
        && options.label.as_ref().is_none_or(|label| Some(label) == settings.plan.label.as_ref())
        && options.agent.as_ref().is_none_or(|name| agent_settings::is_chosen(name, settings));
    if !agrees {
        bail!(
            Code::BadUsage
                .error("grid.toml exists and says otherwise")
                .hint("edit it, or add a prefix with `grid-worktree register NAME`")
        );
    }
    Ok(())
}

fn write_settings(tool: &Tool, station: &Station, options: InitOptions) -> Result<()> {
    let root = &station.repository.root;
    let ledger = choose_ledger(root, options.ledger)?;
    let mut planned = station.clone();
    planned.settings.ledger.kind = Some(ledger);
    let prefix = match options.prefix {
        Some(prefix) => prefix,
        None => Ledger::of(&planned).prefix()?.unwrap_or_else(|| prefix_from_folder(root)),
    };
    let prefix = toml::Value::from(prefix.trim().trim_end_matches('-'));
    let agent = options.agent.unwrap_or_else(|| agent_settings::first_installed(station).into());

    // The prefix goes in last, since it is the user's text and may hold one of the other words.
    let mut source = TEMPLATE
        .replace("AGENT", &agent_settings::kind_of(&agent))
        .replace("LEDGER", &word(ledger))
        .replace("PREFIX", &prefix.to_string());
    let project = project::commands(root);
    let mut found = agent_settings::of(&agent, station);
    found.extend(project.setup.map(|command| ("worktree", "setup", command.into())));
    found.extend(project.verify.map(|command| ("land", "verify", command.into())));
    found.extend(options.label.map(|label| ("plan", "label", label.into())));
    if is_on_gitea(&settings_of(station, &source)?) {
        found.push(("land", "forge", "gitea".into()));
    }
    for (table, key, value) in found {
        tool.say(&format!("set {table}.{key} = {value}; change it if it is not right"));
        source = with_setting(&source, key, &value);
    }
    planned.settings = settings_file::check(&source)?;
    Ledger::of(&planned).prepare()?;
    settings_file::write(root, &source)
}

fn settings_of(station: &Station, source: &str) -> Result<Station> {
    let mut planned = station.clone();
    planned.settings = settings_file::check(source)?;
    Ok(planned)
}

/// GitHub is known by its name, and is not asked.
fn is_on_gitea(station: &Station) -> bool {
    let find = || {
        let urls = Repo::open(station, &station.substations()?.remove(0))?.urls()?;
        anyhow::Ok(
            grid_forge::choose(station, &urls)?.is_none() && grid_forge::is_gitea(station, &urls),
        )
    };
    find().unwrap_or(false)
}

/// Puts a setting in the place of the template's example of it.
fn with_setting(source: &str, key: &str, value: &toml::Value) -> String {
    let example = format!("# {key} = ");
    let Some(line) = source.lines().find(|line| line.starts_with(&example)) else {
        return source.into();
    };
    let comment = line.rsplit_once(" # ").map_or("", |(_, comment)| comment);
    source.replacen(line, &format!("{key} = {value} # {comment}"), 1)
}

fn choose_ledger(root: &Path, wanted: Option<LedgerKind>) -> Result<LedgerKind> {
    if root.join(".beads").is_dir() {
        return Ok(wanted.unwrap_or(LedgerKind::Bd));
    }
    if wanted == Some(LedgerKind::Bd) {
        bail!(
            Code::LedgerFailed
                .error(format!("{} has no bd workspace", root.display()))
                .hint("run `bd init` first, or use --ledger builtin")
        );
    }
    Ok(LedgerKind::Builtin)
}

fn prefix_from_folder(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return "app".into();
    }
    text::head(&words.join("-"), MAX_PREFIX_BYTES).trim_end_matches('-').into()
}

/// Shows the doctor's checks, the limits in force, and what to do next.
fn report(tool: &Tool, station: &Station) {
    let checks = doctor::check_all(station);
    for check in &checks {
        let [name, state, detail] = check.cells();
        tool.say_plainly(&format!("  {name:9} {state:6} {detail}"));
    }
    tool.say("the limits in force:");
    for limit in limits(&station.settings) {
        tool.say_plainly(&format!("  {limit}"));
    }
    if checks.iter().all(|check| check.ok) {
        tool.say(
            "next, `grid dispatch --dry-run` shows what would start, and `grid dispatch --drain` starts it",
        );
    } else {
        tool.count(Severity::Failure);
        tool.say("next, mend what has FAILED, and check again with `grid doctor`");
    }
}

fn limits(settings: &Settings) -> Vec<String> {
    let Settings { dispatch, agent, land, spawn, reap, budget, recovery, stack, approvals, .. } =
        settings;
    vec![
        format!(
            "{} at once (dispatch.jobs), for beads of type {} (dispatch.types)",
            text::counted(dispatch.jobs.0, "agent"),
            dispatch.types.join(", ")
        ),
        format!(
            "{} for an attempt (agent.timeout), and {} to verify it (land.verify_timeout)",
            format_duration(agent.timeout.0),
            format_duration(land.verify_timeout.0)
        ),
        format!("{} of output for an attempt (spawn.log_size)", spawn.log_size),
        format!(
            "{} of salvage (reap.salvage_size), kept {} days (reap.salvage_age)",
            reap.salvage_size,
            (reap.salvage_age.0.as_secs() / SECONDS_IN_A_DAY).max(1)
        ),
        format!(
            "${} for a bead (budget.bead_usd) and ${} a day (budget.day_usd), as agents report it",
            budget.bead_usd.0, budget.day_usd.0
        ),
        format!(
            "{} tokens for a bead (budget.bead_tokens) and {} a day (budget.day_tokens)",
            budget.bead_tokens.0, budget.day_tokens.0
        ),
        format!(
            "{} (budget.rounds) and {} crashes (recovery.crashes), before a bead waits for you",
            text::counted(budget.rounds, "round"),
            recovery.crashes.0
        ),
        format!(
            "{} open pull requests (budget.open_prs), and {} unmerged beads beneath a new one (stack.depth)",
            budget.open_prs.0, stack.depth
        ),
        format!(
            "{} to answer a tool call that asks (approvals.timeout)",
            format_duration(approvals.timeout.0)
        ),
        format!("no agent starts with less than {} free (budget.free_disk)", budget.free_disk),
    ]
}

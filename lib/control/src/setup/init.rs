//! Writing `grid.toml`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use grid_ledger::Ledger;
use grid_model::report::word;
use grid_model::settings::{self, AgentKind, LedgerKind, Settings};
use grid_model::{Code, text};
use grid_station::Station;
use grid_sys::store;
use humantime::format_duration;
use toml::Value;

/// What the user has chosen. The rest is found out.
#[derive(Default)]
pub struct Answers {
    pub prefix: Option<String>,
    pub ledger: Option<LedgerKind>,
    pub agent: Option<AgentKind>,
}

/// Writes the settings unless there are some, and says whether it did. Commits nothing.
pub fn init(station: &Station, answers: Answers) -> Result<bool> {
    let root = &station.repository.root;
    if store::exists(&root.join(settings::FILE_NAME))? {
        ensure_agreement(station, &answers)?;
        return Ledger::of(station).prepare().map(|()| false);
    }
    let has_bd = root.join(".beads").is_dir();
    let ledger =
        answers.ledger.unwrap_or(if has_bd { LedgerKind::Bd } else { LedgerKind::Builtin });
    if ledger == LedgerKind::Bd && !has_bd {
        bail!(
            Code::LedgerFailed
                .error(format!("{} has no bd workspace", root.display()))
                .hint("run `bd init` first, or use --ledger builtin")
        );
    }
    let mut planned = station.clone();
    planned.settings.ledger.kind = Some(ledger);
    let prefix = match answers.prefix {
        Some(prefix) => prefix,
        None => Ledger::of(&planned).prefix()?.unwrap_or_else(|| prefix_from(root)),
    };
    let is_installed = |kind: &AgentKind| station.env.which(word(kind), root).is_some();
    let agent = answers
        .agent
        .or([AgentKind::Claude, AgentKind::Codex, AgentKind::Pi].into_iter().find(is_installed));
    let source = include_str!("grid.toml")
        .replace("AGENT", &word(agent.unwrap_or(AgentKind::Claude)))
        .replace("LEDGER", &word(ledger))
        .replace("PREFIX", &Value::from(prefix.trim().trim_end_matches('-')).to_string());
    planned.settings = checked(&source)?;
    Ledger::of(&planned).prepare()?;
    write(root, &source).map(|()| true)
}

fn ensure_agreement(station: &Station, answers: &Answers) -> Result<()> {
    let settings = &station.settings;
    let ledger =
        if station.bd_workspace().is_some() { LedgerKind::Bd } else { LedgerKind::Builtin };
    let is_owned = |prefix: &String| {
        settings.substation.iter().any(|one| *one.name == *prefix.trim_end_matches('-'))
    };
    let agrees = answers.prefix.as_ref().is_none_or(is_owned)
        && answers.ledger.is_none_or(|kind| kind == ledger)
        && answers.agent.is_none_or(|kind| kind == settings.agent.kind());
    if !agrees {
        bail!(
            Code::BadUsage
                .error("grid.toml exists and says otherwise")
                .hint("edit it, or add a prefix with `grid-worktree register NAME`")
        );
    }
    Ok(())
}

fn prefix_from(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        "app".into()
    } else {
        text::head(&words.join("-"), 32).trim_end_matches('-').into()
    }
}

fn checked(source: &str) -> Result<Settings> {
    toml::from_str(source)
        .map_err(|error| Code::BadUsage.error(text::one_line(error.message())).into())
}

/// Replaces the file by rename, and keeps its mode and any link to it.
fn write(root: &Path, source: &str) -> Result<()> {
    let path = grid_station::resolved(&root.join(settings::FILE_NAME));
    let draft = path.with_extension(format!("toml.{}", std::process::id()));
    let write = || {
        fs::write(&draft, source)?;
        fs::metadata(&path).map_or(Ok(()), |old| fs::set_permissions(&draft, old.permissions()))?;
        fs::rename(&draft, &path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Adds a `[[substation]]` to the settings, unless they have that very one. `root` is absolute.
pub fn add_substation(
    station: &Station,
    name: &str,
    root: Option<&Path>,
    base: Option<&str>,
) -> Result<()> {
    let home = &station.repository.root;
    let root = root
        .map(|root| grid_station::Repository::around(root).map(|found| found.root))
        .transpose()?;
    if station.settings.substation.iter().any(|one| *one.name == *name) {
        let known = station.substation(name)?;
        if root.is_some_and(|root| root != known.repository.root)
            || base.is_some_and(|base| Some(base) != known.base.as_deref())
        {
            bail!(
                Code::BadUsage
                    .error(format!("grid.toml has {name} with another root or base"))
                    .hint("edit it there")
            );
        }
        return Ok(());
    }
    let path = home.join(settings::FILE_NAME);
    let mut source =
        if store::exists(&path)? { store::read_text(&path)? + "\n" } else { String::new() };
    // A neighbour is named from here, so that the two can be moved together.
    let relative = |root: &Path| match (
        root.strip_prefix(home),
        home.parent().map(|parent| root.strip_prefix(parent)),
    ) {
        (Ok(inside), _) => inside.into(),
        (_, Some(Ok(beside))) => Path::new("..").join(beside),
        _ => root.to_owned(),
    };
    let root =
        root.filter(|root| root != home).map(|root| relative(&root).to_string_lossy().into_owned());
    source.push_str("[[substation]]\n");
    for (key, value) in [("name", Some(name)), ("root", root.as_deref()), ("base", base)] {
        source.extend(value.map(|value| format!("{key} = {}\n", Value::from(value))));
    }
    checked(&source)?;
    write(home, &source)
}

/// The limits in force, for a person.
pub fn limits(settings: &Settings) -> Vec<String> {
    let Settings { dispatch, agent, land, spawn, reap, budget, .. } = settings;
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
            (reap.salvage_age.0.as_secs() / 86400).max(1)
        ),
        format!(
            "${} for a bead (budget.bead_usd) and ${} a day (budget.day_usd), as agents report it",
            budget.bead_usd.0, budget.day_usd.0
        ),
    ]
}

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_git::Repo;
use grid_ledger::Ledger;
use grid_model::{Bead, Code, Problem, planned};
use grid_plan::{Planned, Target};
use grid_station::Station;
use jiff::Timestamp;

mod args;

use args::Args;

const MOST_PLAN_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let prefixes = prefixes(station, args.prefix.as_deref())?;
    let plan = if args.issues { None } else { Some(read_plan(tool, args.file.as_deref())?) };
    let known = &known_beads(station)?;
    let target = |prefix| Target { prefix, known, now: Timestamp::now() };
    let Planned { mut beads, remarks } = match (plan, &prefixes[..]) {
        (Some((name, text)), [prefix]) => {
            let named = |problem: Problem| Problem {
                message: format!("{name}: {}", problem.message),
                ..problem
            };
            grid_plan::from_markdown(&text, &name, &target(prefix)).map_err(named)?
        }
        (Some(_), _) => bail!(
            Code::BadUsage.error("several prefixes are owned").hint("choose one with --prefix")
        ),
        (None, _) => read_issues(station, prefixes.iter().map(|prefix| target(prefix)))?,
    };
    for remark in remarks {
        tool.say(&remark);
    }
    if args.changed {
        beads.retain(|bead| change_of(bead, known) != "same");
    }
    if !args.listing.is_table() {
        for bead in &beads {
            tool.print(bead)?;
        }
        return Ok(());
    }
    let rows = beads.iter().map(|bead| {
        let after = Vec::from_iter(bead.prerequisites()).join(" ");
        let mut title = bead.text("title").to_owned();
        if bead.issue_type() == "epic" {
            title += " (epic)";
        }
        (bead, [bead.text("id").into(), change_of(bead, known).into(), after, title])
    });
    args.listing.records(tool, ["BEAD", "CHANGE", "AFTER", "TITLE"], rows.collect())?;
    tool.say("nothing is imported until you pipe this into `grid beadw import`");
    Ok(())
}

fn prefixes(station: &Station, wanted: Option<&str>) -> Result<Vec<String>> {
    let mut owned =
        Vec::from_iter(station.settings.substation.iter().map(|it| it.name.to_string()));
    owned.retain(|name| wanted.is_none_or(|wanted| wanted.trim_end_matches('-') == name));
    if owned.is_empty() {
        bail!(Code::NotOwned.error("no such prefix is owned").hint("`grid init` sets one"));
    }
    Ok(owned)
}

/// The plan's name, and its text.
fn read_plan(tool: &Tool, file: Option<&Path>) -> Result<(String, String)> {
    let Some(file) = file.filter(|file| *file != Path::new("-")) else {
        return Ok(("stdin".into(), tool.read_text(MOST_PLAN_BYTES)?));
    };
    let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let opened = File::open(tool.invocation.dir.join(file)).map_err(|error| {
        Code::BadInput.error(format!("cannot read {}: {error}", file.display()))
    })?;
    let text = grid_cli::read_text(opened, &name, MOST_PLAN_BYTES)?;
    Ok((name, text))
}

/// Of a bead that no plan made, only the id is kept.
fn known_beads(station: &Station) -> Result<HashMap<String, Bead>> {
    let mut known = HashMap::new();
    let ledger = Ledger::of(station);
    if ledger.exists() {
        ledger.export(|bead| {
            let id = bead.text("id").to_owned();
            let is_planned = !bead.meta(planned::DIGEST).is_empty();
            known.insert(id.clone(), if is_planned { bead } else { Bead::named(&id) });
            Ok(())
        })?;
    }
    Ok(known)
}

/// The issues of a repository that several substations share go to the first of those.
fn read_issues<'a>(
    station: &Station,
    targets: impl Iterator<Item = Target<'a>>,
) -> Result<Planned> {
    let Some(label) = &station.settings.plan.label else {
        bail!(
            Code::BadSettings
                .error("plan.label is not set")
                .hint("set it to the label that makes an issue work")
        );
    };
    let mut all = Planned::default();
    let mut remotes = HashSet::new();
    for target in targets {
        let urls = Repo::open(station, &station.substation(target.prefix)?)?.urls()?;
        let Some(forge) = grid_forge::choose(station, &urls)? else {
            bail!(
                Code::BadSettings
                    .error("plan.label is set, and there is no forge")
                    .hint("set land.forge")
            );
        };
        if remotes.insert(urls) {
            let planned = grid_plan::from_issues(&*forge, label.trim(), &target)?;
            all.beads.extend(planned.beads);
            all.remarks.extend(planned.remarks);
        }
    }
    Ok(all)
}

fn change_of(bead: &Bead, known: &HashMap<String, Bead>) -> &'static str {
    match known.get(bead.text("id")) {
        None => "new",
        Some(known) if known.meta(planned::DIGEST) == bead.meta(planned::DIGEST) => "same",
        Some(_) if matches!(bead.text("status"), "closed" | "blocked") => "stopped",
        Some(_) => "changed",
    }
}

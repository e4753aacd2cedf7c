use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::{Jobs, Step, Targets, Tool};
use grid_control::{Claimant, Decision, Detail, Pace, Release};
use grid_ledger::Ledger;
use grid_model::{Bead, BeadId, Code, Job, JsonObjects, Problem, text};
use grid_station::Station;

mod args;
mod show;

use args::{Args, Create, Gate};

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let (station, writes) = (
        &tool.station()?,
        !matches!(
            args,
            Args::Export
                | Args::List { .. }
                | Args::Claim { .. }
                | Args::Gate(Gate { retry: false, give_up: false, .. })
        ),
    );
    let result = act(args, tool, station);
    if writes {
        grid_control::ring(station);
    }
    result
}

fn act(args: Args, tool: &Tool, station: &Station) -> Result<()> {
    let ledger = Ledger::of(station);
    let jobs = |targets: Targets| tool.jobs(station, targets.ids, Detail::Noted);
    // Given a session's id, these act on that very bead, and not on its work.
    let beads = |targets: Targets| tool.jobs(station, targets.ids, Detail::Bare);
    let (plain, failed_too) = (Step::ONE_BY_ONE, Step { takes_failed: true, ..Step::ONE_BY_ONE });
    match args {
        Args::Create(create) => {
            let id = new_id(station, &create)?;
            let bead = grid_control::create(station, &id, create.into_draft())?;
            tool.emit(&Job::new(&bead)).inspect(|()| show::created(tool, station, &bead))
        }
        Args::Claim { targets, no_wait, for_dispatcher } => claim(
            tool,
            station,
            beads(targets)?,
            no_wait,
            if for_dispatcher { Claimant::Dispatcher } else { Claimant::Script },
        ),
        Args::Release { targets, reason, unstarted } => beads(targets)?.each(failed_too, |job| {
            grid_control::release(
                station,
                job,
                Release { reason: &reason, only_unstarted: unstarted },
            )
        }),
        Args::Update(mut update) => {
            let targets = Targets { ids: std::mem::take(&mut update.targets.ids) };
            beads(targets)?.each(plain, |job| {
                grid_control::update(
                    station,
                    job,
                    &update.change(),
                    update.transition,
                    &update.expected(),
                )
            })
        }
        Args::Close { targets, reason, merged } => {
            beads(targets)?.each(plain, |job| grid_control::close(station, job, &reason, merged))
        }
        Args::Delete(targets) => {
            beads(targets)?.each(plain, |job| grid_control::delete(station, job))
        }
        Args::Session(targets) => {
            jobs(targets)?.each(failed_too, |job| grid_control::sync_session(station, job))
        }
        Args::Gate(Gate { targets, retry: false, give_up: false, listing, .. }) => {
            show::gates(tool, station, &targets.ids, listing)
        }
        Args::Gate(Gate { targets, retry, note, .. }) => {
            let note = note.as_deref().unwrap_or("");
            let decision = if retry { Decision::Retry(note) } else { Decision::GiveUp(note) };
            beads(targets)?.each(plain, |job| grid_control::adjudicate(station, job, decision))
        }
        Args::List { targets, all, listing } => {
            show::beads(tool, &ledger, &targets.ids, all, listing)
        }
        Args::Import => import(tool, &ledger),
        Args::Export => ledger.export(|bead| tool.print(&bead)),
    }
}

fn new_id(station: &Station, create: &Create) -> Result<BeadId> {
    let prefix = match (&create.id, &create.prefix, &station.settings.substation[..]) {
        (Some(id), ..) => return Ok(Bead::named(id).id()?),
        (_, Some(prefix), _) => prefix,
        (_, _, [only]) => &*only.name,
        (_, _, []) => {
            bail!(Code::NotOwned.error("no prefix is owned").hint("run `grid init --prefix NAME`"))
        }
        _ => bail!(
            Code::BadUsage
                .error("the station has several substations")
                .hint("choose one with --prefix")
        ),
    };
    Ok(BeadId::generate(prefix, "", 5)?)
}

fn claim(tool: &Tool, station: &Station, jobs: Jobs, no_wait: bool, by: Claimant) -> Result<()> {
    let (mut pace, keeps_pace) = (Pace::default(), jobs.is_stream() && !no_wait);
    for job in jobs {
        let mut job = job?;
        if job.error().is_none() {
            pace.await_room(station)?;
            match grid_control::claim(station, &mut job, by) {
                Ok(()) => keeps_pace
                    .then(|| job.id())
                    .transpose()?
                    .into_iter()
                    .for_each(|id| pace.claimed(id)),
                Err(error) => tool.fail(&mut job, Problem::of(&error)),
            }
        }
        if let Err(error) = tool.emit(&job) {
            if job.error().is_none() {
                let how = Release { reason: "nobody was reading the claim", only_unstarted: true };
                grid_control::release(station, &mut job, how)?;
            }
            return Err(error);
        }
    }
    Ok(())
}

fn import(tool: &Tool, ledger: &Ledger) -> Result<()> {
    let (mut malformed, mut others) = (None, 0);
    let parse = |(line, json): (usize, String)| -> Result<Option<Bead>, Problem> {
        // bd's export also holds lines that are no beads, such as its memories.
        if serde_json::from_str(&json)
            .is_ok_and(|line: Bead| !["", "issue"].contains(&line.text("_type")))
        {
            return Ok(None);
        }
        Job::parse(&json).map_err(|why| JsonObjects::bad_input(line, why))?.bead().map(Some)
    };
    let beads = tool.records()?.map_while(|record| {
        record.and_then(parse).map_err(|problem| malformed = Some(problem)).ok()
    });
    let count = ledger.import(
        beads.inspect(|bead| others += usize::from(bead.is_none())).flatten(),
        |bead, problem| {
            let mut job = Job::new(bead);
            tool.fail(&mut job, problem);
            tool.emit(&job)
        },
    )?;
    let skipped = if others > 0 {
        format!(", and skipped {} with no bead", text::counted(others, "line"))
    } else {
        String::new()
    };
    tool.say(&format!("imported {count}{skipped}"));
    malformed.map_or(Ok(()), |problem| Err(problem.into()))
}

use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::{Handling, Jobs, Targets, Tool};
use grid_ledger::{CloseCause, Ledger};
use grid_lifecycle::{Claimant, RetryWish};
use grid_model::{Bead, BeadId, Code, Job, Problem};
use grid_station::{Pipeline, Station};
use grid_steps::{GateDecision, Pace, Release};

mod args;
mod import;
mod show;

use args::{Args, Create, Gate};

const FAILED_TOO: Handling = Handling { takes_failed: true, ..Handling::ONE_BY_ONE };

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    tool.after_output(station, grid_steps::notify::deliver_own);
    // A script's own claim gives a dispatcher nothing to do.
    let is_no_news = matches!(
        args,
        Args::Export
            | Args::List { .. }
            | Args::Claim { .. }
            | Args::Gate(Gate { retry: false, give_up: false, .. })
    );
    let result = act(args, tool, station);
    if !is_no_news {
        grid_steps::wake_dispatcher(station);
    }
    result
}

fn act(args: Args, tool: &Tool, station: &Station) -> Result<()> {
    // These jobs are not looked up, so a session's id stands for that very bead, and not for its work.
    let beads = |targets: &Targets| tool.jobs(station, targets.ids.clone());
    let each_bead = |targets, act: &(dyn Fn(&mut Job) -> Result<()> + Sync)| {
        beads(targets)?.each(Handling::ONE_BY_ONE, act)
    };
    match &args {
        Args::Create(create) => create_bead(tool, station, create),
        Args::Claim { targets, no_wait, dispatcher } => {
            let by = match dispatcher.clone() {
                Some(name) => Claimant::Dispatcher { name },
                None => Claimant::Script { pipeline: Pipeline::current(station).map(|own| own.0) },
            };
            claim(tool, station, beads(targets)?, *no_wait, &by)
        }
        Args::Release { targets, reason, unstarted } => {
            let how = Release { reason, only_unstarted: *unstarted };
            beads(targets)?.each(FAILED_TOO, |job| grid_steps::release(station, job, how))
        }
        Args::Update(update) => each_bead(&update.targets, &|job| {
            let mut change = update.change();
            show::labels_with_commas(tool, &change.add_labels);
            Ledger::of(station).add_prerequisites(&job.id()?, &update.add_after, &mut change)?;
            grid_steps::update(station, job, &change, update.transition, &update.expected())
        }),
        Args::Close { targets, reason, merged } => {
            let cause = if *merged { CloseCause::Merged } else { CloseCause::Other };
            each_bead(targets, &|job| {
                grid_steps::close(station, job, reason, cause)?;
                show::pull_request_left_open(tool, station, &job.id()?);
                Ok(())
            })
        }
        Args::Delete(targets) => each_bead(targets, &|job| grid_steps::delete(station, job)),
        Args::Session(targets) => beads(targets)?
            .looked_up_by(grid_records::job_for)
            .each(FAILED_TOO, |job| grid_steps::update_session(station, job)),
        Args::Gate(Gate { targets, retry: false, give_up: false, listing, .. }) => {
            show::gates(tool, station, &targets.ids, *listing)
        }
        Args::Gate(Gate { targets, retry, afresh, note, .. }) => {
            let note = note.as_deref().unwrap_or("");
            let wish = RetryWish { note, is_afresh: *afresh };
            let decision =
                if *retry { GateDecision::Retry(wish) } else { GateDecision::GiveUp(note) };
            each_bead(targets, &|job| grid_steps::decide_at_gate(station, job, decision))
        }
        Args::List { targets, all, listing } => {
            show::beads(tool, &Ledger::of(station), &targets.ids, *all, *listing)
        }
        Args::Import => import::run(tool, &Ledger::of(station)),
        Args::Export => Ledger::of(station).export(|bead| tool.print(&bead)),
    }
}

fn create_bead(tool: &Tool, station: &Station, create: &Create) -> Result<()> {
    let draft = create.draft();
    show::labels_with_commas(tool, &draft.labels);
    let bead = grid_steps::create(station, &new_id(station, create)?, draft)?;
    tool.emit(&Job::new(&bead))?;
    show::created(tool, station, &bead);
    Ok(())
}

fn new_id(station: &Station, create: &Create) -> Result<BeadId> {
    if let Some(id) = &create.id {
        return Ok(Bead::named(id).id()?);
    }
    let prefix = match (&create.prefix, &station.settings.substation[..]) {
        (Some(prefix), _) => prefix,
        (None, [only]) => &*only.name,
        (None, []) => {
            bail!(Code::NotOwned.error("no prefix is owned").hint("run `grid init --prefix NAME`"))
        }
        (None, _) => {
            let problem = Code::BadUsage.error("the station has several substations");
            bail!(problem.hint("choose one with --prefix"))
        }
    };
    Ok(BeadId::generate(prefix, "", 5)?)
}

fn claim(tool: &Tool, station: &Station, jobs: Jobs, no_wait: bool, by: &Claimant) -> Result<()> {
    let keeps_pace = jobs.is_stream() && !no_wait;
    let mut pace = Pace::default();
    for job in jobs {
        let mut job = job?;
        if job.error().is_none() {
            pace.await_room(station)?;
            match grid_steps::claim(station, &mut job, by) {
                Ok(()) if keeps_pace => pace.claimed(job.id()?),
                Ok(()) => {}
                Err(error) => tool.fail(&mut job, Problem::of(&error)),
            }
        }
        if let Err(error) = tool.emit(&job) {
            if job.error().is_none() {
                let how = Release { reason: "nobody was reading the claim", only_unstarted: true };
                grid_steps::release(station, &mut job, how)?;
            }
            return Err(error);
        }
    }
    Ok(())
}

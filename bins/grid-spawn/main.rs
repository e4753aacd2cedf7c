use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Jobs, Tool};
use grid_model::{BeadId, Job, Problem, text};
use grid_records::{attempt_of, job_for, set_attempt};
use grid_runtime::{Attempt, Halt, Liveness, StartRequest, UnrecordedAgent};
use grid_station::Station;
use grid_steps::Preflight;

mod args;
mod roles;
mod show;

use args::{Args, Selection, Start};

/// Waiting costs only a thread, and stopping many should take one grace.
const MANY: usize = 400;
const WAITING: &str = "waiting for its agent";
const ALL_AT_ONCE: Handling = Handling::side_by_side(MANY).doing(WAITING);
const MAX_TEXT_BYTES: usize = 2 << 20;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&roles::ROLES, run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    if matches!(args, Args::Logs { .. } | Args::Peek { json: false, .. } | Args::Attach { .. }) {
        tool.prints_no_records();
    }
    let station = &tool.station()?;
    tool.after_output(station, grid_steps::notify::deliver_own);
    let jobs = |ids| tool.jobs(station, ids).map(|jobs| jobs.looked_up_by(job_for));
    match args {
        Args::Start(start) => launch(tool, station, start, false),
        Args::Run(start) => launch(tool, station, start, true),
        Args::Wait { selection, adopt } => {
            select(tool, station, selection, Vec::new())?.each(ALL_AT_ONCE, |job| {
                let attempt = attempt_of(station, job)?;
                wait(tool, station, job, &attempt, adopt)
            })
        }
        Args::Stop(selection) => stop(tool, station, selection),
        Args::Interrupt(targets) => {
            on_each_attempt(station, jobs(targets.ids)?, Attempt::interrupt)
        }
        Args::Send { id, text, timeout } => {
            let text = match text {
                Some(text) => text,
                None => tool.read_text(MAX_TEXT_BYTES)?,
            };
            on_each_attempt(station, jobs(vec![id])?, |attempt| attempt.send(&text, timeout))
        }
        Args::Peek { targets, lines, json: true } => {
            jobs(targets.ids)?.each(Handling::ONE_BY_ONE, |job| {
                job.set_key("peek", &attempt_of(station, job)?.peek(station, lines.into())?);
                Ok(())
            })
        }
        Args::Peek { targets, lines, .. } => {
            show::each(tool, station, jobs(targets.ids)?, 1, |attempt| {
                show::peek(tool, station, attempt, lines.into())
            })
        }
        Args::Logs { targets, follow, raw } => {
            let width = if follow { MANY } else { 1 };
            show::each(tool, station, jobs(targets.ids)?, width, |attempt| {
                show::logs(tool, attempt, follow, raw)
            })
        }
        Args::Events { selection, follow } => {
            let jobs = select(tool, station, selection, Vec::new())?;
            show::each(tool, station, jobs, MANY, |attempt| {
                attempt.events(follow, |event| tool.print(&event))
            })
        }
        Args::List { running, listing } => show::list(tool, station, running, listing),
        Args::Attach { id } => show::each(tool, station, jobs(vec![id])?, 1, |attempt| {
            Err(attempt.attach(station)?.exec().into())
        }),
        Args::Capabilities(listing) => show::capabilities(tool, station, listing),
    }
}

fn launch(tool: &Tool, station: &Station, start: Start, waits: bool) -> Result<()> {
    let request = StartRequest {
        command: &start.command,
        is_long_lived: start.long_lived,
        is_interactive: start.interactive,
        waits_for_slot: waits,
        after: start.after,
        prompt: start.no_prompt.then_some(""),
        ..StartRequest::default()
    };
    let width = if waits { station.settings.dispatch.jobs.0 } else { 1 };
    let preflight = Preflight::default();
    let jobs = tool.jobs(station, start.targets.ids)?;
    let jobs =
        jobs.looked_up_by(grid_steps::job_with_text).completed_by(grid_steps::add_missing_text);
    jobs.each(Handling::side_by_side(width).doing(WAITING), |job| {
        let attempt = grid_steps::start(station, job, request, &preflight)?;
        if waits {
            wait(tool, station, job, &attempt, false)?;
        }
        Ok(())
    })
}

fn wait(
    tool: &Tool,
    station: &Station,
    job: &mut Job,
    attempt: &Attempt,
    adopts: bool,
) -> Result<()> {
    let waited = grid_steps::wait(station, job, attempt, adopts);
    if let Some(changed) = job.key::<Vec<String>>("changed_outside") {
        let names = text::some_of(&changed);
        let bead = attempt.bead();
        tool.say(&format!(
            "{bead}: while its agent ran, this changed outside its worktree: {names}"
        ));
    }
    waited
}

fn stop(tool: &Tool, station: &Station, selection: Selection) -> Result<()> {
    let mut ids = Vec::new();
    if selection.all {
        // The beads that wait for a restart would be running a moment later.
        ids = grid_steps::awaiting_restart(station)?;
        match with_unrecorded_agent(station) {
            Ok(beads) => ids.extend(beads),
            Err(error) => tool.complain("", &Problem::of(&error)),
        }
    }
    let jobs = select(tool, station, selection, ids)?;
    let stopped = jobs.each(ALL_AT_ONCE, |job| stop_agent(station, job));
    grid_steps::wake_dispatcher(station);
    stopped
}

fn stop_agent(station: &Station, job: &mut Job) -> Result<()> {
    let attempt = match attempt_of(station, job) {
        Ok(attempt) => attempt,
        Err(error) => {
            let place = station.place(&job.bead()?)?;
            let Some(agent) = UnrecordedAgent::at(station, &place)? else { return Err(error) };
            job.set(&agent.stop(station)?);
            return Ok(());
        }
    };
    attempt.stop(station, &Halt::Stop)?;
    set_attempt(job, &attempt)
}

/// The beads whose agent runs though its session's files are gone. One of which that cannot be
/// told is among them, so that it fails by name.
fn with_unrecorded_agent(station: &Station) -> Result<Vec<BeadId>> {
    let mut places = station.places()?;
    places.retain(|place| !matches!(UnrecordedAgent::at(station, place), Ok(None)));
    Ok(places.into_iter().map(|place| place.bead).collect())
}

/// Acts on the attempt of each job, and prints the job with that attempt as it is afterwards.
fn on_each_attempt(
    station: &Station,
    jobs: Jobs,
    act: impl Fn(&Attempt) -> Result<()> + Sync,
) -> Result<()> {
    jobs.each(ALL_AT_ONCE, |job| {
        let attempt = attempt_of(station, job)?;
        act(&attempt)?;
        set_attempt(job, &attempt)
    })
}

/// The jobs that were given or, with `--all`, those of `ids` and of each session that has a process.
fn select<'a>(
    tool: &'a Tool,
    station: &'a Station,
    selection: Selection,
    mut ids: Vec<BeadId>,
) -> Result<Jobs<'a>> {
    if !selection.all {
        return Ok(tool.jobs(station, selection.targets.ids)?.looked_up_by(job_for));
    }
    for session in Attempt::sessions(station)? {
        // A session that cannot be read is taken too, and fails by name.
        if has_process(station, &session).unwrap_or(true) {
            ids.push(session);
        }
    }
    Ok(tool.jobs_named(station, ids).looked_up_by(job_for))
}

fn has_process(station: &Station, session: &BeadId) -> Result<bool> {
    match Attempt::latest(station, session)? {
        Some(attempt) => Ok(attempt.liveness()? != Liveness::Ended),
        None => Ok(false),
    }
}

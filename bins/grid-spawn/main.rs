use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Jobs, Step, Tool};
use grid_control::{Detail, Preflight, attempt_of, with_attempt};
use grid_model::{BeadId, Job};
use grid_runtime::{Attempt, Halt, Liveness, StartRequest};
use grid_station::Station;

mod args;
mod roles;
mod show;

use args::{Args, Selection, Start};

/// Waiting costs only a thread, and stopping many should take one grace.
const MANY: usize = 400;
const WAITING: &str = "waiting for its agent";
const MAX_TEXT_BYTES: usize = 2 << 20;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&roles::ROLES, run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let (jobs, many) =
        (|ids| tool.jobs(station, ids, Detail::Noted), Step::side_by_side(MANY).doing(WAITING));
    let on_attempt = |jobs: Jobs, act: &(dyn Fn(&Attempt) -> Result<()> + Sync)| {
        jobs.each(many, |job| {
            let attempt = attempt_of(station, job)?;
            act(&attempt).and_then(|()| with_attempt(job, &attempt))
        })
    };
    match args {
        Args::Start(start) => launch(tool, station, start, false),
        Args::Run(start) => launch(tool, station, start, true),
        Args::Wait { selection, adopt } => select(tool, station, selection)?.each(many, |job| {
            let attempt = attempt_of(station, job)?;
            if adopt {
                attempt.adopt(station)?;
            }
            wait(station, job, &attempt)
        }),
        Args::Stop(selection) => {
            // Those that wait for a restart would be running a moment later.
            let waiting =
                if selection.all { grid_control::restarting(station)? } else { Vec::new() };
            on_attempt(select_with(tool, station, selection, waiting)?, &|attempt| {
                attempt.stop(station, &Halt::Stop).map(drop)
            })
        }
        Args::Interrupt(targets) => on_attempt(jobs(targets.ids)?, &Attempt::interrupt),
        Args::Send { id, text, timeout } => {
            let text = text.map_or_else(|| tool.read_text(MAX_TEXT_BYTES), Ok)?;
            on_attempt(jobs(vec![id])?, &|attempt| attempt.send(&text, timeout))
        }
        Args::Peek { targets, lines, json: true } => {
            jobs(targets.ids)?.each(Step::ONE_BY_ONE, |job| {
                job.set_key("peek", &attempt_of(station, job)?.peek(station, lines.into())?);
                Ok(())
            })
        }
        Args::Peek { targets, lines, .. } => {
            show::each(tool, station, jobs(targets.ids)?, 1, |attempt| {
                attempt
                    .peek(station, lines.into())?
                    .iter()
                    .try_for_each(|line| tool.write(format!("{line}\n").as_bytes()))
            })
        }
        Args::Logs { targets, follow, raw } => show::each(
            tool,
            station,
            jobs(targets.ids)?,
            if follow { MANY } else { 1 },
            |attempt| show::logs(tool, attempt, follow, raw),
        ),
        Args::Events { selection, follow } => {
            show::each(tool, station, select(tool, station, selection)?, MANY, |attempt| {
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
    let (step, preflight) = (
        Step::side_by_side(if waits { station.settings.dispatch.jobs.0 } else { 1 }).doing(WAITING),
        Preflight::default(),
    );
    tool.jobs(station, start.targets.ids, Detail::Text)?.each(step, |job| {
        preflight.check_claimed(station, job)?;
        let attempt = grid_control::start(station, job, request)?;
        if waits { wait(station, job, &attempt) } else { Ok(()) }
    })
}

fn wait(station: &Station, job: &mut Job, attempt: &Attempt) -> Result<()> {
    let exit = attempt.wait(station)?;
    with_attempt(job, attempt)?;
    grid_control::note_exit(station, attempt, &exit)?;
    grid_runtime::problem_of(&exit, attempt.bead()).map_or(Ok(()), |problem| Err(problem.into()))
}

fn select<'a>(tool: &'a Tool, station: &'a Station, selection: Selection) -> Result<Jobs<'a>> {
    select_with(tool, station, selection, Vec::new())
}

fn select_with<'a>(
    tool: &'a Tool,
    station: &'a Station,
    selection: Selection,
    also: Vec<BeadId>,
) -> Result<Jobs<'a>> {
    if !selection.all {
        return tool.jobs(station, selection.targets.ids, Detail::Noted);
    }
    let mut ids: Vec<_> = also.iter().map(ToString::to_string).collect();
    for session in Attempt::sessions(station)? {
        // One that cannot be read is taken too, and fails by name.
        let liveness = Attempt::latest(station, &session)
            .and_then(|attempt| attempt.map(|attempt| attempt.liveness()).transpose());
        ids.extend(
            (!matches!(liveness, Ok(None | Some(Liveness::Ended)))).then(|| session.to_string()),
        );
    }
    Ok(tool.jobs_named(station, ids, Detail::Noted))
}

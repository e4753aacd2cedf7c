use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_cli::Tool;
use grid_model::{Code, Problem};
use grid_service::{Event, Load, Reduce, Reply, Request, Roots, Service};
use grid_station::Station;
use grid_transcripts::{Homes, Query, Scope, View};

use crate::args::{Args, List, Show, Verb};
use crate::print::Printer;

mod args;
mod print;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let roots = roots(args.store, tool)?;
    let poll_ms = if let Verb::Serve { poll_ms } = args.verb { poll_ms } else { 250 };
    let service = Service::new(&roots, Duration::from_millis(poll_ms))?;
    let printer = |listing| Printer { tool, listing };
    match args.verb {
        Verb::Serve { .. } => {
            grid_service::serve(&service, std::io::stdin(), &|bytes| tool.write(bytes))
        }
        Verb::List(list) => self::list(&service, printer(list.listing), list),
        Verb::Show(show) => {
            let request = Request::Load(load(&service, &show, true)?);
            service.execute(request, |reply| printer(show.listing).reply(reply?))
        }
        Verb::Follow(show) => follow(&service, printer(show.listing), &show),
        Verb::Reduce(args::Reduce { id, to, keep, prompt, listing }) => {
            let locator = service.find(&id)?;
            let (target_harness, keep_last) =
                (to.unwrap_or(locator.harness), keep.map(usize::from));
            service.execute(
                Request::Reduce(Reduce { locator, target_harness, keep_last }),
                |reply| match reply? {
                    Reply::Reduced(reduced) if prompt || listing.is_table() => {
                        printer(listing).prompt(&reduced)
                    }
                    reply => printer(listing).reply(reply),
                },
            )
        }
    }
}

fn roots(store: Option<PathBuf>, tool: &Tool) -> Result<Roots> {
    let (dir, env) = (&tool.invocation.dir, &tool.invocation.env);
    // Requests may hold relative paths too.
    std::env::set_current_dir(dir).map_err(|error| {
        Code::BadUsage.error(format!("cannot enter {}: {error}", dir.display()))
    })?;
    let folder = |name| env.get(name).map(Path::new).filter(|folder| folder.is_absolute());
    let state = folder("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(folder("HOME")?.join(".local/state")));
    let station = match tool.station() {
        Err(error) if Problem::of(&error).code == Code::NotARepository => None,
        opened => Some(opened?),
    };
    let store = store.map(|store| dir.join(store)).or(state.map(|state| state.join("grid")));
    let apart = store
        .as_ref()
        .map(|store| Station::without_repository(store.join("station"), tool.invocation.clone()))
        .transpose()?;
    Ok(Roots { homes: Homes::of(env), store, station, apart })
}

fn list(service: &Service, printer: Printer, list: List) -> Result<()> {
    let query = Query {
        harnesses: list.agent.map(|agent| vec![agent]),
        workspace_family: list.workspace.map(Scope::Folder),
        search_previews: list.query.is_some(),
        query: list.query,
        include_child_sessions: list.subagents,
        ..Query::default()
    };
    service.execute(Request::Discover(query), |reply| {
        let mut reply = reply?;
        if let Reply::Discovered { sessions, .. } = &mut reply {
            let is_wanted =
                |bead: &grid_model::BeadId| list.beads.iter().any(|id| id == bead.as_str());
            sessions.retain(|found| {
                list.beads.is_empty() || found.descriptor.bead.as_ref().is_some_and(is_wanted)
            });
            sessions.truncate(list.limit.unwrap_or(usize::MAX));
        }
        printer.reply(reply)
    })
}

fn load(service: &Service, show: &Show, include_subagents: bool) -> Result<Load> {
    let view = View {
        tail_messages: show.tail,
        display_history: show.history,
        include_subagents,
        ..View::default()
    };
    Ok(Load::of(service.find(&show.id)?, view))
}

fn follow(service: &Service, printer: Printer, show: &Show) -> Result<()> {
    service.execute(Request::Follow(load(service, show, false)?), |reply| printer.reply(reply?))?;
    let print = |event| {
        if let Event::Session { event, .. } = event { printer.followed(&event) } else { Ok(()) }
    };
    loop {
        service.wait(service.poll(Instant::now(), print)?);
    }
}

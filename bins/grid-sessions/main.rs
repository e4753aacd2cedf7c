use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_cli::Tool;
use grid_model::{Code, Problem};
use grid_service::{Load, Notification, Reply, Request, Roots, Service};
use grid_station::Station;
use grid_sys::Env;
use grid_transcripts::{Homes, Query, Scope, View};

use crate::args::{Args, DEFAULT_POLL_MS, List, Reduce, Show, Verb};
use crate::print::Printer;

mod args;
mod print;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let roots = roots(args.store, tool)?;
    let poll_ms = if let Verb::Serve { poll_ms } = args.verb { poll_ms } else { DEFAULT_POLL_MS };
    let service = Service::new(&roots, Duration::from_millis(poll_ms))?;
    match args.verb {
        Verb::Serve { .. } => {
            grid_service::serve(&service, std::io::stdin(), &|bytes| tool.write(bytes))
        }
        Verb::List(args) => list(&service, tool, args),
        Verb::Show(args) => show(&service, tool, &args),
        Verb::Follow(args) => follow(&service, tool, &args),
        Verb::Reduce(args) => reduce(&service, tool, &args),
    }
}

fn roots(store: Option<PathBuf>, tool: &Tool) -> Result<Roots> {
    let dir = &tool.invocation.dir;
    let env = &tool.invocation.env;
    // The paths in requests may be relative too.
    std::env::set_current_dir(dir).map_err(|error| {
        Code::BadUsage.error(format!("cannot enter {}: {error}", dir.display()))
    })?;
    let station = match tool.station() {
        Ok(station) => Some(station),
        Err(error) if Problem::of(&error).code == Code::NotARepository => None,
        Err(error) => return Err(error),
    };
    let store = match store {
        Some(store) => Some(dir.join(store)),
        None => default_store(env),
    };
    let fallback_station = match &store {
        Some(store) => {
            Some(Station::without_repository(store.join("station"), tool.invocation.clone())?)
        }
        None => None,
    };
    Ok(Roots { homes: Homes::of(env), store, station, fallback_station })
}

fn default_store(env: &Env) -> Option<PathBuf> {
    let absolute = |variable| env.get(variable).map(Path::new).filter(|dir| dir.is_absolute());
    match absolute("XDG_STATE_HOME") {
        Some(state) => Some(state.join("grid")),
        None => Some(absolute("HOME")?.join(".local/state/grid")),
    }
}

fn list(service: &Service, tool: &Tool, args: List) -> Result<()> {
    let query = Query {
        harnesses: args.agent.map(|agent| vec![agent]),
        workspace_family: args.workspace.map(Scope::Folder),
        search_previews: args.query.is_some(),
        query: args.query,
        include_child_sessions: args.subagents,
        ..Query::default()
    };
    let mut reply = service.execute(Request::Discover(query), |reply| reply)?;
    if let Reply::Discovered { sessions, .. } = &mut reply {
        if !args.beads.is_empty() {
            sessions.retain(|session| {
                let Some(bead) = &session.descriptor.bead else { return false };
                args.beads.iter().any(|id| id == bead.as_str())
            });
        }
        // The limit is not part of the query, since it applies after the filter on beads.
        if let Some(limit) = args.limit {
            sessions.truncate(limit);
        }
    }
    Printer { tool, listing: args.listing }.reply(reply)
}

fn view(args: &Show) -> View {
    View { tail_messages: args.tail, display_history: args.history, ..View::default() }
}

fn show(service: &Service, tool: &Tool, args: &Show) -> Result<()> {
    let load = Load::of(service.find(&args.id)?, View { include_subagents: true, ..view(args) });
    let printer = Printer { tool, listing: args.listing };
    service.execute(Request::Load(load), |reply| printer.reply(reply?))
}

fn follow(service: &Service, tool: &Tool, args: &Show) -> Result<()> {
    let load = Load::of(service.find(&args.id)?, view(args));
    let printer = Printer { tool, listing: args.listing };
    service.execute(Request::Follow(load), |reply| printer.reply(reply?))?;
    loop {
        let timeout = service.poll(Instant::now(), |notification| match notification {
            Notification::Session { event, .. } => printer.follow_event(&event),
            _ => Ok(()),
        })?;
        service.wait(timeout);
    }
}

fn reduce(service: &Service, tool: &Tool, args: &Reduce) -> Result<()> {
    let locator = service.find(&args.id)?;
    let request = Request::Reduce(grid_service::Reduce {
        target_harness: args.to.unwrap_or(locator.harness),
        keep_last: args.keep.map(usize::from),
        locator,
    });
    let printer = Printer { tool, listing: args.listing };
    service.execute(request, |reply| match reply? {
        Reply::Reduced(reduced) if args.prompt || args.listing.is_table() => {
            printer.prompt(&reduced)
        }
        reply => printer.reply(reply),
    })
}

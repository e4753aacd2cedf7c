use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_model::{Code, Problem, text};
use grid_station::Invocation;
use grid_sys::program::TOOLS;

mod agent_settings;
mod args;
mod completions;
mod demo;
mod doctor;
mod init;
mod project;
mod steering;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[grid_cli::Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    // `grid ready` stands in a pipeline as `grid-ready` does.
    if !matches!(args, Args::Tool(_)) {
        tool.prints_no_records();
    }
    match args {
        Args::Init(options) => init::run(tool, options),
        Args::Doctor { verify, listing } => doctor::run(tool, listing, verify),
        Args::Tell { id, text } => steering::tell(tool, &id, text),
        Args::Take { id } => steering::take(tool, &id),
        Args::Pause => steering::pause(tool),
        Args::Resume => steering::resume(tool),
        Args::Prune { older_than, dry_run } => steering::prune(tool, &older_than, dry_run),
        Args::CompleteBeads => tool.write(completions::bead_ids(&tool.station()?)?.as_bytes()),
        Args::Demo { keep } => demo::run(tool, keep),
        Args::Completions { shell, tool: only } => {
            let script = completions::script(&tool.invocation, shell, only.as_deref())?;
            tool.write(script.as_bytes())
        }
        Args::Help { words } => {
            Err(Command::new(&tool.invocation.exe).args(words).arg("--help").exec().into())
        }
        Args::Tool(words) => exec_tool(&tool.invocation, &words),
    }
}

/// Replaces this process by `grid-VERB`, where VERB is the first word. Returns only on failure.
fn exec_tool(invocation: &Invocation, words: &[OsString]) -> Result<()> {
    let verb = words.first().map(|verb| verb.to_string_lossy()).unwrap_or_default();
    let name = format!("grid-{verb}");
    let Some(program) = find_tool(invocation, &name) else {
        bail!(unknown_verb(&verb));
    };
    let mut command = Command::new(program);
    for assignment in &invocation.overrides {
        command.args(["-c", assignment]);
    }
    command.args(&words[1..]).current_dir(&invocation.dir);
    if let Some(home) = &invocation.home {
        command.env("GRID_HOME", invocation.dir.join(home));
    }
    let error = command.exec();
    let dir = invocation.dir.display();
    bail!(Code::BadUsage.error(format!("cannot run {name} in {dir}: {error}")))
}

/// Looks for a tool beside this program, and then on PATH.
fn find_tool(invocation: &Invocation, name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return None;
    }
    let beside = invocation.exe.with_file_name(name);
    if beside.is_file() { Some(beside) } else { invocation.env.which(name, &invocation.dir) }
}

fn unknown_verb(verb: &str) -> Problem {
    let tools = TOOLS.iter().filter_map(|tool| tool.strip_prefix("grid-"));
    let known = "init doctor tell take pause resume prune demo completions".split(' ').chain(tools);
    let hint = match text::nearest(verb, known) {
        Some(nearest) => format!("the nearest is `grid {nearest}`"),
        None => "`grid --help` lists them".into(),
    };
    Code::BadUsage
        .error(format!("{verb} is no command, and there is no tool grid-{verb}"))
        .hint(hint)
}

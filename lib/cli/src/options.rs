//! The options that every tool takes, before or after its verb.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, Parser, value_parser};
use grid_model::{Code, text};
use grid_station::Invocation;
use serde::de::DeserializeOwned;

use crate::Tool;

/// The heading under which help and man pages list these options.
pub const COMMON_OPTIONS_HEADING: &str = "Options of every tool";

// clap's ids for these options. The prefix keeps them apart from a tool's own.
const DIR_OPTION: &str = "frame-dir";
const OVERRIDE_OPTION: &str = "frame-set";
const HOME_OPTION: &str = "frame-home";
const JSON_OPTION: &str = "json";

/// The tools that print jobs for people on a terminal.
const STEP_TOOLS: [&str; 8] = [
    "grid-beadw",
    "grid-critic",
    "grid-land",
    "grid-pr",
    "grid-reap",
    "grid-spawn",
    "grid-stack",
    "grid-worktree",
];

/// The jobs that a step works on.
#[derive(clap::Args)]
pub struct Targets {
    /// Ids that stand for jobs; without any, jobs are read from stdin
    #[arg(value_name = "BEAD")]
    pub ids: Vec<String>,
}

/// Parses an option's value as the same word would be read in the settings.
pub fn parse_word<T: DeserializeOwned>(word: &str) -> Result<T, String> {
    serde_json::from_value(word.into()).map_err(|error| error.to_string())
}

/// A tool's whole command line: its own arguments, and those of every tool.
pub fn command<Args: Parser>() -> Command {
    // clap's own global options would drop those before the verb when more follow it.
    let mut command = with_common_options(Args::command().version(env!("CARGO_PKG_VERSION")))
        .mut_subcommands(with_common_options);
    if STEP_TOOLS.contains(&command.get_name()) {
        command = with_json_option(command).mut_subcommands(with_json_option);
    }
    command
}

/// A listing has this option already.
fn with_json_option(command: Command) -> Command {
    if command.has_subcommands() || command.get_arguments().any(|arg| arg.get_id() == JSON_OPTION) {
        return command;
    }
    let help = "Print JSON Lines on a terminal too";
    command.arg(
        Arg::new(JSON_OPTION)
            .long(JSON_OPTION)
            .action(ArgAction::SetTrue)
            .help(help)
            .help_heading(None::<&str>),
    )
}

fn with_common_options(command: Command) -> Command {
    let option = |id, name, help| {
        Arg::new(id)
            .value_name(name)
            .help(help)
            .action(ArgAction::Append)
            .help_heading(COMMON_OPTIONS_HEADING)
    };
    command.args([
        option(DIR_OPTION, "DIR", "Run as if started in DIR")
            .short('C')
            .value_parser(value_parser!(PathBuf)),
        option(OVERRIDE_OPTION, "KEY=VALUE", "Override a setting of grid.toml").short('c'),
        option(HOME_OPTION, "DIR", "Keep the station's state in DIR, as GRID_HOME does")
            .long("home")
            .value_parser(value_parser!(PathBuf)),
    ])
}

pub(crate) fn parse<Args: Parser>(arguments: Vec<OsString>) -> Result<(Args, Tool), clap::Error> {
    let mut command = command::<Args>();
    let matches = command.try_get_matches_from_mut(arguments)?;
    let name = command.get_name().to_owned();
    let mut levels = vec![&matches];
    let mut usage = &command;
    // A verb that clap does not know is one that `grid` hands to another tool, with its options.
    if let Some((verb, verb_matches)) = matches.subcommand()
        && let Some(verb) = command.find_subcommand(verb)
    {
        levels.push(verb_matches);
        usage = verb;
    }
    let invocation = Invocation {
        dir: working_dir(values(&levels, DIR_OPTION)),
        home: values(&levels, HOME_OPTION).pop(),
        overrides: values(&levels, OVERRIDE_OPTION),
        ..invocation()
    };
    let wants_json =
        levels.iter().any(|level| matches!(level.try_get_one(JSON_OPTION), Ok(Some(true))));
    let mut tool = Tool::new(name, usage.clone(), invocation);
    tool.describes_jobs =
        STEP_TOOLS.contains(&tool.name.as_str()) && !wants_json && std::io::stdout().is_terminal();
    Ok((Args::from_arg_matches(&matches)?, tool))
}

/// As with git, each `-C` is relative to the one before.
fn working_dir(given: Vec<PathBuf>) -> PathBuf {
    let mut dir = PathBuf::from(".");
    dir.extend(given);
    // This drops a trailing slash and any `.` in the middle.
    let dir: PathBuf = dir.components().collect();
    std::path::absolute(&dir).unwrap_or(dir)
}

/// Prints help or the version, or else reports bad usage in the form that all other errors have.
pub(crate) fn refuse<Args: Parser>(error: &clap::Error) -> ExitCode {
    let rendered = error.render().to_string();
    let parts = rendered.strip_prefix("error: ").and_then(|rest| rest.split_once("\n\n"));
    let Some((message, usage)) = parts else { error.exit() };
    let command = Args::command();
    let tool = Tool::new(command.get_name().into(), command, Invocation::default());
    let hint = usage.trim().trim_start_matches("tip: ").replace("\n\n", "\n");
    tool.conclude(Err(Code::BadUsage.error(text::one_line(message)).hint(hint).into()))
}

/// The folder, environment and program of this process, before any option is applied.
pub fn invocation() -> Invocation {
    Invocation {
        dir: ".".into(),
        env: std::env::vars_os().collect(),
        exe: grid_sys::program::own(),
        ..Invocation::default()
    }
}

/// An option's values from before the verb, followed by those from after it.
fn values<T: Clone + Send + Sync + 'static>(levels: &[&ArgMatches], id: &str) -> Vec<T> {
    levels
        .iter()
        .flat_map(|matches| matches.get_many::<T>(id).into_iter().flatten().cloned())
        .collect()
}

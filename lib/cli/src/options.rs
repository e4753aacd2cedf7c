//! The options that every tool takes, before or after its verb.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, Parser, value_parser};
use grid_model::{Code, text};
use grid_station::Invocation;
use serde::de::DeserializeOwned;

use crate::Tool;

/// The heading under which help and man pages list these options.
pub const COMMON_OPTIONS_HEADING: &str = "Options of every tool";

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
    with_common(Args::command().version(env!("CARGO_PKG_VERSION"))).mut_subcommands(with_common)
}

fn with_common(command: Command) -> Command {
    let option = |id, name, help| {
        Arg::new(id)
            .value_name(name)
            .help(help)
            .action(ArgAction::Append)
            .help_heading(COMMON_OPTIONS_HEADING)
    };
    command.args([
        option("frame-dir", "DIR", "Run as if started in DIR")
            .short('C')
            .value_parser(value_parser!(PathBuf)),
        option("frame-set", "KEY=VALUE", "Override a setting of grid.toml").short('c'),
        option("frame-home", "DIR", "Keep the station's state in DIR, as GRID_HOME does")
            .long("home")
            .value_parser(value_parser!(PathBuf)),
    ])
}

pub(crate) fn parse<Args: Parser>(arguments: Vec<OsString>) -> Result<(Args, Tool), clap::Error> {
    let mut command = command::<Args>();
    let matches = command.try_get_matches_from_mut(arguments)?;
    let verb = matches.subcommand().filter(|(name, _)| command.find_subcommand(name).is_some());
    let levels: Vec<_> = [&matches].into_iter().chain(verb.map(|(_, matches)| matches)).collect();
    let invocation = Invocation {
        dir: values::<PathBuf>(&levels, "frame-dir")
            .into_iter()
            .fold(PathBuf::from("."), |dir, next| dir.join(next))
            .components()
            .collect(),
        home: values(&levels, "frame-home").pop(),
        overrides: values(&levels, "frame-set"),
        ..invocation()
    };
    let invocation = Invocation {
        dir: std::path::absolute(&invocation.dir).unwrap_or(invocation.dir),
        ..invocation
    };
    let name = command.get_name().to_owned();
    let usage =
        verb.and_then(|(name, _)| command.find_subcommand(name)).unwrap_or(&command).clone();
    Ok((Args::from_arg_matches(&matches)?, Tool::new(name, usage, invocation)))
}

/// Prints help or the version, or else tells of bad usage as any other error is told.
pub(crate) fn refuse<Args: Parser>(error: &clap::Error) -> ExitCode {
    let said = error.render().to_string();
    let Some((what, usage)) = said.strip_prefix("error: ").and_then(|said| said.split_once("\n\n"))
    else {
        error.exit()
    };
    let command = Args::command();
    let tool = Tool::new(command.get_name().into(), command, Invocation::default());
    let hint = usage.trim().trim_start_matches("tip: ").replace("\n\n", "\n");
    tool.conclude(Err(Code::BadUsage.error(text::one_line(what)).hint(hint).into()))
}

/// What the process itself says, before any option.
/// The folder, environment and program of this process, before any option is applied.
pub fn invocation() -> Invocation {
    Invocation {
        dir: ".".into(),
        env: std::env::vars_os().collect(),
        exe: grid_sys::program::own(),
        ..Invocation::default()
    }
}

fn values<T: Clone + Send + Sync + 'static>(levels: &[&ArgMatches], id: &str) -> Vec<T> {
    levels
        .iter()
        .flat_map(|matches| matches.get_many::<T>(id).into_iter().flatten().cloned())
        .collect()
}

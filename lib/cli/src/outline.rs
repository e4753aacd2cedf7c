//! A tool's verbs and options as data, so that `grid` can complete those of the other programs.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command, ValueHint};
use serde::{Deserialize, Serialize};

/// The argument with which any tool prints its outline.
pub const OUTLINE_ROLE: &str = "--internal-outline";

/// What a completion script has in the place of the beads' ids.
pub const BEADS_PLACEHOLDER: &str = "GRID_BEADS";

#[derive(Serialize, Deserialize)]
pub struct Outline {
    name: String,
    about: String,
    #[serde(rename = "words")]
    args: Vec<ArgOutline>,
    verbs: Vec<Outline>,
}

/// An option or a positional argument.
#[derive(Serialize, Deserialize)]
struct ArgOutline {
    id: String,
    short: Option<char>,
    long: Option<String>,
    help: String,
    takes_value: bool,
    repeats: bool,
    is_last: bool,
    is_path: bool,
    is_bead: bool,
    choices: Vec<String>,
}

impl Outline {
    pub(crate) fn of(command: &Command) -> Self {
        // Building fills in what the definitions leave to defaults, and adds --help and --version.
        let mut command = command.clone().disable_help_subcommand(true);
        command.build();
        Self::of_built(&command)
    }

    fn of_built(command: &Command) -> Self {
        let verbs = command.get_subcommands().filter(|verb| !verb.is_hide_set());
        Self {
            name: command.get_name().into(),
            about: command.get_about().map(ToString::to_string).unwrap_or_default(),
            args: command
                .get_arguments()
                .filter(|arg| !arg.is_hide_set())
                .map(ArgOutline::of)
                .collect(),
            verbs: verbs.map(Self::of_built).collect(),
        }
    }

    pub(crate) fn print(&self) -> Result<()> {
        Ok(serde_json::to_writer(std::io::stdout().lock(), self)?)
    }

    /// A command from which to generate the tool's completions. It cannot parse the tool's arguments.
    pub fn command(&self) -> Command {
        Command::new(&self.name)
            .about(&self.about)
            .disable_help_flag(true)
            .disable_help_subcommand(true)
            .args(self.args.iter().map(ArgOutline::arg))
            .subcommands(self.verbs.iter().map(Self::command))
    }
}

impl ArgOutline {
    fn of(arg: &Arg) -> Self {
        Self {
            id: arg.get_id().to_string(),
            short: arg.get_short(),
            long: arg.get_long().map(String::from),
            help: arg.get_help().map(ToString::to_string).unwrap_or_default(),
            takes_value: arg.get_action().takes_values(),
            repeats: matches!(arg.get_action(), ArgAction::Append),
            is_last: arg.is_last_set(),
            is_path: arg.get_value_hint() == ValueHint::AnyPath,
            is_bead: arg.is_positional()
                && arg.get_value_names().unwrap_or_default().iter().any(|name| name == "BEAD"),
            choices: arg.get_possible_values().iter().map(|one| one.get_name().into()).collect(),
        }
    }

    fn arg(&self) -> Arg {
        let mut arg = Arg::new(&self.id).short(self.short).help(&self.help).last(self.is_last);
        if let Some(long) = &self.long {
            arg = arg.long(long);
        }
        if !self.takes_value {
            return arg.action(ArgAction::SetTrue);
        }
        arg = arg.action(if self.repeats { ArgAction::Append } else { ArgAction::Set });
        // zsh would offer no options once a list of arguments has begun.
        arg = arg.num_args(1);
        if !self.choices.is_empty() {
            arg.value_parser(PossibleValuesParser::new(&self.choices))
        } else if self.is_bead {
            arg.value_parser([BEADS_PLACEHOLDER])
        } else if self.is_path {
            arg.value_hint(ValueHint::AnyPath)
        } else if arg.is_positional() {
            // Where a positional argument has nothing to offer, zsh offers no options either.
            arg.value_hint(ValueHint::Unknown)
        } else {
            arg.value_hint(ValueHint::Other)
        }
    }
}

//! A tool's man page, with all of its verbs, from the same definitions as its `--help`.

use clap::{Arg, Command};
use roff::{Roff, bold, roman};

use crate::options::HEADING;

const STATUSES: [(&str, &str); 4] = [
    ("0", "All was done."),
    ("1", "A step failed."),
    ("2", "The usage, the settings or the input was bad."),
    ("3", "A safety rule refused, and nothing else failed."),
];

/// A paragraph of a tool's description that starts so gets a section of its own.
const STREAMS: [(&str, &str); 2] = [("Input: ", "INPUT"), ("Output: ", "OUTPUT")];

pub(crate) fn page(mut command: Command) -> String {
    command.build();
    let (mut page, name) = (Roff::new(), command.get_name().to_owned());
    page.control("TH", [&*name.to_uppercase(), "1", "\"\"", "grid", "User Commands"]);
    page.control("SH", ["NAME"]).text([roman(format!(
        "{name} - {}",
        command.get_about().map(ToString::to_string).unwrap_or_default()
    ))]);
    page.control("SH", ["SYNOPSIS"]);
    verbatim(&mut page, &synopsis(&command));
    page.control("SH", ["DESCRIPTION"]);
    describe(&mut page, &command);
    if command.has_subcommands() {
        page.control("SH", ["COMMANDS"]);
    }
    for verb in command.get_subcommands().filter(|verb| verb.get_name() != "help") {
        page.control("SS", [verb.get_name()]);
        verbatim(&mut page, &synopsis(verb));
        describe(&mut page, verb);
    }
    page.control("SH", [&*HEADING.to_uppercase()]);
    command
        .get_arguments()
        .filter(|arg| arg.get_help_heading() == Some(HEADING))
        .for_each(|arg| option(&mut page, arg));
    for (lead, section) in STREAMS {
        if let Some(text) = about(&command).split("\n\n").find_map(|part| part.strip_prefix(lead)) {
            page.control("SH", [section]).text([roman(text)]);
        }
    }
    page.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in STATUSES {
        page.control("TP", []).text([bold(status)]).text([roman(meaning)]);
    }
    page.control("SH", ["EXAMPLE"]);
    let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    verbatim(&mut page, example.split_once('\n').map_or("", |(_, lines)| lines));
    page.control("SH", ["SEE ALSO"]).text([roman("grid(7), grid.toml(5)")]);
    page.render()
}

fn synopsis(command: &Command) -> String {
    command.clone().render_usage().to_string().replacen("Usage:", "", 1)
}

fn verbatim(page: &mut Roff, lines: &str) {
    page.control("nf", []);
    for line in lines.lines() {
        page.text([roman(line.trim_start())]);
    }
    page.control("fi", []);
}

fn about(command: &Command) -> String {
    command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default()
}

fn describe(page: &mut Roff, command: &Command) {
    let is_behaviour = |part: &&str| !STREAMS.iter().any(|(lead, _)| part.starts_with(lead));
    for paragraph in about(command).split("\n\n").filter(is_behaviour) {
        page.control("PP", []).text([roman(paragraph)]);
    }
    let is_own = |arg: &&Arg| {
        !arg.is_hide_set()
            && arg.get_help_heading().is_none()
            && !["help", "version"].contains(&arg.get_id().as_str())
    };
    command.get_arguments().filter(is_own).for_each(|arg| option(page, arg));
}

fn option(page: &mut Roff, arg: &Arg) {
    let defaults = arg.get_default_values().iter().filter(|_| arg.get_action().takes_values());
    let default: String =
        defaults.map(|value| format!(" (default: {})", value.display())).collect();
    let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    page.control("TP", []).text([bold(arg.to_string())]).text([roman(help + &default)]);
}

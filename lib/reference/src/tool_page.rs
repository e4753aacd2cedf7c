//! A tool's man page, from the same clap definition as its `--help`.
//!
//! `clap_mangen` is not used because it leaves a verb's options to a page of their own, files the
//! example under EXTRA, and has no sections for input, output and exit statuses.

use clap::{Arg, Command};
use grid_cli::COMMON_OPTIONS_HEADING;
use roff::{Roff, bold, roman};

const EXIT_STATUSES: [(&str, &str); 4] = [
    ("0", "All was done."),
    ("1", "A step failed."),
    ("2", "The usage, the settings or the input was bad."),
    ("3", "A safety rule refused, and nothing else failed."),
];

/// A paragraph of a tool's description that starts with one of these labels gets its own section.
const LABELLED_SECTIONS: [(&str, &str); 2] = [("Input: ", "INPUT"), ("Output: ", "OUTPUT")];

pub(crate) fn render(tool: &Command) -> String {
    let name = tool.get_name();
    let mut page = Roff::new();
    page.control("TH", [&*name.to_uppercase(), "1", "\"\"", "grid", "User Commands"]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {}", summary(tool)))]);
    page.control("SH", ["SYNOPSIS"]);
    add_verbatim(&mut page, &synopsis(tool));
    page.control("SH", ["DESCRIPTION"]);
    add_description(&mut page, tool);
    add_verbs(&mut page, tool);

    page.control("SH", [&*COMMON_OPTIONS_HEADING.to_uppercase()]);
    for arg in tool.get_arguments() {
        if arg.get_help_heading() == Some(COMMON_OPTIONS_HEADING) {
            add_option(&mut page, arg);
        }
    }
    let description = description(tool);
    for (label, section) in LABELLED_SECTIONS {
        if let Some(text) = description.split("\n\n").find_map(|part| part.strip_prefix(label)) {
            page.control("SH", [section]).text([roman(text)]);
        }
    }
    page.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in EXIT_STATUSES {
        page.control("TP", []).text([bold(status)]).text([roman(meaning)]);
    }
    add_example(&mut page, tool);
    page.control("SH", ["SEE ALSO"]).text([roman("grid(7), grid.toml(5)")]);
    page.render()
}

/// The one line that says what a tool or a verb does.
pub(crate) fn summary(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn description(command: &Command) -> String {
    match command.get_long_about() {
        Some(description) => description.to_string(),
        None => summary(command),
    }
}

fn synopsis(command: &Command) -> String {
    command.clone().render_usage().to_string().replacen("Usage:", "", 1)
}

fn add_verbs(page: &mut Roff, tool: &Command) {
    if tool.has_subcommands() {
        page.control("SH", ["COMMANDS"]);
    }
    for verb in tool.get_subcommands().filter(|verb| verb.get_name() != "help") {
        page.control("SS", [verb.get_name()]);
        add_verbatim(page, &synopsis(verb));
        add_description(page, verb);
    }
}

/// Adds what a tool or a verb does, and the options that are its own.
fn add_description(page: &mut Roff, command: &Command) {
    for paragraph in description(command).split("\n\n") {
        let has_own_section =
            LABELLED_SECTIONS.iter().any(|(label, _)| paragraph.starts_with(label));
        if !has_own_section {
            page.control("PP", []).text([roman(paragraph)]);
        }
    }
    for arg in command.get_arguments() {
        let is_common =
            arg.get_help_heading().is_some() || matches!(arg.get_id().as_str(), "help" | "version");
        if !is_common && !arg.is_hide_set() {
            add_option(page, arg);
        }
    }
}

fn add_option(page: &mut Roff, arg: &Arg) {
    let mut help =
        arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        for value in arg.get_default_values() {
            help += &format!(" (default: {})", value.display());
        }
    }
    page.control("TP", []).text([bold(arg.to_string())]).text([roman(help)]);
}

/// Adds the text that ends the tool's help: an example, and for `grid` a list of tools before it.
fn add_example(page: &mut Roff, tool: &Command) {
    let after_help = tool.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (tools, example) = after_help.split_once("Example:\n").unwrap_or_default();
    if !tools.is_empty() {
        page.control("SH", ["TOOLS"]);
        add_verbatim(page, tools.trim_end());
    }
    page.control("SH", ["EXAMPLE"]);
    add_verbatim(page, example);
}

fn add_verbatim(page: &mut Roff, lines: &str) {
    page.control("nf", []);
    for line in lines.lines() {
        page.text([roman(line.trim_start())]);
    }
    page.control("fi", []);
}

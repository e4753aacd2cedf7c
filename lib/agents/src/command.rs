//! Any program as an agent. The exit status says whether it succeeded, and the end of its stdout is
//! the summary.

use std::collections::VecDeque;
use std::path::PathBuf;

use grid_model::report::Usage;
use grid_model::text;
use grid_sys::Env;

use crate::agent::{Agent, Launch};
use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup};
use crate::output::{OutputReader, RunReport};

const SUMMARY_LINES: usize = 20;
const SUMMARY_LINE_BYTES: usize = 400;

pub(crate) struct Command;

impl Agent for Command {
    fn argv(&self, launch: &Launch) -> Vec<String> {
        [&launch.choice.command[..], &launch.choice.args].concat()
    }

    fn variables(&self, _: &Choice) -> &'static [&'static str] {
        &[]
    }

    fn credentials(&self, _: &ProviderSetup) -> Credentials {
        Credentials::OfEveryProvider
    }

    fn install_hint(&self) -> &'static str {
        "agent.command is a program and its arguments, like [\"sh\", \"agent.sh\"]"
    }

    fn reader(&self, _: Usage) -> Box<dyn OutputReader> {
        Box::new(LastLines::default())
    }

    fn show(&self, line: &str) -> Option<String> {
        Some(line.into())
    }

    fn transcript(&self, _: &Env, _: &str) -> Option<PathBuf> {
        None
    }

    fn billing(&self, _: &Env) -> Option<String> {
        None
    }
}

/// Keeps the last lines of the output.
#[derive(Default)]
struct LastLines {
    lines: VecDeque<String>,
}

impl OutputReader for LastLines {
    fn line(&mut self, line: &str) {
        // The oldest line's buffer is reused, since a command can print millions of lines.
        let mut buffer = String::new();
        if self.lines.len() >= SUMMARY_LINES {
            buffer = self.lines.pop_front().unwrap_or_default();
        }
        text::head(line, SUMMARY_LINE_BYTES).clone_into(&mut buffer);
        self.lines.push_back(buffer);
    }

    fn is_finished(&self) -> bool {
        false
    }

    fn report(&self) -> RunReport {
        let joined = Vec::from(self.lines.clone()).join("\n");
        let summary = text::inert(joined.trim());
        let summary = if summary.is_empty() { None } else { Some(summary) };
        RunReport { has_begun: true, summary, ..RunReport::default() }
    }
}

//! Any program as an agent. Its exit status is its verdict, and the end of its stdout its summary.

use std::collections::VecDeque;
use std::path::PathBuf;

use grid_model::report::Usage;
use grid_model::text;
use grid_sys::Env;

use crate::{Agent, Launch, OutputReader, RunReport};

const SUMMARY_LINES: usize = 20;
const SUMMARY_LINE_BYTES: usize = 400;

pub(crate) struct Command;

impl Agent for Command {
    fn argv(&self, launch: &Launch) -> Vec<String> {
        [&launch.choice.command[..], &launch.choice.args].concat()
    }

    fn variables(&self) -> &'static [&'static str] {
        &[]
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

#[derive(Default)]
struct LastLines(VecDeque<String>);

impl OutputReader for LastLines {
    fn line(&mut self, line: &str) {
        let mut kept = if self.0.len() < SUMMARY_LINES { None } else { self.0.pop_front() }
            .unwrap_or_default();
        text::head(line, SUMMARY_LINE_BYTES).clone_into(&mut kept);
        self.0.push_back(kept);
    }

    fn is_finished(&self) -> bool {
        false
    }

    fn report(&self) -> RunReport {
        let summary = text::inert(Vec::from(self.0.clone()).join("\n").trim());
        let summary = Some(summary).filter(|summary| !summary.is_empty());
        RunReport { has_begun: true, summary, ..RunReport::default() }
    }
}

//! A running tool: its station, its two outputs, and the worst that has happened so far.

use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail};
use grid_model::{Code, Job, Problem, Severity, text};
use grid_station::{Invocation, Pipeline, Station};
use grid_sys::Lock;
use serde::Serialize;

pub struct Tool {
    pub(crate) name: String,
    /// The tool, or the verb that was given.
    pub(crate) usage: clap::Command,
    pub invocation: Invocation,
    worst: Mutex<Option<Severity>>,
    /// Shows, from the first job on, that this tool's pipeline is alive.
    pub(crate) presence: OnceLock<Lock>,
    /// The station, if it has a notify command.
    notifying: OnceLock<Station>,
}

/// Nobody reads stdout any more.
#[derive(Debug)]
struct ClosedPipe;

impl std::fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("stdout is closed")
    }
}

impl Tool {
    pub(crate) fn new(name: String, usage: clap::Command, invocation: Invocation) -> Self {
        Self {
            name,
            usage,
            invocation,
            worst: Mutex::new(None),
            presence: OnceLock::new(),
            notifying: OnceLock::new(),
        }
    }

    pub fn station(&self) -> Result<Station> {
        let station = Station::open(self.invocation.clone())?;
        if station.settings.notify.command.is_some() {
            self.notifying.get_or_init(|| station.clone());
        }
        Ok(station)
    }

    /// Tells a person something. Whatever the text holds, the terminal only shows it.
    pub fn say(&self, line: &str) {
        self.say_plainly(&format!("{}: {line}", self.name));
    }

    /// Like [`say`](Self::say), without the tool's name.
    pub fn say_plainly(&self, line: &str) {
        let _ = io::stderr().write_all((text::inert(line) + "\n").as_bytes());
    }

    /// Tells of a problem, and counts it in the exit status.
    pub fn complain(&self, subject: &str, problem: &Problem) {
        self.count(problem.code.severity());
        let subject = if subject.is_empty() {
            String::new()
        } else {
            format!("{}: ", text::head(subject, 200))
        };
        let hint =
            problem.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        self.say(&format!("{subject}{} ({}){hint}", problem.message, problem.code.name()));
    }

    pub fn count(&self, severity: Severity) {
        let mut worst = self.worst.lock().unwrap_or_else(PoisonError::into_inner);
        *worst = (*worst).max(Some(severity));
    }

    /// Marks a job as failed by this tool. One that has failed before keeps its first error.
    pub fn fail(&self, job: &mut Job, problem: Problem) {
        self.complain(job.bead().unwrap_or_default().text("id"), &problem);
        if job.error().is_none() {
            job.fail(&self.name, problem);
        }
    }

    /// All of stdin as text. A terminal is not waited on.
    pub fn read_text(&self, most_bytes: usize) -> Result<String> {
        if io::stdin().is_terminal() {
            bail!(Code::BadUsage.error("give the text as an argument, or pipe it in"));
        }
        let mut read = String::new();
        let count =
            text::decoded(io::stdin()).take(most_bytes as u64 + 1).read_to_string(&mut read);
        if count.map_err(|error| Code::BadInput.error(format!("stdin: {error}")))? > most_bytes {
            bail!(Code::BadInput.error(format!(
                "the text is larger than {}",
                bytesize::ByteSize(most_bytes as u64)
            )));
        }
        Ok(read)
    }

    /// A text for an agent. It is the same whether it was given as an argument or piped in.
    pub fn message(&self, given: Option<String>) -> Result<String> {
        let text = given.map_or_else(|| self.read_text(2 << 20), Ok)?;
        if text.trim().is_empty() {
            bail!(Code::BadInput.error("the text is empty"));
        }
        Ok(text.replace("\r\n", "\n").trim_end_matches('\n').into())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => bail!(ClosedPipe),
            Err(error) => bail!(Code::Io.error(format!("cannot write to stdout: {error}"))),
            Ok(()) => Ok(()),
        }
    }

    /// Prints one record on one line. JSON leaves some characters raw that a terminal would obey.
    pub fn print(&self, record: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.write(&text::inert_json(&line))
    }

    /// Prints a job, and counts its error.
    pub fn emit(&self, job: &Job) -> Result<()> {
        job.error().inspect(|error| self.count(error.severity()));
        self.print(job).inspect(|()| self.notify())
    }

    /// Delivers what this tool has posted. A dispatcher does that for its own steps.
    fn notify(&self) {
        if let Some(station) = self
            .notifying
            .get()
            .filter(|station| grid_control::has_posted() && Pipeline::current(station).is_some())
        {
            grid_control::deliver(station).iter().for_each(|failure| self.say(failure));
        }
    }

    pub(crate) fn conclude(&self, result: Result<()>) -> ExitCode {
        if let Some(error) = result.err().filter(|error| !error.is::<ClosedPipe>()) {
            self.complain("", &Problem::of(&error));
        }
        self.notify();
        grid_trajectory::take_dropped().inspect(|words| self.say(words));
        let worst = *self.worst.lock().unwrap_or_else(PoisonError::into_inner);
        ExitCode::from(worst.map_or(0, Severity::exit_status))
    }
}

//! A running tool: its station, its two outputs, and the worst that has happened so far.

use std::fs;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail};
use grid_model::report::{JobError, ToolFailure};
use grid_model::{Code, Job, Problem, Severity, text};
use grid_station::{Invocation, STEP_VARIABLE, Station};
use grid_sys::Lock;
use serde::Serialize;

/// The tools whose stdout is a protocol or a screen.
const NO_RECORDS: [&str; 3] = ["grid-console", "grid-hook", "grid-sessions"];

pub struct Tool {
    pub(crate) name: String,
    /// The tool, or the verb that was given.
    pub(crate) usage: clap::Command,
    pub invocation: Invocation,
    worst: Mutex<Option<Severity>>,
    /// Shows, from the first job on, that this tool's pipeline is alive.
    pub(crate) presence: OnceLock<Lock>,
    after_output: OnceLock<AfterOutput>,
    prints_records: AtomicBool,
    /// Whether jobs are printed for people.
    pub(crate) describes_jobs: bool,
    shows_times: AtomicBool,
}

/// Work that a tool does after each job that it prints, and as it ends. It gives lines to say.
type AfterOutput = Box<dyn Fn() -> Vec<String> + Send + Sync>;

/// Nobody reads stdout any more.
#[derive(Debug)]
struct ClosedPipe;

impl std::fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("stdout is closed")
    }
}

/// All of a person's text, however it was saved. `name` is what an error calls it.
pub fn read_text(reader: impl Read, name: &str, most_bytes: usize) -> Result<String> {
    let mut read = Vec::new();
    let unreadable =
        |error: &dyn std::fmt::Display| Code::BadInput.error(format!("{name}: {error}"));
    let mut limited = text::decoded(reader).take(most_bytes as u64 + 1);
    limited.read_to_end(&mut read).map_err(|error| unreadable(&error))?;
    if read.len() > most_bytes {
        let limit = bytesize::ByteSize(most_bytes as u64);
        bail!(unreadable(&format!("the text is larger than {limit}")));
    }
    Ok(String::from_utf8(read).map_err(|error| unreadable(&format!("it is not UTF-8: {error}")))?)
}

impl Tool {
    pub(crate) fn new(name: String, usage: clap::Command, invocation: Invocation) -> Self {
        Self {
            prints_records: AtomicBool::new(!NO_RECORDS.contains(&name.as_str())),
            name,
            usage,
            invocation,
            worst: Mutex::new(None),
            presence: OnceLock::new(),
            after_output: OnceLock::new(),
            describes_jobs: false,
            shows_times: AtomicBool::new(false),
        }
    }

    pub fn station(&self) -> Result<Station> {
        Station::open(self.invocation.clone())
    }

    /// Has `work` done after each job that is printed, and once more as the tool ends.
    pub fn after_output(&self, station: &Station, work: fn(&Station) -> Vec<String>) {
        let station = station.clone();
        self.after_output.get_or_init(|| Box::new(move || work(&station)));
    }

    /// Tells a person something. Whatever the text holds, the terminal only shows it.
    pub fn say(&self, line: &str) {
        self.say_plainly(&format!("{}: {line}", self.name));
    }

    /// Like [`say`](Self::say), without the tool's name.
    pub fn say_plainly(&self, line: &str) {
        let mut line = text::inert(line) + "\n";
        if self.shows_times.load(Ordering::Relaxed) {
            line = format!("{} {line}", grid_model::time::shown(jiff::Timestamp::now()));
        }
        let _ = io::stderr().write_all(line.as_bytes());
    }

    /// Has each line that is said from now on begin with the time.
    pub fn show_times(&self) {
        self.shows_times.store(true, Ordering::Relaxed);
    }

    /// Tells of a problem, and counts it in the exit status. The subject may be empty.
    pub fn complain(&self, subject: &str, problem: &Problem) {
        self.count(problem.code.severity());
        let mut line = format!("{} ({})", problem.message, problem.code.name());
        if !subject.is_empty() {
            line = format!("{}: {line}", text::head(subject, 200));
        }
        if let Some(hint) = &problem.hint {
            line += &format!("\n  hint: {hint}");
        }
        self.say(&line);
    }

    pub fn count(&self, severity: Severity) {
        let mut worst = self.worst.lock().unwrap_or_else(PoisonError::into_inner);
        *worst = (*worst).max(Some(severity));
    }

    /// Marks a job as failed by this tool. A job that has failed before keeps its first error.
    pub fn fail(&self, job: &mut Job, problem: Problem) {
        let is_first_error = job.error().is_none();
        // A tool that runs this one as a step reads the error from the job, and tells of it itself.
        if is_first_error && self.invocation.env.get(STEP_VARIABLE).is_some() {
            self.count(problem.code.severity());
        } else {
            self.complain(job.bead().unwrap_or_default().text("id"), &problem);
        }
        if is_first_error {
            job.fail(&self.name, problem);
        }
    }

    /// All of stdin as text. A terminal is not waited on.
    pub fn read_text(&self, most_bytes: usize) -> Result<String> {
        if io::stdin().is_terminal() {
            bail!(Code::BadUsage.error("give the text as an argument, or pipe it in"));
        }
        read_text(io::stdin(), "stdin", most_bytes)
    }

    /// A text for an agent. It is the same whether it was given as an argument or piped in.
    pub fn message(&self, given: Option<String>) -> Result<String> {
        let text = match given {
            Some(text) => text,
            None => self.read_text(2 << 20)?,
        };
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
        if let Some(error) = job.error() {
            self.count(error.severity());
        }
        if self.describes_jobs {
            self.write(crate::for_people::described(job).as_bytes())?;
        } else {
            self.print(job)?;
        }
        self.run_after_output();
        Ok(())
    }

    /// Whether this tool runs outside a sandbox for an agent that is inside.
    pub fn is_relayed(&self) -> bool {
        self.invocation.env.get(grid_sys::relay::RELAYED_VARIABLE).is_some()
    }

    /// An agent in a sandbox chooses neither the station nor its settings.
    pub(crate) fn ensure_fit_for_relay(&self) -> Result<()> {
        let Invocation { dir, home, overrides, .. } = &self.invocation;
        if self.is_relayed()
            && (home.is_some() || !overrides.is_empty() || *dir != std::env::current_dir()?)
        {
            return Err(Code::BadUsage.error("-c, -C and --home do not work in a sandbox").into());
        }
        Ok(())
    }

    /// Says that stdout is a protocol or plain text, in which a record of failure has no place.
    pub fn prints_no_records(&self) {
        self.prints_records.store(false, Ordering::Relaxed);
    }

    /// Counts the failure of a whole tool, and tells whichever tool reads this one's output. A shell
    /// looks only at a pipeline's last status, and an empty stream would pass for no work to do.
    pub(crate) fn tell_next_tool(&self, error: JobError) {
        self.count(error.severity());
        let is_piped = fs::metadata("/dev/stdout")
            .is_ok_and(|stdout| stdout.file_type().is_fifo() || stdout.file_type().is_socket());
        if is_piped && self.prints_records.load(Ordering::Relaxed) {
            let _ = self.print(&ToolFailure::new(error));
        }
    }

    fn run_after_output(&self) {
        if let Some(work) = self.after_output.get() {
            for line in work() {
                self.say(&line);
            }
        }
    }

    pub(crate) fn conclude(&self, result: Result<()>) -> ExitCode {
        if let Err(error) = result
            && !error.is::<ClosedPipe>()
        {
            let problem = Problem::of(&error);
            self.complain("", &problem);
            self.tell_next_tool(JobError::new(&self.name, problem));
        }
        self.run_after_output();
        if let Some(warning) = grid_trajectory::take_dropped() {
            self.say(&warning);
        }
        let worst = *self.worst.lock().unwrap_or_else(PoisonError::into_inner);
        ExitCode::from(worst.map_or(0, Severity::exit_status))
    }
}

//! Running the sibling tools, as a script would.

use std::time::Duration;

use grid_model::{Bead, BeadId, Code, Job, Problem};
use grid_station::Station;
use grid_sys::Run;

use crate::beads::gates::GateDecision;
use crate::wakeup::wake_dispatcher;

/// The tools have deadlines of their own for all that they run.
const NO_DEADLINE: Duration = Duration::from_secs(10 * 365 * 86400);

/// What came of giving a job to a tool.
pub struct ToolRun {
    /// The job that the tool printed. If it printed none, the job that it got, with an error.
    pub job: Job,
    /// What the tool said to people.
    pub said: String,
}

/// Prepares a run of the tool that is the first of the words.
pub fn tool_command(station: &Station, words: &[impl AsRef<str>]) -> Run {
    let mut words = words.iter().map(AsRef::as_ref);
    station.sibling(words.next().unwrap_or_default(), NO_DEADLINE).args(words)
}

/// The tool takes itself for a dispatcher's step, so it wakes no dispatcher.
pub fn run_tool(station: &Station, words: &[impl AsRef<str>], mut job: Job) -> ToolRun {
    let problem = match tool_command(station, words).stdin(job.to_string()).output() {
        Ok(output) => match Job::parse(&output.text()) {
            Ok(printed) => return ToolRun { job: printed, said: output.stderr },
            Err(_) => output.failure(Code::StepFailed),
        },
        Err(error) => Problem::of(&error),
    };
    job.fail(words.first().map_or("", AsRef::as_ref), problem);
    ToolRun { job, said: String::new() }
}

/// Has `grid-beadw` decide at that very gate, and at no later one of its bead.
pub fn run_gate_decision(
    station: &Station,
    gate: &BeadId,
    decision: GateDecision,
) -> Result<(), Problem> {
    let (options, note) = match decision {
        GateDecision::Retry(wish) if wish.is_afresh => (vec!["--retry", "--afresh"], wish.note),
        GateDecision::Retry(wish) => (vec!["--retry"], wish.note),
        GateDecision::GiveUp(note) => (vec!["--give-up"], note),
    };
    let note = format!("--note={note}");
    let words = [vec!["grid-beadw", "gate", &note], options].concat();
    let decided = run_tool(station, &words, Job::new(&Bead::named(gate.as_str())));
    wake_dispatcher(station);
    match decided.job.error() {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

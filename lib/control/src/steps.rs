//! Running the sibling tools, as a script would.

use std::time::Duration;

use grid_model::{Code, Job, Problem};
use grid_station::Station;
use grid_sys::Run;

pub(crate) const GIVE_BACK: &str = "grid-beadw release --unstarted --reason=abandoned";
/// The tools have deadlines of their own for all that they run.
const NO_DEADLINE: Duration = Duration::from_secs(10 * 365 * 86400);

/// Prepares a tool and its arguments, which are separated by blanks.
pub(crate) fn command(station: &Station, line: &str) -> Run {
    let mut words = line.split(' ');
    station.sibling(words.next().unwrap_or(line), NO_DEADLINE).args(words)
}

/// Runs one tool on one job. A tool that prints no job has failed it.
pub(crate) fn run(station: &Station, line: &str, mut job: Job) -> Job {
    let printed =
        command(station, line).stdin(job.to_string()).output().map_err(|error| Problem::of(&error));
    let parsed = printed.and_then(|output| {
        Job::parse(&output.text()).map_err(|_| output.failure(Code::StepFailed))
    });
    parsed.unwrap_or_else(|problem| {
        job.fail(line.split(' ').next().unwrap_or(line), problem);
        job
    })
}

/// Decides at that very gate, and at no later one of its bead.
pub fn decide_gate(
    station: &Station,
    gate: &grid_model::BeadId,
    retries: bool,
) -> Result<(), Problem> {
    let line = format!("grid-beadw gate {}", if retries { "--retry" } else { "--give-up" });
    run(station, &line, Job::new(&grid_model::Bead::named(gate.as_str())))
        .error()
        .map_or(Ok(()), |error| Err(error.into()))
}

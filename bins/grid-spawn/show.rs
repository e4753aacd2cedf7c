//! The verbs that print something other than a stream of jobs.

use std::io::IsTerminal;

use anyhow::Result;
use grid_cli::{Jobs, Listing, Tool};
use grid_model::report::{Exit, SessionState, word};
use grid_model::{Bead, BeadId, Job, Problem, text};
use grid_runtime::{Attempt, Liveness};
use grid_station::Station;

/// Shows something of each job's attempt. A job that has failed has the most to show.
pub(crate) fn each(
    tool: &Tool,
    station: &Station,
    jobs: Jobs,
    width: usize,
    show: impl Fn(&Attempt) -> Result<()> + Sync,
) -> Result<()> {
    jobs.spread(width, |job| {
        job.error().inspect(|error| tool.count(error.severity()));
        match grid_control::attempt_of(station, &job) {
            Ok(attempt) => return show(&attempt),
            Err(_) if job.error().is_some() => {}
            Err(error) => tool.complain("", &Problem::of(&error)),
        }
        Ok(())
    })
}

pub(crate) fn logs(tool: &Tool, attempt: &Attempt, follows: bool, is_raw: bool) -> Result<()> {
    match (is_raw, std::io::stdout().is_terminal()) {
        (false, _) => attempt.output(follows, |lines| tool.write(lines.as_bytes())),
        (true, false) => attempt.raw_output(follows, |bytes| tool.write(bytes)),
        (true, true) => attempt.raw_output(follows, |bytes| {
            tool.write(text::inert(&String::from_utf8_lossy(bytes)).as_bytes())
        }),
    }
}

pub(crate) fn list(
    tool: &Tool,
    station: &Station,
    only_running: bool,
    listing: Listing,
) -> Result<()> {
    let mut rows = Vec::new();
    for session in Attempt::sessions(station)? {
        match row(station, &session) {
            Ok(row) => rows
                .extend(row.filter(|(liveness, ..)| !only_running || *liveness != Liveness::Ended)),
            Err(error) => tool.complain(session.as_str(), &Problem::of(&error)),
        }
    }
    rows.sort_by(|(.., one), (.., other)| one[4].cmp(&other[4]));
    let rows = rows.into_iter().map(|(_, job, cells)| (job, cells)).collect();
    listing.jobs(tool, ["BEAD", "SESSION", "STATE", "OUTCOME", "LAST ACTIVITY", "TITLE"], rows)
}

fn row(station: &Station, id: &BeadId) -> Result<Option<(Liveness, Job, [String; 6])>> {
    let Some(attempt) = Attempt::latest(station, id)? else { return Ok(None) };
    let liveness = attempt.liveness()?;
    let active_at = attempt.last_activity()?;
    let last_activity = format!("{active_at:.3}");
    let (mut bead, mut session) = (Bead::named(attempt.bead().as_str()), attempt.record());
    bead.set("title", attempt.title());
    session.state = Some(SessionState::Attempt(liveness));
    session.last_activity = Some(active_at);
    let mut job = Job::new(&bead);
    job.set(&session);
    let exit = if liveness == Liveness::Ended { Some(attempt.conclude()?) } else { None };
    exit.iter().for_each(|exit| job.set(exit));
    let outcome = exit
        .map(|Exit { outcome, class, .. }| format!("{} {}", word(outcome), word(class)))
        .unwrap_or_default();
    Ok(Some((
        liveness,
        job,
        [
            attempt.bead().to_string(),
            id.to_string(),
            word(liveness),
            outcome,
            last_activity,
            attempt.title().into(),
        ],
    )))
}

pub(crate) fn capabilities(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let rows = grid_runtime::capabilities(station).into_iter().map(|one| {
        let available = one.reason.as_ref().map_or("yes".into(), |reason| format!("no: {reason}"));
        let cells = [word(one.provider), available, one.modes.join(" "), one.verbs.join(" ")];
        (one, cells)
    });
    listing.records(tool, ["PROVIDER", "AVAILABLE", "MODES", "VERBS"], rows.collect())
}

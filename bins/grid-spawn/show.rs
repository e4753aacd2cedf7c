//! The verbs that print something other than a stream of jobs.

use std::io::IsTerminal;

use anyhow::Result;
use grid_cli::{Jobs, Listing, Tool};
use grid_model::report::{Exit, SessionState, word};
use grid_model::{Bead, BeadId, Job, Problem, text};
use grid_runtime::{Attempt, Liveness};
use grid_station::Station;
use jiff::Timestamp;

/// Shows something of each job's attempt. A job that has failed has the most to show.
pub(crate) fn each(
    tool: &Tool,
    station: &Station,
    jobs: Jobs,
    width: usize,
    show: impl Fn(&Attempt) -> Result<()> + Sync,
) -> Result<()> {
    jobs.spread(width, |job| {
        if let Some(error) = job.error() {
            tool.count(error.severity());
        }
        match grid_records::attempt_of(station, &job) {
            Ok(attempt) => show(&attempt)?,
            Err(_) if job.error().is_some() => {}
            Err(error) => tool.complain("", &Problem::of(&error)),
        }
        Ok(())
    })
}

pub(crate) fn peek(tool: &Tool, station: &Station, attempt: &Attempt, lines: usize) -> Result<()> {
    for line in attempt.peek(station, lines)? {
        tool.write(format!("{line}\n").as_bytes())?;
    }
    Ok(())
}

pub(crate) fn logs(tool: &Tool, attempt: &Attempt, follows: bool, is_raw: bool) -> Result<()> {
    if !is_raw {
        attempt.output(follows, |lines| tool.write(lines.as_bytes()))
    } else if std::io::stdout().is_terminal() {
        attempt.raw_output(follows, |bytes| {
            tool.write(text::inert(&String::from_utf8_lossy(bytes)).as_bytes())
        })
    } else {
        attempt.raw_output(follows, |bytes| tool.write(bytes))
    }
}

/// A session's latest attempt, as `list` shows it.
struct Listed {
    attempt: Attempt,
    liveness: Liveness,
    active_at: Timestamp,
    exit: Option<Exit>,
}

pub(crate) fn list(
    tool: &Tool,
    station: &Station,
    only_running: bool,
    listing: Listing,
) -> Result<()> {
    let mut all = Vec::new();
    for session in Attempt::sessions(station)? {
        match Listed::of(station, &session) {
            Ok(listed) => all.extend(listed),
            Err(error) => tool.complain(session.as_str(), &Problem::of(&error)),
        }
    }
    if only_running {
        all.retain(|listed| listed.liveness != Liveness::Ended);
    }
    all.sort_by_key(|listed| listed.active_at);
    let rows = all.iter().map(|listed| (listed.job(), listed.cells())).collect();
    listing.jobs(tool, ["BEAD", "SESSION", "STATE", "OUTCOME", "LAST ACTIVITY", "TITLE"], rows)
}

impl Listed {
    fn of(station: &Station, session: &BeadId) -> Result<Option<Self>> {
        let Some(attempt) = Attempt::latest(station, session)? else { return Ok(None) };
        let liveness = attempt.liveness()?;
        let active_at = attempt.last_activity()?;
        let exit = if liveness == Liveness::Ended { Some(attempt.conclude()?) } else { None };
        Ok(Some(Self { attempt, liveness, active_at, exit }))
    }

    fn job(&self) -> Job {
        let mut bead = Bead::named(self.attempt.bead().as_str());
        bead.set("title", self.attempt.title());
        let mut session = self.attempt.record();
        session.state = Some(SessionState::Attempt(self.liveness));
        session.last_activity = Some(self.active_at);
        let mut job = Job::new(&bead);
        job.set(&session);
        job.set_or_remove(self.exit.as_ref());
        job
    }

    fn cells(&self) -> [String; 6] {
        let outcome =
            self.exit.as_ref().map(|exit| format!("{} {}", word(exit.outcome), word(exit.class)));
        [
            self.attempt.bead().to_string(),
            self.attempt.session().to_string(),
            word(self.liveness),
            outcome.unwrap_or_default(),
            format!("{:.3}", self.active_at),
            self.attempt.title().into(),
        ]
    }
}

pub(crate) fn capabilities(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let rows = grid_runtime::capabilities(station).into_iter().map(|one| {
        let available = one.reason.as_ref().map_or("yes".into(), |reason| format!("no: {reason}"));
        let cells = [word(one.provider), available, one.modes.join(" "), one.verbs.join(" ")];
        (one, cells)
    });
    listing.records(tool, ["PROVIDER", "AVAILABLE", "MODES", "VERBS"], rows.collect())
}

//! What is owed to attempts: their place in the trajectory, and an outcome where that is unknown.

use anyhow::{Result, bail};
use grid_git::Repo;
use grid_mailbox::Approval;
use grid_model::{Bead, BeadId, text};
use grid_runtime::{Attempt, Liveness, Roster};
use grid_sys::clock::Moment;
use grid_sys::{Lock, store};
use grid_trajectory::{About, Entry, Kind, Record, Topic};
use serde_json::json;

use super::pass::Pass;
use crate::beads::closure::finish_session;
use crate::notify;

/// Takes in what supervisors have written, and ends orphans that have outlived their deadline.
pub(super) fn take_in(pass: &mut Pass) -> Result<()> {
    let station = pass.station;
    pass.each(Roster(station).open()?, |pass, (session, bead)| {
        // Another obligation ends closed sessions.
        if Roster(station).closure(&session)?.is_some() {
            return Ok(false);
        }
        let mut entries = Vec::new();
        for attempt in Attempt::all(station, &session)? {
            entries.extend(new_history(pass, &attempt)?);
        }
        Ok(pass.trajectory.append(&entries)? > 0 || finish_unclaimed(pass, &bead, &session)?)
    })
}

/// The attempt's entries, unless the trajectory has all that there is to say of it.
fn new_history(pass: &mut Pass, attempt: &Attempt) -> Result<Vec<Entry>> {
    if pass.trajectory.find(Kind::Terminal, attempt.id())?.is_some() {
        return Ok(Vec::new());
    }
    announce_questions(pass, attempt)?;
    attempt.keep_supervisor_going()?;
    let liveness = attempt.liveness()?;
    if liveness == Liveness::Ended {
        attempt.conclude()?;
    } else if liveness == Liveness::Orphaned && attempt.is_overdue(&Moment::now()?) {
        attempt.conclude()?;
        let news = "ended an agent that had outlived its supervisor and its deadline";
        pass.tick.news.push(format!("{}: {news}", attempt.bead()));
    } else if pass.trajectory.find(Kind::ProcessStarted, attempt.id())?.is_some() {
        return Ok(Vec::new());
    }
    attempt.history()
}

fn announce_questions(pass: &mut Pass, attempt: &Attempt) -> Result<()> {
    let about = attempt.about();
    let bead = attempt.bead();
    for Approval { id, generation, call, asked_at, deadline } in attempt.approvals()? {
        let name = format!("{}:{generation}", attempt.session());
        if pass.trajectory.find(Kind::ApprovalAsked, &name)?.is_some() {
            continue;
        }
        let payload = json!({
            "id": id,
            "generation": generation,
            "tool": call.tool,
            "subject": text::head(&call.subject, 1000),
            "deadline": deadline,
        });
        notify::post(pass.station, "approval", &name, &about, payload.clone());
        let asked = Entry::new(Kind::ApprovalAsked, name, &about, payload).at(asked_at);
        pass.trajectory.append(&[asked])?;
        let news = format!("{bead}: a tool call waits for approval: `grid-task approvals {bead}`");
        pass.tick.news.push(news);
    }
    Ok(())
}

/// A session with no claim is over when its worktree is gone, or is another session's.
fn finish_unclaimed(pass: &Pass, bead: &BeadId, session: &BeadId) -> Result<bool> {
    let station = pass.station;
    let place = station.place(&Bead::named(bead.as_str()))?;
    let is_over = || -> Result<bool> {
        let record = grid_records::read(station, bead)?;
        if record.claim_of(session).is_some() {
            return Ok(false);
        }
        let is_current = record.session.as_ref() == Some(session);
        Ok(!is_current || !store::exists(&place.path)? || Attempt::count(station, session)? == 0)
    };
    if !is_over()? {
        return Ok(false);
    }
    let Some(_step) = Lock::try_take(&place.step_lock())? else { return Ok(false) };
    Roster(station).fence(session)?;
    Ok(is_over()? && finish_session(station, bead, session, None)?)
}

/// Says of each attempt with an unknown outcome what its processes and its worktree show.
pub(super) fn settle(pass: &mut Pass) -> Result<()> {
    pass.each(pass.trajectory.open(Topic::Unknown)?, settle_one)
}

fn settle_one(pass: &mut Pass, terminal: Record) -> Result<bool> {
    let station = pass.station;
    let about = terminal.about();
    let About { bead: Some(bead), session: Some(session), attempt: Some(id) } = &about else {
        bail!("a terminal names no attempt");
    };
    let mut proof = "its files are gone";
    let mut ended_by = None;
    if let Some(attempt) = Attempt::all(station, session)?.iter().find(|one| one.id() == *id) {
        proof = attempt.proof_of_end();
        // A process that was just starting a program showed no token when the attempt was concluded.
        ended_by = attempt.end_survivors()?;
    }
    let place = station.place(&Bead::named(bead.as_str()))?;
    let Some(_step) = Lock::try_take(&place.step_lock())? else { return Ok(false) };
    let contents = Repo::open(station, &place.substation)?.contents(&place)?;
    let found = match &contents {
        None => "its worktree is gone",
        Some(kept) if kept.has_commits || kept.uncommitted_files > 0 => "its worktree holds work",
        Some(_) => "its worktree holds no work",
    };
    let payload = json!({
        "resolves": terminal.record_id, "outcome": "lost", "ended_by": ended_by, "worktree": contents,
    });
    let entry = Entry::new(Kind::Settled, id, &about, payload)
        .inferred(format!("{proof}, and {found}"))
        .closes(Topic::Unknown, id);
    Ok(pass.trajectory.append(&[entry])? > 0)
}

//! What is owed to attempts: their records, their settlement and their liveness.

use anyhow::{Context, Result};
use grid_git::Repo;
use grid_mailbox::Approval;
use grid_model::{Bead, BeadId, time};
use grid_runtime::{Attempt, Liveness, Roster};
use grid_sys::clock::Moment;
use grid_sys::{Lock, store};
use grid_trajectory::{Entry, Kind, Record, Topic};
use serde_json::json;

use super::Pass;
use crate::life::{Claim, finish_with};
use crate::pulse::Beat;

/// Takes in what supervisors have written, and ends orphans that have outlived their deadline.
pub(super) fn take_in(pass: &mut Pass) -> Result<()> {
    pass.each(Roster(pass.station).open()?, |pass, (session, bead)| {
        let (station, mut entries) = (pass.station, Vec::new());
        // The ending of a closed session is another obligation's.
        if Roster(station).closure(&session)?.is_some() {
            return Ok(false);
        }
        for attempt in Attempt::all(station, &session)? {
            if pass.trajectory.find(Kind::Terminal, attempt.id())?.is_some() {
                continue;
            }
            announce_questions(pass, &attempt)?;
            match attempt.liveness()? {
                Liveness::Ended => drop(attempt.conclude()?),
                Liveness::Orphaned if attempt.is_overdue(&Moment::now()?) => {
                    attempt.conclude()?;
                    pass.tick.news.push(format!(
                        "{bead}: ended an agent that had outlived its supervisor and its deadline"
                    ));
                }
                _ if pass.trajectory.find(Kind::ProcessStarted, attempt.id())?.is_some() => {
                    continue;
                }
                _ => {}
            }
            entries.extend(attempt.history()?);
        }
        Ok(pass.trajectory.append(&entries)? > 0 || finish_unclaimed(pass, &bead, &session)?)
    })
}

fn announce_questions(pass: &mut Pass, attempt: &Attempt) -> Result<()> {
    for Approval { id, generation, call, asked_at, deadline } in attempt.approvals()? {
        let (name, about) = (format!("{}:{generation}", attempt.session()), attempt.about());
        if pass.trajectory.find(Kind::ApprovalAsked, &name)?.is_none() {
            let subject = grid_model::text::head(&call.subject, 1000);
            let payload = json!({ "id": id, "generation": generation, "tool": call.tool, "subject": subject, "deadline": deadline });
            crate::notify::post(pass.station, "approval", &name, &about, payload.clone());
            pass.trajectory
                .append(&[Entry::new(Kind::ApprovalAsked, name, &about, payload).at(asked_at)])?;
            let bead = attempt.bead();
            pass.tick.news.push(format!(
                "{bead}: a tool call waits for approval: `grid-task approvals {bead}`"
            ));
        }
    }
    Ok(())
}

/// A session with no claim is over when its worktree is gone, or is another session's.
fn finish_unclaimed(pass: &Pass, bead: &BeadId, session: &BeadId) -> Result<bool> {
    let station = pass.station;
    if Claim::of(station, bead)?.is_some_and(|claim| claim.session == *session) {
        return Ok(false);
    }
    let place = station.place(&Bead::named(bead.as_str()))?;
    let is_over = || -> Result<bool> {
        let current = station.recall_part::<grid_model::report::Session>(bead)?;
        let is_current = current.is_some_and(|current| current.id == *session);
        Ok(!is_current || !store::exists(&place.path)? || Attempt::count(station, session)? == 0)
    };
    if !is_over()? {
        return Ok(false);
    }
    let Some(_step) = Lock::try_take(&place.step_lock())? else { return Ok(false) };
    Roster(station).fence(session)?;
    Ok(is_over()? && finish_with(station, bead, session, None)?)
}

/// Says of each terminal with an unknown outcome what its processes and its worktree show.
pub(super) fn settle(pass: &mut Pass) -> Result<()> {
    pass.each(pass.trajectory.open(Topic::Unknown)?, |pass, terminal: Record| {
        let (station, about) = (pass.station, terminal.about());
        let ((bead, session), id) = (about.bead.as_ref().zip(about.session.as_ref()))
            .zip(about.attempt)
            .context("a terminal names no attempt")?;
        // A process that was just starting a program showed no token when the attempt was concluded.
        let attempt = Attempt::all(station, session)?.into_iter().find(|attempt| attempt.id() == id);
        let proof = attempt.as_ref().map_or("its files are gone", Attempt::proof_of_end);
        let ended_by = attempt.map(|attempt| attempt.end_survivors()).transpose()?.flatten();
        let place = station.place(&Bead::named(bead.as_str()))?;
        let Some(_step) = Lock::try_take(&place.step_lock())? else { return Ok(false) };
        let contents = Repo::open(station, &place.substation)?.contents(&place)?;
        let found = match &contents {
            None => "its worktree is gone",
            Some(kept) if kept.has_commits || kept.uncommitted_files > 0 => "its worktree holds work",
            Some(_) => "its worktree holds no work",
        };
        let payload = json!({ "resolves": terminal.record_id, "outcome": "lost", "ended_by": ended_by, "worktree": contents });
        let entry = Entry::new(Kind::Settled, id, &about, payload)
            .inferred(format!("{proof}, and {found}"))
            .closes(Topic::Unknown, id);
        Ok(pass.trajectory.append(&[entry])? > 0)
    })
}

/// Keeps each live attempt's beat, and logs it only when the attempt stalls or comes back.
pub(super) fn listen(pass: &mut Pass) -> Result<()> {
    pass.each(Roster(pass.station).open()?, |pass, (session, bead)| {
        let rules = &pass.station.settings.recovery;
        let Some(attempt) = Attempt::latest(pass.station, &session)? else { return Ok(false) };
        if attempt.liveness()? == Liveness::Ended {
            return Ok(false);
        }
        let stored = Beat::of(&pass.trajectory, &attempt)?;
        let mut beat = stored.clone();
        let (now, scan) = beat.look(&attempt, rules)?;
        if let Some(scan) = scan {
            let cost = &mut pass.tick.scan;
            cost.worktrees += 1;
            cost.entries += u64::from(scan.entries);
            cost.ms += scan.took.as_micros() as f64 / 1e3;
            cost.cut_short += u32::from(!scan.is_complete);
        }
        let (id, silence) = (attempt.id(), time::roughly(beat.silence(&now)));
        let crossing = |kind| {
            let payload = json!({ "last_activity": beat.heard.at, "scanned_entries": beat.scan.or(scan).map(|scan| scan.entries) });
            Entry::new(kind, format!("{id}:{}", beat.heard.at), &attempt.about(), payload)
        };
        let was_stalled = pass.trajectory.opened(Topic::Stall, &id.to_string())?.is_some();
        let crossed = match (was_stalled, beat.is_stalled(&now, rules)) {
            (false, Some(true)) => {
                let basis = format!("no output and no change in its worktree for {silence}");
                pass.tick.news.push(format!("{bead}: stalled: {basis}"));
                Some(crossing(Kind::LivenessLost).inferred(basis).opens(Topic::Stall, id))
            }
            (true, Some(false)) if beat.heard != stored.heard => Some(crossing(Kind::LivenessRegained).closes(Topic::Stall, id)),
            _ => None,
        };
        let is_due = beat != stored && now.awake.saturating_sub(stored.looked.awake) >= rules.heartbeat.0;
        if crossed.is_none() && scan.is_none() && !is_due {
            return Ok(false);
        }
        let before = pass.trajectory.cursor()?;
        pass.trajectory.set_mark(&Beat::name(&session), Some(&beat), crossed.as_slice())?;
        Ok(crossed.is_some() && pass.trajectory.cursor()? > before)
    })
}

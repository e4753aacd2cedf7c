//! What a person says to a bead: a message for its agent, or that they take it over.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_ledger::{Change, Ledger};
use grid_lifecycle::{BeadEvent, BeadState, RetryWish, Told, decide};
use grid_mailbox::Operation;
use grid_model::report::{Liveness, Mode};
use grid_model::{BeadId, Code};
use grid_records::Observed;
use grid_runtime::{Attempt, Halt};
use grid_station::Station;
use jiff::Timestamp;

use crate::beads::gates::GateDecision;
use crate::wakeup::wake_dispatcher;

/// Gets a text to the bead's agent, at whatever stage the bead is. Says what becomes of it.
pub fn tell(station: &Station, bead: &BeadId, text: &str) -> Result<&'static str> {
    let observed = grid_records::observe(station, bead)?;
    if let Some(latest) = observed.latest()
        && matches!(latest.mode(), Mode::LongLived | Mode::Interactive)
        && latest.liveness()? == Liveness::Running
    {
        let request = latest.request(None, Operation::Submit { text: text.into() })?;
        if let Some(problem) = request.until(|_| true)?.problem() {
            bail!(problem);
        }
        return Ok("its agent has the message");
    }
    let said = match &observed.record.claim {
        Some(_) => tell_claimed(station, &observed, text),
        None => add_note(station, bead, text),
    };
    wake_dispatcher(station);
    said
}

fn tell_claimed(station: &Station, observed: &Observed, text: &str) -> Result<&'static str> {
    let Observed { record, facts, .. } = observed;
    let Some(claim) = &record.claim else { return add_note(station, &record.id, text) };
    let state = decide(record, claim, facts, &station.settings, Timestamp::now()).state;
    let outcome = match state {
        BeadState::Held { .. } => {
            let wish = RetryWish { note: text, is_afresh: false };
            crate::decide_at_gate(station, &mut observed.job()?, GateDecision::Retry(wish))?;
            return Ok("that answers its gate, and its agent goes on");
        }
        BeadState::Merged => bail!(Code::NotReady.error(format!("{} has been merged", record.id))),
        BeadState::InReview => "its agent gets that in a new round",
        BeadState::UnderWay if claim.has_attempt() => {
            "its agent gets that as soon as its turn ends, before its work lands"
        }
        BeadState::UnderWay | BeadState::Restart { .. } => "its agent gets that as it starts",
    };
    let told = BeadEvent::Told { session: claim.session.clone(), told: Told::Message(text.into()) };
    grid_records::update(station, &record.id, &[told])?;
    Ok(outcome)
}

fn add_note(station: &Station, bead: &BeadId, text: &str) -> Result<&'static str> {
    // A claim waits for this lock, and so reads the note.
    let ledger = Ledger::holding(station, &[bead])?;
    let known = ledger.require(bead)?;
    if known.is_closed() {
        bail!(Code::NotReady.error(format!("{bead} is closed")));
    }
    if grid_records::read(station, bead)?.claim.is_some() {
        drop(ledger);
        return tell(station, bead, text);
    }
    let notes = format!("{}\n\n{text}", known.text("notes")).trim_start().into();
    ledger.update(bead, &Change { notes: Some(notes), ..Change::default() }, None, &[])?;
    Ok("that is in its notes, which its agent reads when it starts")
}

/// What a person needs to go on with a bead themselves.
pub struct Taken {
    pub worktree: PathBuf,
    /// The command that resumes the agent's conversation, if it has one.
    pub resume: Option<Vec<String>>,
}

/// Stops the bead's agent, keeps it from starting again, and sees to it that the worktree is there.
pub fn take(station: &Station, bead: &BeadId) -> Result<Taken> {
    let observed = grid_records::observe(station, bead)?;
    let Some(latest) = observed.latest() else {
        let problem = Code::NoSession.error(format!("no agent has been started for {bead}"));
        bail!(problem.hint(format!("`grid-worktree add {bead}` gives you a worktree for it")));
    };
    latest.stop(station, &Halt::Stop)?;
    wake_dispatcher(station);
    let mut job = observed.job()?;
    crate::add_worktree(station, &mut job)?;
    let choice = Choice::of(&station.settings.agent, &job.bead()?)?;
    let conversation = |attempt: &Attempt| attempt.exit().ok()??.agent_session;
    let own = observed.attempts.iter().rev().filter(|attempt| attempt.agent() == choice.kind);
    let through_grid = ["grid-spawn", "start", "--long-lived", "--no-prompt", bead.as_str()];
    let resuming =
        |id: String| choice.resuming(&id).unwrap_or(through_grid.map(String::from).into());
    let resume = own.filter_map(conversation).next().map(resuming);
    Ok(Taken { worktree: observed.place.path, resume })
}

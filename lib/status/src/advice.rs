//! What a person can do where a bead will not go on by itself.
//!
//! `next` says what is to be done. Whether anything is there to do it is known only here.

use anyhow::Result;
use grid_lifecycle::{Action, BeadRecord, Next, Stage, Standing, next_when_ready};
use grid_records::Observed;
use grid_station::Station;
use jiff::Timestamp;

use crate::execution::{Activity, Evidence, Execution};
use crate::overview::Note;

/// For a session whose agent runs.
pub(crate) fn advise_on_agent(
    standing: &mut Standing,
    observed: &Observed,
    execution: &Execution,
    has_dispatcher: bool,
) {
    let bead = &observed.record.id;
    let is_closed = observed.record.claim.is_none() && observed.facts.session_closed.is_some();
    let is_unsupervised = execution.evidence == Evidence::Live
        && !execution.control
        && execution.activity != Activity::Idle;
    // A dispatcher ends the agent of a closed session, and that of a claim which has no supervisor.
    let is_dispatchers = has_dispatcher && observed.record.claim.is_some();
    let needs_input = execution.activity == Activity::NeedsInput;
    if (is_closed && !has_dispatcher) || (is_unsupervised && !is_dispatchers) {
        standing.next = Some(format!("grid-spawn stop {bead}"));
    } else if needs_input {
        standing.next = Some(format!("grid-task approvals {bead}"));
    } else if execution.stalled {
        standing.next = Some(format!("grid-spawn peek {bead}"));
    }
    let is_out_of_reach = !execution.control && execution.evidence != Evidence::Unverifiable;
    if standing.reason.is_none() && (is_out_of_reach || execution.stalled || needs_input) {
        standing.reason = Some(execution.basis.clone());
    }
}

/// For a session with no agent at work, whose next step may have nobody to run it.
pub(crate) fn advise_on_step(
    standing: &mut Standing,
    observed: &Observed,
    next: &Next,
    has_dispatcher: bool,
) -> Result<()> {
    let bead = &observed.record.id;
    standing.at.take_if(|at| *at <= Timestamp::now());
    let Some(claim) = &observed.record.claim else { return Ok(()) };
    let is_only_news = next.action == Action::UpdatePullRequest && next.retry.is_none();
    if next.action.step().is_none() || next.action == Action::ReadPullRequest || is_only_news {
        return Ok(());
    }
    if has_dispatcher {
        // A quarantine that ends by itself does not wait for a person.
        if standing.stage == Stage::Held && next.at.is_some() {
            standing.next = None;
        }
        if let Some(retry) = next.retry
            && retry.is_hopeless
        {
            standing.reason = Some(format!("{} tries failed: {}", retry.tries, next.reason));
            standing.next = Some(format!("grid-traj tick --retry {bead}"));
        }
    } else if standing.next.is_none() && !observed.is_worktree_busy()? {
        standing.reason.get_or_insert_with(|| "nothing is carrying it on".into());
        standing.next = Some(if claim.has_attempt() {
            "grid-dispatch --drain".into()
        } else {
            format!("grid-beadw release {bead}")
        });
    }
    Ok(())
}

/// The note for a bead that failed before an agent started. It has no session to show that.
pub(crate) fn note_on_failure_to_begin(
    station: &Station,
    record: &BeadRecord,
    has_dispatcher: bool,
) -> Option<Note> {
    let bead = &record.id;
    let next = next_when_ready(Some(record), &station.settings, Timestamp::now());
    if record.claim.is_some() || !next.is_hopeless() {
        return None;
    }
    let command = if has_dispatcher {
        format!("grid-traj tick --retry {bead}")
    } else {
        "grid-dispatch --drain".into()
    };
    Some(Note { text: format!("{bead} could not be begun: {}", next.reason), next: Some(command) })
}

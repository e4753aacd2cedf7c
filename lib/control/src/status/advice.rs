//! The next command, for whatever will not go on by itself.

use anyhow::Result;
use grid_model::{BeadId, text};
use grid_station::Station;
use jiff::Timestamp;

use super::{Activity, Evidence, Execution, Note, Overview};
use crate::life::{Claim, Course};
use crate::retries::{self, Retry};
use crate::{PauseCause, Stage, Standing, dispatch};

/// What the running dispatcher has spent on a bead.
fn retry_of(station: &Station, bead: &BeadId, overview: &Overview) -> Option<Retry> {
    Retry::shown(station, bead)
        .filter(|retry| overview.dispatcher.is_some() && retry.dispatcher == overview.epoch)
}

pub(super) fn advise(
    station: &Station,
    standing: &mut Standing,
    execution: &Execution,
    claim: Option<&Claim>,
    bead: &BeadId,
    overview: &Overview,
) -> Result<()> {
    let has_dispatcher = overview.dispatcher.is_some();
    if standing.stage == Stage::Working {
        // Only a session that is closed has a reason while it works.
        let is_closed = standing.reason.is_some();
        let is_adrift = execution.evidence == Evidence::Live
            && !execution.control
            && execution.activity != Activity::Idle;
        let is_told = !execution.control && execution.evidence != Evidence::Unverifiable
            || execution.stalled
            || execution.activity == Activity::NeedsInput;
        if is_closed && !has_dispatcher || is_adrift && !(has_dispatcher && claim.is_some()) {
            standing.next = Some(format!("grid-spawn stop {bead}"));
        } else if execution.activity == Activity::NeedsInput {
            standing.next = Some(format!("grid-task approvals {bead}"));
        } else if execution.stalled {
            standing.next = Some(format!("grid-spawn peek {bead}"));
        }
        standing.reason = standing.reason.take().or(is_told.then(|| execution.basis.clone()));
        return Ok(());
    }
    let Some((claim, due)) =
        claim.and_then(|claim| Some((claim, dispatch::next_due(station, claim)?)))
    else {
        return Ok(());
    };
    let mut next = None;
    match retry_of(station, bead, overview) {
        _ if dispatch::is_left_to_person(station, claim)? => {
            next = Some(format!("grid-beadw gate {bead} --retry"))
        }
        _ if !has_dispatcher && dispatch::awaits_hold(station, claim)? => {
            *standing = Standing::at(Stage::Ended, Some("it was stopped".into()), None);
            standing.next = Some(format!("grid-beadw session {bead} | grid-beadw gate --retry"));
            return Ok(());
        }
        Some(Retry { at: None, tries, error, .. }) => {
            standing.reason = Some(format!("{tries} tries failed: {}", error.message));
            next = Some(format!("grid-traj tick --retry {bead}"));
        }
        Some(Retry { at, error, .. }) => (standing.at, standing.reason) = (at, Some(error.message)),
        None if has_dispatcher
            || claim.is_in_pipeline(station)?
            || claim.is_attended(station)? =>
        {
            standing.at = due
        }
        None => {
            standing.reason.get_or_insert_with(|| "nothing is carrying it on".into());
            next = Some(if claim.has_attempt() {
                "grid-dispatch --drain".into()
            } else {
                format!("grid-beadw release {bead}")
            });
        }
    }
    // A quarantine that ends by itself can also be ended sooner.
    if has_dispatcher || !matches!(claim.course, Course::Hold { .. }) {
        standing.next = next;
    }
    standing.at.take_if(|at| *at <= Timestamp::now());
    Ok(())
}

/// The beads that failed before an agent started. They have no session to show that.
pub(super) fn unclaimed(station: &Station, overview: &Overview) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for bead in retries::spent(station)? {
        if let Some(retry) = Retry::shown(station, &bead).filter(|retry| retry.is_set_aside)
            && matches!(Claim::of(station, &bead), Ok(None))
        {
            let text = format!("{bead} could not be begun: {}", retry.error.message);
            let next = match overview.dispatcher {
                Some(_) => format!("grid-traj tick --retry {bead}"),
                None => "grid-dispatch --drain".into(),
            };
            notes.push(Note { text, next: Some(next) });
        }
    }
    Ok(notes)
}

impl Overview {
    /// What concerns no one session, each with the command for it.
    pub fn notices(&self) -> Vec<(String, Option<String>)> {
        let dropped = (self.dropped_records > 0).then(|| {
            (
                format!(
                    "the trajectory has dropped {}",
                    text::counted(self.dropped_records, "record")
                ),
                None,
            )
        });
        let paused = self.pauses.iter().map(|pause| {
            let next = match pause.cause {
                PauseCause::LowDisk => Some("grid-worktree list"),
                PauseCause::Auth | PauseCause::NoCredit => Some("grid-traj tick --retry"),
                PauseCause::RateLimited | PauseCause::DayBudget => None,
            };
            (pause.to_string(), next.map(String::from))
        });
        paused
            .chain(self.notes.iter().map(|note| (note.text.clone(), note.next.clone())))
            .chain(dropped)
            .collect()
    }
}

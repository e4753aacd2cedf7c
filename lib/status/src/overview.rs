//! What concerns the whole station, and no one session.

use std::path::Path;

use anyhow::Result;
use grid_lifecycle::PauseCause;
use grid_model::rehearsal::{Rehearsal, RehearsalOutcome};
use grid_model::report::Usage;
use grid_model::text;
use grid_records::pauses::{self, Pause};
use grid_station::Station;
use grid_trajectory::{Topic, Trajectory};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Overview {
    /// Who holds the dispatcher's lock.
    pub dispatcher: Option<String>,
    pub epoch: i64,
    pub notes: Vec<Note>,
    pub held_worktrees: Vec<HeldWorktree>,
    pub dropped_records: u64,
    pub pauses: Vec<Pause>,
    /// What all agents have used on this day, by UTC.
    pub spent_today: Usage,
    /// Whether any of that ran on a subscription.
    pub is_notional: bool,
    /// The latest rehearsals, where they still hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rehearsals: Vec<Rehearsal>,
}

/// Something that a person should look into.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub text: String,
    /// The command for it.
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeldWorktree {
    pub bead_id: String,
    /// Its size when it came to be held.
    pub bytes: u64,
    pub reason: String,
}

impl Overview {
    /// Fills in all but `dispatcher`. What was read before a failure stays.
    pub(crate) fn read(&mut self, station: &Station) -> Result<()> {
        let trajectory = Trajectory::of(station);
        self.pauses = pauses::current(station)?;
        // A pause says so if this cannot be read.
        let spending = grid_runtime::DaySpending::of(station).unwrap_or_default();
        self.spent_today = spending.total();
        self.is_notional = spending.is_notional;
        self.dropped_records = trajectory.dropped()?;
        self.epoch = trajectory.epoch()?;
        self.rehearsals = grid_records::rehearsals::current(station)?;
        for stuck in trajectory.open(Topic::Stuck)? {
            let text = stuck.text("text").into();
            self.notes.push(Note { text, next: Some("grid-traj tick".into()) });
        }
        for held in trajectory.open(Topic::Held)? {
            if Path::new(held.text("path")).exists() {
                self.held_worktrees.push(HeldWorktree {
                    bytes: held.payload["bytes"].as_u64().unwrap_or(0),
                    reason: held.text("reason").into(),
                    bead_id: held.bead_id.unwrap_or_default(),
                });
            }
        }
        Ok(())
    }

    /// The pauses, the notes and any dropped records, as one list.
    pub fn notices(&self) -> Vec<Note> {
        let mut notices = Vec::new();
        for pause in &self.pauses {
            let next = match pause.cause {
                PauseCause::LowDisk => Some("grid-worktree list".into()),
                PauseCause::ByHand => Some("grid resume".into()),
                PauseCause::ForgeAuth => Some("grid doctor".into()),
                PauseCause::Auth
                | PauseCause::NoCredit
                | PauseCause::FailingAlike
                | PauseCause::RefusedAlike => Some("grid-traj tick --retry".into()),
                _ => None,
            };
            notices.push(Note { text: pause.to_string(), next });
        }
        notices.extend(self.notes.iter().cloned());
        for rehearsal in &self.rehearsals {
            let unmended = rehearsal.clashes.iter().filter(|clash| !clash.mended);
            let mut texts: Vec<_> = unmended.map(|clash| clash.describe(&rehearsal.base)).collect();
            if rehearsal.outcome == RehearsalOutcome::BaseRed {
                texts.push(rehearsal.verdict());
            }
            for text in texts {
                notices.push(Note { text, next: Some("grid-stack rehearse".into()) });
            }
        }
        if self.dropped_records > 0 {
            let count = text::counted(self.dropped_records, "record");
            notices.push(Note { text: format!("the trajectory has dropped {count}"), next: None });
        }
        notices
    }
}

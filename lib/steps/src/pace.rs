//! Keeping a stream of claims only a little ahead of the free job slots.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{BeadId, Code};
use grid_runtime::Slots;
use grid_station::Station;

const PAUSE: Duration = Duration::from_millis(100);

/// The claims of one stream whose jobs have not come to their end.
#[derive(Default)]
pub struct Pace(Vec<BeadId>);

impl Pace {
    pub fn claimed(&mut self, bead: BeadId) {
        self.0.push(bead);
    }

    /// Waits until one more claim would find a slot soon. Refuses if nothing works on the others.
    pub fn await_room(&mut self, station: &Station) -> Result<()> {
        let mut idle_since = Instant::now();
        loop {
            let mut unstarted = 0;
            let mut is_any_worked_on = false;
            for bead in std::mem::take(&mut self.0) {
                let observed = grid_records::observe(station, &bead)?;
                let Some(claim) = &observed.record.claim else { continue };
                if !claim.is_settled() {
                    unstarted += usize::from(!claim.has_attempt());
                    is_any_worked_on = is_any_worked_on || observed.is_worktree_busy()?;
                    self.0.push(bead);
                }
            }
            // Slots are counted last, so that an agent that starts meanwhile is not missed twice.
            let free = Slots::of(station).free()?;
            if unstarted <= free {
                return Ok(());
            }
            if is_any_worked_on || free == 0 {
                idle_since = Instant::now();
            } else if idle_since.elapsed() >= station.settings.dispatch.patience.0 {
                let message = format!(
                    "{unstarted} beads are claimed and no agent has started for them, \
                     so no more are claimed"
                );
                bail!(Code::NothingStarted.error(message).hint(
                    "pipe into `grid-spawn run`, give fewer with `grid-ready --limit N`, \
                     or claim them all with --no-wait"
                ));
            }
            std::thread::sleep(PAUSE);
        }
    }
}

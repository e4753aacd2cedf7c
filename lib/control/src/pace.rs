//! Keeping a stream of claims only a little ahead of the free job slots.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{BeadId, Code};
use grid_runtime::Slots;
use grid_station::Station;

use crate::life::Claim;

const PAUSE: Duration = Duration::from_millis(100);

/// The claims of one stream that have not come to their end.
#[derive(Default)]
pub struct Pace(Vec<BeadId>);

impl Pace {
    pub fn claimed(&mut self, bead: BeadId) {
        self.0.push(bead);
    }

    /// Waits until one more claim would find a slot soon. Refuses if nothing is using the others.
    pub fn await_room(&mut self, station: &Station) -> Result<()> {
        let mut idle_since = Instant::now();
        loop {
            let claims = self.0.iter().filter_map(|bead| Claim::of(station, bead).transpose());
            let mut claims = claims.collect::<Result<Vec<_>>>()?;
            claims.retain(|claim| !claim.is_settled());
            self.0 = claims.iter().map(|claim| claim.bead.clone()).collect();
            let (mut waiting, mut is_moving) = (0, false);
            for claim in &claims {
                waiting += usize::from(!claim.has_attempt());
                is_moving = is_moving || claim.is_attended(station)?;
            }
            // Counted last, so that an agent which starts meanwhile cannot seem to have left its slot free.
            let free = Slots::of(station).free()?;
            if waiting <= free {
                return Ok(());
            }
            if is_moving || free == 0 {
                idle_since = Instant::now();
            } else if idle_since.elapsed() >= station.settings.dispatch.patience.0 {
                bail!(
                    Code::NothingStarted
                        .error(format!("{waiting} beads are claimed and no agent has started for them, so no more are claimed"))
                        .hint("pipe into `grid-spawn run`, give fewer with `grid-ready --limit N`, or claim them all with --no-wait")
                );
            }
            std::thread::sleep(PAUSE);
        }
    }
}

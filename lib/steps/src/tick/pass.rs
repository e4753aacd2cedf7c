//! One obligation's turn in a tick, and what the whole tick did.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_trajectory::Trajectory;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obligation {
    /// Taking in what supervisors have written.
    Intake,
    /// Saying what became of attempts whose outcome is unknown.
    Settle,
    /// Noting worktrees that are gone.
    Reaped,
    /// Noting agents that stall, or come back.
    Liveness,
    /// Following what people did in the ledger, and ending closed sessions.
    Closed,
    /// Releasing claims that got no agent.
    Leases,
}

/// What a tick did.
#[derive(Debug, Default, Serialize)]
pub struct Tick {
    pub passes: u32,
    /// How many things each obligation put right.
    pub changed: BTreeMap<Obligation, u32>,
    pub scan: ScanCost,
    /// Whether it found an attempt that has not ended.
    #[serde(skip)]
    pub has_live_attempt: bool,
    #[serde(skip)]
    pub failures: BTreeMap<Obligation, Problem>,
    /// The changes that a person should hear of.
    #[serde(skip)]
    pub news: Vec<String>,
}

/// What looking for changes in the worktrees of silent agents took.
#[derive(Debug, Default, Serialize)]
pub struct ScanCost {
    pub worktrees: u32,
    pub entries: u64,
    pub ms: f64,
    /// The worktrees that hold more than `recovery.scan_entries`.
    pub cut_short: u32,
}

impl Tick {
    /// Whether a claim may have ended, so that other beads may be ready now.
    pub fn may_have_freed_beads(&self) -> bool {
        let has_changed = |obligation| self.changed.get(obligation).is_some_and(|count| *count > 0);
        has_changed(&Obligation::Closed) || has_changed(&Obligation::Leases)
    }
}

pub(super) struct Pass<'a> {
    pub(super) station: &'a Station,
    pub(super) trajectory: Trajectory<'a>,
    pub(super) tick: &'a mut Tick,
    /// Whether the ledger is to be asked what people have changed.
    pub(super) asks_ledger: bool,
    pub(super) changed: u32,
}

impl Pass<'_> {
    /// Acts on rows until `recovery.rows` have changed. `act` says whether it changed anything.
    pub(super) fn each<T>(
        &mut self,
        rows: impl IntoIterator<Item = T>,
        act: impl Fn(&mut Self, T) -> Result<bool>,
    ) -> Result<()> {
        self.each_until(self.station.settings.recovery.rows.0, rows, act)
    }

    /// A row that fails does not keep the others waiting. The first failure is the result.
    pub(super) fn each_until<T>(
        &mut self,
        most_changes: u32,
        rows: impl IntoIterator<Item = T>,
        act: impl Fn(&mut Self, T) -> Result<bool>,
    ) -> Result<()> {
        let mut result = Ok(());
        for row in rows {
            match act(self, row) {
                Ok(has_changed) => self.changed += u32::from(has_changed),
                // Each further row would wait for the same program in vain.
                Err(error) if Problem::of(&error).code == Code::TimedOut => return Err(error),
                Err(error) => result = result.and(Err(error)),
            }
            if self.changed >= most_changes {
                break;
            }
        }
        result
    }
}

//! The note that the station keeps of each of its claims.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use grid_model::report::{JobError, Pr};
use grid_model::{Bead, BeadId};
use grid_runtime::{Attempt, Roster};
use grid_station::{Occupancy, Pipeline, Place, Station};
use grid_sys::{Lock, store};
use grid_trajectory::About;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Course;
use super::round::Round;

/// Who made a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    #[default]
    Script,
    Dispatcher,
}

/// Written before the ledger is, so that a claim whose maker was killed can be found. It changes
/// only under the bead's ledger lock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) bead: BeadId,
    pub(crate) session: BeadId,
    pub(crate) claimed_at: Timestamp,
    pub(crate) by: Claimant,
    pub(crate) pipeline: Option<Pipeline>,
    /// The session's latest attempt, which `course` and `error` are about. Zero before the first.
    pub(crate) epoch: u32,
    pub(crate) course: Course,
    /// What the job had failed with when its session was last brought up to date.
    pub(crate) error: Option<JobError>,
    /// Crashes up to this epoch no longer count.
    pub(crate) forgiven: u32,
    pub(crate) quarantines: u32,
    /// The epoch after which a person last said to try again. Only later spending counts.
    pub(crate) granted: u32,
    /// The commit that was last landed.
    pub(crate) landed: Option<String>,
    /// Until when a forge that has not told of `landed` yet may still tell of the commit before.
    pub(crate) lag_until: Option<Timestamp>,
    /// The number of its pull request, while that is open.
    pub(crate) open_pr: Option<u64>,
    /// The course that a rejection cut short, and that goes on if the pull request is reopened.
    pub(crate) interrupted: Option<Course>,
    pub(crate) round: Option<Round>,
    /// How many rounds there have been, and how many of them no longer count.
    pub(crate) rounds: u32,
    pub(crate) rounds_granted: u32,
    /// The causes, commits and comments that have had their round.
    pub(crate) handled: BTreeSet<String>,
    /// The gate that is open for it. It is noted before it is made.
    pub(crate) gate: Option<BeadId>,
    pub(crate) is_gate_pending: bool,
}

impl grid_model::Versioned for Claim {
    const VERSION: u64 = 1;
}

impl Claim {
    pub(super) fn new(
        bead: BeadId,
        session: BeadId,
        by: Claimant,
        pipeline: Option<Pipeline>,
    ) -> Self {
        Self {
            bead,
            session,
            claimed_at: Timestamp::now(),
            by,
            pipeline,
            epoch: 0,
            course: Course::UnderWay,
            error: None,
            forgiven: 0,
            quarantines: 0,
            granted: 0,
            landed: None,
            lag_until: None,
            open_pr: None,
            interrupted: None,
            round: None,
            rounds: 0,
            rounds_granted: 0,
            handled: BTreeSet::new(),
            gate: None,
            is_gate_pending: false,
        }
    }

    fn path(station: &Station, bead: &BeadId) -> PathBuf {
        station.home.join(format!("claims/{bead}.json"))
    }

    /// The claim as it stands. An attempt that has started since it was noted overtakes its course.
    pub(crate) fn of(station: &Station, bead: &BeadId) -> Result<Option<Self>> {
        let Some(claim) = store::read::<Self>(&Self::path(station, bead))? else { return Ok(None) };
        let epoch = Attempt::count(station, &claim.session)?;
        if epoch == claim.epoch {
            return Ok(Some(claim));
        }
        // A command that someone runs on work in review leaves it in review.
        let is_aside = claim.course == Course::Review
            && Attempt::latest(station, &claim.session)?.is_some_and(|latest| latest.is_by_hand());
        let course = if is_aside { Course::Review } else { Course::UnderWay };
        Ok(Some(Self { epoch, course, error: None, ..claim }))
    }

    /// Every claim, by its bead. One that cannot be read hides none of the others.
    pub(crate) fn all(station: &Station) -> Result<Vec<(BeadId, Result<Self>)>> {
        let names = store::names(&station.home.join("claims"))?;
        let beads = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
        Ok(beads
            .filter_map(|bead| Self::of(station, &bead).transpose().map(|claim| (bead, claim)))
            .collect())
    }

    pub(super) fn save(&self, station: &Station) -> Result<()> {
        store::write(&Self::path(station, &self.bead), self)
    }

    pub(super) fn forget(station: &Station, bead: &BeadId, session: &BeadId) -> Result<()> {
        if Self::of(station, bead)?.is_some_and(|claim| claim.session == *session) {
            store::remove(&Self::path(station, bead))?;
        }
        Ok(())
    }

    pub(crate) fn about(&self) -> About {
        About::session(&self.bead, &self.session)
    }

    pub(crate) fn place(&self, station: &Station) -> Result<Place> {
        station.place(&Bead::named(self.bead.as_str()))
    }

    pub(crate) fn has_attempt(&self) -> bool {
        self.epoch > 0
    }

    /// Whether the session bead has been told how the job ended.
    pub(crate) fn is_settled(&self) -> bool {
        self.course != Course::UnderWay || self.error.is_some()
    }

    /// Whether a pull request could change what happens to it.
    pub(crate) fn awaits_merge(&self) -> bool {
        self.landed.is_some() && self.course != Course::UnderWay
    }

    /// Whether this state of its pull request would.
    pub(crate) fn is_news(&self, station: &Station, pr: &Pr) -> Result<bool> {
        let (mut after, is_open) =
            (self.clone(), Roster(station).closure(&self.session)?.is_none());
        after.follow_pr(pr, is_open, Timestamp::now(), &station.settings);
        Ok(after != *self)
    }

    /// Whether a tool or an agent is at work on the bead.
    pub(crate) fn is_attended(&self, station: &Station) -> Result<bool> {
        let place = self.place(station)?;
        Ok(Lock::is_held(&place.step_lock())? || place.occupancy()? != Occupancy::Vacant)
    }

    /// Whether the script that claimed the bead, or that started its latest attempt, still runs.
    pub(crate) fn is_in_pipeline(&self, station: &Station) -> Result<bool> {
        let pipeline = match Attempt::latest(station, &self.session)? {
            Some(attempt) => attempt.pipeline(),
            None => self.pipeline,
        };
        pipeline.map_or(Ok(false), |pipeline| pipeline.is_alive(station))
    }
}

fn beads_where(station: &Station, is_wanted: impl Fn(&Claim) -> bool) -> Result<Vec<BeadId>> {
    // One that cannot be read is taken too, and fails by name.
    let claims = Claim::all(station)?
        .into_iter()
        .filter(|(_, claim)| claim.as_ref().map_or(true, &is_wanted));
    Ok(claims.map(|(bead, _)| bead).collect())
}

/// The claimed beads whose work has landed, and that no agent is at work on.
pub fn awaiting_merge(station: &Station) -> Result<Vec<BeadId>> {
    beads_where(station, Claim::awaits_merge)
}

/// The claimed beads whose agent is about to be started again.
pub fn restarting(station: &Station) -> Result<Vec<BeadId>> {
    beads_where(station, |claim| matches!(claim.course, Course::Restart { .. }))
}

//! Which beads may be claimed, and the claim itself.

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, Problem};
use grid_station::AGENT_ACTOR_PREFIX;
use jiff::Timestamp;

use crate::change::{Change, metadata_of};
use crate::family::awaits_acceptance;
use crate::ledger::Ledger;
use crate::store::{ACTOR, NOT_WORK_MARKS, OWN_TYPES, SESSION_KEY, STATION_KEY, is_deferred};

impl Ledger<'_> {
    /// The beads that this station could claim, the most urgent and then the oldest first. Their
    /// [`prerequisites`](Self::prerequisites) may still hold some of them back.
    pub fn ready(&self) -> Result<Vec<Bead>> {
        self.claimable_among(self.store.unblocked()?)
    }

    /// The same with the beads that others block.
    pub fn open(&self) -> Result<Vec<Bead>> {
        self.claimable_among(self.store.open()?)
    }

    fn claimable_among(&self, mut beads: Vec<Bead>) -> Result<Vec<Bead>> {
        let station = self.station.existing_id()?;
        beads.retain(|bead| {
            self.owner(bead).is_ok() && self.ensure_claimable(bead, station.as_deref()).is_ok()
        });
        beads.sort_by_cached_key(|bead| {
            let created_at = bead.text("created_at").parse::<Timestamp>().ok();
            (bead.priority(), created_at, bead.text("id").to_owned())
        });
        Ok(beads)
    }

    /// Why a bead cannot be claimed, apart from other beads that block it.
    pub fn hindrance(&self, bead: &Bead, own_station: Option<&str>) -> Option<String> {
        match holder(bead, own_station) {
            Some(holder) => Some(format!("it is already claimed by {holder}")),
            None => self.why_not_ready(bead),
        }
    }

    /// Why no agent may work on a bead even without a claim, as the rest of a sentence about it.
    pub fn why_not_to_be_worked_on(&self, bead: &Bead) -> Result<Option<String>> {
        Ok(match bead.text("status") {
            status @ ("closed" | "blocked") => Some(format!("is {status}")),
            "open" if bead.prerequisites().next().is_some() && self.is_blocked(bead)? => {
                Some("waits for another bead".into())
            }
            _ => None,
        })
    }

    fn ensure_claimable(&self, bead: &Bead, station: Option<&str>) -> Result<(), Problem> {
        let id = bead.text("id");
        if !bead.is_closed()
            && let Some(holder) = holder(bead, station)
        {
            return Err(Code::AlreadyClaimed.error(format!("{id} is already claimed by {holder}")));
        }
        match self.why_not_ready(bead) {
            Some(why) => Err(Code::NotReady.error(format!("{id} is not ready: {why}"))),
            None => Ok(()),
        }
    }

    fn why_not_ready(&self, bead: &Bead) -> Option<String> {
        let dispatch = &self.station.settings.dispatch;
        let status = bead.text("status");
        let kind = bead.issue_type();
        let has_any_of = |labels: &[String]| {
            bead.labels().any(|label| labels.iter().any(|one| one.eq_ignore_ascii_case(label)))
        };
        let has_mark = |mark: &&str| bead.fields().get(*mark) == Some(&true.into());

        if status != "open" {
            Some(format!("its status is {status}"))
        } else if OWN_TYPES.contains(&kind) || !dispatch.types.iter().any(|one| one == kind) {
            Some(format!("its type, {kind}, is not among dispatch.types"))
        } else if let Some(mark) = NOT_WORK_MARKS.into_iter().find(has_mark) {
            Some(format!("it is marked {mark}"))
        } else if !dispatch.labels.is_empty() && !has_any_of(&dispatch.labels) {
            Some("it has none of dispatch.labels".into())
        } else if has_any_of(&dispatch.skip_labels) {
            Some("it has one of dispatch.skip_labels".into())
        } else if is_deferred(bead) {
            Some(format!("it is deferred until {}", bead.text("defer_until")))
        } else {
            awaits_acceptance(bead)
        }
    }

    /// Claims a ready bead for `session`. `before_write` sees the bead just before the first write,
    /// so that the caller can note its intent. The prerequisites that it is `stacked_on` need not
    /// be closed.
    pub fn claim(
        &self,
        id: &BeadId,
        session: &BeadId,
        stacked_on: &[BeadId],
        before_write: impl FnOnce(&Bead) -> Result<()>,
    ) -> Result<Bead> {
        let station = self.station.id()?;
        self.modify(id, |bead| {
            self.ensure_claimable(bead, Some(&station))?;
            if let Some(flaw) = bead.flaw() {
                bail!(Code::NotReady.error(format!("{id} is not ready: {flaw}")));
            }
            // bd's own claim takes blocked beads too.
            if self.is_blocked(bead)? && !self.is_blocked_only_by(bead, stacked_on)? {
                bail!(Code::NotReady.error(format!("{id} is not ready: another bead blocks it")));
            }
            before_write(bead)?;
            self.create_session(session, bead)?;
            Ok(Change {
                status: Some("in_progress".into()),
                assignee: Some(ACTOR.into()),
                metadata: metadata_of([(STATION_KEY, &station), (SESSION_KEY, session.as_str())]),
                ..Change::default()
            })
        })?;
        // Every station writes as the same actor, so to bd a rival's claim looks like our own.
        let bead = self.read_back(id)?.unwrap_or_default();
        if !self.is_held_for(&bead, session)? {
            let message = format!("{id} was claimed by someone else at the same moment");
            bail!(Code::AlreadyClaimed.error(message));
        }
        Ok(bead)
    }

    fn is_blocked(&self, bead: &Bead) -> Result<bool> {
        if self.prerequisites(std::slice::from_ref(bead))?.blocker_of(bead).is_some() {
            return Ok(true);
        }
        // Each store has rules of its own for these two kinds of edge.
        if bead.depends_on("parent-child").chain(bead.depends_on("waits-for")).next().is_none() {
            return Ok(false);
        }
        Ok(self.store.unblocked()?.iter().all(|other| other.text("id") != bead.text("id")))
    }

    fn is_blocked_only_by(&self, bead: &Bead, others: &[BeadId]) -> Result<bool> {
        if others.is_empty() {
            return Ok(false);
        }
        let prerequisites = self.prerequisites(std::slice::from_ref(bead))?;
        let is_among_others = |id: &&str| others.iter().any(|other| other.as_str() == *id);
        Ok(prerequisites.only_unfinished(bead).is_some_and(|all| all.iter().all(is_among_others)))
    }

    /// The session for which this station holds the bead, if it does.
    pub fn session_of(&self, bead: &Bead) -> Result<Option<BeadId>> {
        let is_ours = is_assigned_to_grid(bead)
            && self.station.existing_id()?.as_deref() == Some(bead.meta(STATION_KEY));
        if !is_ours {
            return Ok(None);
        }
        Ok(bead.meta(SESSION_KEY).parse().ok())
    }

    pub(crate) fn is_held_for(&self, bead: &Bead, session: &BeadId) -> Result<bool> {
        Ok(self.session_of(bead)?.as_ref() == Some(session))
    }

    /// Gives a bead back if it is held for `session`, and closes that session either way. A bead
    /// that was in progress gets `status`.
    pub fn release(
        &self,
        id: &BeadId,
        session: &BeadId,
        status: &str,
        reason: &str,
    ) -> Result<Bead> {
        let bead = self.modify(id, |bead| {
            let mut change = Change::default();
            if self.is_held_for(bead, session)? {
                change.assignee = Some(String::new());
                change.unset_metadata = vec![STATION_KEY.into(), SESSION_KEY.into()];
                if bead.text("status") == "in_progress" {
                    change.status = Some(status.into());
                }
            }
            Ok(change)
        })?;
        self.void(session, reason)?;
        Ok(bead)
    }
}

/// `bd prime` tells an agent to assign its bead to itself, which changes nothing about the claim.
fn is_assigned_to_grid(bead: &Bead) -> bool {
    let assignee = bead.text("assignee");
    assignee == ACTOR || assignee.strip_prefix(AGENT_ACTOR_PREFIX) == Some(bead.text("id"))
}

/// Who has claimed the bead, in words, if anyone has. `own_station` is the id of this station.
fn holder(bead: &Bead, own_station: Option<&str>) -> Option<String> {
    let assignee = bead.text("assignee");
    let station = bead.meta(STATION_KEY);
    if assignee.is_empty() {
        None
    } else if assignee != ACTOR {
        Some(assignee.into())
    } else if !station.is_empty() && Some(station) != own_station {
        Some(format!("station {station}"))
    } else if bead.text("status") == "in_progress" {
        Some("this station".into())
    } else {
        None
    }
}

//! Which beads may be claimed, and the claim itself.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, Problem};
use jiff::Timestamp;

use crate::{ACTOR, Change, Ledger, OWN_TYPES};

const STATION_KEY: &str = "grid_station";
const SESSION_KEY: &str = "grid_session";

/// bd's marks on beads that are there to be read or copied, and not to be done.
const NO_WORK: [&str; 3] = ["is_template", "pinned", "ephemeral"];

impl Ledger<'_> {
    /// The beads that this station could claim, the most urgent and then the oldest first.
    pub fn ready(&self) -> Result<Vec<Bead>> {
        let station = self.station.existing_id()?;
        let mut beads = self.unblocked()?;
        beads.retain(|bead| {
            self.owner(bead).is_ok() && self.check_claimable(bead, station.as_deref()).is_ok()
        });
        beads.sort_by_cached_key(|bead| {
            (
                bead.priority(),
                bead.text("created_at").parse::<Timestamp>().ok(),
                bead.text("id").to_owned(),
            )
        });
        Ok(beads)
    }

    /// Why a bead that is not among the ready ones is not.
    pub fn hindrance(&self, bead: &Bead) -> Result<Option<Problem>> {
        Ok(self.check_claimable(bead, self.station.existing_id()?.as_deref()).err())
    }

    fn check_claimable(&self, bead: &Bead, station: Option<&str>) -> Result<(), Problem> {
        let (id, status, kind) = (bead.text("id"), bead.text("status"), bead.issue_type());
        let holder = match (bead.text("assignee"), bead.meta(STATION_KEY)) {
            ("", _) => None,
            (ACTOR, by) if !by.is_empty() && Some(by) != station => Some(format!("station {by}")),
            (ACTOR, _) => (status == "in_progress").then(|| "this station".into()),
            (assignee, _) => Some(assignee.into()),
        };
        let wanted = &self.station.settings.dispatch;
        let has_any =
            |labels: &[String]| bead.labels().any(|label| labels.iter().any(|one| one == label));
        let not_ready =
            |why: String| Err(Code::NotReady.error(format!("{id} is not ready: {why}")));
        if let Some(holder) = holder.filter(|_| !bead.is_closed()) {
            Err(Code::AlreadyClaimed.error(format!("{id} is already claimed by {holder}")))
        } else if status != "open" {
            not_ready(format!("its status is {status}"))
        } else if OWN_TYPES.contains(&kind) || !wanted.types.iter().any(|one| one == kind) {
            not_ready(format!("its type, {kind}, is not among dispatch.types"))
        } else if let Some(mark) =
            NO_WORK.iter().find(|mark| bead.0.get(**mark) == Some(&true.into()))
        {
            not_ready(format!("it is marked {mark}"))
        } else if !wanted.labels.is_empty() && !has_any(&wanted.labels) {
            not_ready("it has none of dispatch.labels".into())
        } else if has_any(&wanted.skip_labels) {
            not_ready("it has one of dispatch.skip_labels".into())
        } else if is_deferred(bead) {
            not_ready(format!("it is deferred until {}", bead.text("defer_until")))
        } else {
            Ok(())
        }
    }

    /// Claims a ready bead for `session`. `intend` sees the bead just before the first write.
    pub fn claim(
        &self,
        id: &BeadId,
        session: &BeadId,
        intend: impl FnOnce(&Bead) -> Result<()>,
    ) -> Result<Bead> {
        let station = self.station.id()?;
        self.edit(id, |bead| {
            self.check_claimable(bead, Some(&station))?;
            // bd's own claim takes blocked beads too.
            if bead.0.contains_key("dependencies")
                && self.unblocked()?.iter().all(|one| one.text("id") != id.as_str())
            {
                bail!(Code::NotReady.error(format!("{id} is not ready: another bead blocks it")));
            }
            intend(bead)?;
            self.mint(session, bead)?;
            let marks =
                [(STATION_KEY.into(), station.clone()), (SESSION_KEY.into(), session.to_string())];
            Ok(Change {
                status: Some("in_progress".into()),
                assignee: Some(ACTOR.into()),
                metadata: BTreeMap::from(marks),
                ..Change::default()
            })
        })?;
        // Every station writes as the same actor, so to bd a rival's claim looks like our own.
        let bead = self.read_back(id)?.unwrap_or_default();
        if self.session_of(&bead)?.as_ref() != Some(session) {
            bail!(
                Code::AlreadyClaimed
                    .error(format!("{id} was claimed by someone else at the same moment"))
            );
        }
        Ok(bead)
    }

    /// The session for which this station holds the bead, if it does.
    pub fn session_of(&self, bead: &Bead) -> Result<Option<BeadId>> {
        let ours = bead.text("assignee") == ACTOR
            && self.station.existing_id()?.as_deref() == Some(bead.meta(STATION_KEY));
        Ok(bead.meta(SESSION_KEY).parse().ok().filter(|_| ours))
    }

    /// Gives a bead back if it is held for `session`, and closes that session either way. It gets
    /// `status` if it was in progress.
    pub fn release(
        &self,
        id: &BeadId,
        session: &BeadId,
        status: &str,
        reason: &str,
    ) -> Result<Bead> {
        let bead = self.edit(id, |bead| {
            if self.session_of(bead)?.as_ref() != Some(session) {
                return Ok(Change::default());
            }
            Ok(Change {
                status: (bead.text("status") == "in_progress").then(|| status.into()),
                assignee: Some(String::new()),
                unset_metadata: vec![STATION_KEY.into(), SESSION_KEY.into()],
                ..Change::default()
            })
        })?;
        self.void(session, reason)?;
        Ok(bead)
    }

    /// Puts a bead that its agent closed or opened back in progress: it is not done until it has merged.
    pub fn hold_open(&self, id: &BeadId, session: &BeadId) -> Result<Bead> {
        self.edit(id, |bead| {
            let reopen = ["closed", "open"].contains(&bead.text("status"))
                && self.session_of(bead)?.as_ref() == Some(session);
            Ok(Change { status: reopen.then(|| "in_progress".into()), ..Change::default() })
        })
    }
}

/// A date that cannot be read has not come.
pub(crate) fn is_deferred(bead: &Bead) -> bool {
    let until = bead.text("defer_until");
    !until.is_empty() && !until.parse().is_ok_and(|until: Timestamp| until <= Timestamp::now())
}

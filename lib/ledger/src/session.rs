//! Session beads: each records one agent's engagement with one work bead.

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, Job, Problem};
use jiff::{SignedDuration, Timestamp};

use crate::change::{Change, Draft, metadata_of, shortened_title, shortened_value};
use crate::ledger::Ledger;
use crate::state::{self, CLOSED, CREATE};
use crate::{session_metadata, store};

/// A session bead is deferred for ten years, which keeps it out of the user's own `bd ready`.
const DEFERRAL: SignedDuration = SignedDuration::from_hours(24 * 3650);

/// Why a bead is closed. The reason that goes with it is only for people to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseCause {
    /// The bead's change is in the base branch.
    Merged,
    Other,
}

impl Ledger<'_> {
    pub(crate) fn create_session(&self, session: &BeadId, work: &Bead) -> Result<()> {
        let work_id = work.text("id");
        let draft = Draft {
            title: shortened_title(&format!("Session for {work_id}: {}", work.text("title"))),
            issue_type: "session".into(),
            priority: 4,
            metadata: metadata_of([
                ("state", CREATE.apply("")?),
                ("rig", self.owner(work)?),
                ("work_bead", work_id),
                ("station", &self.station.id()?),
            ]),
            ..Draft::default()
        };
        let mut bead = draft.into_bead(session);
        bead.set("defer_until", format!("{:.0}", Timestamp::now() + DEFERRAL));
        self.insert(&bead)
    }

    /// Brings a session bead up to date with its job. The metadata in `decided` wins over what the
    /// job says, and is ignored once the session is closed.
    pub fn record(&self, session: &BeadId, job: &Job, decided: &[(&str, String)]) -> Result<Bead> {
        self.modify(session, |bead| {
            ensure_session(bead)?;
            let work = bead.meta("work_bead");
            if work != job.id()?.as_str() {
                bail!(Code::NotOurClaim.error(format!("{session} is the session of {work}")));
            }
            let mut metadata = session_metadata::from_job(bead, job)?;
            if bead.meta("state") != CLOSED {
                for (key, value) in decided {
                    if *key == "state" {
                        state::check_path(bead.meta("state"), value)?;
                    }
                    metadata.insert(key.to_string(), shortened_value(value));
                }
            }
            metadata.retain(|key, value| bead.meta(key) != value);
            Ok(Change { metadata, ..Change::default() })
        })
    }

    /// Closes a session whose work is not done.
    pub fn void(&self, session: &BeadId, reason: &str) -> Result<()> {
        self.close_session(session, None, reason, CloseCause::Other)
    }

    /// Closes a session bead, and in the same call its work bead if that is `done`. A session that
    /// was never made, or was deleted, needs no closing.
    pub(crate) fn close_session(
        &self,
        session: &BeadId,
        done: Option<&BeadId>,
        reason: &str,
        cause: CloseCause,
    ) -> Result<()> {
        let mut ids = Vec::from_iter(done);
        let Some(bead) = self.get(session)? else {
            return self.shut(&ids, reason);
        };
        ensure_session(&bead)?;
        ids.push(session);
        self.shut(&ids, reason)?;
        if bead.meta("state") == CLOSED {
            return Ok(());
        }

        let mut metadata = metadata_of([
            ("state", CLOSED),
            ("closed_at", &store::now()),
            ("disposition", if done.is_some() { "done" } else { "voided" }),
            ("state_reason", &shortened_value(reason)),
        ]);
        if cause == CloseCause::Merged {
            metadata.insert("pr_state".into(), "merged".into());
        }
        self.modify(session, |_| Ok(Change { metadata, ..Change::default() }))?;
        Ok(())
    }
}

pub(crate) fn ensure_session(bead: &Bead) -> Result<(), Problem> {
    if bead.issue_type() != "session" {
        return Err(Code::NoSession.error(format!("{} is not a session bead", bead.text("id"))));
    }
    Ok(())
}

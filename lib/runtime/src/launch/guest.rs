//! Guests: the sessions of agents that were started by hand.
//!
//! Such an agent is never in custody, so nothing can signal it. Its supervisor runs a shadow in its
//! place: a process that ends when the agent does.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use grid_agents::Choice;
use grid_agents::hooks::HookCall;
use grid_model::report::{Liveness, Mode, word};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Bead, BeadId, Job, derived_name};
use grid_station::Station;
use grid_sys::Lock;
use grid_sys::process::Identity;

use super::spawn::spawn;
use super::spec::{AttemptSpec, NoteSession, Origin, StartRequest};
use crate::attempt::Attempt;
use crate::attempt::plan::Guest;
use crate::roster::Roster;

/// Starts the ids of the beads and sessions of guests.
const PREFIX: &str = "guest";
const POLL: Duration = Duration::from_millis(250);

/// Returns when a process has ended. `process` is the JSON of its identity.
pub fn run_shadow(process: &str) -> Result<()> {
    let process: Identity = serde_json::from_str(process)?;
    while process.is_alive()? {
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// The session of the guest whose hook this process is.
pub(super) struct GuestSession {
    kind: AgentKind,
    guest: Guest,
    bead: BeadId,
    session: BeadId,
}

impl GuestSession {
    pub(super) fn of(kind: AgentKind, call: &HookCall) -> Result<Self> {
        let process = Identity::ancestors().next().context("the hook's agent has gone")?;
        let conversation = call.session.clone().context("the hook's call names no session")?;
        // The name includes the process, since two processes may have one conversation open.
        let name = derived_name(&[&conversation, &serde_json::to_string(&process)?], 8);
        Ok(Self {
            kind,
            guest: Guest { process, conversation, transcript: call.transcript.clone() },
            bead: format!("{PREFIX}-h{name}").parse()?,
            session: format!("{PREFIX}-s{name}").parse()?,
        })
    }

    /// The session's attempt, if it has a supervisor. Finding it needs no settings, so a mistake in
    /// them does not lock out an agent that has an owner.
    pub(super) fn running(&self, station: &Station) -> Result<Option<Attempt>> {
        let Some(latest) = Attempt::latest(station, &self.session)? else { return Ok(None) };
        Ok((latest.liveness()? == Liveness::Running).then_some(latest))
    }

    /// Starts a supervisor for the guest, which works in `dir`, unless another hook was quicker.
    pub(super) fn start(
        &self,
        station: &Station,
        dir: &Path,
        note_session: NoteSession,
    ) -> Result<Attempt> {
        grid_station::host::ensure_owner(&station.home)?;
        let place = station.substation(PREFIX)?.place(self.bead.clone());
        let _step = Lock::take(&place.step_lock())?;
        if let Some(attempt) = self.running(station)? {
            return Ok(attempt);
        }
        let mut bead = Bead::named(self.bead.as_str());
        bead.set("title", format!("{}, started by hand in {}", word(self.kind), dir.display()));
        let spec = AttemptSpec {
            station,
            place: &place,
            choice: &Choice { kind: self.kind, ..Choice::command(&[]) },
            session: &self.session,
            mode: Mode::Guest,
            provider: ProviderKind::Subprocess,
            request: StartRequest { prompt: Some(""), ..StartRequest::default() },
            origin: Origin::Guest { guest: &self.guest, dir },
            note_session,
        };
        spawn(&spec, &mut Job::new(&bead))
    }
}

impl Attempt {
    /// The attempt that this process is part of, whether grid started its agent or not.
    pub fn own(station: &Station) -> Result<Option<Self>> {
        if let Some(own) = Self::of_env(&station.env)? {
            return Ok(Some(own));
        }
        let ancestors: Vec<_> = Identity::ancestors().collect();
        let mut found = Vec::new();
        for (session, _) in Roster(station).open()? {
            if session.has_prefix(PREFIX)
                && let Some(attempt) = Self::latest(station, &session)?
                && let Some(guest) = &attempt.plan.guest
                && ancestors.contains(&guest.process)
            {
                found.push(attempt);
            }
        }
        // An agent's earlier conversations keep their sessions until it ends.
        Ok(found.into_iter().max_by_key(|attempt| attempt.last_activity().ok()))
    }
}

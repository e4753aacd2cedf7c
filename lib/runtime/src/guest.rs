//! Sessions of agents that were started by hand.
//!
//! Such an agent is never in custody, so nothing can signal it. Its supervisor runs a shadow in its
//! place: a process that ends when the agent does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use grid_agents::Choice;
use grid_agents::hooks::HookCall;
use grid_model::report::{Exit, word};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Bead, BeadId, Job, derived_name};
use grid_station::Station;
use grid_sys::Lock;
use grid_sys::process::Identity;
use serde::{Deserialize, Serialize};

use crate::planner::{NoteSession, Origin, Planner};
use crate::{Attempt, Liveness, Mode, Roster, StartRequest};

/// The first argument with which any tool becomes a shadow.
pub const SHADOW_ROLE: &str = "--internal-shadow";
const PREFIX: &str = "guest";
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Guest {
    pub(crate) process: Identity,
    pub(crate) conversation: String,
    pub(crate) transcript: Option<PathBuf>,
}

impl Guest {
    pub(crate) fn shadow(&self, exe: &Path) -> Result<Vec<String>> {
        Ok(vec![
            exe.to_string_lossy().into(),
            SHADOW_ROLE.into(),
            serde_json::to_string(&self.process)?,
        ])
    }

    pub(crate) fn exit(&self, was_left: bool) -> Exit {
        let how = if was_left {
            "grid has stopped following it"
        } else {
            "only its starter saw how it ended"
        };
        Exit {
            ended_at: Some(jiff::Timestamp::now()),
            reason: Some(format!("it was started by hand, and {how}")),
            agent_session: Some(self.conversation.clone()),
            transcript: self.transcript.clone(),
            ..Exit::default()
        }
    }
}

/// A shadow's whole life.
pub fn run_shadow(process: &str) -> Result<()> {
    let process: Identity = serde_json::from_str(process)?;
    while process.is_alive()? {
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// The session of the agent whose hook this process is.
pub(crate) struct Visit {
    kind: AgentKind,
    guest: Guest,
    name: String,
}

impl Visit {
    pub(crate) fn of(kind: AgentKind, call: &HookCall) -> Result<Self> {
        let process = Identity::ancestors().next().context("the hook's agent has gone")?;
        let conversation = call.session.clone().context("the hook's call names no session")?;
        // Two processes may have one conversation open.
        let name = derived_name(&[&conversation, &serde_json::to_string(&process)?], 8);
        Ok(Self {
            kind,
            name,
            guest: Guest { process, conversation, transcript: call.transcript.clone() },
        })
    }

    fn id(&self, tag: &str) -> Result<BeadId> {
        Ok(format!("{PREFIX}-{tag}{}", self.name).parse()?)
    }

    /// It needs no settings, so a slip in them does not lock out an agent that has an owner.
    pub(crate) fn owned(&self, station: &Station) -> Result<Option<Attempt>> {
        let Some(latest) = Attempt::latest(station, &self.id("s")?)? else { return Ok(None) };
        Ok((latest.liveness()? == Liveness::Running).then_some(latest))
    }

    pub(crate) fn admit(
        &self,
        station: &Station,
        dir: &Path,
        note_session: NoteSession,
    ) -> Result<Attempt> {
        grid_station::host::ensure_owner(&station.home)?;
        let place = station.substation(PREFIX)?.place(self.id("h")?);
        let _step = Lock::take(&place.step_lock())?;
        if let Some(owned) = self.owned(station)? {
            return Ok(owned);
        }
        let mut bead = Bead::named(place.bead.as_str());
        bead.set("title", format!("{}, started by hand in {}", word(self.kind), dir.display()));
        let planner = Planner {
            station,
            place: &place,
            choice: &Choice { kind: self.kind, ..Choice::command(&[]) },
            session: &self.id("s")?,
            mode: Mode::Guest,
            provider: ProviderKind::Subprocess,
            request: StartRequest { prompt: Some(""), ..StartRequest::default() },
            origin: Origin::Guest(&self.guest, dir),
            note_session,
        };
        planner.launch(&mut Job::new(&bead))
    }
}

impl Attempt {
    /// The attempt that this process is part of, whether grid started its agent or not.
    pub fn own(station: &Station) -> Result<Option<Self>> {
        if let Some(own) = Self::of_env(&station.env)? {
            return Ok(Some(own));
        }
        let (ancestors, mut found) = (Identity::ancestors().collect::<Vec<_>>(), Vec::new());
        for (session, _) in
            Roster(station).open()?.iter().filter(|(session, _)| session.has_prefix(PREFIX))
        {
            let is_above = |attempt: &Self| {
                attempt.plan.guest.as_ref().is_some_and(|guest| ancestors.contains(&guest.process))
            };
            found.extend(Self::latest(station, session)?.filter(is_above));
        }
        // An agent's earlier conversations keep their sessions until it ends.
        Ok(found.into_iter().max_by_key(|attempt| attempt.last_activity().ok()))
    }
}

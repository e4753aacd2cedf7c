//! Live agents that work in a folder of the caller's choice, for as long as the caller lives.
//!
//! Such a session has no worktree, so nothing of it is ever landed or reaped.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::report::{Usage, word};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Bead, BeadId, Code, Job, derived_name};
use grid_station::Station;
use grid_sys::os::Watch;

use crate::client::SAFETY_NET;
use crate::planner::{NoteSession, Origin, Planner};
use crate::{Attempt, Mode, Slots, StartRequest, check_agent, new_session_id};

const PREFIX: &str = "runtime";

#[derive(Clone, Copy)]
pub struct ResidentRequest<'a> {
    pub agent: AgentKind,
    /// Instead of the one in the settings.
    pub model: Option<&'a str>,
    pub dir: &'a Path,
    /// The agent's own conversation to go on with, and what it has used so far.
    pub conversation: Option<(&'a str, Usage)>,
}

/// Starts an agent that waits for its first prompt. Its supervisor stops it once this process is gone.
pub fn start_resident(
    station: &Station,
    residence: ResidentRequest,
    note_session: NoteSession,
) -> Result<Attempt> {
    let id = match residence.conversation {
        // The bead's lock then keeps a second agent from the conversation.
        Some((id, _)) => format!("{PREFIX}-r{}", derived_name(&[id], 8)).parse()?,
        None => BeadId::generate(PREFIX, "r", 7)?,
    };
    let (place, agent) = (station.substation(PREFIX)?.place(id), word(residence.agent));
    let mut bead = Bead::named(place.bead.as_str());
    bead.set("title", format!("{agent} in {}", residence.dir.display()));
    bead.set("labels", vec![format!("agent:{agent}")]);
    let mut choice = Choice::of(&station.settings.agent, &bead)?;
    choice.model = residence.model.map(String::from).or(choice.model);
    check_agent(station, &place, &choice)?;

    let (_step, slots) = (place.begin_step(station)?, Slots::of(station));
    place.ensure_vacant()?;
    if slots.free()? == 0 {
        bail!(slots.none_free());
    }
    let planner = Planner {
        station,
        place: &place,
        choice: &choice,
        session: &new_session_id(PREFIX)?,
        mode: Mode::LongLived,
        provider: ProviderKind::Subprocess,
        request: StartRequest { prompt: Some(""), ..StartRequest::default() },
        origin: Origin::Resident(residence),
        note_session,
    };
    planner.launch(&mut Job::new(&bead))
}

impl Attempt {
    /// Whether it works in a worktree that grid made for it.
    pub fn has_worktree(&self) -> bool {
        self.plan.guest.is_none() && self.plan.starter.is_none()
    }

    /// Claude Code tells of its conversation only with its first prompt, and takes the name from grid.
    pub(crate) fn planned_conversation(&self) -> Option<String> {
        self.plan.starter.as_ref()?;
        let resumed = self.plan.resume.as_ref().map(|resume| resume.conversation.clone());
        resumed.or((self.plan.agent == AgentKind::Claude).then(|| self.id().as_uuid()))
    }

    /// Returns once a live agent that was given no prompt can take one.
    pub fn await_ready(&self, patience: Duration) -> Result<()> {
        let (began, watch) = (Instant::now(), Watch::new(&[&self.dir]));
        while !self.progress().is_ready && self.has_owner()? {
            if began.elapsed() > patience {
                let patience = humantime::format_duration(patience);
                bail!(Code::TimedOut.error(format!("the agent was not ready within {patience}")));
            }
            watch.wait(SAFETY_NET);
        }
        if !self.progress().is_ready {
            let exit = self.conclude()?;
            let why = [exit.reason, exit.output_head]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(": ");
            bail!(
                Code::AgentFailed
                    .error(format!("the agent ended before it was ready: {}", why.trim_end()))
            );
        }
        if self.plan.resume.is_some() && self.started().is_some_and(|started| !started.is_resumed) {
            bail!(Code::AgentFailed.error("the agent could not resume the conversation"));
        }
        Ok(())
    }
}

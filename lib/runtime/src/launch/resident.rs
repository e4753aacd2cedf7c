//! Residents: live agents that work in a folder of the caller's choice, for as long as the caller lives.
//!
//! Such a session has no worktree, so nothing of it is ever landed or reaped.

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::report::{Mode, word};
use grid_model::settings::ProviderKind;
use grid_model::{Bead, BeadId, Job, derived_name};
use grid_station::Station;

use super::agent_env::locate_agent;
use super::spawn::spawn;
use super::spec::{AttemptSpec, NoteSession, Origin, ResidentRequest, StartRequest};
use super::start::new_session_id;
use crate::attempt::Attempt;
use crate::slots::Slots;

/// Starts the ids of the beads and sessions of residents.
const PREFIX: &str = "runtime";

/// Starts an agent that waits for its first prompt. Its supervisor stops it once this process is gone.
pub fn start_resident(
    station: &Station,
    request: ResidentRequest,
    note_session: NoteSession,
) -> Result<Attempt> {
    let id = match request.conversation {
        // The bead is named after the conversation, so that its lock keeps a second agent out.
        Some((conversation, _)) => {
            format!("{PREFIX}-r{}", derived_name(&[conversation], 8)).parse()?
        }
        None => BeadId::generate(PREFIX, "r", 7)?,
    };
    let place = station.substation(PREFIX)?.place(id);
    let agent = word(request.agent);
    let mut bead = Bead::named(place.bead.as_str());
    bead.set("title", format!("{agent} in {}", request.dir.display()));
    bead.set("labels", vec![format!("agent:{agent}")]);
    let mut choice = Choice::of(&station.settings.agent, &bead)?;
    if let Some(model) = request.model {
        choice.model = Some(model.into());
    }
    let choice = locate_agent(station, &place, choice)?;

    let _step = place.begin_step(station)?;
    place.ensure_vacant()?;
    let slots = Slots::of(station);
    if slots.free()? == 0 {
        bail!(slots.none_free());
    }
    let spec = AttemptSpec {
        station,
        place: &place,
        choice: &choice,
        session: &new_session_id(PREFIX)?,
        mode: Mode::LongLived,
        provider: ProviderKind::Subprocess,
        request: StartRequest { prompt: Some(""), ..StartRequest::default() },
        origin: Origin::Resident(request),
        note_session,
    };
    spawn(&spec, &mut Job::new(&bead))
}

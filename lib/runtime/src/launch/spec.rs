//! What a caller says about the attempt that it wants started.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_agents::Choice;
use grid_model::report::{Mode, Usage};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{BeadId, Job};
use grid_station::{Place, Station};

use crate::attempt::Attempt;
use crate::attempt::plan::Guest;

/// Called before an attempt is launched, with the job and the session's id, so that the bead's id
/// can stand for the session.
pub type NoteSession = fn(&Station, &Job, &BeadId) -> Result<()>;

/// How an attempt is to be started.
#[derive(Clone, Copy, Default)]
pub struct StartRequest<'a> {
    /// A command to run instead of the agent in the settings.
    pub command: &'a [String],
    pub is_long_lived: bool,
    pub is_interactive: bool,
    /// Whether to wait for a job slot, or to refuse when none is free.
    pub waits_for_slot: bool,
    /// Refuse unless the session is open, was not stopped, and has had exactly this many attempts.
    pub after: Option<u32>,
    /// How much of its budget the bead has used.
    pub spent: Usage,
    /// Whether the bead's branch is on the remote, where others may have added to it.
    pub catches_up: bool,
    /// Whether to merge the base as it is now into the branch.
    pub follows_base: bool,
    /// What the last landing left in the worktree, if the round is to take nothing beyond that along.
    pub landed: Option<grid_git::LandedWork<'a>>,
    /// What to give the agent instead of the bead's prompt. With an empty text, a live agent only waits.
    pub prompt: Option<&'a str>,
    /// A paragraph to add at the end of the prompt.
    pub notice: Option<&'a str>,
    /// The conversations of the attempts up to this one are not gone on with.
    pub forgets_up_to: u32,
    /// The agent's own conversation to go on with, unless the session has one.
    pub conversation: Option<&'a str>,
}

/// How a resident is to be started: a live agent that works in a folder of the caller's choice.
#[derive(Clone, Copy)]
pub struct ResidentRequest<'a> {
    pub agent: AgentKind,
    /// The model to use instead of the one in the settings.
    pub model: Option<&'a str>,
    pub dir: &'a Path,
    /// The agent's own conversation to go on with, and what that has used so far.
    pub conversation: Option<(&'a str, Usage)>,
}

/// Who wants an attempt.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// A step that works on the bead.
    Step,
    Child {
        parent: &'a Attempt,
        label: &'a str,
    },
    Guest {
        guest: &'a Guest,
        dir: &'a Path,
    },
    Resident(ResidentRequest<'a>),
}

impl<'a> Origin<'a> {
    pub(super) fn parent(self) -> Option<&'a Attempt> {
        let Self::Child { parent, .. } = self else { return None };
        Some(parent)
    }

    /// The folder of the attempt whose slot may be borrowed.
    pub(super) fn lender(self) -> Option<PathBuf> {
        // A guest has no slot.
        self.parent().filter(|parent| parent.plan.guest.is_none()).map(|parent| parent.dir.clone())
    }
}

/// All that is decided about an attempt before its plan is made.
#[derive(Clone, Copy)]
pub(super) struct AttemptSpec<'a> {
    pub(super) station: &'a Station,
    pub(super) place: &'a Place,
    pub(super) choice: &'a Choice,
    pub(super) session: &'a BeadId,
    pub(super) mode: Mode,
    pub(super) provider: ProviderKind,
    pub(super) request: StartRequest<'a>,
    pub(super) origin: Origin<'a>,
    pub(super) note_session: NoteSession,
}

impl AttemptSpec<'_> {
    /// A guest is not grid's to start, and a resident works in a folder that is no worktree.
    pub(super) fn is_sandboxed(&self) -> bool {
        matches!(self.origin, Origin::Step | Origin::Child { .. })
            && self.station.contains(self.choice.kind)
    }
}

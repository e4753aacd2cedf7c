//! What can be seen of a bead outside its record: its attempts, its worktree, and who is at work.

use grid_model::report::{Exit, ExitOutcome, JobError, Usage};
use grid_model::settings::AgentKind;
use jiff::Timestamp;

use crate::pause::PauseCause;
use crate::remedy::Remedy;
use crate::stack::Beneath;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The attempts of the bead's session, oldest first.
    pub attempts: Vec<AttemptFacts>,
    /// Why the session is closed, if it is.
    pub session_closed: Option<String>,
    pub has_worktree: bool,
    /// What shows the failure in the output of verify, of a hook or of the remote.
    pub log_excerpt: String,
    /// Since when the base is known to be red, if another bead has had the round for that.
    pub base_red_since: Option<Timestamp>,
    /// Whether the script that claimed the bead, or started its latest attempt, still runs.
    pub is_script_running: bool,
    /// Whether a tool or an agent is at work in the bead's worktree.
    pub is_worktree_busy: bool,
    /// The name of the dispatcher that is running.
    pub dispatcher: Option<String>,
    /// Until when the forge takes no requests.
    pub forge_limited_until: Option<Timestamp>,
    /// The records of the beads that this one is stacked on.
    pub beneath: Beneath,
}

#[derive(Clone, Debug)]
pub struct AttemptFacts {
    pub epoch: u32,
    pub agent: AgentKind,
    /// The model that grid asked for, if it named one.
    pub model: Option<String>,
    pub progress: AttemptProgress,
    /// The `error` that its exit gives a job.
    pub error: Option<JobError>,
    /// What the agent has used, and then what each of its children has.
    pub usages: Vec<Usage>,
    /// What the critic has used on its work.
    pub critics_usage: Usage,
    /// Whether it ends after one turn, and does not wait for a person's input.
    pub is_one_turn: bool,
    /// Whether it runs something other than one turn of the station's agent.
    pub is_by_hand: bool,
    /// Whether someone asked for it to stop, even after it had ended.
    pub is_stopped: bool,
    /// Whether the machine has been restarted since it began.
    pub is_of_earlier_boot: bool,
    /// Whether its provider keeps refusing it, although the same agent works for another bead.
    pub is_refused_alone: bool,
    /// Whether the agent failed in the same way for another bead.
    pub has_failed_alike: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttemptProgress {
    /// It has a supervisor, or a batch job that will have one.
    Running,
    /// Its supervisor is gone, and some of its processes are not.
    Orphaned,
    /// All of its processes are gone, and nobody has recorded an exit yet.
    Vanished,
    Ended(Box<Exit>),
}

impl Facts {
    pub fn latest(&self) -> Option<&AttemptFacts> {
        self.attempts.last()
    }
}

impl AttemptFacts {
    pub fn exit(&self) -> Option<&Exit> {
        match &self.progress {
            AttemptProgress::Ended(exit) => Some(exit),
            _ => None,
        }
    }

    /// What follows from its end, unless it has succeeded or still runs.
    pub fn remedy(&self) -> Option<Remedy> {
        if self.has_succeeded() {
            None
        } else if self.has_failed_alike {
            Some(Remedy::Pause(PauseCause::FailingAlike))
        } else {
            self.exit().map(Remedy::for_exit)
        }
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.progress, AttemptProgress::Running | AttemptProgress::Orphaned)
    }

    pub fn has_succeeded(&self) -> bool {
        self.exit().is_some_and(|exit| exit.outcome == ExitOutcome::Succeeded)
    }

    pub(crate) fn ended_at(&self) -> Timestamp {
        self.exit().and_then(|exit| exit.ended_at).unwrap_or_default()
    }

    /// Why it did not succeed.
    pub fn failure_reason(&self) -> &str {
        self.exit().and_then(|exit| exit.reason.as_deref()).unwrap_or("no reason is known")
    }
}

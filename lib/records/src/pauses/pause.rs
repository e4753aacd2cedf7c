//! One pause, as it is stored and printed.

use std::fmt;

use grid_lifecycle::{PauseCause, Urgency};
use grid_model::report::word;
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub cause: PauseCause,
    /// Absent where all agents wait.
    pub agent: Option<AgentKind>,
    pub reason: String,
    /// When the pause began. This stays the same however often it is extended.
    pub since: Timestamp,
    /// When an agent is tried again. Absent where the pause lasts until its cause has gone.
    pub until: Option<Timestamp>,
}

impl Versioned for Pause {
    const VERSION: u64 = 1;
}

impl Pause {
    /// Whether it keeps this agent from starting. `if_new` is given for a bead that has not been begun.
    pub fn holds(&self, agent: Option<AgentKind>, if_new: Option<Urgency>) -> bool {
        match (self.cause, if_new) {
            (PauseCause::RedBase, Some(urgency)) => !urgency.may_mend_base(self.since),
            (cause, None) if cause.holds_only_new_beads() => false,
            _ => self.agent.is_none() || self.agent == agent,
        }
    }

    /// The error for a start that it holds back.
    pub fn problem(&self) -> Problem {
        let hint = match self.cause {
            PauseCause::DayBudget => "raise budget.day_usd or budget.day_tokens, or wait",
            PauseCause::ByHand => "`grid resume` ends the pause",
            PauseCause::RedBase => "a bead of priority 0, or one that is filed now, is still begun",
            _ if self.until.is_some() => "`grid-traj tick --retry` ends the pause now",
            _ => "the pause ends when that is mended",
        };
        Code::Paused.error(self.to_string()).hint(hint)
    }

    /// What tells this pause from every other.
    pub fn id(&self) -> String {
        format!("{}:{}:{}", word(self.cause), word(self.agent), self.since)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let who = self.agent.map_or("dispatch".into(), word);
        match self.until {
            Some(until) => write!(
                f,
                "{who} is paused until {}: {}",
                grid_model::time::shown(until),
                self.reason
            ),
            None => write!(f, "{who} is paused: {}", self.reason),
        }
    }
}

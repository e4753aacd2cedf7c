//! One pause, as it is stored and printed.

use std::fmt;

use grid_lifecycle::PauseCause;
use grid_model::Versioned;
use grid_model::report::word;
use grid_model::settings::AgentKind;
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
    /// When an agent is tried again. Absent where that depends on the disk.
    pub until: Option<Timestamp>,
}

impl Versioned for Pause {
    const VERSION: u64 = 1;
}

impl Pause {
    pub fn applies_to(&self, agent: Option<AgentKind>) -> bool {
        self.agent.is_none() || self.agent == agent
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
            Some(until) => write!(f, "{who} is paused until {until:.0}: {}", self.reason),
            None => write!(f, "{who} is paused: {}", self.reason),
        }
    }
}

//! A step's failure, and when the step is tried again.

use std::time::Duration;

use grid_model::report::JobError;
use grid_model::settings::Settings;
use grid_model::{BeadId, Code, time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::remedy::{Owner, Remedy};

/// The wait stops doubling after this many failures.
const MOST_DOUBLINGS: u32 = 9;
/// The same for failures that spend no try.
const MOST_FREE_DOUBLINGS: u32 = 6;
/// A step that is killed this often in a row is not being killed by chance.
const MOST_KILLS: u32 = 8;
const SLOT_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE_WAIT: Duration = Duration::from_millis(500);

/// What can be run for a bead, and fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Claim,
    AddWorktree,
    Start,
    Wait,
    Land,
    Critic,
    Reap,
    ReadPullRequest,
    UpdatePullRequest,
    Restack,
    /// `grid-beadw session`, which decides and tells the ledger.
    Session,
    Release,
    /// Whatever a script does between the tools. It fails by adding an `error` to the job.
    Script,
}

impl Step {
    /// The steps that come before a claim's first attempt.
    pub(crate) const BEGINNING: [Self; 3] = [Self::Claim, Self::AddWorktree, Self::Start];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub error: JobError,
    pub at: Timestamp,
    /// The session in which the step failed. The counts go on if the bead is claimed anew.
    pub session: Option<BeadId>,
    /// How many tries the step has spent. A new attempt, a new commit or a person resets this.
    pub tries: u32,
    /// How many of the latest failures in a row spent no try.
    pub free_tries: u32,
    /// How many of the latest failures in a row were kills.
    #[serde(default)]
    pub kills: u32,
    /// `recovery.tries`, as it was set for the step.
    pub tries_allowed: u32,
    /// When the step is to be tried again.
    pub retry_at: Timestamp,
}

/// The settings for trying a step again. Those of the step that failed count, so that every tool
/// gives the same time, whatever settings it is run with.
#[derive(Clone, Copy, Debug)]
pub struct RetryRules {
    tries: u32,
    first_wait: Duration,
    longest_pause_wait: Duration,
    slurm_wait: Duration,
}

impl RetryRules {
    pub fn of(settings: &Settings) -> Self {
        Self {
            tries: settings.recovery.tries.0,
            first_wait: settings.recovery.retry_wait.0,
            longest_pause_wait: settings.budget.pause.0.max(FIRST_PAUSE_WAIT),
            slurm_wait: settings.slurm.poll.0.max(SLOT_WAIT),
        }
    }
}

impl Failure {
    /// A failure that follows `earlier` ones of the same step.
    pub(crate) fn after(
        earlier: Option<&Self>,
        error: JobError,
        session: Option<BeadId>,
        at: Timestamp,
        rules: RetryRules,
    ) -> Self {
        let mut failure = Self {
            error,
            at,
            session,
            tries: 0,
            free_tries: 0,
            kills: 0,
            tries_allowed: rules.tries,
            retry_at: at,
        };
        if let Some(earlier) = earlier {
            failure.tries = earlier.tries;
            failure.free_tries = earlier.free_tries;
        }
        if failure.code() == Some(Code::Killed) {
            failure.kills = earlier.map_or(0, |earlier| earlier.kills) + 1;
        }
        if failure.is_free() {
            failure.free_tries += 1;
        } else {
            failure.tries += 1;
            failure.free_tries = 0;
        }
        failure.retry_at = at.saturating_add(failure.wait(rules)).unwrap_or(at);
        failure
    }

    pub fn code(&self) -> Option<Code> {
        Code::from_name(&self.error.code)
    }

    pub fn remedy(&self) -> Remedy {
        Remedy::for_error(&self.error)
    }

    /// The error's message, and what to do about it.
    pub fn described(&self) -> String {
        match &self.error.hint {
            Some(hint) => format!("{}; {hint}", self.error.message),
            None => self.error.message.clone(),
        }
    }

    /// When the step is to be tried again.
    pub(crate) fn due_at(&self, now: Timestamp) -> Timestamp {
        time::end_of_wait(self.at, self.retry_at, now)
    }

    /// Whether the same step might work a little later, with nothing done in between.
    pub fn may_pass(&self) -> bool {
        self.remedy().owner() == Owner::Surroundings
    }

    /// Whether the step was only killed or told to wait, which spends no try.
    pub fn is_free(&self) -> bool {
        use Code::{ForgeRateLimited, Killed, NoSlot, Paused, SlurmUnavailable};
        matches!(self.code(), Some(Killed | ForgeRateLimited | NoSlot | Paused | SlurmUnavailable))
    }

    /// Whether this very failure spent the last try.
    pub fn spent_last_try(&self) -> bool {
        (self.tries == self.tries_allowed && self.free_tries == 0) || self.kills == MOST_KILLS
    }

    /// Whether nothing is gained by waiting for the step. A pause lasts until its cause has gone.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.tries >= self.tries_allowed
            || self.kills >= MOST_KILLS
            || (self.tries > 0 && matches!(self.remedy(), Remedy::Pause(_)))
    }

    pub(crate) fn reset_tries(&mut self) {
        self.tries = 0;
        self.free_tries = 0;
        self.kills = 0;
        self.retry_at = self.at;
    }

    fn wait(&self, rules: RetryRules) -> Duration {
        match self.code() {
            Some(Code::NoSlot) => SLOT_WAIT,
            Some(Code::SlurmUnavailable) => rules.slurm_wait,
            Some(Code::Paused) => {
                time::doubling(FIRST_PAUSE_WAIT, self.free_tries).min(rules.longest_pause_wait)
            }
            Some(Code::Killed | Code::ForgeRateLimited) => {
                time::doubling(rules.first_wait, self.free_tries.min(MOST_FREE_DOUBLINGS))
            }
            _ => time::doubling(rules.first_wait, self.tries.min(MOST_DOUBLINGS)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wait in seconds after each of a series of failures.
    fn waits(codes: &[&str]) -> Vec<i64> {
        let mut latest = None;
        let mut waits = Vec::new();
        for code in codes {
            let error = JobError { code: code.to_string(), ..JobError::default() };
            let rules = RetryRules::of(&Settings::default());
            let failure =
                Failure::after(latest.as_ref(), error, None, Timestamp::UNIX_EPOCH, rules);
            waits.push(failure.retry_at.as_second());
            latest = Some(failure);
        }
        waits
    }

    #[test]
    fn the_wait_doubles_up_to_a_limit() {
        assert_eq!(waits(&["io"; 11]), [1, 2, 4, 8, 16, 32, 64, 128, 256, 256, 256]);
    }

    #[test]
    fn a_kill_spends_no_try() {
        let codes = [["killed"; 20].as_slice(), &["io"]].concat();
        assert_eq!(waits(&codes)[19..], [32, 1]);
    }
}

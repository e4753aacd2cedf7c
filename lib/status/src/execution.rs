//! A session's `execution`: whether it has a process, what that does, and whether it can be reached.

use std::time::Duration;

use grid_model::time;
use grid_runtime::{BatchJobState, Mode, Probe};
use grid_sys::os::State;
use jiff::Timestamp;
use serde::Serialize;

/// For how long output or input is a sign of work, in a session that has no turns.
const RECENT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Live,
    /// Its batch job waits for a node.
    Queued,
    Unverifiable,
    Exited,
    /// No owner was ever seen.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Working,
    Idle,
    NeedsInput,
    Unverifiable,
}

/// The job's `execution`.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Execution {
    pub evidence: Evidence,
    pub activity: Activity,
    /// Whether a request would reach the agent now.
    pub control: bool,
    pub stalled: bool,
    /// What the answers rest on.
    pub basis: String,
}

/// All that an attempt's `execution` is made from. No record of the trajectory is among it.
pub(crate) struct Signs {
    pub(crate) probe: Probe,
    /// Absent where the agent is long silent and its worktree is too large to tell.
    pub(crate) is_stalled: Option<bool>,
    /// Whether the session waits for a person's decision.
    pub(crate) is_held: bool,
    pub(crate) now: Timestamp,
}

impl Execution {
    fn new(evidence: Evidence, activity: Activity, basis: &str) -> Self {
        Self { evidence, activity, control: false, stalled: false, basis: basis.into() }
    }

    pub(crate) fn without_attempt(is_held: bool) -> Self {
        Self::new(Evidence::None, activity_at_rest(is_held), "no agent has been started")
    }

    pub(crate) fn unverifiable(basis: &str) -> Self {
        Self::new(Evidence::Unverifiable, Activity::Unverifiable, basis)
    }

    fn live(activity: Activity, basis: &str) -> Self {
        Self::new(Evidence::Live, activity, basis)
    }

    fn orphaned() -> Self {
        Self::live(Activity::Unverifiable, "its processes have outlived their supervisor")
    }
}

fn activity_at_rest(is_held: bool) -> Activity {
    if is_held { Activity::NeedsInput } else { Activity::Idle }
}

impl Signs {
    pub(crate) fn execution(&self) -> Execution {
        let probe = &self.probe;
        if probe.has_exit {
            return self.exited("all of its processes were seen to be gone");
        }
        if let Some(job) = &probe.job {
            return self.of_batch_job(job);
        }
        if !probe.is_locked {
            if probe.processes.is_empty() {
                return self.exited("its lock is free, and no process carries its token");
            }
            return Execution::orphaned();
        }
        match probe.supervisor {
            None => Execution::unverifiable("its lock is held, but its supervisor cannot be seen"),
            Some(State::Stopped) => {
                Execution::live(Activity::Unverifiable, "its supervisor is suspended")
            }
            Some(_) => self.supervised(),
        }
    }

    fn exited(&self, basis: &str) -> Execution {
        Execution::new(Evidence::Exited, activity_at_rest(self.is_held), basis)
    }

    fn of_batch_job(&self, job: &BatchJobState) -> Execution {
        match job {
            BatchJobState::Queued(why) => Execution::new(Evidence::Queued, Activity::Idle, why),
            BatchJobState::Running => self.supervised(),
            BatchJobState::Suspended => {
                Execution::live(Activity::Idle, "Slurm has suspended its job")
            }
            BatchJobState::Orphaned => Execution::orphaned(),
            BatchJobState::Ending => Execution::live(Activity::Idle, "its job is ending"),
            BatchJobState::Over => self.exited("Slurm has finished with its job"),
            BatchJobState::Stranded => {
                Execution::unverifiable("Slurm has given it up, but its node still holds its lock")
            }
            BatchJobState::Unknown(why) => Execution::unverifiable(why),
        }
    }

    /// For an attempt whose supervisor runs.
    fn supervised(&self) -> Execution {
        let probe = &self.probe;
        let mut execution = self.of_agent();
        let may_be_silent = probe.progress.is_waiting
            || probe.progress.is_in_turn == Some(false)
            || probe.mode == Mode::Guest
            || matches!(execution.activity, Activity::Working | Activity::NeedsInput);
        execution.stalled = self.is_stalled == Some(true) && !may_be_silent;
        execution.control = probe.has_mailbox;
        execution
    }

    fn of_agent(&self) -> Execution {
        let probe = &self.probe;
        let idle = |basis| Execution::live(Activity::Idle, basis);
        if probe.questions > 0 {
            Execution::live(Activity::NeedsInput, "a tool call waits for approval")
        } else if probe.progress.is_waiting {
            idle("it waits for its children")
        } else if probe.agent.is_none() && probe.job.is_none() {
            idle("the agent has exited, and what it started has not")
        } else if probe.agent == Some(State::Stopped) {
            idle("the agent is suspended")
        } else if !probe.progress.is_in_turn.unwrap_or(!probe.progress.is_finished) {
            idle("the agent has given its result")
        } else if probe.mode == Mode::OneTurn || probe.progress.is_in_turn == Some(true) {
            self.within_turn()
        } else {
            self.without_turns()
        }
    }

    fn within_turn(&self) -> Execution {
        let (activity, basis) = match self.is_stalled {
            Some(false) => {
                (Activity::Working, "the agent has its prompt, and has not ended its turn")
            }
            Some(true) => {
                (Activity::Idle, "no output and no change in its worktree for recovery.stall")
            }
            None => {
                (Activity::Unverifiable, "it is long silent, and its worktree is too large to scan")
            }
        };
        Execution::live(activity, basis)
    }

    fn without_turns(&self) -> Execution {
        let probe = &self.probe;
        let is_recent =
            |at: Option<Timestamp>| at.is_some_and(|at| time::since(at, self.now) < RECENT);
        let unknown = |basis| Execution::live(Activity::Unverifiable, basis);
        if is_recent(probe.output_at) || is_recent(probe.progress.input_at) {
            Execution::live(Activity::Working, "it has just had input or given output")
        } else if probe.mode == Mode::Guest {
            unknown("it was started by hand, and only its tool calls are seen")
        } else if probe.mode == Mode::Interactive {
            unknown("its screen shows no sign of activity")
        } else if probe.job.is_some() {
            unknown("it is silent, and its processes are on another host")
        } else if probe.processes.contains(&State::Busy) {
            Execution::live(Activity::Working, "one of its processes is running")
        } else {
            Execution::live(Activity::Idle, "its processes sleep, with no input or output")
        }
    }
}

#[cfg(test)]
mod tests {
    use grid_model::report::word;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn running() -> Probe {
        let asleep = Some(State::Asleep);
        Probe {
            is_locked: true,
            supervisor: asleep,
            agent: asleep,
            has_mailbox: true,
            ..Probe::default()
        }
    }

    fn seen(probe: Probe) -> String {
        let now = Timestamp::from_second(100).unwrap();
        let view = Signs { probe, is_stalled: Some(false), is_held: false, now }.execution();
        format!("{} {} {}", word(view.evidence), word(view.activity), view.control)
    }

    #[test]
    fn the_three_answers_are_separate() {
        let just_now = Timestamp::from_second(99).ok();
        let long_ago = Timestamp::from_second(9).ok();
        for (probe, expected) in [
            (running(), "live working true"),
            (Probe { has_mailbox: false, ..running() }, "live working false"),
            (Probe { agent: None, ..running() }, "live idle true"),
            (Probe { supervisor: None, ..running() }, "unverifiable unverifiable false"),
            (Probe { is_locked: false, ..running() }, "exited idle false"),
            (
                Probe { is_locked: false, processes: vec![State::Busy], ..running() },
                "live unverifiable false",
            ),
            (Probe { mode: Mode::LongLived, output_at: long_ago, ..running() }, "live idle true"),
            (
                Probe { mode: Mode::LongLived, processes: vec![State::Busy], ..running() },
                "live working true",
            ),
            (
                Probe { mode: Mode::Interactive, output_at: long_ago, ..running() },
                "live unverifiable true",
            ),
            (
                Probe { mode: Mode::Interactive, output_at: just_now, ..running() },
                "live working true",
            ),
        ] {
            assert_eq!(seen(probe.clone()), expected, "{probe:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn work_and_control_need_a_held_lock_and_a_supervisor_that_runs(
            flags: [bool; 5], states in [0..4usize, 0..4usize, 0..4usize], mode in 0..3usize, is_stalled: Option<bool>,
        ) {
            let [supervisor, agent, other] = states.map(|at| [State::Busy, State::Asleep, State::Stopped].get(at).copied());
            let [is_locked, has_exit, has_mailbox, has_output, is_held] = flags;
            let probe = Probe {
                mode: [Mode::OneTurn, Mode::LongLived, Mode::Interactive][mode],
                is_locked, has_exit, supervisor, agent, has_mailbox,
                processes: other.into_iter().collect(),
                output_at: has_output.then(Timestamp::default),
                ..Probe::default()
            };
            let view = Signs { probe, is_stalled, is_held, now: Timestamp::default() }.execution();
            if view.control || view.activity == Activity::Working {
                prop_assert!(is_locked && !has_exit && matches!(supervisor, Some(State::Busy | State::Asleep)));
                prop_assert_eq!(view.evidence, Evidence::Live);
            }
        }
    }
}

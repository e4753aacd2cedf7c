//! The execution view: three separate answers, from what can be seen now. Values in, a value out.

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

/// All that the view is made from. No record of the trajectory is among it.
#[derive(Clone, Debug, Default)]
pub(super) struct Signs {
    /// Absent where there is no attempt; an error where looking failed.
    pub(super) probe: Option<Result<Probe, String>>,
    /// Absent where the agent is long silent and its worktree is too large to tell.
    pub(super) is_stalled: Option<bool>,
    /// Whether the session waits for a person's decision.
    pub(super) is_held: bool,
    pub(super) now: Timestamp,
}

pub(super) fn view(signs: &Signs) -> Execution {
    let say = |evidence, activity, basis: &str| Execution {
        evidence,
        activity,
        control: false,
        stalled: false,
        basis: basis.into(),
    };
    let at_rest = if signs.is_held { Activity::NeedsInput } else { Activity::Idle };
    let probe = match &signs.probe {
        None => return say(Evidence::None, at_rest, "no agent has been started"),
        Some(Err(why)) => return say(Evidence::Unverifiable, Activity::Unverifiable, why),
        Some(Ok(probe)) => probe,
    };
    let owned = || {
        let (activity, basis) = activity(probe, signs);
        let is_excused = probe.progress.is_waiting
            || probe.progress.is_in_turn == Some(false)
            || probe.mode == Mode::Guest;
        let stalled = signs.is_stalled == Some(true)
            && !is_excused
            && !matches!(activity, Activity::Working | Activity::NeedsInput);
        Execution { control: probe.has_mailbox, stalled, ..say(Evidence::Live, activity, basis) }
    };
    let orphaned = || {
        say(Evidence::Live, Activity::Unverifiable, "its processes have outlived their supervisor")
    };
    if probe.has_exit {
        return say(Evidence::Exited, at_rest, "all of its processes were seen to be gone");
    }
    match (&probe.job, probe.is_locked, probe.supervisor) {
        (Some(BatchJobState::Queued(why)), ..) => say(Evidence::Queued, Activity::Idle, why),
        (Some(BatchJobState::Running), ..) => owned(),
        (Some(BatchJobState::Suspended), ..) => {
            say(Evidence::Live, Activity::Idle, "Slurm has suspended its job")
        }
        (Some(BatchJobState::Orphaned), ..) => orphaned(),
        (Some(BatchJobState::Ending), ..) => {
            say(Evidence::Live, Activity::Idle, "its job is ending")
        }
        (Some(BatchJobState::Over), ..) => {
            say(Evidence::Exited, at_rest, "Slurm has finished with its job")
        }
        (Some(BatchJobState::Stranded), ..) => say(
            Evidence::Unverifiable,
            Activity::Unverifiable,
            "Slurm has given it up, but its node still holds its lock",
        ),
        (Some(BatchJobState::Unknown(why)), ..) => {
            say(Evidence::Unverifiable, Activity::Unverifiable, why)
        }
        (_, false, _) if probe.processes.is_empty() => {
            say(Evidence::Exited, at_rest, "its lock is free, and no process carries its token")
        }
        (_, false, _) => orphaned(),
        (_, true, None) => say(
            Evidence::Unverifiable,
            Activity::Unverifiable,
            "its lock is held, but its supervisor cannot be seen",
        ),
        (_, true, Some(State::Stopped)) => {
            say(Evidence::Live, Activity::Unverifiable, "its supervisor is suspended")
        }
        (_, true, Some(_)) => owned(),
    }
}

fn activity(probe: &Probe, signs: &Signs) -> (Activity, &'static str) {
    let is_recent =
        |at: Option<Timestamp>| at.is_some_and(|at| time::since(at, signs.now) < RECENT);
    let is_stirring = is_recent(probe.output_at) || is_recent(probe.progress.input_at);
    // A live agent within a turn is like one that has no other.
    let mode = if probe.progress.is_in_turn == Some(true) { Mode::OneTurn } else { probe.mode };
    match (probe.agent, mode, signs.is_stalled) {
        _ if probe.questions > 0 => (Activity::NeedsInput, "a tool call waits for approval"),
        _ if probe.progress.is_waiting => (Activity::Idle, "it waits for its children"),
        (None, ..) if probe.job.is_none() => {
            (Activity::Idle, "the agent has exited, and what it started has not")
        }
        (Some(State::Stopped), ..) => (Activity::Idle, "the agent is suspended"),
        _ if !probe.progress.is_in_turn.unwrap_or(!probe.progress.is_finished) => {
            (Activity::Idle, "the agent has given its result")
        }
        (_, Mode::OneTurn, Some(false)) => {
            (Activity::Working, "the agent has its prompt, and has not ended its turn")
        }
        (_, Mode::OneTurn, Some(true)) => {
            (Activity::Idle, "no output and no change in its worktree for recovery.stall")
        }
        (_, Mode::OneTurn, None) => {
            (Activity::Unverifiable, "it is long silent, and its worktree is too large to scan")
        }
        _ if is_stirring => (Activity::Working, "it has just had input or given output"),
        (_, Mode::Guest, _) => {
            (Activity::Unverifiable, "it was started by hand, and only its tool calls are seen")
        }
        (_, Mode::Interactive, _) => {
            (Activity::Unverifiable, "its screen shows no sign of activity")
        }
        _ if probe.job.is_some() => {
            (Activity::Unverifiable, "it is silent, and its processes are on another host")
        }
        _ if probe.processes.contains(&State::Busy) => {
            (Activity::Working, "one of its processes is running")
        }
        _ => (Activity::Idle, "its processes sleep, with no input or output"),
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
        let view =
            view(&Signs { probe: Some(Ok(probe)), is_stalled: Some(false), is_held: false, now });
        format!("{} {} {}", word(view.evidence), word(view.activity), view.control)
    }

    #[test]
    fn the_three_answers_are_separate() {
        let (just_now, long_ago) =
            (Timestamp::from_second(99).ok(), Timestamp::from_second(9).ok());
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
            let view = view(&Signs { probe: Some(Ok(probe)), is_stalled, is_held, now: Timestamp::default() });
            if view.control || view.activity == Activity::Working {
                prop_assert!(is_locked && !has_exit && matches!(supervisor, Some(State::Busy | State::Asleep)));
                prop_assert_eq!(view.evidence, Evidence::Live);
            }
        }
    }
}

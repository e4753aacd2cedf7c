//! What to start now, and why the rest waits. Values in, a value out.

use grid_core::BeadId;
use jiff::Timestamp;

/// How far one of the dispatcher's workers has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// It will need a slot, and has none yet.
    Preparing,
    Working,
    Landing,
}

/// Where a bead enters the steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Task {
    Begin,
    /// Start the attempt after this one.
    Restart(u32),
    /// Go on from the latest attempt, whether or not it still runs.
    CarryOn,
    /// Release a claim that got no agent.
    GiveBack,
}

impl Task {
    pub(super) fn phase(self) -> Phase {
        match self {
            Self::Begin | Self::Restart(_) => Phase::Preparing,
            Self::CarryOn => Phase::Working,
            Self::GiveBack => Phase::Landing,
        }
    }
}

/// A bead that has a task and no worker.
#[derive(Clone, Debug)]
pub(super) struct Need {
    pub(super) bead: BeadId,
    pub(super) task: Task,
    pub(super) not_before: Option<Timestamp>,
    /// Whether this task has failed before.
    pub(super) is_retry: bool,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) now: Timestamp,
    pub(super) limit: usize,
    pub(super) free_slots: usize,
    pub(super) retries_at_once: usize,
    /// Each worker's phase, and whether it is at a retry.
    pub(super) workers: Vec<(Phase, bool)>,
    /// What is half done, and then what is ready, the most urgent first.
    pub(super) needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Start,
    Until(Timestamp),
    NoSlot,
    /// As many retries run as may.
    NoTurn,
}

impl Snapshot {
    /// Landing holds no slot, so it has a bound of its own: a slow verify must not pile up.
    pub(super) fn room(&self) -> usize {
        let preparing = self.workers.iter().filter(|(phase, _)| *phase == Phase::Preparing).count();
        self.free_slots
            .saturating_sub(preparing)
            .min((2 * self.limit).saturating_sub(self.workers.len()))
    }

    /// A verdict for each need.
    pub(super) fn plan(&self) -> Vec<Verdict> {
        let retrying = self.workers.iter().filter(|(_, is_retry)| *is_retry).count();
        let (mut room, mut turns) = (self.room(), self.retries_at_once.saturating_sub(retrying));
        let judge = |need: &Need| {
            let needs_slot = need.task.phase() == Phase::Preparing;
            match need.not_before {
                Some(at) if at > self.now => Verdict::Until(at),
                _ if needs_slot && room == 0 => Verdict::NoSlot,
                _ if need.is_retry && turns == 0 => Verdict::NoTurn,
                _ => {
                    (room, turns) =
                        (room - usize::from(needs_slot), turns - usize::from(need.is_retry));
                    Verdict::Start
                }
            }
        };
        self.needs.iter().map(judge).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Phase::*;
    use super::*;

    #[test]
    fn room_is_what_slots_and_landings_leave() {
        let room = |free_slots, phases: &[Phase]| {
            let workers = phases.iter().map(|phase| (*phase, false)).collect();
            Snapshot { limit: 2, free_slots, workers, ..Snapshot::default() }.room()
        };
        assert_eq!(room(2, &[]), 2);
        assert_eq!(room(0, &[]), 0, "other callers hold the slots");
        assert_eq!(room(1, &[Preparing, Working]), 0);
        assert_eq!(room(2, &[Landing, Landing]), 2);
        assert_eq!(room(2, &[Landing, Landing, Landing]), 1);
    }

    #[test]
    fn waits_slots_and_turns_each_hold_back_only_their_own() {
        let later = Timestamp::from_second(5).unwrap();
        let need = |task, not_before, is_retry| Need {
            bead: "a-1".parse().unwrap(),
            task,
            not_before,
            is_retry,
        };
        let (needs, expected): (Vec<_>, Vec<_>) = [
            (need(Task::Restart(1), Some(later), false), Verdict::Until(later)),
            (need(Task::CarryOn, None, true), Verdict::Start),
            (need(Task::CarryOn, None, true), Verdict::NoTurn),
            (need(Task::Restart(1), None, false), Verdict::Start),
            (need(Task::CarryOn, None, false), Verdict::Start),
            (need(Task::Begin, None, false), Verdict::NoSlot),
        ]
        .into_iter()
        .unzip();
        let workers = vec![(Landing, true)];
        assert_eq!(
            Snapshot {
                limit: 4,
                free_slots: 1,
                retries_at_once: 2,
                workers,
                needs,
                ..Snapshot::default()
            }
            .plan(),
            expected
        );
    }
}

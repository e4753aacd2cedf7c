//! What to start now, and why the rest waits. Values in, a value out.

use std::collections::HashMap;

use grid_model::BeadId;
use grid_model::settings::AgentKind;
use jiff::Timestamp;

use crate::Pause;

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
    /// Act on what its pull request has come to.
    Follow,
    /// Release a claim that got no agent.
    GiveBack,
}

impl Task {
    pub(super) fn phase(self) -> Phase {
        match self {
            Self::Begin | Self::Restart(_) => Phase::Preparing,
            Self::CarryOn => Phase::Working,
            Self::Follow | Self::GiveBack => Phase::Landing,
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
    pub(super) agent: Option<AgentKind>,
    pub(super) opens_pr: bool,
    /// How often its agent was turned away, where other beads should try that agent first.
    pub(super) spent_probes: Option<usize>,
}

impl Need {
    pub(super) fn new(bead: &BeadId, task: Task) -> Self {
        Self {
            bead: bead.clone(),
            task,
            not_before: None,
            is_retry: false,
            agent: None,
            opens_pr: false,
            spent_probes: None,
        }
    }
}

/// As much of a ready bead as planning needs. The claim reads the rest.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) id: BeadId,
    pub(super) priority: i64,
    pub(super) substation: String,
    pub(super) agent: Option<AgentKind>,
    pub(super) opens_pr: bool,
}

/// Orders beads that come most urgent first. Within a priority, the turn is the substation's that has
/// the fewest under way, as `load` counts them.
pub(super) fn fairly<'a>(
    ready: impl Iterator<Item = &'a Candidate>,
    load: &HashMap<String, usize>,
) -> Vec<&'a Candidate> {
    let mut load: HashMap<&str, usize> =
        load.iter().map(|(name, count)| (&**name, *count)).collect();
    let turn = |candidate: &'a Candidate| {
        let ahead = load.entry(&candidate.substation).or_default();
        *ahead += 1;
        ((candidate.priority, *ahead), candidate)
    };
    let mut turns: Vec<_> = ready.map(turn).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, candidate)| candidate).collect()
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) now: Timestamp,
    pub(super) limit: usize,
    pub(super) free_slots: usize,
    pub(super) retries_at_once: usize,
    /// How many more pull requests may wait for a review.
    pub(super) free_prs: usize,
    pub(super) pauses: Vec<Pause>,
    /// Each worker's phase, and whether it is at a retry.
    pub(super) workers: Vec<(Phase, bool)>,
    /// What is half done, and then what is ready, in order. Beads that have spent their probes come last.
    pub(super) needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict<'a> {
    Start,
    Until(Timestamp),
    NoSlot,
    /// As many retries run as may.
    NoTurn,
    Paused(&'a Pause),
    TooManyPrs,
}

impl std::fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Start => f.write_str("nothing holds it back"),
            Self::Until(at) => write!(f, "it is due at {at:.0}"),
            Self::NoSlot => f.write_str("no job slot is free"),
            Self::NoTurn => f.write_str("recovery.retries_at_once others are being tried again"),
            Self::Paused(pause) => pause.fmt(f),
            Self::TooManyPrs => {
                f.write_str("budget.open_prs pull requests wait for a review or are under way")
            }
        }
    }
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
    pub(super) fn plan(&self) -> Vec<Verdict<'_>> {
        let retrying = self.workers.iter().filter(|(_, is_retry)| *is_retry).count();
        let (mut room, mut turns, mut prs) =
            (self.room(), self.retries_at_once.saturating_sub(retrying), self.free_prs);
        // Many merges at once are followed a few at a time.
        let mut hands = (4 * self.limit).saturating_sub(self.workers.len());
        let judge = |need: &Need| {
            let (needs_slot, needs_hand) =
                (need.task.phase() == Phase::Preparing, need.task.phase() == Phase::Landing);
            match (
                self.pauses.iter().find(|pause| needs_slot && pause.binds(need.agent)),
                need.not_before,
            ) {
                (Some(pause), _) => Verdict::Paused(pause),
                (_, Some(at)) if at > self.now => Verdict::Until(at),
                _ if need.opens_pr && prs == 0 => Verdict::TooManyPrs,
                _ if needs_slot && room == 0 || needs_hand && hands == 0 => Verdict::NoSlot,
                _ if need.is_retry && turns == 0 => Verdict::NoTurn,
                _ => {
                    (room, hands) =
                        (room - usize::from(needs_slot), hands - usize::from(needs_hand));
                    (turns, prs) =
                        (turns - usize::from(need.is_retry), prs - usize::from(need.opens_pr));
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
    use crate::PauseCause;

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
    fn each_limit_holds_back_only_its_own() {
        let (later, codex) = (Timestamp::from_second(5).unwrap(), Some(AgentKind::Codex));
        let pause = Pause {
            cause: PauseCause::Auth,
            agent: codex,
            reason: String::new(),
            since: later,
            until: None,
        };
        let need = |task| Need::new(&"a-1".parse().unwrap(), task);
        let (needs, expected): (Vec<_>, Vec<_>) = [
            (Need { not_before: Some(later), ..need(Task::Restart(1)) }, Verdict::Until(later)),
            (Need { is_retry: true, agent: codex, ..need(Task::CarryOn) }, Verdict::Start),
            (Need { is_retry: true, ..need(Task::Follow) }, Verdict::NoTurn),
            (Need { agent: codex, ..need(Task::Restart(1)) }, Verdict::Paused(&pause)),
            (Need { opens_pr: true, ..need(Task::Begin) }, Verdict::Start),
            (Need { opens_pr: true, ..need(Task::Begin) }, Verdict::TooManyPrs),
            (need(Task::Begin), Verdict::Start),
            (need(Task::Begin), Verdict::NoSlot),
        ]
        .into_iter()
        .unzip();
        let (workers, pauses) = (vec![(Landing, true)], vec![pause.clone()]);
        let snapshot = Snapshot {
            limit: 4,
            free_slots: 2,
            retries_at_once: 2,
            free_prs: 1,
            pauses,
            workers,
            needs,
            ..Snapshot::default()
        };
        assert_eq!(snapshot.plan(), expected);
    }

    #[test]
    fn priority_comes_first_and_then_substations_take_turns() {
        let candidate = |(id, priority): (&str, i64)| Candidate {
            id: id.parse().unwrap(),
            priority,
            substation: id[..1].into(),
            agent: None,
            opens_pr: false,
        };
        let ready = [
            ("c-1", 0),
            ("a-1", 2),
            ("a-2", 2),
            ("a-3", 2),
            ("b-1", 2),
            ("b-2", 2),
            ("c-2", 2),
            ("d-1", 3),
        ]
        .map(candidate);
        let order: Vec<_> = fairly(ready.iter(), &HashMap::from([("c".into(), 5)]))
            .iter()
            .map(|one| one.id.as_str())
            .collect();
        assert_eq!(order, ["c-1", "a-1", "b-1", "a-2", "b-2", "a-3", "c-2", "d-1"]);
    }
}

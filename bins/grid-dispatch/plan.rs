//! Which of the next steps run now, and why the rest wait. Nothing here reads a file or a clock.

use std::collections::HashMap;
use std::fmt;

use grid_lifecycle::{Action, BeadState, Next, Step, Urgency};
use grid_model::BeadId;
use grid_model::settings::AgentKind;
use grid_records::pauses::Pause;
use jiff::Timestamp;

use crate::backlog::Candidate;

/// How far a worker has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// It will need a job slot, and has none yet.
    Preparing,
    /// It waits for an agent.
    Working,
    Landing,
}

impl Phase {
    pub(crate) fn of(action: &Action) -> Self {
        if action.needs_slot() {
            Self::Preparing
        } else if action.step() == Some(Step::Wait) {
            Self::Working
        } else {
            Self::Landing
        }
    }
}

/// A bead that has a step to be run.
#[derive(Clone)]
pub(crate) struct Need {
    pub(crate) bead: BeadId,
    pub(crate) next: Next,
    /// Absent if it is not claimed.
    pub(crate) state: Option<BeadState>,
    pub(crate) agent: Option<AgentKind>,
    /// Present for a bead that has not been begun.
    pub(crate) if_new: Option<Urgency>,
    pub(crate) opens_pr: bool,
    pub(crate) awaits_merge: bool,
    /// How often its provider has refused it, where other beads should try that agent first.
    pub(crate) refusals: Option<usize>,
}

impl Need {
    pub(crate) fn new(bead: BeadId, next: Next) -> Self {
        Self {
            bead,
            next,
            state: None,
            agent: None,
            if_new: None,
            opens_pr: false,
            awaits_merge: false,
            refusals: None,
        }
    }
}

/// How many more of each kind may begin now.
pub(crate) struct Limits {
    pub(crate) now: Timestamp,
    pub(crate) pauses: Vec<Pause>,
    /// Steps that lead to the start of an agent.
    pub(crate) starts: usize,
    /// Steps that follow an agent's end.
    pub(crate) other_steps: usize,
    /// Steps that have failed before.
    pub(crate) retries: usize,
    /// Beads that will open a pull request.
    pub(crate) prs: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Run,
    WaitUntil(Timestamp),
    NoSlot,
    TooManyRetries,
    TooManyPrs,
    Paused(Box<Pause>),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run => f.write_str("nothing holds it back"),
            Self::WaitUntil(at) => write!(f, "it is due at {}", grid_model::time::shown(*at)),
            Self::NoSlot => f.write_str("no job slot is free"),
            Self::TooManyRetries => {
                f.write_str("recovery.retries_at_once others are being tried again")
            }
            Self::TooManyPrs => {
                f.write_str("budget.open_prs pull requests wait for a review or are under way")
            }
            Self::Paused(pause) => pause.fmt(f),
        }
    }
}

impl Limits {
    /// Judges a need, and counts it against the limits if it may run.
    pub(crate) fn admit(&mut self, need: &Need) -> Verdict {
        let phase = Phase::of(&need.next.action);
        let starts = usize::from(phase == Phase::Preparing);
        let other_steps = usize::from(phase == Phase::Landing);
        let retries = usize::from(need.next.retry.is_some());
        let prs = usize::from(need.opens_pr);
        if phase == Phase::Preparing
            && let Some(pause) =
                self.pauses.iter().find(|pause| pause.holds(need.agent, need.if_new))
        {
            Verdict::Paused(Box::new(pause.clone()))
        } else if let Some(at) = need.next.at
            && at > self.now
        {
            Verdict::WaitUntil(at)
        } else if prs > self.prs {
            Verdict::TooManyPrs
        } else if starts > self.starts || other_steps > self.other_steps {
            Verdict::NoSlot
        } else if retries > self.retries {
            Verdict::TooManyRetries
        } else {
            self.starts -= starts;
            self.other_steps -= other_steps;
            self.retries -= retries;
            self.prs -= prs;
            Verdict::Run
        }
    }

    /// Takes off what the workers use. Landing holds no slot, so twice `jobs` bounds all beads that
    /// are under way: a slow verify must not make them pile up.
    pub(crate) fn leave_room_for(&mut self, workers: &[Phase], retrying: usize, jobs: usize) {
        let preparing = workers.iter().filter(|phase| **phase == Phase::Preparing).count();
        let below_bound = (2 * jobs).saturating_sub(workers.len());
        self.starts = self.starts.saturating_sub(preparing).min(below_bound);
        self.other_steps = self.other_steps.saturating_sub(workers.len());
        self.retries = self.retries.saturating_sub(retrying);
    }
}

/// Orders ready beads, which come most urgent first. Within a priority, the turn goes to the
/// substation that has the fewest under way, as `load` counts them.
pub(crate) fn in_fair_order(
    ready: &[Candidate],
    mut load: HashMap<String, usize>,
) -> Vec<&Candidate> {
    let mut turns = Vec::new();
    for candidate in ready {
        let turn = load.entry(candidate.substation.clone()).or_default();
        *turn += 1;
        turns.push((*turn, candidate));
    }
    turns.sort_by_key(|(turn, candidate)| (candidate.urgency.priority, *turn));
    turns.into_iter().map(|(_, candidate)| candidate).collect()
}

#[cfg(test)]
mod tests {
    use grid_lifecycle::{PauseCause, Retry};

    use super::Phase::{Landing, Preparing, Working};
    use super::*;

    fn limits(starts: usize) -> Limits {
        let now = Timestamp::UNIX_EPOCH;
        Limits { now, pauses: Vec::new(), starts, other_steps: 8, retries: 1, prs: 1 }
    }

    #[test]
    fn the_room_for_starts_is_what_slots_and_landings_leave() {
        let room = |free_slots, workers: &[Phase]| {
            let mut limits = limits(free_slots);
            limits.leave_room_for(workers, 0, 2);
            limits.starts
        };
        assert_eq!(room(2, &[]), 2);
        assert_eq!(room(0, &[]), 0, "other callers hold the slots");
        assert_eq!(room(1, &[Preparing, Working]), 0);
        assert_eq!(room(2, &[Landing, Landing]), 2);
        assert_eq!(room(2, &[Landing, Landing, Landing]), 1);
    }

    #[test]
    fn each_limit_holds_back_only_its_own() {
        let later = Timestamp::from_second(5).unwrap();
        let codex = Some(AgentKind::Codex);
        let pause = Pause {
            cause: PauseCause::Auth,
            agent: codex,
            reason: String::new(),
            since: later,
            until: None,
        };
        let need = |next| Need::new("a-1".parse().unwrap(), next);
        let due = |action| Next::now(action, "");
        let again =
            |action| Next { retry: Some(Retry { tries: 1, is_hopeless: false }), ..due(action) };
        let restart = due(Action::Start { after_epoch: 1 });
        let mut limits = Limits { pauses: vec![pause.clone()], ..limits(2) };
        for (need, expected) in [
            (need(Next { at: Some(later), ..restart.clone() }), Verdict::WaitUntil(later)),
            (Need { agent: codex, ..need(again(Action::Land)) }, Verdict::Run),
            (need(again(Action::Publish)), Verdict::TooManyRetries),
            (Need { agent: codex, ..need(restart) }, Verdict::Paused(Box::new(pause))),
            (Need { opens_pr: true, ..need(due(Action::Claim)) }, Verdict::Run),
            (Need { opens_pr: true, ..need(due(Action::Claim)) }, Verdict::TooManyPrs),
            (need(due(Action::Claim)), Verdict::Run),
            (need(due(Action::Claim)), Verdict::NoSlot),
        ] {
            assert_eq!(limits.admit(&need), expected, "{:?}", need.next);
        }
    }

    #[test]
    fn priority_comes_first_and_then_substations_take_turns() {
        let candidate = |(id, priority): (&str, i64)| Candidate {
            id: id.parse().unwrap(),
            urgency: Urgency { priority, filed_at: None },
            substation: id[..1].into(),
            agent: None,
            opens_pr: false,
        };
        let ids = ["c-1", "a-1", "a-2", "a-3", "b-1", "b-2", "c-2", "d-1"];
        let ready: Vec<_> = ids.into_iter().zip([0, 2, 2, 2, 2, 2, 2, 3]).map(candidate).collect();
        let order = in_fair_order(&ready, HashMap::from([("c".into(), 5)]));
        let order: Vec<_> = order.iter().map(|one| one.id.as_str()).collect();
        assert_eq!(order, ["c-1", "a-1", "b-1", "a-2", "b-2", "a-3", "c-2", "d-1"]);
    }
}

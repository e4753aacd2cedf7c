//! From what the gates found to whether a worktree may be removed.

use std::str::FromStr;

use grid_model::report::{Gate, Gates};
use grid_model::{BeadId, Code, Problem, text};

/// A kind of work that keeps a worktree from being removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateName {
    Uncommitted,
    Unpushed,
    Stashed,
}

impl GateName {
    const ALL: [Self; 3] = [Self::Uncommitted, Self::Unpushed, Self::Stashed];

    fn as_str(self) -> &'static str {
        match self {
            Self::Uncommitted => "uncommitted",
            Self::Unpushed => "unpushed",
            Self::Stashed => "stashed",
        }
    }
}

impl FromStr for GateName {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|gate| gate.as_str() == word.trim());
        found.ok_or("the gates are uncommitted, unpushed and stashed")
    }
}

/// The files, commits or stashes that a gate found, or why it could not look.
pub(super) type Finding = Result<Vec<String>, ProbeFailure>;

/// Why a gate could not look. One failure can stand for many worktrees, so it can be cloned.
#[derive(Clone, Debug)]
pub(super) struct ProbeFailure {
    message: String,
}

impl From<anyhow::Error> for ProbeFailure {
    fn from(error: anyhow::Error) -> Self {
        Self { message: Problem::of(&error).message }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Findings {
    pub(super) uncommitted: Finding,
    pub(super) unpushed: Finding,
    pub(super) stashed: Finding,
}

impl Findings {
    fn of(&self, gate: GateName) -> &Finding {
        match gate {
            GateName::Uncommitted => &self.uncommitted,
            GateName::Unpushed => &self.unpushed,
            GateName::Stashed => &self.stashed,
        }
    }

    /// The findings as a job reports them.
    pub(super) fn gates(&self) -> Gates {
        Gates {
            uncommitted: state_of(&self.uncommitted),
            unpushed: state_of(&self.unpushed),
            stashed: state_of(&self.stashed),
        }
    }

    /// Refuses if any probe failed, or if a gate that is not in `allow` found work.
    pub(super) fn verdict(&self, bead: &BeadId, allow: &[GateName]) -> Result<(), Problem> {
        let mut with_work = Vec::new();
        let mut causes = Vec::new();
        for gate in GateName::ALL {
            let name = gate.as_str();
            let found = self.of(gate).as_ref().map_err(|ProbeFailure { message }| {
                Code::ProbeFailed
                    .error(format!("cannot tell whether {bead} has {name} work: {message}"))
                    .hint("no option overrides this; mend the cause and reap again")
            })?;
            if found.is_empty() {
                continue;
            }
            with_work.push(gate);
            if !allow.contains(&gate) {
                causes.push(format!("{name} work ({})", text::some_of(found)));
            }
        }
        if causes.is_empty() {
            return Ok(());
        }
        let message = format!("{bead} has {}", causes.join(" and "));
        Err(Code::GateBlocked.error(message).hint(override_hint(bead, &with_work)))
    }
}

fn state_of(finding: &Finding) -> Gate {
    match finding {
        Ok(found) if found.is_empty() => Gate::Clear,
        Ok(_) => Gate::Present,
        Err(_) => Gate::ProbeError,
    }
}

/// Says how to get past these gates.
fn override_hint(bead: &BeadId, gates: &[GateName]) -> String {
    let names: Vec<_> = gates.iter().map(|gate| gate.as_str()).collect();
    let command = format!("grid-reap {bead} --allow {}", names.join(","));
    if gates == [GateName::Stashed] {
        format!(
            "if it is the bead's, pop it by that name and land it; `{command}` leaves the stash"
        )
    } else {
        format!("land it, or run `{command}`, which saves it first")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATES: [Gate; 3] = [Gate::Clear, Gate::Present, Gate::ProbeError];

    fn finding(state: Gate) -> Finding {
        match state {
            Gate::Clear => Ok(Vec::new()),
            Gate::Present => Ok(vec!["file".into()]),
            Gate::ProbeError => Err(ProbeFailure { message: "no".into() }),
        }
    }

    fn every_set_of_gates() -> Vec<Vec<GateName>> {
        let mut sets = vec![Vec::new()];
        for gate in GateName::ALL {
            for mut set in sets.clone() {
                set.push(gate);
                sets.push(set);
            }
        }
        sets
    }

    /// `states` is in the order of [`GateName::ALL`].
    fn check_with_every_allowance(states: [Gate; 3]) {
        let [uncommitted, unpushed, stashed] = states.map(finding);
        let findings = Findings { uncommitted, unpushed, stashed };
        for allow in every_set_of_gates() {
            let mut gates = GateName::ALL.iter().zip(states);
            let expected = if states.contains(&Gate::ProbeError) {
                Some(Code::ProbeFailed)
            } else if gates.any(|(gate, state)| state == Gate::Present && !allow.contains(gate)) {
                Some(Code::GateBlocked)
            } else {
                None
            };
            let refusal = findings.verdict(&"app-1".parse().unwrap(), &allow).err();
            assert_eq!(refusal.map(|problem| problem.code), expected, "{states:?} {allow:?}");
        }
    }

    #[test]
    fn only_a_named_gate_that_is_present_can_be_overridden() {
        for uncommitted in STATES {
            for unpushed in STATES {
                for stashed in STATES {
                    check_with_every_allowance([uncommitted, unpushed, stashed]);
                }
            }
        }
    }
}

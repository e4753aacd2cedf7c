//! From what the gates found to whether a worktree may go.

use std::collections::HashSet;
use std::str::FromStr;

use grid_model::report::{Gate, Gates};
use grid_model::{BeadId, Code, Problem, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateName {
    Uncommitted,
    Unpushed,
    Stashed,
}

const NAMES: [(GateName, &str); 3] = [
    (GateName::Uncommitted, "uncommitted"),
    (GateName::Unpushed, "unpushed"),
    (GateName::Stashed, "stashed"),
];

impl FromStr for GateName {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let found = NAMES.iter().find(|(_, name)| *name == word.trim());
        found.map(|(gate, _)| *gate).ok_or("the gates are uncommitted, unpushed and stashed")
    }
}

/// The files, commits or stashes that a gate found, or why it could not look.
pub(super) type Finding = Result<Vec<String>, String>;

/// In the order of [`NAMES`].
#[derive(Clone, Debug)]
pub(super) struct Findings(pub(super) [Finding; 3]);

impl Findings {
    pub(super) fn gates(&self) -> Gates {
        let [uncommitted, unpushed, stashed] = self.0.each_ref().map(|finding| match finding {
            Ok(found) if found.is_empty() => Gate::Clear,
            Ok(_) => Gate::Present,
            Err(_) => Gate::ProbeError,
        });
        Gates { uncommitted, unpushed, stashed }
    }

    pub(super) fn uncommitted(&self) -> HashSet<&String> {
        self.0[0].iter().flatten().collect()
    }

    pub(super) fn verdict(&self, bead: &BeadId, allow: &[GateName]) -> Result<(), Problem> {
        let (mut names, mut causes) = (Vec::new(), Vec::new());
        for ((gate, name), finding) in NAMES.iter().zip(&self.0) {
            let found = finding.as_ref().map_err(|why| {
                Code::ProbeFailed
                    .error(format!("cannot tell whether {bead} has {name} work: {why}"))
                    .hint("no option overrides this; mend the cause and reap again")
            })?;
            if !found.is_empty() {
                names.push(*name);
                causes.extend(
                    (!allow.contains(gate))
                        .then(|| format!("{name} work ({})", text::some_of(found))),
                );
            }
        }
        if causes.is_empty() {
            return Ok(());
        }
        let (first, kept) = if names == ["stashed"] {
            ("`git stash pop` and land it", "leaves the stash")
        } else {
            ("land it", "saves it first")
        };
        let hint =
            format!("{first}, or run `grid-reap {bead} --allow {}`, which {kept}", names.join(","));
        Err(Code::GateBlocked.error(format!("{bead} has {}", causes.join(" and "))).hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_gate_that_is_present_can_be_overridden() {
        let states = || [Ok(vec![]), Ok(vec!["f".to_owned()]), Err("no".to_owned())];
        let bead = "app-1".parse().unwrap();
        for combination in 0..27 * 8 {
            let picks = [combination % 3, combination / 3 % 3, combination / 9 % 3];
            let is_allowed = |gate: usize| (combination / 27) >> gate & 1 == 1;
            let allow: Vec<_> =
                (0..3).filter(|gate| is_allowed(*gate)).map(|gate| NAMES[gate].0).collect();
            let expected = if picks.contains(&2) {
                Some(Code::ProbeFailed)
            } else {
                (0..3)
                    .any(|gate| picks[gate] == 1 && !is_allowed(gate))
                    .then_some(Code::GateBlocked)
            };
            let verdict = Findings(picks.map(|pick| states()[pick].clone())).verdict(&bead, &allow);
            assert_eq!(verdict.err().map(|problem| problem.code), expected, "{picks:?} {allow:?}");
        }
    }
}

//! The states of a session, and the commands that move it between them.

use std::collections::VecDeque;
use std::str::FromStr;

use grid_model::{Code, Problem};

/// The last state of every session.
pub(crate) const CLOSED: &str = "closed";

/// A command of the state table. A session that does not exist yet has the empty state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    name: &'static str,
    /// `None` stands for any state that exists, known to this version or not.
    from: Option<&'static [&'static str]>,
    to: &'static str,
}

const fn row(name: &'static str, from: &'static [&'static str], to: &'static str) -> Transition {
    Transition { name, from: Some(from), to }
}

pub(crate) const CREATE: Transition = row("create", &[""], "start_pending");
pub(crate) const CLOSE: Transition = Transition { name: "close", from: None, to: CLOSED };

const TABLE: [Transition; 8] = [
    CREATE,
    row("spawn", &["start_pending"], "spawning"),
    row("activate", &["spawning", "active", "asleep"], "active"),
    row("sleep", &["spawning", "active", "draining"], "asleep"),
    row("drain", &["active"], "draining"),
    row("quarantine", &["active", "asleep"], "quarantined"),
    row("restart", &["asleep", "quarantined", "draining"], "spawning"),
    CLOSE,
];

impl Transition {
    fn allows(&self, state: &str) -> bool {
        match self.from {
            Some(states) => states.contains(&state),
            None => !state.is_empty(),
        }
    }

    /// The state that this command leads to from `state`.
    pub(crate) fn apply(self, state: &str) -> Result<&'static str, Problem> {
        if self.allows(state) { Ok(self.to) } else { Err(refusal(self.name, state)) }
    }
}

impl FromStr for Transition {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || format!("the commands are {}", TABLE.map(|command| command.name).join(", "));
        TABLE.into_iter().find(|command| command.name == name).ok_or_else(known)
    }
}

/// Checks that some series of commands leads from one state to the other.
pub(crate) fn check_path(from: &str, to: &str) -> Result<(), Problem> {
    let mut seen = vec![from];
    let mut to_visit = VecDeque::from([from]);
    while let Some(state) = to_visit.pop_front() {
        if state == to {
            return Ok(());
        }
        for command in TABLE.iter().filter(|command| command.allows(state)) {
            if !seen.contains(&command.to) {
                seen.push(command.to);
                to_visit.push_back(command.to);
            }
        }
    }
    Err(refusal(&format!("become {to}"), from))
}

fn refusal(action: &str, state: &str) -> Problem {
    let allowed: Vec<_> =
        TABLE.iter().filter(|command| command.allows(state)).map(|command| command.name).collect();
    Code::InvalidTransition.error(format!(
        "a session that is {state:?} cannot {action}; allowed: {}",
        allowed.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_allows_exactly_its_commands() {
        for (state, expected) in [
            ("", "create>start_pending"),
            ("start_pending", "spawn>spawning close>closed"),
            ("spawning", "activate>active sleep>asleep close>closed"),
            (
                "active",
                "activate>active sleep>asleep drain>draining quarantine>quarantined close>closed",
            ),
            ("asleep", "activate>active quarantine>quarantined restart>spawning close>closed"),
            ("draining", "sleep>asleep restart>spawning close>closed"),
            ("quarantined", "restart>spawning close>closed"),
            ("closed", "close>closed"),
            ("from_the_future", "close>closed"),
        ] {
            let moves = TABLE.iter().filter_map(|command| {
                Some(format!("{}>{}", command.name, command.apply(state).ok()?))
            });
            assert_eq!(moves.collect::<Vec<_>>().join(" "), expected, "{state}");
        }
    }

    #[test]
    fn several_steps_are_checked_at_once() {
        assert_eq!(check_path("start_pending", "asleep"), Ok(()));
        assert!(check_path("closed", "active").unwrap_err().message.ends_with("allowed: close"));
        assert!(check_path("from_the_future", "asleep").is_err());
    }
}

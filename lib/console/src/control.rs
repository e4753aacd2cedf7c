//! The keys that act on a session, and which action each one means for a card.

use grid_mailbox::Decision;
use grid_runtime::Mode;
use grid_status::Evidence;

use crate::action::{Action, Gate, Target};
use crate::card::Card;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Control {
    Approve,
    Deny,
    Retry,
    GiveUp,
    /// Opens the editor. The action comes later, with the text.
    Message,
    Interrupt,
    Finish,
    Stop,
    OpenPullRequest,
}

pub(crate) struct ControlKey {
    pub(crate) key: char,
    pub(crate) label: &'static str,
    pub(crate) control: Control,
}

/// In the order of the footer.
pub(crate) const CONTROL_KEYS: [ControlKey; 9] = [
    ControlKey { key: 'A', label: "approve", control: Control::Approve },
    ControlKey { key: 'D', label: "deny", control: Control::Deny },
    ControlKey { key: 'R', label: "retry", control: Control::Retry },
    ControlKey { key: 'G', label: "give up", control: Control::GiveUp },
    ControlKey { key: 'm', label: "message", control: Control::Message },
    ControlKey { key: 'I', label: "interrupt", control: Control::Interrupt },
    ControlKey { key: 'F', label: "finish", control: Control::Finish },
    ControlKey { key: 'S', label: "stop", control: Control::Stop },
    ControlKey { key: 'o', label: "open PR", control: Control::OpenPullRequest },
];

impl Control {
    pub(crate) fn of_key(key: char) -> Option<Self> {
        CONTROL_KEYS.iter().find(|entry| entry.key == key).map(|entry| entry.control)
    }
}

impl Card {
    /// The action that a control means for this card, if that action would work.
    pub(crate) fn action(&self, control: Control) -> Option<Action> {
        match control {
            Control::Approve => self.answer(Decision::Allow),
            Control::Deny => self.answer(Decision::Deny),
            Control::Retry => self.gate().map(|gate| Action::Retry { gate, note: String::new() }),
            Control::GiveUp => self.gate().map(Action::GiveUp),
            Control::Message => None,
            Control::Interrupt => self.interrupt(),
            Control::Finish => self.finish(),
            Control::Stop => self.stop(),
            Control::OpenPullRequest => self.open_pull_request(),
        }
    }

    /// Where a message would go, if the agent takes messages now.
    pub(crate) fn message_target(&self) -> Option<Target> {
        if self.is_finishing || !matches!(self.mode, Mode::LongLived | Mode::Interactive) {
            return None;
        }
        self.request_target()
    }

    /// Where a request would go, if a supervisor answers requests now.
    fn request_target(&self) -> Option<Target> {
        if self.has_control() { self.target() } else { None }
    }

    fn target(&self) -> Option<Target> {
        Some(Target { session: self.session.clone(), attempt: self.attempt? })
    }

    fn answer(&self, decision: Decision) -> Option<Action> {
        let approval = Box::new(self.approvals.first()?.clone());
        Some(Action::Answer { target: self.request_target()?, approval, decision })
    }

    fn gate(&self) -> Option<Gate> {
        let id = self.status.as_ref()?.standing.gate.clone()?;
        Some(Gate { id, reason: self.reason() })
    }

    fn interrupt(&self) -> Option<Action> {
        let target = self.request_target()?;
        if self.has_turns() {
            Some(Action::CancelTurn { target, turn: self.turn.clone()? })
        } else if !self.is_known_agent || self.mode == Mode::Interactive {
            Some(Action::Interrupt(target))
        } else {
            None
        }
    }

    fn finish(&self) -> Option<Action> {
        if self.mode != Mode::LongLived {
            return None;
        }
        self.message_target().map(Action::Finish)
    }

    /// A stop needs no supervisor. An agent that was started by hand cannot be stopped.
    fn stop(&self) -> Option<Action> {
        let Some(status) = &self.status else {
            return Some(Action::CancelTask { session: self.session.clone() });
        };
        let is_running = matches!(status.execution.evidence, Evidence::Live | Evidence::Queued);
        if !is_running || self.mode == Mode::Guest {
            return None;
        }
        self.target().map(Action::Stop)
    }

    /// The address comes from the forge, so only a web address is handed to the browser.
    fn open_pull_request(&self) -> Option<Action> {
        let url = self.pull_request.as_ref()?.url.as_ref()?;
        if !url.starts_with("https://") && !url.starts_with("http://") {
            return None;
        }
        Some(Action::OpenUrl(url.clone()))
    }
}

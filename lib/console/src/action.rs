//! What a person can ask the station to do. An action names the attempt, turn or gate that was on
//! the screen, and is refused if that is no longer the current one.

use grid_mailbox::{Approval, Call, Decision, OperationId};
use grid_model::{AttemptId, BeadId};

use crate::widgets::text::field_line;

/// The attempt that an action is meant for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) session: BeadId,
    pub(crate) attempt: AttemptId,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Send(Message),
    CancelTurn {
        target: Target,
        turn: OperationId,
    },
    /// Sends Ctrl-C, where the agent has no turns to cancel.
    Interrupt(Target),
    Finish(Target),
    Stop(Target),
    Answer {
        target: Target,
        approval: Box<Approval>,
        decision: Decision,
    },
    Retry {
        gate: Gate,
        note: String,
    },
    GiveUp(Gate),
    OpenUrl(String),
    /// Stops a task that is still being prepared, and so has no attempt to name.
    CancelTask {
        session: BeadId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) target: Target,
    pub(crate) operation: OperationId,
    pub(crate) text: String,
    pub(crate) delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Delivery {
    NextTurn,
    /// The message steers the turn that is under way.
    CurrentTurn,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gate {
    pub(crate) id: BeadId,
    pub(crate) reason: String,
}

/// What a person must say yes to before an action is done.
pub(crate) struct Question {
    pub(crate) title: String,
    pub(crate) details: String,
}

impl Action {
    /// The question to ask first. A harmless action has none.
    pub(crate) fn question(&self, bead: &str) -> Option<Question> {
        let ask = |title: String, details: &str| Some(Question { title, details: details.into() });
        match self {
            Self::Send(_) | Self::OpenUrl(_) => None,
            Self::CancelTurn { .. } => ask(
                format!("Cancel the turn of {bead}?"),
                "What its tools started is ended. The agent stays.",
            ),
            Self::Interrupt(_) => {
                ask(format!("Send Ctrl-C to {bead}?"), "A command may take that for its end.")
            }
            Self::Finish(_) => ask(
                format!("Finish {bead}?"),
                "It does what is queued and exits. Its worktree stays.",
            ),
            Self::Stop(_) | Self::CancelTask { .. } => ask(
                format!("Stop {bead}?"),
                "The agent and its children are ended. Any work stays in its worktree.",
            ),
            Self::Answer { approval, decision, .. } => {
                let verb = if *decision == Decision::Allow { "Allow" } else { "Deny" };
                let call = &approval.call;
                ask(format!("{verb} this {} call of {bead}?", call.tool), &describe_call(call))
            }
            Self::Retry { gate, .. } => {
                ask(format!("Try {bead} again, with a new budget?"), &gate.reason)
            }
            Self::GiveUp(gate) => {
                ask(format!("Give up {bead}? Its worktree and branch stay."), &gate.reason)
            }
        }
    }

    /// Whether the console waits for the action's outcome before it exits. Finishing and steering
    /// may take as long as a turn, and need no client once they are posted.
    pub(crate) fn delays_exit(&self) -> bool {
        match self {
            Self::Finish(_) => false,
            Self::Send(message) => message.delivery == Delivery::NextTurn,
            _ => true,
        }
    }
}

/// A tool call's subject, followed by the rest of its input.
fn describe_call(call: &Call) -> String {
    let mut description = format!("{}\n", call.subject);
    for (key, value) in call.input.as_object().into_iter().flatten() {
        if !value.is_null() && *value != *call.subject {
            description += "\n";
            description += &field_line(key, value);
        }
    }
    description
}

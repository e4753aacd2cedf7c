//! The command line.

use clap::Parser;
use grid_cli::Listing;
use grid_mailbox::{ContextSize, OperationId};

/// Talk to a running session through request files
///
/// Each verb writes a request into the session's mailbox, and follows the result. It prints the
/// session's job with `task`, which is the result or else the operation's state. A session's id does
/// wherever a bead's does.
///
/// Input: The id of a bead or a session as an argument. A text is an argument too, or else comes on
/// stdin.
///
/// Output: The session's job with `task`. `observe` prints a snapshot and then events, and
/// `approvals` the questions that wait.
#[derive(Parser)]
#[command(
    name = "grid-task",
    after_help = "Example:\n  grid-task submit app-12 --wait 'Add a test for that'\n  grid-task approvals\n  grid-task fork app-12 --label docs --context all --wait --text 'Document it'"
)]
pub(crate) enum Args {
    /// Queue a prompt for a long-lived or interactive session
    Submit {
        #[command(flatten)]
        message: Message,
        /// Wait for the turn's result or, for a command, until it has taken the text
        #[arg(long)]
        wait: bool,
    },
    /// Give text to a long-lived agent within the turn that is under way
    Steer(Message),
    /// Close a long-lived session's input once its queue is done, and wait for its end
    Close {
        #[arg(value_name = "BEAD")]
        id: String,
    },
    /// Print a snapshot of a session's operations, and then the changes, as JSON Lines
    Observe {
        /// The bead or session; an agent may leave out its own
        #[arg(value_name = "BEAD")]
        id: Option<String>,
        #[command(flatten)]
        target: Target,
        /// Print the changes after this cursor, and no snapshot
        #[arg(long, value_name = "CURSOR")]
        after: Option<u64>,
        /// Go on until the operation has its result, or the session's owner has gone
        #[arg(long, short)]
        follow: bool,
    },
    /// Cancel an operation, a child or else the present turn, and wait until its work has ended
    Cancel {
        /// The bead or session; an agent may leave out its own
        #[arg(value_name = "BEAD")]
        id: Option<String>,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        conversation: Conversation,
    },
    /// List the tool calls that wait for a person, oldest first
    Approvals {
        /// List only those of this bead or session
        #[arg(value_name = "BEAD")]
        id: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Let a tool call go ahead
    Approve(MeantApproval),
    /// Refuse a tool call
    Deny {
        #[command(flatten)]
        approval: MeantApproval,
        /// Tell the agent why
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Start a child task in a worktree of its own, from the parent's present files
    ///
    /// Without --wait it returns once the files and the context are pinned. The same label and
    /// task again is the same child.
    Fork {
        /// The parent; an agent may leave out its own
        #[arg(value_name = "BEAD")]
        id: Option<String>,
        /// The child's name among its parent's children
        #[arg(long, value_name = "NAME")]
        label: String,
        /// The child's task; without it, stdin
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        text: Option<String>,
        /// Pass on the latest N exchanges of the parent's conversation, or `all`
        #[arg(long, value_name = "N", default_value = "0", value_parser = parse_context)]
        context: ContextSize,
        #[command(flatten)]
        conversation: Conversation,
        /// Wait for the child's result
        #[arg(long)]
        wait: bool,
    },
}

fn parse_context(word: &str) -> Result<ContextSize, &'static str> {
    if word == "all" {
        return Ok(ContextSize(u32::MAX));
    }
    word.parse().map(ContextSize).map_err(|_| "give a number, or `all`")
}

#[derive(clap::Args)]
pub(crate) struct Message {
    /// The bead or session
    #[arg(value_name = "BEAD")]
    pub(crate) id: String,
    /// The text; without it, stdin
    pub(crate) text: Option<String>,
    /// Name the operation, so that sending it again does nothing twice
    #[arg(long, value_name = "ID")]
    pub(crate) operation: Option<OperationId>,
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// This operation
    #[arg(long, value_name = "ID")]
    operation: Option<OperationId>,
    /// The child with this label
    #[arg(long, value_name = "NAME", conflicts_with = "operation", value_parser = OperationId::of_fork)]
    label: Option<OperationId>,
}

impl Target {
    pub(crate) fn id(self) -> Option<OperationId> {
        self.operation.or(self.label)
    }
}

#[derive(clap::Args)]
pub(crate) struct Conversation {
    /// The parent's conversation that a child belongs to; by default its present one
    #[arg(long, value_name = "ID")]
    pub(crate) agent_session: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct MeantApproval {
    /// The approval, or a bead or session that has just one
    #[arg(value_name = "ID")]
    pub(crate) id: String,
    /// Refuse unless it is still this asking, as `approvals` showed it
    #[arg(long, value_name = "N")]
    pub(crate) generation: Option<u64>,
}

//! Request files to a session's owner, and the result files that answer them.
//!
//! Clients use [`Mailbox`] and write nothing but requests. The owner, which is the session's
//! supervisor, keeps a [`MailboxServer`] that writes every other file. `docs/reference/mailbox.md` has the formats.
//!
//! After a crash, the next attempt's owner goes on without new input:
//!
//! | The operation was | It |
//! |---|---|
//! | a prompt in the queue | stays there, and takes the place of a live agent's first prompt |
//! | a live agent's turn | is given again in the resumed conversation, with a note that it was cut off |
//! | text or Ctrl-C on its way to a command or a screen, a steer or an answer | is `unknown` |
//! | being cancelled | is `cancelled`, since a new attempt starts only when the old one's processes are gone |
//! | a child | is adopted, or started again in its worktree |
//! | a question | is withdrawn |
//!
//! An attempt with one turn leaves prompts saved. A stop cancels all that is open, with or without
//! an owner. A request that the old owner had not taken is refused as stale, and can be sent again.
//! Operations and results are synced to the disk, except those of hooks and waits, which mean
//! nothing without their client. What the owner cannot write down, it does not do. A stop is the
//! one exception.

mod answer;
mod event;
mod files;
mod journal;
mod operation;
mod request;
mod server;

pub use answer::{Answer, OperationReport, Outcome};
pub use event::{ApprovalEnd, EventKind, JournalEvent};
pub use files::{Mailbox, PostedRequest};
pub use journal::{Journal, JournalReader};
pub use operation::{Approval, ChildTask, OpenOperation, OperationState, OperationSummary};
pub use request::{
    Call, ContextSize, Decision, Fork, Hook, HookStage, Operation, OperationId, OperationKind,
    Request,
};
pub use server::{Action, Conversation, InputKind, MailboxServer, ServerConfig};

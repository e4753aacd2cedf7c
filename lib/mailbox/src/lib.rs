//! Request files to a session's owner, and the result files that answer them.
//!
//! Clients use [`Mailbox`] and write nothing but requests. The owner, which is the session's
//! supervisor, keeps a [`MailboxServer`] that writes every other file. `docs/reference/mailbox.md` has the formats.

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

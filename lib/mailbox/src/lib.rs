//! Request files to a session's owner, and the result files that answer them.
//!
//! Clients use [`Mailbox`] and write nothing but requests. The owner keeps a [`MailboxServer`], which writes
//! all else. `docs/mailbox.md` has the dialect.

mod answer;
mod desk;
mod files;
mod journal;
mod request;

pub use answer::{Answer, Outcome};
pub use desk::{Act, Input, MailboxServer, Terms};
pub use files::{Approval, Mailbox, Open, OperationState, Ticket};
pub use journal::{Journal, JournalReader};
pub use request::{Call, Context, Decision, Fork, Hook, Operation, OperationId, Request, Stage};

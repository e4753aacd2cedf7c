//! The owner's side of the mailbox.
//!
//! A [`MailboxServer`] runs nothing. It is told what happens, writes the mailbox's files, and gives
//! [`Action`]s. What it cannot write down, it does not do.
//!
//! Each module uses only those before it: `state`, `approvals`, `turns`, `admission`, `intake`,
//! `recovery`.

mod admission;
mod approvals;
mod intake;
mod recovery;
mod state;
#[cfg(test)]
mod tests;
mod turns;

use std::time::{Duration, Instant};

pub use self::state::{Action, Conversation, InputKind, MailboxServer, ServerConfig};

/// How often to check what causes no event: a client that has gone, or a disk that was full.
const POLL: Duration = Duration::from_millis(250);

impl MailboxServer {
    /// What the supervisor is to do now.
    pub fn actions(&mut self, now: Instant) -> Vec<Action> {
        for (id, answer) in std::mem::take(&mut self.unwritten) {
            self.write_result(id, answer);
        }
        self.expire_requests(now);
        self.advance_turns(now);
        std::mem::take(&mut self.actions)
    }

    /// When to ask for actions again, if nothing happens before.
    pub fn next_poll(&self) -> Option<Instant> {
        let has_stuck_prompt =
            self.is_ready && self.turn().is_none() && self.next_prompt().is_some();
        let must_poll = has_stuck_prompt
            || self.force_at.is_some()
            || !self.questions.is_empty()
            || !self.unwritten.is_empty()
            || self.is_awaiting();
        must_poll.then(|| Instant::now() + POLL)
    }
}

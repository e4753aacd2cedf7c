//! A bead's life, from its claim to its close. Nothing here reads a file or a clock.
//!
//! Each bead has one [`BeadRecord`]. Three functions work on it:
//!
//! - [`apply`] changes the record by a [`BeadEvent`], which is how a step stores its outcome.
//! - [`decide`] works out the bead's [`BeadState`] from those outcomes and from the [`Facts`].
//! - [`next`] says which step is to run now, or what the bead waits for.
//!
//! For example, this is what follows a failed check:
//!
//! 1. While the bead is in review, `next` says to read its pull request. That step stores
//!    [`BeadEvent::PullRequestRead`].
//! 2. `decide` finds the failed check (`findings.rs`) and begins a round (`review.rs`). The state
//!    becomes `Restart`, or `Held` if the bead has used up its rounds or its budget. A check starts
//!    one round for each commit.
//! 3. That differs from the stored state, so `next` says [`Action::Decide`]. That step tells the
//!    ledger, and stores [`BeadEvent::Decided`].
//! 4. `next` then says to start the agent, whose prompt ends with the check's log (`round.rs`).
//! 5. The new attempt makes the state `UnderWay`. `next` says to wait for the agent, to land its
//!    work and to reap the worktree. With a new commit the bead is in review again. Without one it
//!    is held for a person, until the check passes.
//!
//! Whether a failure leads to a round, a pause or a gate is said in one table, in `remedy.rs`.
//!
//! A bead that is built on others which are still in review also has a [`Stack`]. See `stack/mod.rs`.
//! What is said on its pull request is its [`Talk`]. See `talk/mod.rs`.

mod action;
mod checks;
mod crashes;
mod critic;
mod decide;
mod edits;
mod event;
mod facts;
mod failure;
mod findings;
mod next;
mod pause;
mod person;
mod planned;
mod record;
mod remedy;
mod requests;
mod review;
mod round;
mod situation;
mod spending;
mod stack;
mod standing;
mod state;
mod talk;
#[cfg(test)]
mod tests;
mod told;
mod view;

pub use action::{Action, Advice, Next, NextCommand, Retry};
pub use checks::Rerun;
pub use crashes::recent_crashes;
pub use critic::{Criticism, Judgement};
pub use decide::decide;
pub use edits::ScriptEdits;
pub use event::{BeadEvent, apply};
pub use facts::{AttemptFacts, AttemptProgress, Facts};
pub use failure::{Failure, RetryRules, Step};
pub use next::{next, next_when_ready};
pub use pause::{PauseCause, Urgency};
pub use person::{RetryWish, quarantine_by_hand, retry_by_hand};
pub use planned::{Planned, PlannedAction};
pub use record::{AttemptStamp, BeadRecord, Claim, ClaimEnd, Claimant, EndCause, Gate};
pub use remedy::{Owner, Remedy};
pub use requests::Unheeded;
pub use round::{Answered, Ask, Round, RoundCause, RoundReport, RoundRun};
pub use spending::{Spending, spending};
pub use stack::{
    Beneath, Blame, Combined, Layer, LostProposal, MergeOrder, Obstacle, RestackCause, Setback,
    SetbackKind, Stack, StackEvent, StackReport,
};
pub use standing::{Stage, Standing};
pub use state::{BeadState, Decisions, HoldCause, SessionView};
pub use talk::{
    Body, ClosingMessage, Description, Owed, Presentation, RehearsalNote, Reply, Talk, TalkEvent,
    Verified,
};
pub use told::{Told, digest_of_task};
pub use view::{current_error, session_view};

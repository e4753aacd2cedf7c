//! Stacks: beads that are built on others which are still in review.
//!
//! A stacked bead begins at its *stack base*, one commit that holds the base and the changes of all
//! unmerged beads beneath it. Its pull request is a draft that targets that commit's branch.
//!
//! - `state` is what the record keeps of this, and `event` is how that changes.
//! - `beneath` reads the records of the beads beneath, and says whether a restack is due.
//! - `order` puts open branches in order for a rehearsal, and finds which two do not go together.

mod beneath;
mod event;
mod order;
mod state;

pub use beneath::{Beneath, Obstacle, RestackCause};
pub use event::StackEvent;
pub use order::{Blame, MergeOrder};
pub use state::{Combined, Layer, LostProposal, Setback, SetbackKind, Stack, StackReport};

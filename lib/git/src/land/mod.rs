//! Landing a worktree's work, in steps that can each be repeated: commit, guard, verify and push.

mod commit;
mod guard;
mod landing;
mod push;
mod push_merges;
mod refusal;
mod remote_branch;
mod rewrite;
mod root_links;
mod side_branches;
mod verify;

pub use commit::Committed;
pub use guard::{Cleared, Judgement, Rules};
pub use landing::Landing;
pub use remote_branch::RemoteBranch;
pub use verify::Verification;

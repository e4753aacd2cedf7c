//! Landing a worktree's work, in three steps that can each be repeated: commit, verify and push.

mod commit;
mod landing;
mod push;
mod remote_branch;
mod verify;

pub use commit::Committed;
pub use landing::Landing;
pub use remote_branch::RemoteBranch;
pub use verify::Verification;

//! Providing, landing and reaping worktrees.

//! The tools with the real bd, gh, git-lfs and agents. Only the model and GitHub's server are scripted.

#[path = "../support/mod.rs"]
mod support;

mod lfs;

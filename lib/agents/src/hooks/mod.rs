//! grid's hooks: giving them to an agent, and the format of the agent's calls and their answers.

mod call;
pub(crate) mod settings;
mod splice;

use std::path::Path;

use anyhow::Result;
use grid_sys::Env;
use serde_json::Value;

pub use self::call::HookCall;
pub use self::settings::PROGRAM;
use crate::choice::Choice;

/// What is needed to give one run its hooks.
pub struct HookSetup<'a> {
    pub choice: &'a Choice,
    /// The path of grid-hook.
    pub program: &'a str,
    /// A folder for files that can be made again.
    pub cache: &'a Path,
    pub env: &'a Env,
    pub worktree: &'a Path,
    /// Whether an approval rule could stop a call, so that the hooks must not be turned off.
    pub is_needed: bool,
}

/// How one agent is given hooks.
pub trait Hooks: Sync {
    /// The arguments that give a run the hooks, with no change to the worktree or the user's settings.
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>>;

    /// The file in a project that holds installed hooks.
    fn file(&self) -> &'static str;

    /// Returns that file's `text` with hooks that run `program` or, without a program, with grid's
    /// hooks removed. For the text and the result, `None` means that there is no file.
    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>>;

    /// What a hook prints to deny a call or, without a `denial`, to skip the agent's own prompt.
    fn verdict(&self, denial: Option<&str>) -> Option<Value>;
}

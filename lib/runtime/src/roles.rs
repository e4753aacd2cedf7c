//! The hidden first arguments that start the processes of supervision, and the variables that
//! those processes pass to each other.

/// The tool that plays all of these roles.
pub(crate) const PLAYER: &str = "grid-spawn";

/// Supervises the attempt in the folder that is named next.
pub const SUPERVISOR_ROLE: &str = "--internal-supervisor";
/// Is the first process of a batch job, and the parent of its supervisor.
pub const KEEPER_ROLE: &str = "--internal-job";
/// Prepares a child task, starts it and waits for it. Such a process is called a runner.
pub const FORK_ROLE: &str = "--internal-fork";
/// Lives for as long as an agent that was started by hand.
pub const SHADOW_ROLE: &str = "--internal-shadow";

/// Marks a runner, and the supervisor that it starts.
pub(crate) const FORK_VARIABLE: &str = "GRID_FORK";
/// Carries the overrides of an attempt's settings to the starts of its children.
pub(crate) const OVERRIDES_VARIABLE: &str = "GRID_OVERRIDES";

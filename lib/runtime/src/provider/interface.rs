//! What every provider does.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Station;
use grid_sys::Env;

use crate::attempt::Attempt;

pub(crate) trait Provider {
    /// Fails unless the provider can be used here.
    fn check(&self, station: &Station) -> Result<()>;

    /// Starts a supervisor with the agent's environment, on the folder `staging` that is to become
    /// the attempt's. Returns once the folder has its number and the agent runs or is queued, or
    /// once the supervisor has gone.
    fn launch(&self, station: &Station, attempt: &Attempt, staging: &Path, env: Env) -> Result<()>;

    /// Whether sessions have a screen.
    fn has_screen(&self) -> bool {
        false
    }

    /// The command that joins an attempt's screen.
    fn attach(&self, _station: &Station, _attempt: &Attempt) -> Result<Command> {
        bail!(Code::Unsupported.error("only a tmux session has a screen").hint(
            "use `grid-spawn logs --follow`, or set spawn.provider = \"tmux\" for later sessions"
        ))
    }

    /// The text on an attempt's screen, with what has scrolled off it.
    fn screen(&self, _station: &Station, _attempt: &Attempt) -> Option<String> {
        None
    }
}

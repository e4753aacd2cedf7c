//! Keeping the ledger in step with the forge's issues, as `grid-plan --issues | grid-beadw import` does.

use anyhow::Result;
use grid_model::Code;
use grid_station::Station;
use grid_steps::tool_command;

pub(crate) struct Followed {
    pub(crate) has_changed: bool,
    /// What the two tools said of issues that were not taken.
    pub(crate) said: String,
}

pub(crate) fn follow(station: &Station) -> Result<Followed> {
    let changes = tool_command(station, &["grid-plan", "--issues", "--changed"])
        .checked(Code::ForgeFailed)?;
    let mut followed = Followed { has_changed: !changes.stdout.is_empty(), said: changes.stderr };
    if followed.has_changed {
        followed.said += &tool_command(station, &["grid-beadw", "import"])
            .stdin(changes.stdout)
            .output()?
            .stderr;
    }
    Ok(followed)
}

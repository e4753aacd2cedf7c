//! The exit of an attempt whose supervisor recorded none.

use anyhow::Result;
use grid_model::report::{EndedBy, Exit, ExitOutcome};

use super::files::Attempt;
use crate::{log, verdict};

impl Attempt {
    /// Makes an exit from the agent's output. Nobody saw the exit status, so whatever the output
    /// says, this is never a success.
    pub(crate) fn infer_exit(&self, ended_by: Option<EndedBy>) -> Result<Exit> {
        let used_before = self.resumed().map(|resume| resume.used).unwrap_or_default();
        let mut reader = grid_agents::agent(self.plan.output_format()).reader(used_before);
        let mut lines = log::Lines::default();
        log::Cursor::default().read(&self.dir, |bytes| {
            lines.feed(bytes, |line| reader.line(line));
            Ok(())
        })?;
        lines.finish(|line| reader.line(line));
        let reported = verdict::reported_exit(reader.report());
        Ok(Exit {
            usage: reported.usage.or(self.progress().usage),
            outcome: ExitOutcome::Lost,
            inferred: true,
            ended_by,
            reason: Some("its supervisor ended without recording an exit".into()),
            output_head: log::head(&self.dir),
            ..reported
        })
    }
}

use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Role, Tool};
use grid_model::critique::{CriticVerdict, Critique};
use grid_model::{BeadId, text};

mod args;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let is_on = station.settings.critic.is_on();
    if !is_on {
        tool.say("neither critic.agent nor critic.command is set, so nothing is judged");
    }
    let jobs = tool.jobs(station, args.targets.ids)?;
    let jobs =
        jobs.looked_up_by(grid_steps::job_with_text).completed_by(grid_steps::add_missing_text);
    jobs.each(Handling::side_by_side(station.settings.dispatch.jobs.0).doing("judging"), |job| {
        if !is_on {
            return Ok(());
        }
        let judged = grid_steps::criticize(station, job);
        if let Some(critique) = job.key::<Critique>("critique") {
            tell(tool, &job.id()?, &critique);
        }
        judged
    })
}

fn tell(tool: &Tool, bead: &BeadId, critique: &Critique) {
    match critique.verdict {
        CriticVerdict::Approved => tool.say(&format!("{bead}: the critic approves")),
        CriticVerdict::CouldNotJudge => {
            let reason = critique.reason.as_deref().unwrap_or("");
            tool.say(&format!("{bead}: the critic could not judge: {reason}"));
        }
        CriticVerdict::ChangesRequested => {
            for finding in &critique.findings {
                tool.say(&format!(
                    "{bead}: the critic finds: {}",
                    text::one_line(&finding.to_string())
                ));
            }
        }
    }
}

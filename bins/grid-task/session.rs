//! Finding the session that a verb is about, and printing its job.

use anyhow::Result;
use grid_cli::Tool;
use grid_model::{Code, Problem};
use grid_records::{attempt_of, job_for, set_attempt};
use grid_runtime::{Attempt, Reply};
use grid_station::Station;
use serde_json::json;

/// The latest attempt of a bead or a session, or else the attempt that this process is part of.
pub(crate) fn find_attempt(station: &Station, id: Option<String>) -> Result<Attempt> {
    match id {
        Some(id) => attempt_of(station, &job_for(station, &id.parse()?)?),
        None => Ok(Attempt::own(station)?
            .ok_or_else(|| Code::BadUsage.error("name a bead or a session"))?),
    }
}

/// Prints the attempt's job with `task`, and with an error if the request or its operation failed.
pub(crate) fn print_reply(
    tool: &Tool,
    station: &Station,
    attempt: &Attempt,
    reply: Result<Reply>,
) -> Result<()> {
    let mut job = job_for(station, attempt.session())?;
    set_attempt(&mut job, attempt)?;
    let problem = match reply {
        Ok(reply) => {
            warn_of_surprises(tool, &reply);
            job.set_key("task", &reply.report());
            reply.problem()
        }
        Err(error) => Some(Problem::of(&error)),
    };
    if let Some(problem) = problem {
        tool.fail(&mut job, attempt.with_hint(problem));
    }
    tool.emit(&job)
}

fn warn_of_surprises(tool: &Tool, reply: &Reply) {
    if let Reply::Ended(answer) = reply
        && answer.in_advance
    {
        let target = json!(answer.target);
        tool.say(&format!("there is no operation {target} yet; if one comes, it is not begun"));
    }
    let child = match reply {
        Reply::Open(open) => &open.child,
        Reply::Ended(answer) => &answer.child,
    };
    if let Some(child) = child
        && !child.left_out.is_empty()
    {
        tool.say(&format!("the child lacks the changes within {}", json!(child.left_out)));
    }
}

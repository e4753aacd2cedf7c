use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_control::{Detail, attempt_of, job_for, with_attempt};
use grid_mailbox::{Decision, Fork, Operation, OperationId, OperationState};
use grid_model::{Code, Problem};
use grid_runtime::{Attempt, ObserveOptions, PendingRequest, Reply};
use grid_station::Station;

mod approvals;
mod args;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &Station::open_from_any_host(tool.invocation.clone())?;
    let on = |id, act: &dyn Fn(&Attempt) -> Result<Reply>| {
        let attempt = session(station, id)?;
        report(tool, station, &attempt, act(&attempt))
    };
    match args {
        Args::Submit { message, wait } => {
            let body = Operation::Submit { text: tool.message(message.text)? };
            on(Some(message.id), &|attempt| {
                attempt.request(message.operation.clone(), body.clone())?.until(|_| !wait)
            })
        }
        Args::Steer(message) => {
            let body = Operation::Steer { text: tool.message(message.text)? };
            on(Some(message.id), &|attempt| {
                attempt.request(message.operation.clone(), body.clone())?.result()
            })
        }
        Args::Close { id } => {
            on(Some(id), &|attempt| attempt.request(None, Operation::Close)?.result())
        }
        Args::Cancel { id, target, binding } => {
            let target = target.id();
            on(id, &|attempt| {
                let agent_session =
                    binding.agent_session.clone().or_else(|| attempt.conversation());
                attempt
                    .request(
                        None,
                        target.clone().map_or(Operation::Interrupt, |target| Operation::Cancel {
                            target,
                            agent_session,
                        }),
                    )?
                    .result()
            })
        }
        Args::Fork { id, label, text: task, context, binding, wait } => {
            let (operation, text) = (OperationId::of_fork(&label)?, tool.message(task)?);
            on(id, &|attempt| {
                let agent_session =
                    binding.agent_session.clone().or_else(|| attempt.conversation());
                let fork =
                    Fork { label: label.clone(), text: text.clone(), context, agent_session };
                let pending = attempt.request(Some(operation.clone()), Operation::Fork(fork))?;
                match pending.until(|open| open.state >= OperationState::Prepared)? {
                    Reply::Open(_) if wait => {
                        lend(station, attempt, &operation).and_then(|_lent| pending.result())
                    }
                    reply => Ok(reply),
                }
            })
        }
        Args::Observe { id, target, after, follow } => {
            let (attempt, interest) = (
                session(station, id)?,
                ObserveOptions { operation: target.id(), after, follows: follow },
            );
            if follow && interest.operation.is_none() && is_own(station, &attempt)? {
                bail!(
                    Code::BadUsage
                        .error("an agent would follow its own session for ever")
                        .hint("name a child with --label")
                );
            }
            let _lent = interest
                .operation
                .as_ref()
                .filter(|_| follow)
                .map(|id| lend(station, &attempt, id))
                .transpose()?;
            let reply = attempt.observe(&interest, |line| tool.print(&line))?;
            reply
                .and_then(|reply| reply.problem())
                .filter(|_| follow)
                .map_or(Ok(()), |problem| bail!(problem))
        }
        Args::Approvals { id, listing } => approvals::list(tool, station, id, listing),
        Args::Approve(asked) => approvals::answer(tool, station, asked, Decision::Allow, None),
        Args::Deny { asked, reason } => {
            approvals::answer(tool, station, asked, Decision::Deny, reason)
        }
    }
}

fn session(station: &Station, id: Option<String>) -> Result<Attempt> {
    match id {
        Some(id) => attempt_of(station, &job_for(station, &id.parse()?, Detail::Noted)?),
        None => Ok(Attempt::own(station)?
            .ok_or_else(|| Code::BadUsage.error("name a bead or a session"))?),
    }
}

/// An agent that waits for its own child lends it its slot, for as long as this request is held.
fn lend<'a>(
    station: &Station,
    attempt: &'a Attempt,
    target: &OperationId,
) -> Result<Option<PendingRequest<'a>>> {
    let wait = || attempt.request(None, Operation::Await { target: target.clone() });
    is_own(station, attempt)?.then(wait).transpose()
}

fn is_own(station: &Station, attempt: &Attempt) -> Result<bool> {
    Ok(Attempt::of_env(&station.env)?.is_some_and(|own| own.id() == attempt.id()))
}

fn report(tool: &Tool, station: &Station, attempt: &Attempt, reply: Result<Reply>) -> Result<()> {
    let mut job = job_for(station, attempt.session(), Detail::Noted)?;
    with_attempt(&mut job, attempt)?;
    if let Ok(task) = reply.as_ref().map(Reply::record) {
        if task["in_advance"] == true {
            tool.say(&format!(
                "there is no operation {} yet; if one comes, it is not begun",
                task["target"]
            ));
        }
        if task["child"]["left_out"][0].is_string() {
            tool.say(&format!("the child lacks the changes within {}", task["child"]["left_out"]));
        }
        job.set_key("task", &task);
    }
    if let Some(problem) =
        reply.map_or_else(|error| Some(Problem::of(&error)), |reply| reply.problem())
    {
        tool.fail(&mut job, attempt.with_hint(problem));
    }
    tool.emit(&job)
}

use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_mailbox::{Decision, Fork, Operation, OperationId, OperationState};
use grid_model::Code;
use grid_runtime::{Attempt, ObserveOptions, PendingRequest, Reply};
use grid_station::Station;

mod approvals;
mod args;
mod session;

use args::Args;
use session::{find_attempt, print_reply};

fn main() -> ExitCode {
    grid_cli::main_for_agents(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let is_about_own_children = match &args {
        Args::Fork { id, .. } | Args::Cancel { id, .. } | Args::Observe { id, .. } => id.is_none(),
        _ => false,
    };
    if tool.is_relayed() && !is_about_own_children {
        bail!(
            Code::BadUsage.error("in a sandbox, only fork, cancel and observe work, with no bead")
        );
    }
    let station = &Station::open_from_any_host(tool.invocation.clone())?;
    match args {
        Args::Submit { message, wait } => {
            let body = Operation::Submit { text: tool.message(message.text)? };
            ask(tool, station, Some(message.id), |attempt| {
                attempt.request(message.operation, body)?.until(|_| !wait)
            })
        }
        Args::Steer(message) => {
            let body = Operation::Steer { text: tool.message(message.text)? };
            ask(tool, station, Some(message.id), |attempt| {
                attempt.request(message.operation, body)?.result()
            })
        }
        Args::Close { id } => ask(tool, station, Some(id), |attempt| {
            attempt.request(None, Operation::Close)?.result()
        }),
        Args::Cancel { id, target, conversation } => ask(tool, station, id, |attempt| {
            let agent_session = conversation.agent_session.or_else(|| attempt.conversation());
            let body = match target.id() {
                Some(target) => Operation::Cancel { target, agent_session },
                None => Operation::Interrupt,
            };
            attempt.request(None, body)?.result()
        }),
        Args::Fork { id, label, text, context, conversation, wait } => {
            let operation = OperationId::of_fork(&label)?;
            let text = tool.message(text)?;
            ask(tool, station, id, |attempt| {
                let agent_session = conversation.agent_session.or_else(|| attempt.conversation());
                let body = Operation::Fork(Fork { label, text, context, agent_session });
                let pending = attempt.request(Some(operation.clone()), body)?;
                let reply = pending.until(|open| open.state >= OperationState::Prepared)?;
                if wait && matches!(reply, Reply::Open(_)) {
                    let _loan = lend_slot(station, attempt, &operation)?;
                    return pending.result();
                }
                Ok(reply)
            })
        }
        Args::Observe { id, target, after, follow } => {
            let options = ObserveOptions { operation: target.id(), after, follows: follow };
            observe(tool, station, &find_attempt(station, id)?, &options)
        }
        Args::Approvals { id, listing } => approvals::list(tool, station, id, listing),
        Args::Approve(meant) => approvals::answer(tool, station, meant, Decision::Allow, None),
        Args::Deny { approval, reason } => {
            approvals::answer(tool, station, approval, Decision::Deny, reason)
        }
    }
}

/// Makes a request of the session that `id` names, and prints that session's job with the reply.
fn ask(
    tool: &Tool,
    station: &Station,
    id: Option<String>,
    request: impl FnOnce(&Attempt) -> Result<Reply>,
) -> Result<()> {
    let attempt = find_attempt(station, id)?;
    print_reply(tool, station, &attempt, request(&attempt))
}

fn observe(
    tool: &Tool,
    station: &Station,
    attempt: &Attempt,
    options: &ObserveOptions,
) -> Result<()> {
    let print = |line| tool.print(&line);
    if !options.follows {
        attempt.observe(options, print)?;
        return Ok(());
    }
    let _loan = match &options.operation {
        Some(target) => lend_slot(station, attempt, target)?,
        None if is_own(station, attempt)? => bail!(
            Code::BadUsage
                .error("an agent would follow its own session for ever")
                .hint("name a child with --label")
        ),
        None => None,
    };
    if let Some(reply) = attempt.observe(options, print)?
        && let Some(problem) = reply.problem()
    {
        bail!(problem);
    }
    Ok(())
}

/// An agent that waits for its own child lends the child its slot, until the returned request is dropped.
fn lend_slot<'a>(
    station: &Station,
    attempt: &'a Attempt,
    target: &OperationId,
) -> Result<Option<PendingRequest<'a>>> {
    if !is_own(station, attempt)? {
        return Ok(None);
    }
    Ok(Some(attempt.request(None, Operation::Await { target: target.clone() })?))
}

/// Whether this process is part of the attempt.
fn is_own(station: &Station, attempt: &Attempt) -> Result<bool> {
    Ok(Attempt::of_env(&station.env)?.is_some_and(|own| own.id() == attempt.id()))
}

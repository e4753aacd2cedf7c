//! Doing an action. This may block for long, so the loop gives each action a thread.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use grid_mailbox::{Approval, Decision, Operation, OperationId, Outcome};
use grid_model::Code;
use grid_runtime::{Attempt, Halt, Reply};
use grid_station::Station;
use grid_steps::{GateDecision, Question, Task, run_gate_decision};
use grid_sys::os::{self, Lifetime};

use crate::action::{Action, Delivery, Message, Target};

/// Does the action, and says what was done. `tasks` are those that this console has started.
pub(crate) fn perform(action: &Action, station: &Station, tasks: &[Task]) -> Result<String> {
    let done = match action {
        Action::Send(message) => send(station, message)?,
        Action::CancelTurn { target, turn } => cancel_turn(station, target, turn)?,
        Action::Interrupt(target) => {
            request(station, target, Operation::Interrupt)?;
            "Ctrl-C was sent."
        }
        Action::Finish(target) => {
            request(station, target, Operation::Close)?;
            "The session has ended."
        }
        Action::Stop(target) => {
            find_attempt(station, target)?.stop(station, &Halt::Stop)?;
            "It is stopped."
        }
        Action::CancelTask { session } => {
            if let Some(task) = tasks.iter().find(|task| task.session == *session) {
                task.cancel(station)?;
            }
            "It is stopped."
        }
        Action::Answer { target, approval, decision } => {
            answer(station, target, approval, *decision)?
        }
        Action::Retry { gate, note } => {
            let wish = grid_lifecycle::RetryWish { note, is_afresh: false };
            run_gate_decision(station, &gate.id, GateDecision::Retry(wish))?;
            "It is tried again, once a dispatcher runs."
        }
        Action::GiveUp(gate) => {
            run_gate_decision(station, &gate.id, GateDecision::GiveUp(""))?;
            "It is given up."
        }
        Action::OpenUrl(url) => {
            open_in_browser(station, url).with_context(|| url.clone())?;
            return Ok(format!("The browser has {url}"));
        }
    };
    Ok(done.into())
}

fn send(station: &Station, message: &Message) -> Result<&'static str> {
    let attempt = find_attempt(station, &message.target)?;
    let id = Some(message.operation.clone());
    let text = message.text.clone();
    match message.delivery {
        Delivery::CurrentTurn => {
            ensure_success(attempt.request(id, Operation::Steer { text })?.result()?)?;
            Ok("The turn has taken the message.")
        }
        Delivery::NextTurn => {
            // The result comes only when the turn is over, so wait no longer than for the receipt.
            ensure_success(attempt.request(id, Operation::Submit { text })?.until(|_| true)?)?;
            Ok("The session has the message.")
        }
    }
}

fn cancel_turn(station: &Station, target: &Target, turn: &OperationId) -> Result<&'static str> {
    let cancel = Operation::Cancel { target: turn.clone(), agent_session: None };
    let reply = request(station, target, cancel)?;
    if matches!(reply, Reply::Ended(answer) if answer.target_outcome == Some(Outcome::Cancelled)) {
        Ok("The turn is cancelled.")
    } else {
        Ok("That turn had already ended.")
    }
}

fn answer(
    station: &Station,
    target: &Target,
    approval: &Approval,
    decision: Decision,
) -> Result<&'static str> {
    let question = Question::of(&find_attempt(station, target)?, approval.clone());
    ensure_success(question.answer(station, decision, None)?)?;
    Ok(if decision == Decision::Allow { "The call is allowed." } else { "The call is denied." })
}

/// Posts an operation to the attempt's mailbox, and waits for its result.
fn request(station: &Station, target: &Target, operation: Operation) -> Result<Reply> {
    ensure_success(find_attempt(station, target)?.request(None, operation)?.result()?)
}

/// The attempt that is meant, as long as it is its session's latest.
fn find_attempt(station: &Station, target: &Target) -> Result<Attempt> {
    match Attempt::latest(station, &target.session)? {
        Some(latest) if latest.id() == target.attempt => Ok(latest),
        _ => {
            bail!(Code::StaleRequest.error("another attempt has begun since, so nothing was done"))
        }
    }
}

fn ensure_success(reply: Reply) -> Result<Reply> {
    if let Some(problem) = reply.problem() {
        bail!(problem);
    }
    Ok(reply)
}

fn open_in_browser(station: &Station, url: &str) -> Result<()> {
    let default = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let name = station.env.get("BROWSER").unwrap_or(default.as_ref());
    let program = station
        .env
        .which(name, &station.repository.root)
        .context("no browser was found; BROWSER names one")?;
    let mut browser = Command::new(program);
    browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    os::isolate(&mut browser, Lifetime::Independent);
    let mut child = browser.spawn()?;
    // Without this wait, a browser that has exited would stay a zombie.
    std::thread::spawn(move || child.wait());
    Ok(())
}

//! Between the mailbox and the agent: doing what the mailbox's server decides, and telling the
//! server what the agent says.

use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::Result;
use grid_agents::{AgentCommand, AgentEvent, Failure};
use grid_mailbox::{Action, Answer, Conversation, OperationId, OperationState};
use grid_model::Code;
use grid_model::report::FailureClass;
use grid_sys::process::{self, Identity};
use jiff::Timestamp;

use super::state::{AgentRun, Readiness, Supervisor, after};
use crate::attempt::layout::PROMPT;
use crate::attempt::plan::Plan;
use crate::launch::hook::mailbox_call;
use crate::roles::FORK_VARIABLE;
use crate::verdict::EndCause;

/// An agent may unpack itself first, on a busy machine.
const HANDSHAKE_TIME: Duration = Duration::from_secs(180);

/// The result of an operation that only hands text or Ctrl-C to the agent.
pub(super) fn delivery_answer(delivered: io::Result<()>) -> Answer {
    match delivered {
        Ok(()) => Answer::done(),
        Err(error) => Answer::failed(Code::NotDelivered, format!("it was not delivered: {error}")),
    }
}

impl Supervisor {
    /// Gets a new run ready for input. One with a protocol is sent its first message.
    pub(super) fn begin_serving(&mut self, run: &mut AgentRun) {
        self.progress.is_finished = false;
        self.server.conversation = match &self.attempt.plan.guest {
            Some(guest) => Conversation {
                id: Some(guest.conversation.clone()),
                transcript: guest.transcript.clone(),
            },
            None => Conversation::default(),
        };
        let plan = &self.attempt.plan;
        if !plan.speaks_protocol() {
            self.server.agent_is_ready();
            return;
        }
        run.status.ready_by = after(HANDSHAKE_TIME).into_iter().chain(self.deadline).min();
        if plan.is_live()
            && let Err(error) = self.queue_own_prompt()
        {
            self.give_up(run, format!("its prompt cannot be queued: {error:#}"));
        } else {
            self.send(run, AgentCommand::Initialize);
        }
    }

    /// An agent that has one turn takes no prompts from the mailbox.
    fn on_ready(&mut self, run: &mut AgentRun) {
        run.status.readiness = Readiness::Ready;
        run.status.ready_by = None;
        self.server.agent_is_ready();
        if !self.attempt.plan.is_live() && run.status.is_running() {
            match fs::read_to_string(self.attempt.dir.join(PROMPT)) {
                Ok(prompt) => self.send(run, AgentCommand::Prompt(&prompt)),
                Err(error) => self.give_up(run, format!("its prompt cannot be read: {error}")),
            }
        }
    }

    fn queue_own_prompt(&mut self) -> Result<()> {
        let id = format!("prompt-{}", self.attempt.epoch()).parse()?;
        let prompt = fs::read_to_string(self.attempt.dir.join(PROMPT))?;
        self.server.queue_first_prompt(id, prompt.trim_end().into())
    }

    pub(super) fn give_up(&mut self, run: &mut AgentRun, why: String) {
        run.status.ready_by = None;
        run.status.readiness = Readiness::Failed(why);
        self.begin_ending(&mut run.status, EndCause::Lingered);
    }

    /// Does what the mailbox's server has decided, until there is nothing more.
    pub(super) fn serve(&mut self, run: &mut AgentRun) {
        loop {
            let actions = self.server.actions(Instant::now());
            if actions.is_empty() {
                return;
            }
            for action in actions {
                self.carry_out(run, action);
            }
        }
    }

    fn carry_out(&mut self, run: &mut AgentRun, action: Action) {
        match action {
            Action::Prompt(id, text) => self.give_prompt(run, id, text),
            Action::Steer(id, text) => {
                self.send(run, AgentCommand::Steer { id: id.as_str(), text: &text });
            }
            Action::CtrlC(id) => {
                let sent = match &run.terminal {
                    Some(terminal) => terminal.interrupt(),
                    None => run.custody.interrupt(),
                };
                self.server.settle(&id, delivery_answer(sent));
            }
            Action::EndTurn => self.send(run, AgentCommand::Interrupt),
            Action::Reply { request, denial } => {
                self.send(
                    run,
                    AgentCommand::Reply { request: &request, denial: denial.as_deref() },
                );
            }
            Action::Child(id) => self.ensure_runner(&id),
            Action::CloseInput => {
                run.stdin.close();
                run.status.is_input_closed = true;
                // Only a live agent must now exit. A command may have much to do after its input ends.
                if self.attempt.plan.is_live() && run.status.ends_at.is_none() {
                    run.status.ends_at = after(self.attempt.plan.limits.exit_grace);
                }
            }
            Action::Stop => self.begin_ending(&mut run.status, EndCause::Stopped),
            Action::Force => self.begin_ending(&mut run.status, EndCause::Forced),
        }
    }

    fn give_prompt(&mut self, run: &mut AgentRun, id: OperationId, text: String) {
        self.publish(|progress| progress.input_at = Some(Timestamp::now()));
        if !self.attempt.plan.is_live() {
            run.stdin.push(Some(id), text);
        } else if let Some(cap) = self.meter.reached() {
            self.begin_ending(&mut run.status, EndCause::Capped(cap));
        } else {
            run.earlier_processes = run.custody.members().unwrap_or_default();
            self.send(run, AgentCommand::Prompt(&text));
        }
    }

    fn send(&mut self, run: &mut AgentRun, command: AgentCommand) {
        for event in run.output.encode(command) {
            self.on_agent_event(run, event, None);
        }
    }

    /// `failure` is what the agent's output told of at the moment of the event.
    pub(super) fn on_agent_event(
        &mut self,
        run: &mut AgentRun,
        event: AgentEvent,
        failure: Option<Failure>,
    ) {
        match event {
            AgentEvent::Write(line) => run.stdin.push(None, line.to_string()),
            AgentEvent::Ready => self.on_ready(run),
            AgentEvent::Broken(why) => self.give_up(run, why),
            // The parser has taken these out.
            AgentEvent::Record(_) => {}
            AgentEvent::TurnBegan => self.server.turn_began(),
            AgentEvent::TurnEnded { text, refusal } => {
                let refusal = refusal.map(|reason| Failure::new(FailureClass::Crash, reason));
                self.on_turn_ended(run, text, refusal.or(failure));
            }
            AgentEvent::Steered { id, refusal } => {
                let answer = match refusal {
                    Some(why) => Answer::failed(Code::NotDelivered, why),
                    None => Answer::done(),
                };
                if let Ok(id) = id.parse() {
                    self.server.settle(&id, answer);
                }
            }
            AgentEvent::ApprovalRequested { request, call } => {
                self.server.agent_asks(request, mailbox_call(call));
            }
            AgentEvent::ApprovalWithdrawn(request) => self.server.agent_withdraws(request),
        }
    }

    fn on_turn_ended(
        &mut self,
        run: &mut AgentRun,
        text: Option<String>,
        failure: Option<Failure>,
    ) {
        if !self.attempt.plan.is_live() {
            run.stdin.close();
        }
        // A denied call does not fail the turn.
        let failure = failure.filter(|failure| failure.class != FailureClass::Denied);
        let is_cancelling =
            self.server.turn().is_some_and(|turn| turn.state == OperationState::Cancelling);
        run.status.was_interrupted = is_cancelling && failure.is_some();
        // An agent that is being ended breaks off its turn, which is then saved or cancelled.
        if failure.is_some() && run.status.cause.is_some() {
            return;
        }
        // If its processes cannot be shown to be gone, the turn stays open until the agent is gone.
        if is_cancelling && self.end_processes_of_turn(run).is_err() {
            return;
        }
        self.server.turn_ended(match failure {
            Some(Failure { class, reason, .. }) => {
                Answer { class: Some(class), ..Answer::failed(Code::AgentFailed, reason) }
            }
            None => Answer { text, ..Answer::done() },
        });
    }

    fn end_processes_of_turn(&self, run: &AgentRun) -> io::Result<()> {
        let plan = &self.attempt.plan;
        let grace = plan.limits.stop_grace.min(plan.task.cancel_grace.0);
        process::end(|| processes_of_turn(run, plan), grace)?;
        Ok(())
    }
}

/// What the present turn's tools have left running. Children are operations of their own, and so
/// are spared, as is all that ran before the turn.
fn processes_of_turn(run: &AgentRun, plan: &Plan) -> io::Result<Vec<Identity>> {
    let runner_mark = format!("{FORK_VARIABLE}=1");
    let tools = run.custody.outside_session()?;
    let mut spared = run.earlier_processes.clone();
    for tool in &tools {
        if run.earlier_processes.contains(tool) || tool.has_variable(&runner_mark) {
            spared.extend(tool.family()?);
        }
    }
    // The three named agents give each tool a session of its own, but goose does not.
    let mut found = if plan.has_only_protocol() { run.custody.members()? } else { tools };
    found.retain(|process| !spared.contains(process));
    Ok(found)
}

//! Between the desk and the agent: doing what the one decides, and telling it what the other says.

use std::fs;
use std::time::Instant;

use grid_agents::{AgentCommand, AgentEvent, Failure, ToolCall};
use grid_mailbox::{Act, Answer, Call, Input, OperationState, Outcome, Terms};
use grid_model::Code;
use grid_model::report::FailureClass;
use grid_model::settings::AgentKind;
use grid_sys::process::{self, Identity};

use super::incarnation::Incarnation;
use super::watch::after;
use super::{Supervisor, feed};
use crate::attempt::PROMPT;
use crate::fork::FORK_VARIABLE;
use crate::plan::{Mode, Plan};
use crate::verdict::Cause;

pub(crate) fn terms(plan: &Plan, token: &str) -> Terms {
    Terms {
        token: token.into(),
        input: match plan.mode {
            Mode::OneTurn | Mode::Guest => Input::Closed,
            Mode::LongLived if plan.is_live() => Input::Turns,
            Mode::LongLived => Input::Lines,
            Mode::Interactive => Input::Keys,
        },
        takes_ctrl_c: plan.agent == AgentKind::Command || plan.mode == Mode::Interactive,
        may_fork: plan.depth() < plan.task.depth,
        keeps_prompts: plan.mode == Mode::Guest,
        limits: plan.task.clone(),
        rules: plan.approvals.clone(),
    }
}

pub(crate) fn call(ToolCall { id, tool, subject, input }: ToolCall) -> Call {
    Call { call: id, tool, subject, input }
}

impl Supervisor {
    pub(super) fn greet(&mut self, run: &mut Incarnation) {
        self.progress.is_finished = false;
        self.desk.conversation = (self.attempt.plan.guest.as_ref())
            .map(|guest| (Some(guest.conversation.clone()), guest.transcript.clone()))
            .unwrap_or_default();
        if !self.attempt.plan.is_live() {
            return self.desk.agent_is_ready();
        }
        let mut open = || {
            let id = format!("prompt-{}", self.attempt.epoch()).parse()?;
            self.desk
                .open_with(id, fs::read_to_string(self.attempt.dir.join(PROMPT))?.trim_end().into())
        };
        match open() {
            Ok(()) => self.say(run, AgentCommand::Initialize),
            Err(error) => self.hear(
                run,
                AgentEvent::StartFailed(format!("its prompt cannot be queued: {error:#}")),
                None,
            ),
        }
    }

    /// Does what the desk has decided, until there is nothing more.
    pub(super) fn serve(&mut self, run: &mut Incarnation) {
        loop {
            let acts = self.desk.acts(Instant::now());
            if acts.is_empty() {
                return;
            }
            acts.into_iter().for_each(|act| self.act(run, act));
        }
    }

    fn act(&mut self, run: &mut Incarnation, act: Act) {
        let is_live = self.attempt.plan.is_live();
        match act {
            Act::Prompt(id, text) => {
                self.publish(|progress| progress.input_at = Some(jiff::Timestamp::now()));
                if !is_live {
                    return run.feed.push(Some(id), text);
                }
                if let Some(cap) = self.meter.reached(&self.attempt.plan) {
                    return self.resolve(&mut run.course, Cause::Capped(cap));
                }
                run.older = run.custody.outside_session().unwrap_or_default();
                self.say(run, AgentCommand::Prompt(&text));
            }
            Act::Steer(id, text) => {
                self.say(run, AgentCommand::Steer { id: id.as_str(), text: &text })
            }
            Act::CtrlC(id) => {
                let sent = run
                    .terminal
                    .as_ref()
                    .map_or_else(|| run.custody.interrupt(), |terminal| terminal.interrupt());
                self.desk.settle(&id, feed::answer(sent));
            }
            Act::EndTurn => self.say(run, AgentCommand::Interrupt),
            Act::Reply { request, denial } => {
                self.say(run, AgentCommand::Reply { request: &request, denial: denial.as_deref() })
            }
            Act::Child(id) => self.tend_child(&id),
            Act::CloseInput => {
                run.feed.close();
                run.course.is_closed = true;
                // A command may have much to do after its input has ended.
                run.course.ends_at = run
                    .course
                    .ends_at
                    .or(after(self.attempt.plan.limits.exit_grace).filter(|_| is_live));
            }
            Act::Stop => self.resolve(&mut run.course, Cause::Stopped),
            Act::Force => self.resolve(&mut run.course, Cause::Forced),
        }
    }

    fn say(&mut self, run: &mut Incarnation, said: AgentCommand) {
        run.pumps.say(said).into_iter().for_each(|heard| self.hear(run, heard, None));
    }

    /// `failure` is what the agent's events told of at that moment.
    pub(super) fn hear(
        &mut self,
        run: &mut Incarnation,
        heard: AgentEvent,
        failure: Option<Failure>,
    ) {
        match heard {
            AgentEvent::Write(line) => run.feed.push(None, line.to_string()),
            AgentEvent::Ready => {
                run.course.readiness = Some(Ok(()));
                self.desk.agent_is_ready();
            }
            AgentEvent::StartFailed(why) => {
                run.course.readiness = Some(Err(why));
                self.resolve(&mut run.course, Cause::Lingered);
            }
            AgentEvent::TurnBegan => self.desk.turn_began(),
            AgentEvent::TurnEnded { text, refusal } => {
                let failure = refusal
                    .map(|reason| Failure { class: FailureClass::Crash, reason })
                    .or(failure);
                let answer = match failure.filter(|failure| failure.class != FailureClass::Denied) {
                    Some(Failure { class, reason: why }) => {
                        Answer::trouble(Outcome::Failed, Code::AgentFailed, why)
                            .with("class", class)
                    }
                    None => Answer::done().with("text", text),
                };
                let is_cancelling =
                    self.desk.turn().is_some_and(|turn| turn.state == OperationState::Cancelling);
                run.course.was_interrupted = is_cancelling && answer.outcome != Outcome::Done;
                // An agent that is being ended breaks off its turn, which is then saved or cancelled.
                if answer.outcome != Outcome::Done && run.course.is_being_ended() {
                    return;
                }
                // If its processes cannot be shown to be gone, the turn stays open until the agent is.
                if !is_cancelling || self.end_turns_processes(run).is_ok() {
                    self.desk.turn_ended(answer);
                }
            }
            AgentEvent::Steered { id, refusal } => {
                let answer = refusal.map_or(Answer::done(), |why| {
                    Answer::trouble(Outcome::Failed, Code::NotDelivered, why)
                });
                id.parse().into_iter().for_each(|id| self.desk.settle(&id, answer.clone()));
            }
            AgentEvent::ApprovalRequested { request, call: asked } => {
                self.desk.agent_asks(request, call(asked))
            }
            AgentEvent::ApprovalWithdrawn(request) => self.desk.agent_withdraws(request),
        }
    }

    /// Ends what this turn's tools have left running. Children are operations of their own.
    fn end_turns_processes(&self, run: &Incarnation) -> std::io::Result<()> {
        let mark = format!("{FORK_VARIABLE}=1");
        let find = || {
            let (mut found, mut spared) = (run.custody.outside_session()?, Vec::<Identity>::new());
            for root in
                found.iter().filter(|one| run.older.contains(one) || one.has_variable(&mark))
            {
                spared.extend(if spared.contains(root) { Vec::new() } else { root.family()? });
            }
            found.retain(|one| !spared.contains(one));
            Ok(found)
        };
        process::end(
            find,
            self.attempt.plan.limits.stop_grace.min(self.attempt.plan.task.cancel_grace.0),
        )
        .map(drop)
    }
}

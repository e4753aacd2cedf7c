//! Reaching an attempt's owner: posting a request, and following it to its result.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_mailbox::{
    Answer, Approval, Open, Operation, OperationId, OperationState, Outcome, Ticket,
};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::Env;
use serde_json::{Value, json};

use crate::{Attempt, Liveness, provider};

pub(crate) const SAFETY_NET: Duration = Duration::from_millis(100);
/// Giving up a watch takes the kernel longer than most answers take, so a client polls at first.
const EAGERNESS: Duration = Duration::from_millis(50);

/// How far an operation has come.
#[derive(Clone, Debug)]
pub enum Reply {
    Open(Box<Open>),
    Ended(Answer),
}

impl Reply {
    /// The error that it is, if any.
    pub fn problem(&self) -> Option<Problem> {
        let Self::Ended(answer) = self else { return None };
        answer.problem()
    }

    /// As people and scripts see it: a result, or the operation's state without its body.
    pub fn record(&self) -> Value {
        match self {
            Self::Open(open) => {
                json!({ "operation": open.operation, "op": open.body.name(), "state": open.state, "after": open.after, "child": open.child })
            }
            Self::Ended(answer) => {
                let mut answer = answer.clone();
                answer.more.retain(|key, _| !["v", "digest"].contains(&key.as_str()));
                json!(answer)
            }
        }
    }
}

/// A request that is on its way. Dropping that of a hook or a wait withdraws it.
pub struct PendingRequest<'a> {
    attempt: &'a Attempt,
    pub id: OperationId,
    body: Operation,
    /// Absent where the operation had ended before.
    ticket: Option<Ticket>,
    posted: Instant,
}

impl Attempt {
    /// The attempt that a process with this environment belongs to. It needs no settings.
    pub fn of_env(env: &Env) -> Result<Option<Self>> {
        let Some(session) = env.get("GRID_SESSION_ID") else { return Ok(None) };
        let variable = |name| env.get(name).unwrap_or_default();
        let dir = Path::new(variable("GRID_HOME"))
            .join("sessions")
            .join(session)
            .join(variable("GRID_RUNTIME_EPOCH"));
        let attempt = Self::at(dir)?
            .filter(|attempt| *attempt.id().to_string() == *variable("GRID_ATTEMPT_ID"));
        let unknown = || {
            Code::NoSession.error(format!(
                "this process is of the session {}, whose files are gone",
                session.display()
            ))
        };
        Ok(Some(attempt.ok_or_else(unknown)?))
    }

    /// Whether a supervisor is there to answer. It answers all that it can before it goes. One that
    /// is still queued counts.
    pub fn has_owner(&self) -> Result<bool> {
        let is_held = || self.is_supervised();
        match self.job() {
            // It may have started between the two looks.
            Some(job) => Ok(is_held()? || job.is_to_come()? || is_held()?),
            None => is_held(),
        }
    }

    fn ended(&self) -> Problem {
        Code::SessionEnded
            .error(format!("{} has no running agent", self.session()))
            .hint(format!("`grid-spawn start {}` starts one", self.bead()))
    }

    /// Posts a request. Without an id, it is an operation of its own.
    pub fn request(&self, id: Option<OperationId>, body: Operation) -> Result<PendingRequest<'_>> {
        self.request_named(OperationId::generate(), id, body)
    }

    pub(crate) fn request_named(
        &self,
        name: OperationId,
        id: Option<OperationId>,
        body: Operation,
    ) -> Result<PendingRequest<'_>> {
        let (mailbox, own) = (self.mailbox(), id.clone().unwrap_or(name.clone()));
        let ticket = match mailbox.result(&own)? {
            Some(_) => None,
            None if self.has_owner()? => {
                Some(mailbox.post(&self.token()?, name, id, body.clone())?)
            }
            None if mailbox.open(&own)?.is_some() => None,
            None => bail!(self.ended()),
        };
        Ok(PendingRequest { attempt: self, id: own, body, ticket, posted: Instant::now() })
    }

    /// How an operation stands, if the session knows it.
    pub fn operation(&self, id: &OperationId) -> Result<Option<Reply>> {
        let open = self.mailbox().open(id)?.map(|open| Reply::Open(open.into()));
        Ok(self.mailbox().result(id)?.map(Reply::Ended).or(open))
    }

    /// The questions that can be answered now, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        if self.is_supervised()? && self.exit()?.is_none() {
            self.mailbox().approvals()
        } else {
            Ok(Vec::new())
        }
    }

    /// Gives the agent text. Waits `patience` for a command to take it; a live agent has it queued.
    pub fn send(&self, text: &str, patience: Duration) -> Result<()> {
        let pending = self.request(None, Operation::Submit { text: text.into() })?;
        self.see_done(
            pending,
            if self.plan.is_live() { Some(OperationState::Queued) } else { None },
            patience,
        )
    }

    /// Cancels the turn of a live agent. To any other it does what Ctrl-C would.
    pub fn interrupt(&self) -> Result<()> {
        let patience = self.plan.task.patience.0.saturating_add(self.plan.task.cancel_grace.0);
        self.see_done(
            self.request(None, Operation::Interrupt)?,
            None,
            patience.saturating_add(self.plan.limits.stop_grace),
        )
    }

    fn see_done(
        &self,
        pending: PendingRequest,
        enough: Option<OperationState>,
        patience: Duration,
    ) -> Result<()> {
        let is_enough = |open: &Open| enough.is_some_and(|state| open.state >= state);
        match pending.until(|open| is_enough(open) || pending.posted.elapsed() >= patience)? {
            Reply::Open(open) if !is_enough(&open) => bail!(
                Code::NotDelivered
                    .error(format!(
                        "the agent has not taken it within {}",
                        humantime::format_duration(patience)
                    ))
                    .hint("it stays queued, so do not send it again")
            ),
            reply => reply.problem().map_or(Ok(()), |problem| Err(self.with_hint(problem).into())),
        }
    }

    /// Adds what to do about a refusal.
    pub fn with_hint(&self, problem: Problem) -> Problem {
        match problem.code {
            Code::SessionOneTurn => problem.hint("start a session with --long-lived or --interactive to send it text"),
            Code::Unsupported => problem.hint(format!("`grid-spawn capabilities` says what each agent can do, and `grid-spawn stop {}` ends this one", self.bead())),
            _ => problem,
        }
    }

    /// The command that joins the session's screen.
    pub fn attach(&self, station: &Station) -> Result<Command> {
        if self.liveness()? != Liveness::Running {
            bail!(self.ended());
        }
        provider::of(self.plan.provider).attach(station, &self.dir)
    }
}

impl PendingRequest<'_> {
    fn look(&self) -> Result<Option<Reply>> {
        let reply = self.attempt.operation(&self.id)?;
        let is_ours = match &reply {
            Some(Reply::Open(open)) => open.body == self.body,
            // A refusal of the request itself has no digest.
            Some(Reply::Ended(answer)) => {
                answer.is_of(&self.body)
                    || answer.outcome == Outcome::Refused && answer.text("digest").is_empty()
            }
            None => {
                let Some(ticket) = self.ticket.as_ref().filter(|ticket| ticket.name != self.id)
                else {
                    return Ok(None);
                };
                let receipt = self.attempt.mailbox().result(&ticket.name)?;
                return Ok(receipt
                    .filter(|receipt| receipt.outcome != Outcome::Accepted)
                    .map(Reply::Ended));
            }
        };
        if !is_ours {
            bail!(
                Code::OperationConflict
                    .error(format!("the operation {} has another body", self.id))
                    .hint("give this one a name of its own")
            );
        }
        Ok(reply)
    }

    /// Waits for the result, or until the open operation is enough.
    pub fn until(&self, is_enough: impl Fn(&Open) -> bool) -> Result<Reply> {
        let (attempt, patience, mut watch) =
            (self.attempt, self.attempt.plan.task.patience.0, None);
        loop {
            let has_owner = attempt.has_owner()?;
            match self.look()? {
                Some(Reply::Open(open)) if !is_enough(&open) && has_owner => {}
                Some(Reply::Open(open)) if !has_owner => bail!(
                    Code::SessionEnded
                        .error(format!(
                            "{} has no owner, and {} is still {}",
                            attempt.session(),
                            self.id,
                            grid_model::report::word(open.state)
                        ))
                        .hint(format!(
                            "it is saved: `grid-spawn start{} {}` goes on from there, and a stop cancels it",
                            if attempt.plan.mode == crate::Mode::LongLived {
                                " --long-lived"
                            } else {
                                ""
                            },
                            attempt.bead()
                        ))
                ),
                Some(reply) => return Ok(reply),
                None if !has_owner => bail!(attempt.ended()),
                None if self.posted.elapsed() >= patience => bail!(
                    Code::OutcomeUnknown
                        .error(format!(
                            "the owner of {} has not taken {} within task.patience{}",
                            attempt.session(),
                            self.id,
                            if attempt.started().is_none() { ": its job is still queued" } else { "" }
                        ))
                        .hint("it may yet; sending it again with that --operation is safe")
                ),
                None => {}
            }
            match (self.posted.elapsed(), &watch) {
                (waited, _) if waited < EAGERNESS => std::thread::sleep(waited / 8),
                (_, None) => watch = Some(attempt.mailbox().watch(false)),
                (_, Some(watch)) => watch.wait(SAFETY_NET),
            }
        }
    }

    pub fn result(&self) -> Result<Reply> {
        self.until(|_| false)
    }
}

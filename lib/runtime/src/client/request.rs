//! Reaching an attempt's owner: posting a request, and following it to its result.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_mailbox::{
    Answer, Approval, OpenOperation, Operation, OperationId, OperationReport, OperationState,
    Outcome, PostedRequest,
};
use grid_model::report::{Liveness, Mode, word};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::os::Watch;

use crate::attempt::Attempt;
use crate::provider;

/// A client that waits looks this often, even if no change has woken it.
pub(super) const SAFETY_NET: Duration = Duration::from_millis(100);
/// Giving up a watch takes the kernel longer than most answers take, so a client polls for this
/// long before it starts one.
const POLLING_TIME: Duration = Duration::from_millis(50);

/// How far an operation has come.
#[derive(Clone, Debug)]
pub enum Reply {
    Open(Box<OpenOperation>),
    Ended(Box<Answer>),
}

impl Reply {
    /// The error that the operation ended with, if any.
    pub fn problem(&self) -> Option<Problem> {
        let Self::Ended(answer) = self else { return None };
        answer.problem()
    }

    /// The reply as people and scripts are shown it.
    pub fn report(&self) -> OperationReport {
        match self {
            Self::Open(open) => OperationReport::Open(open.summary().into()),
            Self::Ended(answer) => OperationReport::Ended(answer.without_digest().into()),
        }
    }
}

/// A request that is on its way. Dropping that of a hook or a wait withdraws it.
pub struct PendingRequest<'a> {
    attempt: &'a Attempt,
    pub id: OperationId,
    body: Operation,
    /// Absent if nothing was posted, because the operation had ended or was saved already.
    posted: Option<PostedRequest>,
    began: Instant,
}

impl Attempt {
    fn ended_error(&self) -> Problem {
        Code::SessionEnded
            .error(format!("{} has no running agent", self.session()))
            .hint(format!("`grid-spawn start {}` starts one", self.bead()))
    }

    /// Posts a request. Without an id, it is an operation of its own.
    pub fn request(&self, id: Option<OperationId>, body: Operation) -> Result<PendingRequest<'_>> {
        self.request_named(OperationId::generate(), id, body)
    }

    /// Like [`request`](Self::request), with a given name for the request's file.
    pub(crate) fn request_named(
        &self,
        name: OperationId,
        id: Option<OperationId>,
        body: Operation,
    ) -> Result<PendingRequest<'_>> {
        let mailbox = self.mailbox();
        let operation = id.clone().unwrap_or(name.clone());
        let mut posted = None;
        if mailbox.result(&operation)?.is_none() {
            if self.has_owner()? {
                posted = Some(mailbox.post(&self.token()?, name, id, body.clone())?);
            } else if mailbox.open(&operation)?.is_none() {
                bail!(self.ended_error());
            }
        }
        Ok(PendingRequest { attempt: self, id: operation, body, posted, began: Instant::now() })
    }

    /// How far an operation has come, if the session knows it.
    pub fn operation(&self, id: &OperationId) -> Result<Option<Reply>> {
        let open = self.mailbox().open(id)?;
        Ok(match self.mailbox().result(id)? {
            Some(answer) => Some(Reply::Ended(answer.into())),
            None => open.map(|open| Reply::Open(open.into())),
        })
    }

    /// The questions that can be answered now, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        if self.is_supervised()? && self.exit()?.is_none() {
            self.mailbox().approvals()
        } else {
            Ok(Vec::new())
        }
    }

    /// Gives the agent text. Waits up to `timeout` for a command to take it; for a live agent, it
    /// is enough that the text is queued.
    pub fn send(&self, text: &str, timeout: Duration) -> Result<()> {
        let pending = self.request(None, Operation::Submit { text: text.into() })?;
        let enough = if self.plan.is_live() { Some(OperationState::Queued) } else { None };
        pending.await_success(enough, timeout)
    }

    /// Cancels the turn of a live agent. To any other agent it does what Ctrl-C would.
    pub fn interrupt(&self) -> Result<()> {
        let task = &self.plan.task;
        let timeout = task.patience.0.saturating_add(task.cancel_grace.0);
        let timeout = timeout.saturating_add(self.plan.limits.stop_grace);
        self.request(None, Operation::Interrupt)?.await_success(None, timeout)
    }

    /// Adds what to do about a refusal.
    pub fn with_hint(&self, problem: Problem) -> Problem {
        match problem.code {
            Code::SessionOneTurn => {
                problem.hint("start a session with --long-lived or --interactive to send it text")
            }
            Code::Unsupported => problem.hint(format!(
                "`grid-spawn capabilities` says what each agent can do, and `grid-spawn stop {}` ends this one",
                self.bead()
            )),
            _ => problem,
        }
    }

    /// The command that joins the session's screen.
    pub fn attach(&self, station: &Station) -> Result<Command> {
        if self.liveness()? != Liveness::Running {
            bail!(self.ended_error());
        }
        provider::of(self.plan.provider).attach(station, self)
    }

    /// Returns once a live agent that was given no prompt can take one.
    pub fn await_ready(&self, timeout: Duration) -> Result<()> {
        let began = Instant::now();
        let watch = Watch::new(&[&self.dir]);
        while !self.progress().is_ready && self.has_owner()? {
            if began.elapsed() > timeout {
                let timeout = humantime::format_duration(timeout);
                bail!(Code::TimedOut.error(format!("the agent was not ready within {timeout}")));
            }
            watch.wait(SAFETY_NET);
        }
        if !self.progress().is_ready {
            let exit = self.conclude()?;
            let clues: Vec<_> = [exit.reason, exit.output_head].into_iter().flatten().collect();
            let why =
                format!("the agent ended before it was ready: {}", clues.join(": ").trim_end());
            bail!(Code::AgentFailed.error(why));
        }
        if self.plan.resume.is_some() && self.started().is_some_and(|started| !started.is_resumed) {
            bail!(Code::AgentFailed.error("the agent could not resume the conversation"));
        }
        Ok(())
    }
}

impl PendingRequest<'_> {
    /// Waits for the result.
    pub fn result(&self) -> Result<Reply> {
        self.until(|_| false)
    }

    /// Waits for the result, or until the open operation is enough.
    pub fn until(&self, is_enough: impl Fn(&OpenOperation) -> bool) -> Result<Reply> {
        let attempt = self.attempt;
        let mut watch = None::<Watch>;
        loop {
            // The owner is looked at first, so that all which it wrote before it went is found.
            let has_owner = attempt.has_owner()?;
            match self.look()? {
                Some(Reply::Open(open)) if !has_owner => bail!(self.saved_error(&open)),
                Some(Reply::Open(open)) if !is_enough(&open) => {}
                Some(reply) => return Ok(reply),
                None => self.ensure_may_be_taken(has_owner)?,
            }
            let waited = self.began.elapsed();
            if waited < POLLING_TIME {
                std::thread::sleep(waited / 8);
            } else if let Some(watch) = &watch {
                watch.wait(SAFETY_NET);
            } else {
                watch = Some(attempt.mailbox().watch_operations());
            }
        }
    }

    /// Fails unless the operation succeeds, or reaches the state `enough`, within `timeout`.
    fn await_success(&self, enough: Option<OperationState>, timeout: Duration) -> Result<()> {
        let is_enough = |open: &OpenOperation| enough.is_some_and(|state| open.state >= state);
        let reply = self.until(|open| is_enough(open) || self.began.elapsed() >= timeout)?;
        if let Reply::Open(open) = &reply
            && !is_enough(open)
        {
            let timeout = humantime::format_duration(timeout);
            bail!(
                Code::NotDelivered
                    .error(format!("the agent has not taken it within {timeout}"))
                    .hint("it stays queued, so do not send it again")
            );
        }
        if let Some(problem) = reply.problem() {
            bail!(self.attempt.with_hint(problem));
        }
        Ok(())
    }

    /// How far the operation has come, once the owner has taken or refused the request.
    fn look(&self) -> Result<Option<Reply>> {
        let Some(reply) = self.attempt.operation(&self.id)? else { return self.refusal() };
        let is_ours = match &reply {
            Reply::Open(open) => open.body == self.body,
            Reply::Ended(answer) => {
                // A refusal of the request itself has no digest.
                let is_refusal = answer.outcome == Outcome::Refused && answer.digest.is_none();
                is_refusal || answer.is_of(&self.body)
            }
        };
        if !is_ours {
            bail!(
                Code::OperationConflict
                    .error(format!("the operation {} has another body", self.id))
                    .hint("give this one a name of its own")
            );
        }
        Ok(Some(reply))
    }

    /// The refusal of a request whose operation has another name than the request.
    fn refusal(&self) -> Result<Option<Reply>> {
        if let Some(posted) = &self.posted
            && posted.name != self.id
            && let Some(receipt) = self.attempt.mailbox().result(&posted.name)?
            && receipt.outcome != Outcome::Accepted
        {
            return Ok(Some(Reply::Ended(receipt.into())));
        }
        Ok(None)
    }

    /// Fails once it is no use waiting for the owner to take the request.
    fn ensure_may_be_taken(&self, has_owner: bool) -> Result<(), Problem> {
        let attempt = self.attempt;
        if !has_owner {
            return Err(attempt.ended_error());
        }
        if self.began.elapsed() < attempt.plan.task.patience.0 {
            return Ok(());
        }
        let session = attempt.session();
        let why = if attempt.started().is_none() { ": its job is still queued" } else { "" };
        let message =
            format!("the owner of {session} has not taken {} within task.patience{why}", self.id);
        Err(Code::OutcomeUnknown
            .error(message)
            .hint("it may yet; sending it again with that --operation is safe"))
    }

    /// The error for an operation that is saved for a later attempt.
    fn saved_error(&self, open: &OpenOperation) -> Problem {
        let session = self.attempt.session();
        let bead = self.attempt.bead();
        let option = if self.attempt.mode() == Mode::LongLived { " --long-lived" } else { "" };
        let message =
            format!("{session} has no owner, and {} is still {}", self.id, word(open.state));
        Code::SessionEnded.error(message).hint(format!(
            "it is saved: `grid-spawn start{option} {bead}` goes on from there, and a stop cancels it"
        ))
    }
}

//! Observing a session's operations: a snapshot, and then each change with its cursor.

use anyhow::{Result, bail};
use grid_mailbox::{JournalReader, OperationId};
use grid_model::Code;
use serde_json::{Value, json};

use crate::client::SAFETY_NET;
use crate::{Attempt, Reply};

/// What to observe.
#[derive(Clone, Default)]
pub struct ObserveOptions {
    /// Only this operation.
    pub operation: Option<OperationId>,
    /// Go on from this cursor, with no snapshot.
    pub after: Option<u64>,
    /// Go on until the operation has its result or, without one, until the owner has gone.
    pub follows: bool,
}

impl ObserveOptions {
    fn takes(&self, event: &Value) -> bool {
        self.operation
            .as_ref()
            .is_none_or(|id| event["operation"] == id.as_str() || event["event"] == "dropped")
    }

    fn ends_with(&self, event: &Value) -> bool {
        self.operation.is_some() && event["event"] == "result" && self.takes(event)
    }
}

impl Attempt {
    /// Gives each line, and then how the operation stands.
    pub fn observe(
        &self,
        interest: &ObserveOptions,
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<Option<Reply>> {
        let (mailbox, mut watch) = (self.mailbox(), None);
        let standing = || {
            let Some(id) = &interest.operation else { return Ok(None) };
            let unknown =
                || Code::NoOperation.error(format!("{} has no operation {id}", self.session()));
            anyhow::Ok(Some(self.operation(id)?.ok_or_else(unknown)?))
        };
        let (mut follower, mut is_over) = (mailbox.follow(None)?, false);
        match interest.after {
            Some(after) if after > follower.cursor => {
                bail!(Code::BadUsage.error(format!(
                    "the cursors of {} end at {}",
                    self.session(),
                    follower.cursor
                )))
            }
            Some(after) => follower = mailbox.follow(Some(after))?,
            None => {
                let reply = standing()?;
                is_over = matches!(reply, Some(Reply::Ended(_)));
                each(self.snapshot(interest, reply, &mut follower, is_over)?)?;
                is_over |= !interest.follows;
            }
        }
        while !is_over {
            // Looked at first: all that came before a result, or before the owner went, is there by then.
            let (has_owner, reply) = (self.has_owner()?, standing()?);
            follower.read(|event| {
                is_over = interest.ends_with(&event);
                interest.takes(&event).then(|| each(event)).transpose().map(|_| !is_over)
            })?;
            match (reply, &watch) {
                _ if is_over => {}
                (Some(reply @ Reply::Ended(_)), _) => {
                    is_over = true;
                    each(
                        json!({ "v": 1, "cursor": follower.cursor, "event": "result", "operation": interest.operation, "result": reply.record() }),
                    )?;
                }
                _ if !interest.follows => is_over = true,
                (Some(_), _) if !has_owner => bail!(Code::SessionEnded.error(format!(
                    "{} has no owner, and the operation has no result",
                    self.session()
                ))),
                _ if !has_owner => is_over = true,
                (_, None) => watch = Some(mailbox.watch(true)),
                (_, Some(watch)) => watch.wait(SAFETY_NET),
            }
        }
        standing()
    }

    /// Leaves the follower where the snapshot ends.
    fn snapshot(
        &self,
        interest: &ObserveOptions,
        reply: Option<Reply>,
        follower: &mut JournalReader,
        is_over: bool,
    ) -> Result<Value> {
        let (mut output, mut is_whole, mut approvals) = (String::new(), true, self.approvals()?);
        let mut operations = match &reply {
            Some(reply) => vec![reply.record()],
            None => self
                .mailbox()
                .all_open()?
                .into_iter()
                .map(|open| Reply::Open(open.into()).record())
                .collect(),
        };
        if let Some(after) = reply.and_then(|reply| reply.record()["after"].as_u64()) {
            let mut asked = Vec::new();
            *follower = self.mailbox().follow(Some(after))?;
            follower.read(|event| {
                match event["event"].as_str().filter(|_| interest.takes(&event)) {
                    Some("output") => output += event["text"].as_str().unwrap_or(""),
                    Some("dropped") => is_whole = false,
                    Some("approval") => asked.push(event["generation"].clone()),
                    _ => {}
                }
                Ok(!interest.ends_with(&event))
            })?;
            approvals = self.approvals()?;
            approvals.retain(|approval| asked.contains(&approval.generation.into()));
            // A result that is newer than the output comes as a change.
            if let Some(id) = interest.operation.as_ref().filter(|_| !is_over) {
                operations = self
                    .mailbox()
                    .open(id)?
                    .map_or(operations, |open| vec![Reply::Open(open.into()).record()]);
            }
        }
        let mut snapshot = json!({
            "v": 1, "cursor": follower.cursor, "event": "snapshot", "bead_id": self.bead(), "session_id": self.session(),
            "has_owner": self.has_owner()?, "operations": operations, "approvals": approvals,
        });
        if interest.operation.is_some() {
            (snapshot["output"], snapshot["output_is_whole"]) = (output.into(), is_whole.into());
        }
        Ok(snapshot)
    }
}

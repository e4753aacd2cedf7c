//! Observing a session's operations: a snapshot, and then each change with its cursor.

use anyhow::{Result, bail};
use grid_mailbox::{
    Approval, EventKind, JournalEvent, JournalReader, OperationId, OperationReport,
};
use grid_model::{BeadId, Code};
use grid_sys::os::Watch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::{Reply, SAFETY_NET};
use crate::attempt::Attempt;

/// What to observe.
#[derive(Clone, Default)]
pub struct ObserveOptions {
    /// Observe only this operation.
    pub operation: Option<OperationId>,
    /// Go on from this cursor, with no snapshot.
    pub after: Option<u64>,
    /// Go on until the operation has its result or, without an operation, until the owner has gone.
    pub follows: bool,
}

/// The first line that an observer is given.
#[derive(Serialize)]
struct Snapshot<'a> {
    v: u8,
    cursor: u64,
    event: &'static str,
    bead_id: &'a BeadId,
    session_id: &'a BeadId,
    has_owner: bool,
    operations: Vec<OperationReport>,
    approvals: Vec<Approval>,
    /// Present when one operation is observed.
    #[serde(flatten)]
    output: Option<OperationOutput>,
}

/// What the journal has of one operation so far.
#[derive(Serialize)]
struct OperationOutput {
    output: String,
    output_is_whole: bool,
    /// The generations of the approvals that the operation has asked for.
    #[serde(skip)]
    generations: Vec<u64>,
}

/// What a line of the journal says, if it concerns this operation. A gap may concern any operation.
fn event_of(operation: &OperationId, line: &Value) -> Option<EventKind> {
    let event = JournalEvent::deserialize(line).ok()?;
    let is_gap = matches!(event.kind, EventKind::Dropped { .. });
    let is_its_own = event.operation.value().as_ref() == Some(operation);
    (is_gap || is_its_own).then_some(event.kind)
}

impl OperationOutput {
    /// Reads on to the operation's result, or else to the journal's end.
    fn read(&mut self, reader: &mut JournalReader, operation: &OperationId) -> Result<()> {
        reader.read(|line| {
            match event_of(operation, &line) {
                Some(EventKind::Output { text }) => self.output += &text,
                Some(EventKind::Dropped { .. }) => self.output_is_whole = false,
                Some(EventKind::Approval { generation, .. }) => self.generations.push(generation),
                Some(EventKind::Result { .. }) => return Ok(false),
                _ => {}
            }
            Ok(true)
        })
    }
}

impl Attempt {
    /// Gives each line to `each`, and then returns how far the observed operation has come.
    pub fn observe(
        &self,
        options: &ObserveOptions,
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<Option<Reply>> {
        let mut reader = self.mailbox().follow(None)?;
        if let Some(after) = options.after {
            if after > reader.cursor {
                let why = format!("the cursors of {} end at {}", self.session(), reader.cursor);
                bail!(Code::BadUsage.error(why));
            }
            self.give_changes(options, self.mailbox().follow(Some(after))?, each)?;
        } else {
            let reply = self.observed_reply(options)?;
            let snapshot = match options.operation.as_ref().zip(reply.as_ref()) {
                Some((id, reply)) => self.operation_snapshot(id, reply, &mut reader)?,
                None => self.session_snapshot(reader.cursor)?,
            };
            each(json!(snapshot))?;
            if options.follows && !matches!(reply, Some(Reply::Ended(_))) {
                self.give_changes(options, reader, each)?;
            }
        }
        self.observed_reply(options)
    }

    /// How far the observed operation has come, if one is observed. An unknown one is an error.
    fn observed_reply(&self, options: &ObserveOptions) -> Result<Option<Reply>> {
        let Some(id) = &options.operation else { return Ok(None) };
        let Some(reply) = self.operation(id)? else {
            bail!(Code::NoOperation.error(format!("{} has no operation {id}", self.session())));
        };
        Ok(Some(reply))
    }

    fn give_changes(
        &self,
        options: &ObserveOptions,
        mut reader: JournalReader,
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let mut watch = None::<Watch>;
        loop {
            // These come first: all that preceded a result, or the owner's end, is in the journal by then.
            let has_owner = self.has_owner()?;
            let reply = self.observed_reply(options)?;
            if give_new_events(options, &mut reader, &mut each)? {
                return Ok(());
            }
            // The journal lacks the results of hooks and waits, and what a full disk did not take.
            if let Some(id) = &options.operation
                && let Some(Reply::Ended(answer)) = &reply
            {
                let event =
                    JournalEvent::of_result(reader.cursor, id.clone(), answer.without_digest());
                return each(json!(event));
            }
            if options.follows && !has_owner && reply.is_some() {
                let why =
                    format!("{} has no owner, and the operation has no result", self.session());
                bail!(Code::SessionEnded.error(why));
            }
            if !options.follows || !has_owner {
                return Ok(());
            }
            match &watch {
                Some(watch) => watch.wait(SAFETY_NET),
                None => watch = Some(self.mailbox().watch_events()),
            }
        }
    }

    fn session_snapshot(&self, cursor: u64) -> Result<Snapshot<'_>> {
        let approvals = self.approvals()?;
        let open = self.mailbox().all_open()?;
        let operations = open.iter().map(|open| OperationReport::Open(open.summary().into()));
        self.snapshot(cursor, operations.collect(), approvals)
    }

    /// Leaves `reader` where the snapshot ends.
    fn operation_snapshot(
        &self,
        id: &OperationId,
        reply: &Reply,
        reader: &mut JournalReader,
    ) -> Result<Snapshot<'_>> {
        let mut report = reply.report();
        let mut output = OperationOutput {
            output: String::new(),
            output_is_whole: true,
            generations: Vec::new(),
        };
        let taken_after = match reply {
            Reply::Open(open) => Some(open.after),
            Reply::Ended(answer) => answer.after,
        };
        let approvals = if taken_after.is_some() {
            *reader = self.mailbox().follow(taken_after)?;
            output.read(reader, id)?;
            let mut approvals = self.approvals()?;
            approvals.retain(|approval| output.generations.contains(&approval.generation));
            approvals
        } else {
            self.approvals()?
        };
        // The state is read again, to be as new as the output. A newer result comes as a change.
        if matches!(reply, Reply::Open(_))
            && let Some(open) = self.mailbox().open(id)?
        {
            report = OperationReport::Open(open.summary().into());
        }
        let snapshot = self.snapshot(reader.cursor, vec![report], approvals)?;
        Ok(Snapshot { output: Some(output), ..snapshot })
    }

    fn snapshot(
        &self,
        cursor: u64,
        operations: Vec<OperationReport>,
        approvals: Vec<Approval>,
    ) -> Result<Snapshot<'_>> {
        Ok(Snapshot {
            v: 1,
            cursor,
            event: "snapshot",
            bead_id: self.bead(),
            session_id: self.session(),
            has_owner: self.has_owner()?,
            operations,
            approvals,
            output: None,
        })
    }
}

/// Gives the new lines that are wanted, and says whether the last was the observed operation's result.
fn give_new_events(
    options: &ObserveOptions,
    reader: &mut JournalReader,
    each: &mut impl FnMut(Value) -> Result<()>,
) -> Result<bool> {
    let mut has_result = false;
    reader.read(|line| {
        if let Some(id) = &options.operation {
            let Some(event) = event_of(id, &line) else { return Ok(true) };
            has_result = matches!(event, EventKind::Result { .. });
        }
        each(line)?;
        Ok(!has_result)
    })?;
    Ok(has_result)
}

//! The verbs about approvals.

use anyhow::{Result, bail};
use grid_cli::{Listing, Tool};
use grid_mailbox::Decision;
use grid_model::{Code, Problem, text, time};
use grid_station::Station;
use grid_steps::Question;
use jiff::Timestamp;

use crate::args::MeantApproval;
use crate::session::print_reply;

/// The questions that wait, or only those that the id of an approval, a bead or a session names.
fn questions_named(tool: &Tool, station: &Station, id: Option<&str>) -> Result<Vec<Question>> {
    let mut all = grid_steps::questions(station, |session, error| {
        tool.complain(session.as_str(), &Problem::of(&error));
    })?;
    all.retain(|question| id.is_none_or(|id| question.is_meant_by(id)));
    Ok(all)
}

pub(crate) fn list(
    tool: &Tool,
    station: &Station,
    id: Option<String>,
    listing: Listing,
) -> Result<()> {
    let rows = questions_named(tool, station, id.as_deref())?.into_iter().map(|question| {
        let Question { approval, bead_id, .. } = &question;
        let left = time::roughly(time::since(Timestamp::now(), approval.deadline));
        // What is approved must be seen whole, and a line break in a command matters.
        let subject = text::inert(&approval.call.subject).replace('\n', "\\n");
        let cells =
            [approval.id.clone(), bead_id.to_string(), left, approval.call.tool.clone(), subject];
        (question, cells)
    });
    listing.records(tool, ["ID", "BEAD", "TIME LEFT", "TOOL", "CALL"], rows.collect())
}

pub(crate) fn answer(
    tool: &Tool,
    station: &Station,
    meant: MeantApproval,
    decision: Decision,
    reason: Option<String>,
) -> Result<()> {
    let mut question = match &questions_named(tool, station, Some(&meant.id))?[..] {
        [one] => one.clone(),
        [] => bail!(
            Code::NotPending.error(format!("nothing waits for an answer as {}", meant.id)).hint(
                "it may have been answered or withdrawn; `grid-task approvals` lists what waits"
            )
        ),
        several => bail!(
            Code::BadUsage
                .error(format!("{} has {} approvals", meant.id, several.len()))
                .hint("name one from `grid-task approvals`")
        ),
    };
    if let Some(generation) = meant.generation {
        question.approval.generation = generation;
    }
    print_reply(tool, station, &question.attempt, question.answer(station, decision, reason))
}

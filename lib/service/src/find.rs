//! Finding the conversation that a person means by an id.

use anyhow::{Result, bail};
use grid_model::report::Session;
use grid_model::{BeadId, Code, text};
use grid_runtime::Attempt;
use grid_transcripts::{Locator, Query};

use crate::conversations::Conversations;
use crate::owners::AttemptConversation;
use crate::roots::Roots;

/// Implements [`Service::find`](crate::Service::find).
pub(crate) fn find(conversations: &Conversations, id: &str) -> Result<Locator> {
    let mut prefix = id.to_owned();
    if let Some(latest) = latest_conversation(conversations.roots, id)? {
        if let Some(path) = latest.transcript
            && path.is_file()
        {
            return Ok(Locator::new(latest.key.harness, latest.key.session_id, path));
        }
        prefix = latest.key.session_id;
    }

    let all = Query { include_child_sessions: true, ..Query::default() };
    let (page, _unreadable) = conversations.query(&all)?;
    let mut matches: Vec<_> = page.sessions.into_iter().map(|session| session.locator).collect();
    matches.retain(|locator| !prefix.is_empty() && locator.session_id.starts_with(&prefix));
    if let Some(exact) = matches.iter().position(|locator| locator.session_id == prefix) {
        return Ok(matches.swap_remove(exact));
    }
    match matches.len() {
        1 => Ok(matches.swap_remove(0)),
        0 => {
            let message = format!("no transcript is found for {:?}", text::head(id, 200));
            bail!(
                Code::NoSession.error(message).hint("`grid-sessions list` shows the conversations")
            )
        }
        _ => {
            let ids: Vec<_> = matches.into_iter().map(|locator| locator.session_id).collect();
            let message = format!("{id:?} could be {}", text::some_of(&ids));
            bail!(Code::BadUsage.error(message).hint("give more of the id"))
        }
    }
}

/// The latest conversation of the bead or the session of grid's that `id` names, if it names one.
fn latest_conversation(roots: &Roots, id: &str) -> Result<Option<AttemptConversation>> {
    for attempt in attempts(roots, id)?.iter().rev() {
        if let Some(conversation) = AttemptConversation::of(attempt)? {
            return Ok(Some(conversation));
        }
    }
    Ok(None)
}

fn attempts(roots: &Roots, id: &str) -> Result<Vec<Attempt>> {
    let Ok(id) = id.parse::<BeadId>() else { return Ok(Vec::new()) };
    for station in roots.stations() {
        let job = grid_records::job_for(station, &id)?;
        if let Some(session) = job.get::<Session>()? {
            return Attempt::all(station, &session.id);
        }
    }
    Ok(Vec::new())
}

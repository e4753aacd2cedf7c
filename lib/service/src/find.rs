//! Finding the conversation that a person means by an id.

use anyhow::{Result, bail};
use grid_control::Detail;
use grid_model::report::Session;
use grid_model::{BeadId, Code, text};
use grid_runtime::Attempt;
use grid_transcripts::{Locator, Query};

use crate::Service;
use crate::owners::conversation;

impl Service<'_> {
    /// The latest conversation of a bead or of one of grid's sessions; or else the one whose own id
    /// is, or starts with, `id`.
    pub fn find(&self, id: &str) -> Result<Locator> {
        let mut wanted = id.to_owned();
        for attempt in self.attempts(id)?.iter().rev() {
            match conversation(attempt)? {
                Some((key, Some(path))) if path.is_file() => {
                    return Ok(Locator::new(key.harness, key.session_id, path));
                }
                Some((key, _)) => wanted = key.session_id,
                None => continue,
            }
            break;
        }
        let (page, _) = self.page(&Query { include_child_sessions: true, ..Query::default() })?;
        let mut found: Vec<_> = page.sessions.into_iter().map(|one| one.locator).collect();
        found.retain(|one| !wanted.is_empty() && one.session_id.starts_with(&wanted));
        let exact = found.iter().position(|one| one.session_id == wanted);
        match (exact, found.len()) {
            (Some(at), _) => Ok(found.swap_remove(at)),
            (_, 1) => Ok(found.swap_remove(0)),
            (_, 0) => bail!(
                Code::NoSession
                    .error(format!("no transcript is found for {:?}", text::head(id, 200)))
                    .hint("`grid-sessions list` shows the conversations")
            ),
            _ => {
                let ids: Vec<_> = found.into_iter().map(|one| one.session_id).collect();
                bail!(
                    Code::BadUsage
                        .error(format!("{id:?} could be {}", text::some_of(&ids)))
                        .hint("give more of the id")
                )
            }
        }
    }

    fn attempts(&self, id: &str) -> Result<Vec<Attempt>> {
        let Ok(id) = id.parse::<BeadId>() else { return Ok(Vec::new()) };
        for station in self.roots.stations() {
            if let Some(session) =
                grid_control::job_for(station, &id, Detail::Noted)?.get::<Session>()?
            {
                return Attempt::all(station, &session.id);
            }
        }
        Ok(Vec::new())
    }
}

//! Starting an agent, resuming a conversation, and joining an agent that runs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::settings::Ruling;
use grid_model::{Code, text};
use grid_runtime::{Attempt, Liveness, ResidentRequest, Roster};
use grid_transcripts::{Harness, Query, Registry, Session, View};
use serde_json::{Value, json};

use super::connections::{Connection, Runtimes};
use super::feed::Feed;
use crate::conversations::Conversations;
use crate::request::{Open, Policy};
use crate::roots::no_store;

const READY_TIMEOUT: Duration = Duration::from_secs(60);

/// What a runtime can do, which is the same for all three agents.
const CAPABILITIES: [&str; 8] = [
    "start_session",
    "resume_session",
    "attach_existing_process",
    "send_input",
    "stream_events",
    "interrupt",
    "steer",
    "respond_to_requests",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OpenMode {
    /// Starts an agent with a new conversation.
    Start,
    /// Joins the agent that has the conversation, or else starts one with it.
    Resume,
    /// Joins the agent that has the conversation.
    Join,
}

/// The reply to `runtimes.capabilities`.
pub(crate) fn capabilities(open: &Open) -> Result<Value> {
    open.validate()?;
    let capabilities = Value::from_iter(CAPABILITIES.map(|name| (name, true)));
    Ok(json!({ "harness": open.harness, "capabilities": capabilities }))
}

impl<'a> Runtimes<'a> {
    /// Opens a connection. Once its agent is ready, returns its events and the reply for the client.
    pub(crate) fn open(
        &self,
        conversations: &Conversations,
        mode: OpenMode,
        open: &Open,
    ) -> Result<(Feed, Value)> {
        open.validate()?;
        self.check_room()?;
        let connection = self.start_or_join(conversations, mode, open)?;
        let name = self.connect(connection.clone())?;
        let feed = match feed_when_ready(&name, &connection) {
            Ok(feed) => feed,
            Err(error) => {
                self.disconnect(&name)?;
                return Err(error);
            }
        };
        let handle = describe(open.harness, &connection.attempt);
        Ok((feed, json!({ "connection": name, "handle": handle })))
    }

    fn start_or_join(
        &self,
        conversations: &Conversations,
        mode: OpenMode,
        open: &Open,
    ) -> Result<Connection<'a>> {
        if mode == OpenMode::Start {
            return self.start(conversations, open, None);
        }
        let Some(id) = &open.runtime_id else {
            bail!(Code::BadUsage.error("params: missing field `runtime_id`"));
        };
        if let Some(connection) = self.join(open.harness, id)? {
            return Ok(connection);
        }
        if mode == OpenMode::Join {
            let message = "no agent that grid supervises has that conversation";
            bail!(Code::NoSession.error(message).hint("runtimes.resume starts one"));
        }
        self.start(conversations, open, Some(id))
    }

    /// Joins the live attempt whose conversation, bead or session has this id, if there is one.
    fn join(&self, harness: Harness, id: &str) -> Result<Option<Connection<'a>>> {
        for station in self.roots.stations() {
            for (session, bead) in Roster(station).open()? {
                let Some(attempt) = Attempt::latest(station, &session)? else { continue };
                let has_id = [session.as_str(), bead.as_str()].contains(&id)
                    || attempt.conversation().as_deref() == Some(id);
                if !has_id || attempt.agent() != harness.agent() {
                    continue;
                }
                let liveness = attempt.liveness()?;
                if liveness.may_have_owner() {
                    return Ok(Some(Connection::joined(station, attempt)));
                }
                if matches!(liveness, Liveness::Orphaned) {
                    let message = format!("processes of {bead} have outlived their supervisor");
                    let hint = format!("`grid-spawn stop {bead}` ends them");
                    bail!(Code::Busy.error(message).hint(hint));
                }
            }
        }
        Ok(None)
    }

    /// Starts an agent. `resume` is the id of the conversation to continue.
    fn start(
        &self,
        conversations: &Conversations,
        open: &Open,
        resume: Option<&str>,
    ) -> Result<Connection<'a>> {
        let station = match &self.roots.station {
            Some(station) if station.is_in_use() => station,
            _ => self.roots.fallback_station.as_ref().ok_or_else(no_store)?,
        };
        let resumed = match resume {
            Some(id) => Some(load_resumable(conversations, open.harness, id)?),
            None => None,
        };
        let dir = working_dir(open, resumed.as_ref())?;
        let request = ResidentRequest {
            agent: open.harness.agent(),
            model: open.model.as_deref(),
            dir: &dir,
            conversation: resumed
                .as_ref()
                .map(|session| (session.session_id.as_str(), session.usage.unwrap_or_default())),
        };
        let mut with_policy = station.clone();
        let approvals = &mut with_policy.settings.approvals;
        approvals.default = Some(default_ruling(open.policy, approvals.default));
        let attempt =
            grid_runtime::start_resident(&with_policy, request, grid_records::note_session)?;
        grid_steps::wake_dispatcher(station);
        Ok(Connection::started(station, attempt))
    }
}

fn feed_when_ready(name: &str, connection: &Connection) -> Result<Feed> {
    if connection.owns_agent {
        connection.attempt.await_ready(READY_TIMEOUT)?;
    }
    Feed::new(name, connection)
}

/// The ruling for calls that no rule matches, from the client's policy and the settings.
fn default_ruling(policy: Policy, configured: Option<Ruling>) -> Ruling {
    match (policy, configured.unwrap_or(Ruling::Ask)) {
        (Policy::Yolo, Ruling::Ask) => Ruling::Allow,
        (_, ruling) => ruling,
    }
}

/// The folder that the request names, or else the one in which the resumed conversation ran.
fn working_dir(open: &Open, resumed: Option<&Session>) -> Result<PathBuf> {
    let resumed_dir = resumed.and_then(|session| session.cwd.as_ref()).map(PathBuf::from);
    let Some(cwd) = open.cwd.clone().or(resumed_dir) else {
        bail!(Code::BadUsage.error("params: missing field `cwd`"));
    };
    match cwd.canonicalize() {
        Ok(dir) if dir.is_dir() && dir.to_str().is_some() => Ok(dir),
        _ => bail!(Code::BadUsage.error(format!("cwd: {} is no folder", cwd.display()))),
    }
}

/// Loads a conversation without its messages. Fails if another agent has it open, since two agents
/// that write one transcript would corrupt it.
fn load_resumable(conversations: &Conversations, harness: Harness, id: &str) -> Result<Session> {
    let query = Query { harnesses: Some(vec![harness]), ..Query::default() };
    let (page, _unreadable) = conversations.query(&query)?;
    // An id that starts with a dash would be an option on the agent's command line.
    let found =
        page.sessions.iter().find(|found| found.locator.session_id == id && !id.starts_with('-'));
    let Some(found) = found else {
        let message = format!("{} has no conversation {:?}", harness.name(), text::head(id, 200));
        bail!(Code::NoSession.error(message));
    };
    if Registry::read(&conversations.roots.homes).find(harness, id).is_some() {
        bail!(Code::Busy.error("an agent that grid does not supervise has that conversation open"));
    }
    grid_transcripts::load(&found.locator, View { tail_messages: Some(0), ..View::default() })
}

/// The protocol's handle for a runtime.
fn describe(harness: Harness, attempt: &Attempt) -> Value {
    let protocol = match harness {
        Harness::ClaudeCode => "stream-json",
        Harness::Codex => "app-server",
        Harness::Pi => "rpc",
    };
    let endpoint = json!({
        "kind": "local_process",
        "pid": attempt.record().pid,
        "command": attempt.argv(),
        "protocol": protocol,
    });
    json!({
        "harness": harness,
        "runtime_id": attempt.conversation(),
        "endpoint": endpoint,
        "bead": attempt.bead(),
    })
}

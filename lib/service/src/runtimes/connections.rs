//! The client's connections to live agents, and sending input over them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::thread;

use anyhow::{Result, bail};
use grid_mailbox::{Operation, Outcome};
use grid_model::{Code, text};
use grid_runtime::{Attempt, Halt, Liveness, Roster};
use grid_station::Station;
use serde_json::{Value, json};

use crate::lock::lock;
use crate::roots::Roots;

const MAX_CONNECTIONS: usize = 64;
const MAX_STEER_CHARS: usize = 50_000;
/// How many of an agent's own requests a connection remembers.
const MAX_AGENT_REQUESTS: usize = 64;

pub(crate) struct Runtimes<'a> {
    pub(super) roots: &'a Roots,
    connections: Mutex<Connections<'a>>,
}

#[derive(Default)]
struct Connections<'a> {
    /// How many connections have been made, which gives each its name.
    count: u64,
    by_name: BTreeMap<String, Connection<'a>>,
    is_shut_down: bool,
}

#[derive(Clone)]
pub(super) struct Connection<'a> {
    station: &'a Station,
    pub(super) attempt: Attempt,
    /// Whether this service started the agent. The service stops no other agent.
    pub(super) owns_agent: bool,
    /// Newest first.
    agent_requests: VecDeque<AgentRequest>,
}

/// A request for approval that the agent has made in its own protocol.
#[derive(Clone)]
struct AgentRequest {
    id: Value,
    /// The id of the tool call that the request is about.
    call_id: String,
}

impl<'a> Connection<'a> {
    /// A connection to an agent that this service has started.
    pub(super) fn started(station: &'a Station, attempt: Attempt) -> Self {
        Self { station, attempt, owns_agent: true, agent_requests: VecDeque::new() }
    }

    /// A connection to an agent that was running already.
    pub(super) fn joined(station: &'a Station, attempt: Attempt) -> Self {
        Self { owns_agent: false, ..Self::started(station, attempt) }
    }

    /// The id of the tool call that one of the agent's own requests is about.
    pub(super) fn call_of_request(&self, request_id: &Value) -> Option<&str> {
        let request = self.agent_requests.iter().find(|request| request.id == *request_id)?;
        Some(&request.call_id)
    }

    /// Stops the agent if this service started it, and returns once none of its processes is left.
    fn stop_owned_agent(&self) -> Result<()> {
        if self.owns_agent {
            self.attempt.stop(self.station, &Halt::Stop)?;
        }
        Ok(())
    }
}

impl Connections<'_> {
    fn check_room(&self) -> Result<()> {
        if self.is_shut_down {
            bail!(Code::SessionEnded.error("the server is ending, and its runtimes with it"));
        }
        if self.by_name.len() >= MAX_CONNECTIONS {
            let message = format!("there are {MAX_CONNECTIONS} connections already");
            bail!(Code::Busy.error(message).hint("close one first"));
        }
        Ok(())
    }
}

impl<'a> Runtimes<'a> {
    pub(crate) fn new(roots: &'a Roots) -> Self {
        Self { roots, connections: Mutex::default() }
    }

    /// Closes all connections in parallel, and refuses new ones.
    pub(crate) fn shut_down(&self) -> Result<()> {
        let names: Vec<_> = {
            let mut connections = lock(&self.connections);
            connections.is_shut_down = true;
            connections.by_name.keys().cloned().collect()
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                names.iter().map(|name| scope.spawn(|| self.disconnect(name))).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        })
    }

    /// Fails if a new connection would be refused.
    pub(super) fn check_room(&self) -> Result<()> {
        lock(&self.connections).check_room()
    }

    /// Adds a connection and returns its name. If it is refused, an agent started for it is stopped.
    pub(super) fn connect(&self, connection: Connection<'a>) -> Result<String> {
        let mut connections = lock(&self.connections);
        if let Err(refusal) = connections.check_room() {
            drop(connections);
            connection.stop_owned_agent()?;
            return Err(refusal);
        }
        connections.count += 1;
        let name = format!("runtime-{}", connections.count);
        connections.by_name.insert(name.clone(), connection);
        Ok(name)
    }

    /// Closes a connection if it is still open, and stops the agent if this service started it.
    pub(crate) fn disconnect(&self, name: &str) -> Result<()> {
        let Ok(connection) = self.connection(name) else { return Ok(()) };
        // The connection stays until its agent is gone, so that another thread that closes it waits too.
        connection.stop_owned_agent()?;
        lock(&self.connections).by_name.remove(name);
        if connection.owns_agent
            && let Some(station) = &self.roots.fallback_station
        {
            remove_ended_sessions(station)?;
        }
        Ok(())
    }

    fn connection(&self, name: &str) -> Result<Connection<'a>> {
        let Some(connection) = lock(&self.connections).by_name.get(name).cloned() else {
            let message = format!("there is no connection {:?}", text::head(name, 100));
            bail!(Code::BadUsage.error(message));
        };
        Ok(connection)
    }

    /// The connection for a request that acts on its agent. For those, the protocol reports a missing
    /// connection as an unsupported action, and not as an invalid argument.
    pub(super) fn connection_to_act_on(&self, name: &str) -> Result<Connection<'a>> {
        self.connection(name).map_err(|error| Code::Unsupported.error(error.to_string()).into())
    }

    /// Whether closing this connection stops its agent.
    pub(crate) fn owns_agent(&self, name: &str) -> Result<bool> {
        Ok(self.connection(name)?.owns_agent)
    }

    /// The connection that `runtimes.close` means. Of several to one runtime, its owner is preferred.
    pub(crate) fn connection_name(
        &self,
        name: Option<String>,
        runtime_id: Option<String>,
    ) -> Result<String> {
        if let Some(name) = name {
            return Ok(name);
        }
        if runtime_id.is_some() {
            let connections = lock(&self.connections);
            let found = connections
                .by_name
                .iter()
                .filter(|(_, connection)| connection.attempt.conversation() == runtime_id)
                .max_by_key(|(_, connection)| connection.owns_agent);
            if let Some((name, _)) = found {
                return Ok(name.clone());
            }
        }
        bail!(Code::BadUsage.error("give a connection, or the runtime_id of one"))
    }

    pub(crate) fn send_input(&self, name: &str, text: String, images: &[String]) -> Result<Value> {
        if !images.is_empty() {
            let hint = "name the image's file in the text";
            bail!(Code::Unsupported.error("an input is text alone").hint(hint));
        }
        let turn_id = self.post(name, Operation::Submit { text })?;
        Ok(json!({ "turn_id": turn_id }))
    }

    pub(crate) fn steer(&self, name: &str, text: String) -> Result<Value> {
        if !(1..=MAX_STEER_CHARS).contains(&text.chars().count()) {
            bail!(Code::BadUsage.error(format!("text: give 1 to {MAX_STEER_CHARS} characters")));
        }
        self.post(name, Operation::Steer { text })?;
        Ok(json!({}))
    }

    pub(crate) fn interrupt(&self, name: &str) -> Result<Value> {
        self.connection_to_act_on(name)?.attempt.interrupt()?;
        Ok(json!({}))
    }

    /// Posts an operation to the agent's mailbox, and returns its id once the supervisor has accepted
    /// it. The client learns how it ends from the connection's events.
    fn post(&self, name: &str, operation: Operation) -> Result<String> {
        let attempt = self.connection_to_act_on(name)?.attempt;
        let pending = attempt.request(None, operation)?;
        if let grid_runtime::Reply::Ended(answer) = pending.until(|_| true)?
            && answer.outcome == Outcome::Refused
            && let Some(problem) = answer.problem()
        {
            bail!(problem);
        }
        Ok(pending.id.to_string())
    }

    /// Remembers an agent's own request, so that the client can answer it by that id.
    pub(super) fn remember_agent_request(&self, name: &str, id: &Value, call_id: &str) {
        if let Some(connection) = lock(&self.connections).by_name.get_mut(name) {
            let request = AgentRequest { id: id.clone(), call_id: call_id.into() };
            connection.agent_requests.push_front(request);
            connection.agent_requests.truncate(MAX_AGENT_REQUESTS);
        }
    }
}

/// Takes the sessions that have ended off the roster. The fallback station has no tick to do that.
fn remove_ended_sessions(station: &Station) -> Result<()> {
    for (session, _bead) in Roster(station).open()? {
        if let Ok(Some(attempt)) = Attempt::latest(station, &session)
            && let Ok(Liveness::Ended) = attempt.liveness()
        {
            Roster(station).remove(&session)?;
        }
    }
    Ok(())
}

//! Connections to live agents. Each is a supervised session, and is reached through its mailbox.

mod approvals;
mod open;

use std::collections::{BTreeMap, VecDeque};
use std::thread;

use anyhow::{Result, bail};
use grid_mailbox::Operation;
use grid_model::{Code, text};
use grid_runtime::{Attempt, Halt, Liveness, Roster};
use grid_station::Station;
use serde_json::{Value, json};

pub(crate) use self::open::{How, capabilities};
use crate::{Service, lock};

const MOST_CONNECTIONS: usize = 64;
const STEER_CHARS: usize = 50_000;
/// How many of an agent's own requests are remembered.
const RECENT_REQUESTS: usize = 64;

#[derive(Clone)]
struct Connection<'a> {
    station: &'a Station,
    attempt: Attempt,
    /// Whether this service started the agent. It stops no other.
    is_own: bool,
    /// The id of each request that the agent has made itself, and of the call that it is about.
    requests: VecDeque<(Value, String)>,
}

#[derive(Default)]
pub(crate) struct Connections<'a> {
    made: u64,
    open: BTreeMap<String, Connection<'a>>,
    is_shut: bool,
}

impl Connection<'_> {
    /// Returns once no process of an agent of our own is left.
    fn end(&self) -> Result<()> {
        self.is_own.then(|| self.attempt.stop(self.station, &Halt::Stop)).transpose().map(drop)
    }
}

impl<'a> Service<'a> {
    /// Stops the agents that this service has started, and starts no more.
    pub(crate) fn shut_down(&self) -> Result<()> {
        let names: Vec<_> = {
            let mut connections = lock(&self.connections);
            connections.is_shut = true;
            connections.open.keys().cloned().collect()
        };
        thread::scope(|scope| {
            let ends: Vec<_> =
                names.iter().map(|name| scope.spawn(|| self.disconnect(name))).collect();
            ends.into_iter().flat_map(|end| end.join()).collect()
        })
    }

    fn connect(&self, station: &'a Station, attempt: &Attempt, is_own: bool) -> Result<String> {
        let connection =
            Connection { station, attempt: attempt.clone(), is_own, requests: VecDeque::new() };
        let mut connections = lock(&self.connections);
        if let Err(refusal) = connections.admit() {
            drop(connections);
            return connection.end().and(Err(refusal));
        }
        connections.made += 1;
        let name = format!("runtime-{}", connections.made);
        connections.open.insert(name.clone(), connection);
        Ok(name)
    }

    /// The connection stays until its agent is gone, so that whoever else ends it waits too.
    pub(crate) fn disconnect(&self, name: &str) -> Result<()> {
        let Ok(connection) = self.connection(name) else { return Ok(()) };
        connection.end()?;
        lock(&self.connections).open.remove(name);
        self.roots.apart.as_ref().filter(|_| connection.is_own).map_or(Ok(()), tidy)
    }

    fn connection(&self, name: &str) -> Result<Connection<'a>> {
        let unknown =
            || Code::BadUsage.error(format!("there is no connection {:?}", text::head(name, 100)));
        Ok(lock(&self.connections).open.get(name).cloned().ok_or_else(unknown)?)
    }

    /// The connection that `runtimes.close` means, and whether closing it ends its agent.
    pub(crate) fn closing(
        &self,
        name: Option<String>,
        runtime_id: Option<String>,
    ) -> Result<(String, bool)> {
        let by_id = || {
            let connections = lock(&self.connections);
            let all = connections.open.iter().filter(|(_, one)| {
                runtime_id.is_some() && one.attempt.conversation() == runtime_id
            });
            all.max_by_key(|(_, one)| one.is_own).map(|(name, _)| name.clone())
        };
        let name = name
            .or_else(by_id)
            .ok_or_else(|| Code::BadUsage.error("give a connection, or the runtime_id of one"))?;
        self.connection(&name).map(|connection| (name, connection.is_own))
    }

    /// The protocol has no runtime to act on as unsupported, and not as a mistake.
    fn attempt(&self, name: &str) -> Result<Attempt> {
        let connection =
            self.connection(name).map_err(|error| Code::Unsupported.error(error.to_string()))?;
        Ok(connection.attempt)
    }

    pub(crate) fn send_input(&self, name: &str, text: String, images: &[String]) -> Result<Value> {
        if !images.is_empty() {
            bail!(
                Code::Unsupported
                    .error("an input is text alone")
                    .hint("name the image's file in the text")
            );
        }
        Ok(json!({ "turn_id": self.post(name, Operation::Submit { text })? }))
    }

    pub(crate) fn steer(&self, name: &str, text: String) -> Result<Value> {
        if !(1..=STEER_CHARS).contains(&text.chars().count()) {
            bail!(Code::BadUsage.error(format!("text: give 1 to {STEER_CHARS} characters")));
        }
        self.post(name, Operation::Steer { text }).map(|_| json!({}))
    }

    pub(crate) fn interrupt(&self, name: &str) -> Result<Value> {
        self.attempt(name)?.interrupt().map(|()| json!({}))
    }

    /// Gives the operation's id, once the owner has taken it. How it ends is an event.
    fn post(&self, name: &str, operation: Operation) -> Result<String> {
        let attempt = self.attempt(name)?;
        let pending = attempt.request(None, operation)?;
        match pending.until(|_| true)? {
            grid_runtime::Reply::Ended(answer)
                if answer.outcome == grid_mailbox::Outcome::Refused =>
            {
                answer.problem().map_or(Ok(()), Err)?
            }
            _ => {}
        }
        Ok(pending.id.to_string())
    }

    pub(crate) fn note_request(&self, name: &str, id: &Value, call: &str) {
        if let Some(Connection { requests, .. }) = lock(&self.connections).open.get_mut(name) {
            requests.push_front((id.clone(), call.into()));
            requests.truncate(RECENT_REQUESTS);
        }
    }
}

impl Connections<'_> {
    fn admit(&self) -> Result<()> {
        if self.is_shut {
            bail!(Code::SessionEnded.error("the server is ending, and its runtimes with it"));
        }
        if self.open.len() >= MOST_CONNECTIONS {
            bail!(
                Code::Busy
                    .error(format!("there are {MOST_CONNECTIONS} connections already"))
                    .hint("close one first")
            );
        }
        Ok(())
    }
}

/// No tick comes to a station that is apart, to finish with the sessions that have ended.
fn tidy(station: &Station) -> Result<()> {
    for (session, _) in Roster(station).open()? {
        let liveness = Attempt::latest(station, &session)
            .and_then(|latest| latest.map(|one| one.liveness()).transpose());
        if matches!(liveness, Ok(Some(Liveness::Ended))) {
            Roster(station).remove(&session)?;
        }
    }
    Ok(())
}

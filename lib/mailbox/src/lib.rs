//! Request files to a session's supervisor, and the result files that answer them.
//!
//! Both appear by rename and never change. A request names its attempt's token, so one that was
//! meant for an earlier attempt cannot act on a later one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_core::os::Watch;
use grid_core::{Problem, store};
use serde::{Deserialize, Serialize};
use ulid::Ulid;

const MAX_REQUEST_BYTES: u64 = 16 << 20;

/// What a client asks of the supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Operation {
    /// End the agent and all that it started.
    Stop,
    /// Do what Ctrl-C would.
    Interrupt,
    /// Give the agent this text, ending in a newline.
    Send { text: String },
}

#[derive(Serialize, Deserialize)]
struct Request {
    token: String,
    #[serde(flatten)]
    operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Answer {
    Done,
    Refused { code: String, message: String },
}

impl Answer {
    pub fn refused(code: &str, message: impl Into<String>) -> Self {
        Self::Refused { code: code.into(), message: message.into() }
    }
}

/// The name that a request and its result share.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket(String);

#[derive(Clone)]
pub struct Mailbox {
    requests: PathBuf,
    results: PathBuf,
}

impl Mailbox {
    /// The mailbox in a session's folder.
    pub fn of(session: &Path) -> Self {
        Self { requests: session.join("requests"), results: session.join("results") }
    }

    pub fn post(&self, token: &str, operation: Operation) -> Result<Ticket> {
        let name = format!("{}.json", Ulid::generate());
        store::write_cache(
            &self.requests.join(&name),
            &Request { token: token.into(), operation },
        )?;
        Ok(Ticket(name))
    }

    pub fn result(&self, ticket: &Ticket) -> Result<Option<Answer>> {
        store::read(&self.results.join(&ticket.0))
    }

    /// Makes the folder that clients put their requests in.
    pub fn prepare(&self) -> Result<()> {
        store::make_dir(&self.requests)
    }

    /// Whether this user could post a request.
    pub fn is_open(&self) -> bool {
        nix::unistd::access(&self.requests, nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// Wakes the supervisor when a request arrives.
    pub fn watch(&self) -> Watch {
        Watch::new(&[&self.requests])
    }

    /// Wakes a client when a result arrives.
    pub fn watch_results(&self) -> Result<Watch> {
        store::make_dir(&self.results)?;
        Ok(Watch::new(&[&self.results]))
    }

    /// The new requests for this attempt, oldest first. All others are refused on the way.
    ///
    /// `taken` holds those that were given before and have no result yet.
    pub fn pending(
        &self,
        token: &str,
        taken: &mut Vec<Ticket>,
    ) -> Result<Vec<(Ticket, Operation)>> {
        let (mut pending, mut unanswered) = (Vec::new(), Vec::new());
        for name in store::names(&self.requests)? {
            let ticket = Ticket(name);
            if !ticket.0.ends_with(".json") || store::exists(&self.results.join(&ticket.0))? {
                continue;
            }
            unanswered.push(ticket.clone());
            if taken.contains(&ticket) {
                continue;
            }
            match self.read(&ticket, token) {
                Ok(operation) => pending.push((ticket, operation)),
                // A refusal that cannot be written must not keep a stop waiting behind it.
                Err(refusal) => drop(self.answer(&ticket, &refusal)),
            }
        }
        *taken = unanswered;
        Ok(pending)
    }

    fn read(&self, ticket: &Ticket, token: &str) -> Result<Operation, Answer> {
        let path = self.requests.join(&ticket.0);
        if !path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_REQUEST_BYTES) {
            return Err(Answer::refused(
                "bad_request",
                "a request is a plain file of at most 16 MiB",
            ));
        }
        match store::read::<Request>(&path) {
            Ok(Some(request)) if request.token == token => Ok(request.operation),
            Ok(_) => Err(Answer::refused("stale_request", "the token is not this attempt's")),
            Err(error) => Err(Answer::refused("bad_request", Problem::of(&error).message)),
        }
    }

    pub fn answer(&self, ticket: &Ticket, answer: &Answer) -> Result<()> {
        store::write_cache(&self.results.join(&ticket.0), answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_attempts_well_formed_requests_are_pending() {
        let dir = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::of(dir.path());
        let stale = mailbox.post("old", Operation::Stop).unwrap();
        let good = mailbox.post("new", Operation::Stop).unwrap();
        std::fs::write(mailbox.requests.join("0.json"), "{").unwrap();

        assert_eq!(
            mailbox.pending("new", &mut Vec::new()).unwrap(),
            [(good.clone(), Operation::Stop)]
        );
        let code = |ticket| serde_json::json!(mailbox.result(ticket).unwrap())["code"].clone();
        assert_eq!(code(&stale), "stale_request");
        assert_eq!(code(&Ticket("0.json".into())), "bad_request");

        mailbox.answer(&good, &Answer::Done).unwrap();
        assert_eq!(mailbox.pending("new", &mut Vec::new()).unwrap(), []);
    }
}

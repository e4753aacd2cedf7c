//! What a person can have done. Each act names all that it was decided on, and the station refuses
//! it if that has changed.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use grid_mailbox::{Approval, Decision, Operation, OperationId};
use grid_model::{AttemptId, BeadId, Code};
use grid_runtime::{Attempt, Halt, Reply};
use grid_station::Station;
use grid_sys::os::{self, Lifetime};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fence {
    pub(crate) session: BeadId,
    pub(crate) attempt: AttemptId,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Act {
    Send {
        to: Fence,
        operation: OperationId,
        text: String,
        steers: bool,
    },
    /// With the turn that is meant, where there are turns.
    Interrupt(Fence, Option<OperationId>),
    Close(Fence),
    Stop(Fence),
    Answer(Fence, Box<Approval>, Decision),
    Decide {
        gate: BeadId,
        reason: String,
        retries: bool,
    },
    Open(String),
    Begin(String),
    /// Of a task that is being prepared.
    CallOff(BeadId),
}

impl Act {
    /// The question to ask first, and what it is about. Harmless acts have none.
    pub(crate) fn question(&self, bead: &str) -> Option<(String, String)> {
        let (question, about) = match self {
            Self::Interrupt(_, Some(_)) => {
                ("Cancel the turn of", "What its tools started is ended. The agent stays.")
            }
            Self::Interrupt(..) => ("Send Ctrl-C to", "A command may take that for its end."),
            Self::Close(_) => ("Finish", "It does what is queued and exits. Its worktree stays."),
            Self::Stop(_) | Self::CallOff(_) => {
                ("Stop", "The agent and its children are ended. Any work stays in its worktree.")
            }
            Self::Answer(_, approval, decision) => {
                let (call, verb) =
                    (&approval.call, if *decision == Decision::Allow { "Allow" } else { "Deny" });
                let rest = call
                    .input
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, value)| !value.is_null() && **value != *call.subject);
                let rest: String = rest
                    .map(|(key, value)| {
                        format!(
                            "\n{key}: {}",
                            value.as_str().map_or(value.to_string(), String::from)
                        )
                    })
                    .collect();
                return Some((
                    format!("{verb} this {} call of {bead}?", call.tool),
                    format!("{}\n{rest}", call.subject),
                ));
            }
            Self::Decide { reason, retries: true, .. } => {
                return Some((format!("Try {bead} again, with a new budget?"), reason.clone()));
            }
            Self::Decide { reason, .. } => {
                return Some((
                    format!("Give up {bead}? Its worktree and branch stay."),
                    reason.clone(),
                ));
            }
            Self::Send { .. } | Self::Open(_) | Self::Begin(_) => return None,
        };
        Some((format!("{question} {bead}?"), about.into()))
    }

    /// Gives the words for what was done. Tasks are begun and called off by the loop, which holds them.
    pub(crate) fn perform(&self, station: &Station) -> Result<String> {
        let ask = |fence: &Fence, id: Option<&OperationId>, body| {
            settled(fence.find(station)?.request(id.cloned(), body)?.result()?)
        };
        Ok(match self {
            Self::Send { to, operation, text, steers: true } => {
                ask(to, Some(operation), Operation::Steer { text: text.clone() })
                    .map(|_| "The turn has taken the message.")?
            }
            Self::Send { to, operation, text, .. } => {
                settled(
                    to.find(station)?
                        .request(Some(operation.clone()), Operation::Submit { text: text.clone() })?
                        .until(|_| true)?,
                )?;
                "The session has the message."
            }
            Self::Interrupt(fence, Some(turn)) => match ask(
                fence,
                None,
                Operation::Cancel { target: turn.clone(), agent_session: None },
            )?
            .record()["target_outcome"]
                .as_str()
            {
                Some("cancelled") => "The turn is cancelled.",
                _ => "That turn had already ended.",
            },
            Self::Interrupt(fence, None) => {
                ask(fence, None, Operation::Interrupt).map(|_| "Ctrl-C was sent.")?
            }
            Self::Close(fence) => {
                ask(fence, None, Operation::Close).map(|_| "The session has ended.")?
            }
            Self::Stop(fence) => {
                fence.find(station)?.stop(station, &Halt::Stop).map(|_| "It is stopped.")?
            }
            Self::Answer(fence, approval, decision) => {
                settled(
                    grid_control::Question::of(&fence.find(station)?, (**approval).clone())
                        .answer(station, *decision, None)?,
                )?;
                if *decision == Decision::Allow {
                    "The call is allowed."
                } else {
                    "The call is denied."
                }
            }
            Self::Decide { gate, retries, .. } => {
                grid_control::decide_gate(station, gate, *retries)?;
                if *retries {
                    "It is tried again, once a dispatcher runs."
                } else {
                    "It is given up."
                }
            }
            Self::Open(url) => return browse(station, url).with_context(|| url.clone()),
            Self::Begin(_) | Self::CallOff(_) => "",
        }
        .into())
    }
}

impl Fence {
    fn find(&self, station: &Station) -> Result<Attempt> {
        let latest =
            Attempt::latest(station, &self.session)?.filter(|latest| latest.id() == self.attempt);
        Ok(latest.ok_or_else(|| {
            Code::StaleRequest.error("another attempt has begun since, so nothing was done")
        })?)
    }
}

fn settled(reply: Reply) -> Result<Reply> {
    reply.problem().map_or(Ok(reply), |problem| bail!(problem))
}

fn browse(station: &Station, url: &str) -> Result<String> {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let name = station.env.get("BROWSER").unwrap_or(usual.as_ref());
    let program = station
        .env
        .which(name, &station.repository.root)
        .context("no browser was found; BROWSER names one")?;
    let mut browser = Command::new(program);
    os::isolate(
        browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()),
        Lifetime::Independent,
    );
    let mut child = browser.spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(format!("The browser has {url}"))
}

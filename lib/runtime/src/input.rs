//! Reaching an agent that is running: text, an interrupt, or its screen.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_core::record::word;
use grid_core::settings::AgentKind;
use grid_core::{Code, Problem, Station};
use grid_mailbox::{Answer, Mailbox, Operation};

use crate::attempt::Mode;
use crate::{Attempt, Liveness, provider};

const SAFETY_NET: Duration = Duration::from_millis(100);

impl Attempt {
    /// Gives the agent text, ending in a newline. Waits `patience` for it to be taken.
    pub fn send(&self, text: &str, patience: Duration) -> Result<()> {
        self.ensure_running()?;
        if self.plan.mode == Mode::OneTurn {
            bail!(
                Code::SessionOneTurn
                    .error(format!("{} has one turn, and its input is closed", self.plan.session))
                    .hint("start a session with --long-lived or --interactive to send it text")
            );
        }
        self.ask(Operation::Send { text: text.into() }, patience)
    }

    /// Does what Ctrl-C would.
    pub fn interrupt(&self, patience: Duration) -> Result<()> {
        self.ensure_running()?;
        if self.plan.agent != AgentKind::Command && self.plan.mode != Mode::Interactive {
            bail!(
                Code::Unsupported
                    .error(format!(
                        "a headless {} session cannot be interrupted",
                        word(self.plan.agent)
                    ))
                    .hint(format!("`grid-spawn stop {}` ends it", self.bead()))
            );
        }
        self.ask(Operation::Interrupt, patience)
    }

    /// The command that joins the session's screen.
    pub fn attach(&self, station: &Station) -> Result<Command> {
        self.ensure_running()?;
        provider::of(self.plan.provider).attach(station, &self.dir)
    }

    fn ensure_running(&self) -> Result<()> {
        if self.liveness()? != Liveness::Running {
            bail!(
                Code::SessionEnded
                    .error(format!("{} has no running agent", self.plan.session))
                    .hint(format!("`grid-spawn start {}` starts one", self.bead()))
            );
        }
        Ok(())
    }

    fn ask(&self, operation: Operation, patience: Duration) -> Result<()> {
        let (mailbox, began) = (Mailbox::of(self.session_dir()), Instant::now());
        let watch = mailbox.watch_results()?;
        let ticket = mailbox.post(&self.token()?, operation)?;
        loop {
            // Looked at first: a supervisor answers before it goes.
            let running = self.ensure_running();
            match mailbox.result(&ticket)? {
                Some(Answer::Done) => return Ok(()),
                Some(Answer::Refused { code, message }) => {
                    bail!(Problem {
                        code: Code::from_name(&code).unwrap_or(Code::SessionEnded),
                        message,
                        hint: None
                    })
                }
                None => running?,
            }
            if began.elapsed() >= patience {
                bail!(
                    Code::NotDelivered
                        .error(format!(
                            "the agent has not taken it within {}",
                            humantime::format_duration(patience)
                        ))
                        .hint("it stays queued while the agent runs, so do not send it again")
                );
            }
            watch.wait(SAFETY_NET);
        }
    }
}

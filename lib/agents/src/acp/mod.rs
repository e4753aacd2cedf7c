//! Any agent that speaks the Agent Client Protocol.
//!
//! `protocol` is the one place that has state. It turns the agent's stream of fragments into `record`s,
//! which are what the log keeps and the reader reads. `profile` has what differs between the agents.

mod calls;
mod handshake;
mod needs;
mod profile;
mod protocol;
mod record;
#[cfg(test)]
mod tests;
mod turn;
mod usage;

use std::path::PathBuf;

use grid_model::report::Usage;
use grid_sys::Env;

pub use self::profile::{PROFILES, Profile};
pub use self::protocol::MAX_LINE_BYTES;
use crate::agent::{Agent, Launch};
use crate::choice::Choice;
use crate::credentials::{Credentials, ProviderSetup};
use crate::needs::{Needs, NeedsSetup};
use crate::output::OutputReader;
use crate::protocol::{Protocol, ProtocolSetup};

pub(crate) struct Acp;

impl Agent for Acp {
    // The conversation and the model are chosen within the protocol.
    fn argv(&self, launch: &Launch) -> Vec<String> {
        [&launch.choice.command[..], &launch.choice.args].concat()
    }

    fn variables(&self, choice: &Choice) -> &'static [&'static str] {
        Profile::of(&choice.command).variables
    }

    fn asking_variables(&self, choice: &Choice) -> &'static [(&'static str, &'static str)] {
        Profile::of(&choice.command).asking_variables
    }

    fn credentials(&self, setup: &ProviderSetup) -> Credentials {
        needs::credentials(setup)
    }

    fn needs(&self, setup: &NeedsSetup) -> Needs {
        needs::needs(setup)
    }

    fn install_hint(&self) -> &'static str {
        "install it, and set agent.command to what starts it for ACP, like [\"gemini\", \"--acp\"]"
    }

    // The records have this run's usage alone.
    fn reader(&self, _earlier: Usage) -> Box<dyn OutputReader> {
        Box::<record::RecordReader>::default()
    }

    fn show(&self, line: &str) -> Option<String> {
        record::show_line(line)
    }

    fn transcript(&self, _: &Env, _: &str) -> Option<PathBuf> {
        None
    }

    fn billing(&self, _: &Env) -> Option<String> {
        None
    }

    fn protocol(&self, setup: &ProtocolSetup) -> Option<Box<dyn Protocol>> {
        Some(Box::new(protocol::AcpProtocol::new(setup)))
    }

    fn has_only_its_protocol(&self) -> bool {
        true
    }
}

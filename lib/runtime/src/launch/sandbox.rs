//! Putting an attempt's agent into its sandbox.

use std::path::{Path, PathBuf};

use grid_station::{Purpose, SandboxedAgent};

use super::spec::AttemptSpec;
use crate::attempt::layout::session_dir;
use crate::attempt::plan::Plan;

/// The words that go before the command lines of an attempt's plan.
pub(super) fn sandbox_words(spec: &AttemptSpec, attempt: &Plan, prompt: &Path) -> Vec<String> {
    let AttemptSpec { station, place, choice, .. } = *spec;
    let agent = SandboxedAgent {
        kind: choice.kind,
        command: choice.command.clone(),
        conversation: attempt.resume.as_ref().map(|resume| resume.conversation.clone()),
        conversations: Some(session_dir(station, spec.session).join("conversations")),
    };
    let mut plan = station.sandbox_plan(place, Purpose::Agent(agent));
    plan.read.push(prompt.into());
    // A file that the settings give to the agent is meant to be read, and so is Pi's extension.
    if spec.request.command.is_empty() {
        let values = attempt.argv.iter().map(|word| word.rsplit('=').next().unwrap_or(word));
        plan.read
            .extend(values.map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()));
    }
    station.sandbox_words(&plan).into()
}

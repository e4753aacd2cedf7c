//! An agent's hook call, as a request to its session's owner. A guest's first call starts that owner.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, bail};
use grid_agents::ToolCall;
use grid_agents::hooks::HookCall;
use grid_mailbox::{Answer, Call, Decision, Hook, HookStage, Operation, OperationId};
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem, derived_name, text};
use grid_station::{Invocation, Station};
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::guest::GuestSession;
use super::spec::NoteSession;
use crate::attempt::Attempt;
use crate::client::Reply;
use crate::redact::Redactor;

/// More of a tool's result than this is never recorded.
const OUTPUT_BYTES: usize = 8 << 10;

/// Returns what the hook is to print, given what it read. A call that comes before a tool runs is
/// denied unless the session's owner lets it pass.
pub fn answer_hook(
    kind: AgentKind,
    input: Result<String>,
    invocation: &Invocation,
    note_session: NoteSession,
) -> Result<Option<Value>> {
    let Some(hooks) = grid_agents::agent(kind).hooks() else { return Ok(None) };
    let call = input.and_then(|json| parse_call(&json, invocation));
    let stage = call.as_ref().map_or(HookStage::Before, stage_of);
    let answer = match Attempt::of_env(&invocation.env) {
        Ok(Some(own)) => call.and_then(|call| ask_owner(&own, call)),
        Err(error) => Err(error),
        Ok(None) => {
            let dir = project_dir(kind, call.as_ref().ok(), invocation);
            let found = Station::find(Invocation { dir: dir.clone(), ..invocation.clone() });
            let Some(station) = found.ok().filter(Station::is_in_use) else { return Ok(None) };
            let answer = call.and_then(|call| {
                let attempt = guest_attempt(&station, kind, &call, &dir, note_session)?;
                ask_owner(&attempt, call)
            });
            match answer {
                // With no rule to keep, a person's own agent is not held up.
                Err(error) if has_no_rules(&station) => return Err(error),
                answer => answer,
            }
        }
    };
    match answer {
        Ok(answer) => Ok(match answer.decision {
            // The agent decides for itself.
            None => None,
            Some(Decision::Allow) => hooks.verdict(None),
            Some(Decision::Deny) => hooks.verdict(Some(&answer.reason.unwrap_or_default())),
        }),
        Err(error) if stage == HookStage::Before => {
            let reason = format!("grid cannot judge this call: {}", Problem::of(&error).message);
            Ok(hooks.verdict(Some(&reason)))
        }
        Err(error) => Err(error),
    }
}

fn parse_call(json: &str, invocation: &Invocation) -> Result<HookCall> {
    let json = Redactor::new(invocation.env.secrets()).whole(json);
    let call = serde_json::from_str(&json)
        .map_err(|error| Code::BadInput.error(format!("stdin: {error}")))?;
    let mut call = HookCall::of(&call);
    // From a sandbox, the path could be that of any file outside. The conversation's id finds its own.
    if invocation.env.get(grid_sys::relay::RELAYED_VARIABLE).is_some() {
        call.transcript = None;
    }
    Ok(call)
}

/// A call that names no event is taken to guard a tool.
fn stage_of(call: &HookCall) -> HookStage {
    match call.event.as_str() {
        "PreToolUse" | "" => HookStage::Before,
        "PostToolUse" => HookStage::After,
        "PostToolUseFailure" => HookStage::Failed,
        _ => HookStage::Other,
    }
}

/// The folder in which a guest was started.
fn project_dir(kind: AgentKind, call: Option<&HookCall>, invocation: &Invocation) -> PathBuf {
    // Claude Code's calls follow its shell into other folders, and other repositories.
    if kind == AgentKind::Claude
        && let Some(project) = invocation.env.get("CLAUDE_PROJECT_DIR")
    {
        return project.into();
    }
    call.and_then(|call| call.dir.clone()).unwrap_or(invocation.dir.clone())
}

/// Whether the settings can be read, and neither deny a call nor ask about one.
fn has_no_rules(station: &Station) -> bool {
    station.clone().with_settings().is_ok_and(|station| !station.settings.approvals.restricts())
}

fn guest_attempt(
    station: &Station,
    kind: AgentKind,
    call: &HookCall,
    dir: &Path,
    note_session: NoteSession,
) -> Result<Attempt> {
    let session = GuestSession::of(kind, call)?;
    match session.running(station)? {
        Some(attempt) => Ok(attempt),
        None => session.start(&station.clone().with_settings()?, dir, note_session),
    }
}

/// Posts the call, and waits for an answer that is no error.
fn ask_owner(attempt: &Attempt, call: HookCall) -> Result<Answer> {
    let is_aborted = Arc::<AtomicBool>::default();
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, is_aborted.clone())?;
    }
    let name = request_name(attempt, &call)?;
    let pending = attempt.request_named(name, None, Operation::Hook(hook_request(call)))?;
    let began = Instant::now();
    let timeout = attempt.plan.approvals.timeout.0.saturating_add(attempt.plan.task.patience.0);
    match pending.until(|_| is_aborted.load(Ordering::SeqCst) || began.elapsed() > timeout)? {
        Reply::Open(_) if began.elapsed() > timeout => bail!("its owner has not answered"),
        Reply::Open(_) => {
            let cancel = Operation::Cancel { target: pending.id.clone(), agent_session: None };
            attempt.request(None, cancel)?.result()?;
            bail!("it was cancelled")
        }
        Reply::Ended(answer) => match answer.problem() {
            Some(problem) => bail!(problem),
            None => Ok(*answer),
        },
    }
}

/// Installed hooks and a session's own hooks both report each call. With one name, the two reports
/// are one operation.
fn request_name(attempt: &Attempt, call: &HookCall) -> Result<OperationId> {
    if call.call.id.is_empty() {
        return Ok(OperationId::generate());
    }
    let conversation = call.session.as_deref().unwrap_or("");
    let parts = [&attempt.id().to_string(), conversation, &call.call.id, &call.event];
    Ok(format!("hook-{}", derived_name(&parts, 24)).parse()?)
}

fn hook_request(given: HookCall) -> Hook {
    let stage = stage_of(&given);
    let mut call = mailbox_call(given.call);
    // Only a call that is still to be judged needs these.
    if stage != HookStage::Before {
        call.subject = String::new();
        call.input = Value::Null;
    }
    Hook {
        stage,
        call,
        output: text::head(&given.output, OUTPUT_BYTES).into(),
        agent_session: given.session,
        transcript: given.transcript,
    }
}

pub(crate) fn mailbox_call(ToolCall { id, tool, subject, input }: ToolCall) -> Call {
    Call::new(id, tool, subject, input)
}

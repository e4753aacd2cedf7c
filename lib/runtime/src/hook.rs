//! An agent's hook call, as a request to its session's owner.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use grid_agents::hooks::HookCall;
use grid_mailbox::{Hook, Operation, Stage};
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem, derived_name, text};
use grid_station::{Invocation, Station};
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::guest::Visit;
use crate::redact::Redactor;
use crate::{Attempt, NoteSession, Reply, supervisor};

/// More of a tool's result than this is never recorded.
const OUTPUT_BYTES: usize = 8 << 10;

/// Gives what the hook is to print. A call that guards a tool is denied unless its owner lets it pass.
pub fn answer_hook(
    kind: AgentKind,
    given: Result<String>,
    invocation: &Invocation,
    note_session: NoteSession,
) -> Result<Option<Value>> {
    let Some(hooks) = grid_agents::agent(kind).hooks() else { return Ok(None) };
    let parse = |json: String| {
        let json = Redactor::new(invocation.env.secrets()).whole(&json);
        let given = serde_json::from_str(&json)
            .map_err(|error| Code::BadInput.error(format!("stdin: {error}")))?;
        anyhow::Ok(HookCall::of(&given))
    };
    let (call, own) = (given.and_then(parse), Attempt::of_env(&invocation.env).transpose());
    // Claude Code's calls follow its shell into other folders, and other repositories.
    let project = invocation
        .env
        .get("CLAUDE_PROJECT_DIR")
        .filter(|_| kind == AgentKind::Claude)
        .map(Into::into);
    let dir = project.or_else(|| call.as_ref().ok()?.dir.clone()).unwrap_or(invocation.dir.clone());
    let stage = match call.as_ref().map(|call| &*call.event) {
        Ok("PreToolUse" | "") | Err(_) => Stage::Before,
        Ok("PostToolUse") => Stage::After,
        Ok("PostToolUseFailure") => Stage::Failed,
        Ok(_) => Stage::Other,
    };
    let verdict = match own {
        Some(own) => own.and_then(|own| ask(&own, stage, call?)),
        None => {
            let Some(station) =
                Station::find(Invocation { dir: dir.clone(), ..invocation.clone() })
                    .ok()
                    .filter(Station::is_in_use)
            else {
                return Ok(None);
            };
            let asked = call.and_then(|call| {
                let visit = Visit::of(kind, &call)?;
                let owned = visit.owned(&station)?.map_or_else(
                    || visit.admit(&station.clone().with_settings()?, &dir, note_session),
                    Ok,
                );
                ask(&owned?, stage, call)
            });
            // With no rule to keep, a person's own agent is not held up.
            match asked {
                Err(error)
                    if station
                        .with_settings()
                        .is_ok_and(|station| !station.settings.approvals.restricts()) =>
                {
                    return Err(error);
                }
                asked => asked,
            }
        }
    };
    Ok(match verdict {
        Err(error) if stage != Stage::Before => return Err(error),
        Err(error) => hooks.verdict(Some(&format!(
            "grid cannot judge this call: {}",
            Problem::of(&error).message
        ))),
        Ok(verdict) => verdict.and_then(|denial| hooks.verdict(denial.as_deref())),
    })
}

/// Nothing leaves the call to the agent. A verdict is a denial with its reason, or else leave to go on.
fn ask(attempt: &Attempt, stage: Stage, call: HookCall) -> Result<Option<Option<String>>> {
    let is_aborted = Arc::<AtomicBool>::default();
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, is_aborted.clone())?;
    }
    let HookCall { event, call, output, session, transcript, .. } = call;
    // Installed hooks and a session's own both report each call.
    let name = match &*call.id {
        "" => grid_mailbox::OperationId::generate(),
        id => format!(
            "hook-{}",
            derived_name(
                &[&attempt.id().to_string(), session.as_deref().unwrap_or(""), id, &event],
                24
            )
        )
        .parse()?,
    };
    let mut call = supervisor::call(call);
    if stage != Stage::Before {
        (call.subject, call.input) = Default::default();
    }
    let hook = Hook {
        stage,
        call,
        output: text::head(&output, OUTPUT_BYTES).into(),
        agent_session: session,
        transcript,
    };
    let (pending, began) =
        (attempt.request_named(name, None, Operation::Hook(hook))?, std::time::Instant::now());
    let longest = attempt.plan.approvals.timeout.0.saturating_add(attempt.plan.task.patience.0);
    match pending.until(|_| is_aborted.load(Ordering::SeqCst) || began.elapsed() > longest)? {
        Reply::Open(_) if began.elapsed() > longest => bail!("its owner has not answered"),
        Reply::Open(_) => {
            attempt
                .request(
                    None,
                    Operation::Cancel { target: pending.id.clone(), agent_session: None },
                )?
                .result()?;
            bail!("it was cancelled")
        }
        Reply::Ended(answer) => match (answer.problem(), answer.text("decision")) {
            (Some(problem), _) => bail!(problem),
            (_, "") => Ok(None),
            (_, decision) => Ok(Some((decision != "allow").then(|| answer.text("reason").into()))),
        },
    }
}

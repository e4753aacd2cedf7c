//! The agent's command lines: one for a new conversation, and one to go on with an earlier one.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_agents::hooks::{self, HookSetup};
use grid_agents::{Choice, Launch};
use grid_model::report::{Exit, Mode, Usage};
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem};
use grid_station::Repository;
use grid_sys::Env;

use super::sandbox::sandbox_words;
use super::spec::{AttemptSpec, Origin};
use crate::attempt::Attempt;
use crate::attempt::layout::session_dir;
use crate::attempt::plan::{Plan, Resume};

struct EarlierConversation {
    id: String,
    used: Usage,
}

/// Sets `argv`, `resume` and `sandbox` of a plan that is otherwise complete.
pub(super) fn fill(spec: &AttemptSpec, plan: &mut Plan, env: &Env, prompt: &Path) -> Result<()> {
    let hooks = match hook_arguments(spec, env, &plan.worktree) {
        Ok(arguments) => arguments,
        Err(error) if plan.approvals.restricts() => {
            return Err(error.context("the rules under [approvals] cannot be kept"));
        }
        Err(error) => {
            plan.no_hooks_reason = Some(Problem::of(&error).message);
            Vec::new()
        }
    };
    let writable = writable_dirs(spec)?;
    let writable: Vec<_> = writable.iter().map(PathBuf::as_path).collect();
    let max_usd = plan.caps.promise.as_ref().map_or(0.0, |promise| promise.usd);
    let attempt = plan.attempt;
    let speaks_protocol = plan.speaks_protocol();
    let is_on_screen = spec.mode == Mode::Interactive;
    // An agent's own narrow mode would only get in the way inside. A screen asks a person instead.
    let is_unrestricted = spec.choice.unrestricted || (spec.is_sandboxed() && !is_on_screen);
    let choice = &Choice { unrestricted: is_unrestricted, ..spec.choice.clone() };
    let argv = |resume: Option<&str>| {
        grid_agents::agent(choice.kind).argv(&Launch {
            choice,
            attempt,
            resume,
            max_usd,
            screen_prompt: is_on_screen.then_some(prompt),
            speaks_protocol,
            hooks: &hooks,
            writable: &writable,
        })
    };
    plan.argv = argv(None);
    plan.is_unrestricted = is_unrestricted;
    if spec.choice.kind != AgentKind::Command
        && !is_on_screen
        && let Some(EarlierConversation { id, used }) = earlier_conversation(spec)?
    {
        plan.resume = Some(Resume { argv: argv(Some(&id)), conversation: id, used });
    }
    if spec.is_sandboxed() {
        plan.sandbox = sandbox_words(spec, plan, prompt);
        plan.git_dir = Repository::git_dir_of(&plan.worktree)?;
    }
    Ok(())
}

/// The arguments that make the agent call grid's hooks.
fn hook_arguments(spec: &AttemptSpec, env: &Env, worktree: &Path) -> Result<Vec<String>> {
    let AttemptSpec { station, place, choice, .. } = *spec;
    let Some(agent) = grid_agents::agent(choice.kind).hooks() else { return Ok(Vec::new()) };
    // Codex is run outside to list its hooks.
    let is_the_agents_own =
        env.which(&choice.command[0], worktree).is_some_and(|it| it.starts_with(worktree));
    if choice.kind == AgentKind::Codex && spec.is_sandboxed() && is_the_agents_own {
        bail!(
            Code::Unsupported.error("a Codex from the worktree cannot be run outside the sandbox")
        );
    }
    let program = station
        .env
        .which(station.exe.with_file_name(hooks::PROGRAM), &place.path)
        .ok_or_else(|| Code::ProgramMissing.error("grid-hook is not beside this tool"))?;
    agent.arguments(&HookSetup {
        choice,
        program: &program.to_string_lossy(),
        cache: &station.home.join("cache"),
        env,
        worktree,
        is_needed: station.settings.approvals.restricts(),
    })
}

/// The folders outside its own that the agent must be able to write: git's, and its mailbox.
fn writable_dirs(spec: &AttemptSpec) -> Result<Vec<PathBuf>> {
    let common = &spec.place.substation.repository.common;
    let mailbox = session_dir(spec.station, spec.session);
    let git_dir = Repository::git_dir_of(&spec.place.path)?;
    let mut dirs = Vec::new();
    // A resident has no worktree, so it has nothing to write in the repository.
    if !matches!(spec.origin, Origin::Resident(_)) {
        dirs.push(common.clone());
        dirs.push(git_dir.map(|dir| grid_station::resolved(&dir)).unwrap_or_default());
    }
    if !mailbox.starts_with(common) {
        dirs.push(mailbox);
    }
    Ok(dirs)
}

/// The latest conversation that this kind of agent had in the session, or else the one that the
/// caller gave.
fn earlier_conversation(spec: &AttemptSpec) -> Result<Option<EarlierConversation>> {
    let mut latest: Option<EarlierConversation> = None;
    for attempt in Attempt::all(spec.station, spec.session)? {
        if attempt.agent() == spec.choice.kind
            && attempt.epoch() > spec.request.forgets_up_to
            && let Some(Exit { agent_session: Some(id), usage, .. }) = attempt.exit()?
        {
            let before = match latest {
                Some(earlier) if earlier.id == id => earlier.used,
                _ => Usage::default(),
            };
            latest = Some(EarlierConversation { id, used: before + usage.unwrap_or_default() });
        }
    }
    let given = match spec.origin {
        Origin::Resident(resident) => resident.conversation,
        _ => spec.request.conversation.map(|id| (id, Usage::default())),
    };
    Ok(latest.or(given.map(|(id, used)| EarlierConversation { id: id.into(), used })))
}

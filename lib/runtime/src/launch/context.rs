//! The part of a parent's conversation that a child begins with.
//!
//! It is first pinned: copied once into the child's session. From there it is staged: written as a
//! conversation that the child's agent can resume.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use grid_mailbox::ContextSize;
use grid_model::settings::AgentKind;
use grid_model::{AttemptId, BeadId, Code, Versioned, derived_name};
use grid_station::Station;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::attempt::layout::session_dir;
use crate::redact::Redactor;

/// How long a transcript may take to catch up with its agent. A subagent's call never shows in it.
const MAX_LAG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(25);

#[derive(Serialize, Deserialize)]
struct Manifest {
    source: Source,
    /// The child's own conversation.
    agent_session: String,
    chunks: Vec<Chunk>,
}

impl Versioned for Manifest {
    const VERSION: u64 = 1;
}

/// The parent's conversation.
#[derive(Serialize, Deserialize)]
struct Source {
    session: BeadId,
    agent: AgentKind,
    agent_session: String,
    transcript: PathBuf,
}

/// One exchange.
#[derive(Serialize, Deserialize)]
struct Chunk {
    file: String,
    /// The numbers of the exchange's lines in the source, from 1.
    lines: Vec<usize>,
    sha256: String,
}

fn manifest_path(station: &Station, child: &BeadId) -> PathBuf {
    session_dir(station, child).join("context/manifest.json")
}

fn find_source(station: &Station, parent: &Attempt) -> Option<Source> {
    let progress = parent.progress();
    let agent_session = progress.agent_session?;
    let found = grid_agents::agent(parent.agent()).transcript(&station.env, &agent_session);
    let transcript = found.or(progress.transcript)?;
    Some(Source {
        session: parent.session().clone(),
        agent: parent.agent(),
        agent_session,
        transcript,
    })
}

/// The parent's conversation, once its transcript has each of `latest_ids`. Claude Code writes its
/// rows some time after it has acted on them.
fn await_source(station: &Station, parent: &Attempt, latest_ids: &[String]) -> Option<Source> {
    let began = Instant::now();
    let has_caught_up = |source: &Source| {
        let Ok(rows) = fs::read(&source.transcript) else { return false };
        let rows = String::from_utf8_lossy(&rows);
        latest_ids.iter().all(|id| rows.contains(id))
    };
    loop {
        let source = find_source(station, parent);
        if latest_ids.is_empty()
            || began.elapsed() > MAX_LAG
            || source.as_ref().is_some_and(has_caught_up)
        {
            return source;
        }
        std::thread::sleep(POLL);
    }
}

/// Copies the parent's latest exchanges, and returns the path of their manifest, which is written
/// last. A child that starts with no context has none.
pub(super) fn pin(
    station: &Station,
    parent: &Attempt,
    ContextSize(count): ContextSize,
    latest_ids: &[String],
    child: &BeadId,
) -> Result<Option<PathBuf>> {
    if count == 0 {
        return Ok(None);
    }
    let path = manifest_path(station, child);
    if store::exists(&path)? {
        return Ok(Some(path));
    }
    let format = grid_agents::agent(parent.agent()).transcript_format().ok_or_else(|| {
        Code::Unsupported.error("only Claude Code, Codex and Pi can pass a conversation on")
    })?;
    let too_early = Code::NoSession
        .error("the parent has no conversation yet")
        .hint("fork it later, under another label");
    let source = match await_source(station, parent, latest_ids) {
        Some(source) if source.transcript.exists() => source,
        _ => bail!(too_early),
    };
    let exchanges = format.exchanges(&source.transcript)?;
    ensure!(!exchanges.is_empty(), too_early);

    let mut redactor = Redactor::new(station.env.secrets());
    let mut chunks = Vec::new();
    for exchange in &exchanges[exchanges.len().saturating_sub(count as usize)..] {
        let rows: String = exchange.iter().map(|(_, row)| format!("{row}\n")).collect();
        let rows = redactor.whole(&rows);
        let file = format!("{:04}.jsonl", chunks.len() + 1);
        store::write_bytes(&path.with_file_name(&file), rows.as_bytes())?;
        let lines = exchange.iter().map(|(line, _)| *line).collect();
        chunks.push(Chunk { file, lines, sha256: derived_name(&[&rows], 64) });
    }
    let agent_session = AttemptId::generate().as_uuid();
    store::create(&path, &Manifest { source, agent_session, chunks })?;
    Ok(Some(path))
}

/// Makes what was pinned a conversation of the agent that is to run in `dir`, and returns its id.
pub(super) fn stage(
    station: &Station,
    kind: AgentKind,
    child: &BeadId,
    dir: &Path,
) -> Result<Option<String>> {
    let path = manifest_path(station, child);
    let Some(Manifest { source, agent_session, chunks }) = store::read(&path)? else {
        return Ok(None);
    };
    let Some(format) = grid_agents::agent(kind).transcript_format() else { return Ok(None) };
    // After its first attempt, the child's agent has added to the conversation.
    if Attempt::count(station, child)? > 0 {
        return Ok(Some(agent_session));
    }
    let mut rows = Vec::new();
    for chunk in chunks {
        let file = path.with_file_name(chunk.file);
        let text =
            fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        if derived_name(&[&text], 64) != chunk.sha256 {
            bail!(store::damaged(&file, "it is not what was pinned"));
        }
        for line in text.lines() {
            rows.push(serde_json::from_str(line)?);
        }
    }
    format.stage(rows, &source.transcript, &agent_session, &station.env, dir)?;
    Ok(Some(agent_session))
}

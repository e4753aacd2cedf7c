//! The part of a parent's conversation that a child begins with: pinned once, and staged from there.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use grid_mailbox::Context;
use grid_model::settings::AgentKind;
use grid_model::{AttemptId, BeadId, Code, derived_name};
use grid_station::Station;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::Attempt;
use crate::attempt::session_dir;
use crate::redact::Redactor;

/// How long a transcript may take to catch up with its agent. A subagent's call never shows in it.
const LAG: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(25);

#[derive(Serialize, Deserialize)]
struct Manifest {
    source: Source,
    /// The child's own conversation.
    agent_session: String,
    chunks: Vec<Chunk>,
}

impl grid_model::Versioned for Manifest {
    const VERSION: u64 = 1;
}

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
    /// Where its rows stand in the source, from 1.
    lines: Vec<usize>,
    sha256: String,
}

fn manifest_path(station: &Station, child: &BeadId) -> PathBuf {
    session_dir(station, child).join("context/manifest.json")
}

/// The parent's transcript and its conversation's id, once the file has every id that was `heard`.
/// Claude Code writes its rows some time after it has acted on them.
fn caught_up(station: &Station, parent: &Attempt, heard: &[String]) -> Option<(PathBuf, String)> {
    let (agent, began) = (grid_agents::agent(parent.agent()), Instant::now());
    let has_all = |file: &Path| {
        std::fs::read(file).is_ok_and(|rows| {
            let rows = String::from_utf8_lossy(&rows);
            heard.iter().all(|id| rows.contains(id))
        })
    };
    loop {
        let progress = parent.progress();
        let found = progress.agent_session.and_then(|id| {
            Some((agent.transcript(&station.env, &id).or(progress.transcript)?, id))
        });
        if heard.is_empty()
            || began.elapsed() > LAG
            || found.as_ref().is_some_and(|(file, _)| has_all(file))
        {
            return found;
        }
        std::thread::sleep(PAUSE);
    }
}

/// Gives the manifest's path, unless the child starts fresh. The manifest is written last.
pub(crate) fn pin(
    station: &Station,
    parent: &Attempt,
    Context(count): Context,
    heard: &[String],
    child: &BeadId,
) -> Result<Option<PathBuf>> {
    let path = manifest_path(station, child);
    if count == 0 || store::exists(&path)? {
        return Ok((count > 0).then_some(path));
    }
    let memory = grid_agents::agent(parent.agent())
        .transcript_format()
        .ok_or_else(|| Code::Unsupported.error("a command has no conversation to pass on"))?;
    let found = caught_up(station, parent, heard);
    let exchanges = found
        .as_ref()
        .filter(|(file, _)| file.exists())
        .map(|(file, _)| memory.exchanges(file))
        .transpose()?
        .unwrap_or_default();
    let Some((transcript, agent_session)) = found.filter(|_| !exchanges.is_empty()) else {
        bail!(
            Code::NoSession
                .error("the parent has no conversation yet")
                .hint("fork it later, under another label")
        );
    };
    let (mut redactor, mut chunks) = (Redactor::new(station.env.secrets()), Vec::new());
    for exchange in &exchanges[exchanges.len().saturating_sub(count as usize)..] {
        let rows =
            redactor.whole(&exchange.iter().map(|(_, row)| format!("{row}\n")).collect::<String>());
        let file = format!("{:04}.jsonl", chunks.len() + 1);
        store::write_bytes(&path.with_file_name(&file), rows.as_bytes())?;
        chunks.push(Chunk {
            file,
            lines: exchange.iter().map(|(line, _)| *line).collect(),
            sha256: derived_name(&[&rows], 64),
        });
    }
    let source = Source {
        session: parent.session().clone(),
        agent: parent.agent(),
        agent_session,
        transcript,
    };
    store::create(
        &path,
        &Manifest { source, agent_session: AttemptId::generate().as_uuid(), chunks },
    )?;
    Ok(Some(path))
}

/// Makes what was pinned a conversation of the agent that is to run in `dir`, and gives its id.
pub(crate) fn stage(
    station: &Station,
    kind: AgentKind,
    child: &BeadId,
    dir: &Path,
) -> Result<Option<String>> {
    let path = manifest_path(station, child);
    let (Some(Manifest { source, agent_session, chunks }), Some(memory)) =
        (store::read(&path)?, grid_agents::agent(kind).transcript_format())
    else {
        return Ok(None);
    };
    // The agent has added to it since.
    if Attempt::count(station, child)? == 0 {
        let mut rows = Vec::new();
        for Chunk { file, sha256, .. } in chunks {
            let file = path.with_file_name(file);
            let text = std::fs::read_to_string(&file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            anyhow::ensure!(
                derived_name(&[&text], 64) == sha256,
                store::damaged(&file, "it is not what was pinned")
            );
            rows.extend(text.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?);
        }
        memory.stage(rows, &source.transcript, &agent_session, &station.env, dir)?;
    }
    Ok(Some(agent_session))
}

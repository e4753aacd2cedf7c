//! Cutting a conversation into exchanges, and making a new conversation of some.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_sys::{Env, store};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::claude::Claude;
use crate::codex::Codex;
use crate::home::folder;
use crate::pi::Pi;
use crate::show::{items, string};

/// A prompt and all that followed it: rows of the transcript, each with the number of its line.
pub type Exchange = Vec<(usize, Value)>;

/// What a row of a transcript is to its conversation.
#[derive(Default)]
pub struct Role<'a> {
    /// Its own id and its parent's, where the transcript is a tree.
    link: Option<(&'a str, &'a str)>,
    is_message: bool,
    is_prompt: bool,
    calls: Vec<&'a str>,
    results: Vec<&'a str>,
}

/// A conversation that is to be made.
pub struct Staging<'a> {
    id: &'a str,
    source: &'a Path,
    env: &'a Env,
    dir: &'a Path,
}

pub trait TranscriptFormat: Sync {
    fn role<'a>(&self, row: &'a Value) -> Role<'a>;

    /// The file of the new conversation, and all its rows.
    fn restate(&self, staging: &Staging, rows: Vec<Value>) -> Result<(PathBuf, Vec<Value>)>;
}

fn rows(transcript: &Path) -> Result<impl Iterator<Item = (usize, Value)>> {
    let file =
        File::open(transcript).with_context(|| format!("cannot read {}", transcript.display()))?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    Ok((1..).zip(lines).filter_map(|(number, line)| {
        Some((number, serde_json::from_slice::<Value>(&line).ok().filter(Value::is_object)?))
    }))
}

impl dyn TranscriptFormat {
    /// The exchanges of the branch in use. The last is cut before any call that has no result yet.
    pub fn exchanges(&self, transcript: &Path) -> Result<Vec<Exchange>> {
        let (mut parents, mut tip, mut messages) = (HashMap::new(), None, Vec::new());
        for (number, row) in rows(transcript)? {
            let Role { link, is_message, .. } = self.role(&row);
            // Pi writes its rows a second time when a conversation gets its first answer.
            let is_repeat = link.is_some_and(|(id, parent)| {
                parents.insert(id.to_owned(), parent.to_owned()).is_some()
            });
            if is_message && !is_repeat {
                tip = link.map(|(id, _)| id.to_owned());
                messages.push((number, row));
            }
        }
        let branch: HashSet<_> = std::iter::successors(tip.as_ref(), |id| parents.get(*id))
            .take(parents.len() + 1)
            .collect();
        let (mut exchanges, mut waiting, mut open) =
            (Vec::<Exchange>::new(), Vec::new(), HashSet::new());
        for (number, row) in messages {
            let role = self.role(&row);
            // The results of calls that were made together hang beside the branch.
            let is_awaited = role.results.iter().any(|call| open.contains(*call));
            if !is_awaited && role.link.is_some_and(|(id, _)| !branch.contains(&id.to_owned())) {
                continue;
            }
            if role.is_prompt {
                (waiting, open) = Default::default();
                exchanges.push(Vec::new());
            }
            open.extend(role.calls.iter().map(|call| call.to_string()));
            open.retain(|call| !role.results.contains(&call.as_str()));
            waiting.push((number, row));
            if let Some(exchange) = exchanges.last_mut().filter(|_| open.is_empty()) {
                exchange.append(&mut waiting);
            }
        }
        Ok(exchanges)
    }

    /// Makes rows of the transcript `source` the conversation `id` of an agent that runs in `dir`.
    pub fn stage(
        &self,
        rows: Vec<Value>,
        source: &Path,
        id: &str,
        env: &Env,
        dir: &Path,
    ) -> Result<()> {
        let (path, rows) = self.restate(&Staging { id, source, env, dir }, rows)?;
        store::write_bytes(
            &path,
            rows.iter().map(|row| format!("{row}\n")).collect::<String>().as_bytes(),
        )
    }
}

fn ids<'a>(blocks: &'a Value, kind: &str, key: &str) -> Vec<&'a str> {
    items(blocks).filter(|block| block["type"] == kind).map(|block| string(&block[key])).collect()
}

/// Makes each row the child of the one before it.
fn chain(rows: &mut [Value], own: &str, parent: &str) {
    let mut last = Value::Null;
    for row in rows {
        row[parent] = std::mem::replace(&mut last, row[own].clone());
    }
}

fn header(staging: &Staging) -> Result<Value> {
    Ok(rows(staging.source)?.next().context("the transcript is empty")?.1)
}

impl TranscriptFormat for Claude {
    fn role<'a>(&self, row: &'a Value) -> Role<'a> {
        let (kind, content) = (string(&row["type"]), &row["message"]["content"]);
        let results = ids(content, "tool_result", "tool_use_id");
        Role {
            link: row["uuid"].as_str().map(|id| (id, string(&row["parentUuid"]))),
            is_message: ["user", "assistant"].contains(&kind) && row["isSidechain"] != true
                || row["attachment"]["type"] == "queued_command",
            is_prompt: kind == "user"
                && results.is_empty()
                && row["isMeta"] != true
                && !string(&content[0]["text"]).starts_with("[Request interrupted"),
            calls: ids(content, "tool_use", "id"),
            results,
        }
    }

    // It finds a conversation by its id in any project's folder.
    fn restate(&self, staging: &Staging, mut rows: Vec<Value>) -> Result<(PathBuf, Vec<Value>)> {
        chain(&mut rows, "uuid", "parentUuid");
        rows.iter_mut().for_each(|row| {
            (row["sessionId"], row["cwd"]) = (json!(staging.id), json!(staging.dir))
        });
        Ok((staging.source.with_file_name(format!("{}.jsonl", staging.id)), rows))
    }
}

impl TranscriptFormat for Codex {
    fn role<'a>(&self, row: &'a Value) -> Role<'a> {
        let item = &row["payload"];
        // What Codex itself tells the model is told anew in the child's folder.
        let text = string(&item["content"][0]["text"]);
        let is_own = item["role"] == "developer"
            || item["role"] == "user"
                && ["<environment_context>", "<turn_aborted>", "# AGENTS.md instructions"]
                    .iter()
                    .any(|start| text.starts_with(start));
        let (call, is_output) =
            (item["call_id"].as_str(), string(&item["type"]).ends_with("_output"));
        Role {
            link: None,
            is_message: row["type"] == "response_item" && !is_own,
            is_prompt: item["role"] == "user",
            calls: call.filter(|_| !is_output).into_iter().collect(),
            results: call.filter(|_| is_output).into_iter().collect(),
        }
    }

    fn restate(&self, staging: &Staging, mut rows: Vec<Value>) -> Result<(PathBuf, Vec<Value>)> {
        let mut first = header(staging)?;
        let meta = first["payload"].as_object_mut().context("the transcript has no header")?;
        // Among the rest are the folders that the sandbox lets the parent write to.
        let kept = "timestamp originator cli_version source thread_source model_provider history_mode base_instructions";
        meta.retain(|key, _| kept.split(' ').any(|kept| kept == key));
        meta.extend(
            [
                ("id", json!(staging.id)),
                ("session_id", json!(staging.id)),
                ("cwd", json!(staging.dir)),
            ]
            .map(|(key, value)| (key.into(), value)),
        );
        rows.insert(0, first);
        rows.iter_mut()
            .enumerate()
            .filter(|(_, row)| row.get("ordinal").is_some())
            .for_each(|(ordinal, row)| row["ordinal"] = ordinal.into());
        // The time is the source's, so that staging again replaces the file.
        let name = staging.source.file_name().unwrap_or_default().to_string_lossy();
        let start = name.get(.."rollout-2000-01-01T00-00-00".len()).unwrap_or("rollout");
        Ok((staging.source.with_file_name(format!("{start}-{}.jsonl", staging.id)), rows))
    }
}

impl TranscriptFormat for Pi {
    fn role<'a>(&self, row: &'a Value) -> Role<'a> {
        let message = &row["message"];
        Role {
            link: row["id"].as_str().map(|id| (id, string(&row["parentId"]))),
            is_message: row["type"] == "message",
            is_prompt: message["role"] == "user",
            calls: ids(&message["content"], "toolCall", "id"),
            results: message["toolCallId"].as_str().into_iter().collect(),
        }
    }

    // It resumes without asking only what lies in the folder of its own directory.
    fn restate(&self, staging: &Staging, mut rows: Vec<Value>) -> Result<(PathBuf, Vec<Value>)> {
        let mut first = header(staging)?;
        let began = first["timestamp"]
            .as_str()
            .and_then(|at| at.parse::<Timestamp>().ok())
            .unwrap_or_default();
        (first["id"], first["cwd"]) = (json!(staging.id), json!(staging.dir));
        chain(&mut rows, "id", "parentId");
        rows.insert(0, first);
        let own = format!(
            "sessions/--{}--",
            staging.dir.to_string_lossy().trim_start_matches('/').replace(['/', '\\', ':'], "-")
        );
        let nested = || Some(folder(staging.env, "PI_CODING_AGENT_DIR", ".pi/agent")?.join(own));
        let dir = staging
            .env
            .get("PI_CODING_AGENT_SESSION_DIR")
            .map(PathBuf::from)
            .or_else(nested)
            .context("Pi has no home")?;
        Ok((dir.join(format!("{}_{}.jsonl", began.strftime("%FT%H-%M-%S"), staging.id)), rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exchange_has_each_call_with_its_result_and_nothing_of_a_branch_that_was_left() {
        let call = |id| json!([{ "type": "tool_use", "id": id }]);
        let result = |id| json!([{ "type": "tool_result", "tool_use_id": id }]);
        let rows = [
            ("1", "", "user", json!("first")),
            ("1", "", "user", json!("first")),
            ("2", "1", "assistant", call("a")),
            ("3", "2", "assistant", call("b")),
            ("4", "2", "user", result("a")),
            ("5", "3", "user", result("b")),
            ("6", "5", "user", json!("taken back")),
            ("7", "5", "user", json!("second")),
            ("8", "7", "assistant", call("c")),
        ];
        let line = |(id, parent, kind, content)| {
            format!(
                "{}\n",
                json!({ "uuid": id, "parentUuid": parent, "type": kind, "message": { "content": content } })
            )
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, rows.map(line).concat() + "{\"half").unwrap();
        let exchanges = (&Claude as &dyn TranscriptFormat).exchanges(file.path()).unwrap();
        let numbers: Vec<Vec<_>> =
            exchanges.iter().map(|rows| rows.iter().map(|(number, _)| *number).collect()).collect();
        assert_eq!(numbers, [vec![1, 3, 4, 5, 6], vec![8]]);
    }
}

//! Splitting a conversation into exchanges, and writing some of them as a new conversation.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_sys::{Env, store};
use serde_json::Value;

use crate::json::{items, string};

/// A prompt and all that followed it: rows of the transcript, each after its line number.
pub type Exchange = Vec<(usize, Value)>;

/// What a row of a transcript means for its conversation.
pub struct RowInfo<'a> {
    /// The row's place in the tree, if the transcript is a tree.
    pub(crate) link: Option<Link<'a>>,
    /// Whether the row is part of the conversation, rather than bookkeeping.
    pub(crate) is_message: bool,
    /// Whether the row begins an exchange.
    pub(crate) is_prompt: bool,
    /// The ids of the tool calls that the row makes.
    pub(crate) calls: Vec<&'a str>,
    /// The ids of the tool calls whose results the row holds.
    pub(crate) results: Vec<&'a str>,
}

#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub(crate) id: &'a str,
    pub(crate) parent: &'a str,
}

/// A conversation that is about to be written.
pub struct NewConversation<'a> {
    pub(crate) id: &'a str,
    /// The transcript that its rows come from.
    pub(crate) source: &'a Path,
    /// The environment of the agent that will resume it.
    pub(crate) env: &'a Env,
    /// The folder in which that agent will run.
    pub(crate) dir: &'a Path,
}

impl NewConversation<'_> {
    /// The first row of the source transcript.
    pub(crate) fn source_header(&self) -> Result<Value> {
        let (_, header) = read_rows(self.source)?.next().context("the transcript is empty")?;
        Ok(header)
    }
}

/// The path and the whole content of a new transcript.
pub struct TranscriptFile {
    pub(crate) path: PathBuf,
    pub(crate) rows: Vec<Value>,
}

/// How one agent stores a conversation.
pub trait TranscriptFormat: Sync {
    fn classify<'a>(&self, row: &'a Value) -> RowInfo<'a>;

    /// Rewrites rows of the source so that the agent accepts them as the new conversation.
    fn rewrite(&self, new: &NewConversation, rows: Vec<Value>) -> Result<TranscriptFile>;
}

/// The messages of a transcript, on all of its branches.
struct Messages {
    rows: Vec<(usize, Value)>,
    /// The ids of the rows from the last message back to the root.
    active_branch: HashSet<String>,
}

impl dyn TranscriptFormat {
    /// The exchanges of the active branch. The last one ends before any call that has no result yet.
    pub fn exchanges(&self, transcript: &Path) -> Result<Vec<Exchange>> {
        let messages = self.read_messages(transcript)?;
        let mut exchanges: Vec<Exchange> = Vec::new();
        // Rows are held back until every call among them has its result.
        let mut held_rows = Vec::new();
        let mut open_calls = HashSet::new();
        for (line_number, row) in messages.rows {
            let info = self.classify(&row);
            let is_off_branch =
                info.link.is_some_and(|link| !messages.active_branch.contains(link.id));
            // The results of parallel calls are attached beside the branch, and still belong to it.
            let is_awaited = info.results.iter().any(|call| open_calls.contains(*call));
            if is_off_branch && !is_awaited {
                continue;
            }
            if info.is_prompt {
                held_rows.clear();
                open_calls.clear();
                exchanges.push(Vec::new());
            }
            open_calls.extend(info.calls.iter().map(|call| call.to_string()));
            open_calls.retain(|call| !info.results.contains(&call.as_str()));
            held_rows.push((line_number, row));
            if open_calls.is_empty()
                && let Some(exchange) = exchanges.last_mut()
            {
                exchange.append(&mut held_rows);
            }
        }
        Ok(exchanges)
    }

    fn read_messages(&self, transcript: &Path) -> Result<Messages> {
        let mut parents = HashMap::new();
        let mut last_id = None;
        let mut rows = Vec::new();
        for (line_number, row) in read_rows(transcript)? {
            let RowInfo { link, is_message, .. } = self.classify(&row);
            // Pi writes its rows a second time when a conversation gets its first answer.
            let mut is_repeat = false;
            if let Some(link) = link {
                is_repeat = parents.insert(link.id.to_owned(), link.parent.to_owned()).is_some();
            }
            if is_message && !is_repeat {
                last_id = link.map(|link| link.id.to_owned());
                rows.push((line_number, row));
            }
        }
        let ancestors = std::iter::successors(last_id.as_ref(), |id| parents.get(*id));
        // The limit ends a cycle of parents.
        let active_branch = ancestors.take(parents.len() + 1).cloned().collect();
        Ok(Messages { rows, active_branch })
    }

    /// Writes rows of the transcript `source` as the conversation `id` of an agent that runs in `dir`.
    pub fn stage(
        &self,
        rows: Vec<Value>,
        source: &Path,
        id: &str,
        env: &Env,
        dir: &Path,
    ) -> Result<()> {
        let file = self.rewrite(&NewConversation { id, source, env, dir }, rows)?;
        let text: String = file.rows.iter().map(|row| format!("{row}\n")).collect();
        store::write_bytes(&file.path, text.as_bytes())
    }
}

/// The lines that hold a JSON object, each after its line number.
pub(crate) fn read_rows(transcript: &Path) -> Result<impl Iterator<Item = (usize, Value)>> {
    let file =
        File::open(transcript).with_context(|| format!("cannot read {}", transcript.display()))?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    Ok((1..).zip(lines).filter_map(|(line_number, line)| {
        let row = serde_json::from_slice(&line).ok().filter(Value::is_object)?;
        Some((line_number, row))
    }))
}

/// The field `id_key` of each content block of this type.
pub(crate) fn block_ids<'a>(blocks: &'a Value, block_type: &str, id_key: &str) -> Vec<&'a str> {
    items(blocks)
        .filter(|block| block["type"] == block_type)
        .map(|block| string(&block[id_key]))
        .collect()
}

/// Makes each row the child of the row before it.
pub(crate) fn link_in_order(rows: &mut [Value], id_key: &str, parent_key: &str) {
    let mut previous_id = Value::Null;
    for row in rows {
        row[parent_key] = previous_id;
        previous_id = row[id_key].clone();
    }
}

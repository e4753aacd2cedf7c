//! Counting the tokens of one run of Codex from its transcripts: its own, and one for each subagent.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use grid_model::report::Usage;
use grid_sys::Env;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::transcript;
use crate::transcript::read_rows;

/// A transcript's line with a count of tokens is short. A longer line is skipped in pieces this long.
const MAX_COUNT_LINE_BYTES: u64 = 16 << 10;
/// The reader is made a moment after its agent has started, and the agent's first answer takes longer.
const START_MARGIN: SignedDuration = SignedDuration::from_millis(20);

/// The tokens of a whole conversation, including the runs that this one resumed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Tokens {
    /// This count includes the cached tokens.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    pub(super) fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.saturating_sub(self.cached_input_tokens),
            cached_tokens: self.cached_input_tokens,
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

pub(super) struct Transcripts {
    began_at: Timestamp,
    own: Option<Count>,
    subagents: Vec<Count>,
    /// The files whose first line has been read.
    seen: HashSet<PathBuf>,
}

/// One transcript, positioned after the lines that have been read.
struct Count {
    path: PathBuf,
    file: BufReader<File>,
    /// The running total in its latest count.
    total: Option<Usage>,
    /// What has been added since the run began.
    used: Option<Usage>,
}

impl Transcripts {
    pub(super) fn since(began_at: Timestamp) -> Self {
        Self {
            began_at: began_at - START_MARGIN,
            own: None,
            subagents: Vec::new(),
            seen: HashSet::new(),
        }
    }

    pub(super) fn has_subagents(&self) -> bool {
        !self.subagents.is_empty()
    }

    pub(super) fn own_usage(&self) -> Option<Usage> {
        self.own.as_ref()?.used
    }

    pub(super) fn subagents_usage(&self) -> Usage {
        self.subagents.iter().filter_map(|it| it.used).fold(Usage::default(), |sum, it| sum + it)
    }

    pub(super) fn read_on(&mut self, env: &Env, conversation: &str) {
        if self.own.is_none() {
            self.own = transcript::find(env, conversation).and_then(Count::open);
        }
        let Some(own) = &self.own else { return };
        for path in transcript::later_than(&own.path) {
            if !self.seen.contains(&path) {
                self.look_at(path, conversation);
            }
        }
        for count in self.own.iter_mut().chain(&mut self.subagents) {
            count.read_on(self.began_at);
        }
    }

    /// Follows the file if it is a subagent's, at any depth.
    fn look_at(&mut self, path: PathBuf, conversation: &str) {
        let Some(header) = first_row(&path) else { return };
        let header = &header["payload"];
        if header["session_id"] == conversation && header["id"] != conversation {
            self.subagents.extend(Count::open(path.clone()));
        }
        self.seen.insert(path);
    }
}

fn first_row(path: &Path) -> Option<Value> {
    read_rows(path).ok()?.next().map(|(_, row)| row)
}

impl Count {
    fn open(path: PathBuf) -> Option<Self> {
        let file = BufReader::new(File::open(&path).ok()?);
        Some(Self { path, file, total: None, used: None })
    }

    fn read_on(&mut self, began_at: Timestamp) {
        let mut line = Vec::new();
        while let Ok(length @ 1..) =
            self.file.by_ref().take(MAX_COUNT_LINE_BYTES).read_until(b'\n', &mut line)
        {
            let is_still_being_written =
                !line.ends_with(b"\n") && (length as u64) < MAX_COUNT_LINE_BYTES;
            if is_still_being_written {
                let _ = self.file.seek_relative(-(length as i64));
                break;
            }
            self.take_in(&serde_json::from_slice(&line).unwrap_or_default(), began_at);
            line.clear();
        }
    }

    /// A total is repeated, and a fork's may begin at its parent's. So what counts is the latest
    /// answer's own tokens, whenever the total has changed.
    fn take_in(&mut self, row: &Value, began_at: Timestamp) {
        let info = &row["payload"]["info"];
        let usage_in = |field: &str| Tokens::deserialize(&info[field]).ok().map(|it| it.usage());
        let Some(total) = usage_in("total_token_usage") else { return };
        let before = self.total.replace(total);
        let written_at = row["timestamp"].as_str().and_then(|at| at.parse::<Timestamp>().ok());
        if before == Some(total) || written_at.is_some_and(|at| at < began_at) {
            return;
        }
        let added = match before {
            Some(before) if total.tokens() > before.tokens() => total.beyond(before),
            _ => usage_in("last_token_usage").unwrap_or(total),
        };
        self.used = Some(self.used.unwrap_or_default() + added);
    }
}

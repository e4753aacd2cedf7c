//! The three files of a reduction, from which the original conversation can be restored.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_sys::store;
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Reduction};
use crate::homes::Locator;
use crate::message::Message;

/// The first line of each file of messages.
const HEADER: &[u8] = b"{\"v\":1}\n";

#[derive(Serialize, Deserialize)]
struct Log {
    source: Locator,
    reductions: Vec<Reduction>,
}

impl grid_model::Versioned for Log {
    const VERSION: u64 = 1;
}

pub(super) struct Bundle {
    /// The reduced messages.
    pub(super) reduced: PathBuf,
    /// The original messages that were shortened or left out.
    pub(super) sidecar: PathBuf,
    /// The record of which reduced message stands for which originals.
    pub(super) log: PathBuf,
}

impl Bundle {
    /// Writes a bundle, and checks that it restores `original`. After a failure no file is left.
    pub(super) fn create(
        dir: &Path,
        id: &str,
        source: &Locator,
        plan: &Plan,
        original: &[Message],
    ) -> Result<Self> {
        let bundle = Self {
            reduced: dir.join(format!("{id}.jsonl")),
            sidecar: dir.join(format!("{id}.sidecar.jsonl")),
            log: dir.join(format!("{id}.reduction.json")),
        };
        if let Err(error) = bundle.write(source, plan).and_then(|()| bundle.verify(original)) {
            for path in [&bundle.log, &bundle.reduced, &bundle.sidecar] {
                let _ = store::remove(path);
            }
            return Err(error);
        }
        Ok(bundle)
    }

    /// The log is written last, so a bundle that has a log is complete.
    fn write(&self, source: &Locator, plan: &Plan) -> Result<()> {
        write_messages(&self.sidecar, plan.replaced.iter().copied())?;
        write_messages(&self.reduced, plan.messages.iter())?;
        store::write(
            &self.log,
            &Log { source: source.clone(), reductions: plan.reductions.clone() },
        )
    }

    /// Restores the conversation from the three files alone, and compares it with the original.
    fn verify(&self, original: &[Message]) -> Result<()> {
        let read = |path: &Path| {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let reduced = read(&self.reduced)?;
        let sidecar = read(&self.sidecar)?;
        let reductions =
            store::read::<Log>(&self.log)?.map(|log| log.reductions).unwrap_or_default();

        let mut reductions = reductions.iter().peekable();
        let mut sidecar_lines = sidecar.lines().skip(1);
        let mut restored = Vec::new();
        for (index, line) in reduced.lines().skip(1).enumerate() {
            match reductions.next_if(|reduction| reduction.index == index) {
                Some(reduction) => restored.extend(sidecar_lines.by_ref().take(reduction.count)),
                None => restored.push(line),
            }
        }
        let is_same = |(line, message): (&&str, &Message)| {
            serde_json::to_string(message).is_ok_and(|json| json == *line)
        };
        if restored.len() != original.len() || !restored.iter().zip(original).all(is_same) {
            bail!(store::damaged(&self.log, "it does not restore the conversation"));
        }
        Ok(())
    }
}

fn write_messages<'a>(path: &Path, messages: impl Iterator<Item = &'a Message>) -> Result<()> {
    let mut bytes = HEADER.to_vec();
    for message in messages {
        serde_json::to_writer(&mut bytes, message)?;
        bytes.push(b'\n');
    }
    store::write_bytes(path, &bytes)
}

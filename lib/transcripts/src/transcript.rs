//! One open transcript. It is read once for its outline, and then only where a message is wanted.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::thread;

use anyhow::{Context, Result};
use grid_model::report::Usage;

use crate::format::{Facts, Format, Row};
use crate::lines::{self, Line, Stamp};
use crate::outline::{Outline, Slot};
use crate::tree::{NodeId, Tree};
use crate::{Locator, Message, ahead};

pub(crate) struct Transcript {
    pub(crate) locator: Locator,
    pub(crate) file: File,
    /// The file as it was when it was last read.
    pub(crate) stamp: Stamp,
    /// Where the first line begins that has not been taken in.
    pub(crate) offset: u64,
    pub(crate) tally: Tally,
    format: Format,
    outline: Outline,
}

/// What is kept of the rows.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) facts: Facts<'static>,
    pub(crate) records: usize,
    corrupt: usize,
    tree: Tree,
    /// What all answers but the latest have used, and the latest, whose blocks repeat it.
    used: [Option<Usage>; 2],
    cost: Option<f64>,
    /// Messages that are about to be asked for, so that their lines need not be parsed twice.
    kept: HashMap<NodeId, Vec<Message>>,
}

impl Tally {
    fn take(&mut self, row: Row, bytes: Range<u64>, keeps: bool) {
        self.records += 1;
        let row = self.facts.own(row);
        self.facts.learn(&row.facts, true);
        self.cost = row.cost.or(self.cost);
        if row.total.is_some() {
            self.used = [row.total, None];
        }
        let continues = self.tree.continues(&row);
        let Some(node) = self.tree.add(&row, bytes) else { return };
        if let Some(usage) = row.messages.first().and_then(|message| message.usage) {
            self.used = [if continues { self.used[0] } else { self.usage() }, Some(usage)];
        }
        if keeps && !row.messages.is_empty() {
            self.kept.insert(node, row.messages);
        }
    }

    /// Abandoned branches and compacted turns count, since they were paid for.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let sum = self.used.into_iter().flatten().reduce(|sum, one| sum + one)?;
        Some(Usage { cost_usd: self.cost.or(sum.cost_usd), ..sum })
    }

    pub(crate) fn flaws(&self) -> usize {
        self.corrupt + self.tree.cycles
    }
}

impl Transcript {
    /// Opens it, and reads nothing yet.
    pub(crate) fn open(locator: &Locator, is_history: bool) -> Result<Self> {
        let (file, stamp) = lines::open(locator.path()).with_context(|| cannot_read(locator))?;
        Ok(Self {
            locator: locator.clone(),
            file,
            stamp,
            offset: 0,
            tally: Tally::default(),
            format: Format::of(locator.harness, locator.path()),
            outline: Outline::new(is_history),
        })
    }

    /// Reads up to the size in `stamp`, and says how many messages have stayed as they were. `keeps`
    /// is for a caller who will ask for all of them. `see` is shown each line that is taken in.
    pub(crate) fn advance(&mut self, keeps: bool, see: impl FnMut(&[u8])) -> Result<usize> {
        self.take_in(self.stamp.size, keeps, see).with_context(|| cannot_read(&self.locator))?;
        Ok(self.outline.update(&mut self.tally.tree))
    }

    /// Reads a transcript that has just been opened. If all is kept anyway, threads share a large one.
    pub(crate) fn read(&mut self, keeps: bool) -> Result<()> {
        if keeps {
            self.read_shared().with_context(|| cannot_read(&self.locator))?;
        }
        self.advance(keeps, |_| ()).map(drop)
    }

    fn read_shared(&mut self) -> io::Result<()> {
        let (file, format) = (&self.file.try_clone()?, self.format);
        let shares = ahead::shares(file, self.stamp.size)?;
        thread::scope(|scope| {
            let help = |share: Range<u64>| {
                (share.start, scope.spawn(move || ahead::rows(file, format, share)))
            };
            for (start, helper) in Vec::from_iter(shares.into_iter().map(help)) {
                self.take_in(start, true, |_| ())?;
                for (bytes, row) in helper.join().unwrap_or_default() {
                    // What the helper has passed over is read here.
                    self.take_in(bytes.start, true, |_| ())?;
                    self.offset = bytes.end;
                    self.tally.take(row, bytes, true);
                }
            }
            Ok(())
        })
    }

    fn take_in(&mut self, until: u64, keeps: bool, mut see: impl FnMut(&[u8])) -> io::Result<()> {
        let Self { file, offset, tally, format, .. } = self;
        lines::forwards(file, *offset..until, |Line { at, bytes, end }| {
            let is_taken = bytes.is_some_and(|line| {
                line.trim_ascii().is_empty()
                    || format.read(line, |row| tally.take(row, at..end, keeps)).is_some()
            });
            if !is_taken && bytes.is_some_and(|line| !line.ends_with(b"\n")) {
                // The rest of it is still to be written.
                return ControlFlow::Break(());
            }
            tally.corrupt += usize::from(!is_taken);
            see(bytes.unwrap_or_default());
            *offset = end;
            ControlFlow::Continue(())
        })
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        &self.outline.slots
    }

    /// The size of the line that a message begins on.
    pub(crate) fn weight(&self, slot: &Slot) -> u64 {
        let bytes = &self.tally.tree.nodes[slot.node].bytes;
        bytes.end - bytes.start
    }

    /// These messages, each after `trim` has had it.
    pub(crate) fn messages(
        &mut self,
        range: Range<usize>,
        trim: impl Fn(&mut Message),
    ) -> Result<Vec<Message>> {
        let mut rows = std::mem::take(&mut self.tally.kept);
        let mut take = |node: NodeId, part: usize| {
            let messages = match rows.entry(node) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.read_again(node)?),
            };
            let message = std::mem::take(&mut messages[part]);
            if part + 1 == messages.len() {
                rows.remove(&node);
            }
            io::Result::Ok(message)
        };
        let mut messages = Vec::with_capacity(range.len());
        let gathered = self.outline.slots[range].iter().try_for_each(|slot| {
            let mut nodes: Vec<_> = slot.blocks.iter().map(|node| (*node, 0)).collect();
            let leads = nodes.partition_point(|(node, _)| *node < slot.node);
            nodes.insert(leads, (slot.node, slot.part));
            let mut message = take(nodes[0].0, nodes[0].1)?;
            for (node, part) in &nodes[1..] {
                message.join(take(*node, *part)?);
            }
            trim(&mut message);
            messages.push(message);
            io::Result::Ok(())
        });
        gathered.map(|()| messages).with_context(|| cannot_read(&self.locator))
    }

    fn read_again(&self, node: NodeId) -> io::Result<Vec<Message>> {
        let tree = &self.tally.tree;
        let line = lines::read(&self.file, tree.nodes[node].bytes.clone())?;
        let messages = self.format.read(&line, |row| row.messages);
        messages
            .filter(|messages| messages.len() == tree.shapes(node).len())
            .ok_or_else(|| io::Error::other("it was rewritten meanwhile"))
    }
}

pub(crate) fn cannot_read(locator: &Locator) -> String {
    format!("cannot read {}", locator.path().display())
}

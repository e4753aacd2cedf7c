//! One open transcript. It is read once for its outline, and again only where a message is wanted.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::thread;

use anyhow::{Context, Result};

use crate::files::{self, Inherited};
use crate::format::{self, Format};
use crate::homes::Locator;
use crate::lines::{self, FileStamp, Line};
use crate::message::Message;
use crate::outline::{Compacted, MessageRef, Outline};
use crate::parallel;
use crate::row_index::{MessageCache, RowIndex};
use crate::tree::NodeId;

/// What happens to messages as their lines are first read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caching {
    /// They are kept, for a caller that will ask for all of them. No line is parsed twice.
    All,
    /// They are dropped, which bounds the memory. A message that is asked for is parsed again.
    None,
}

/// Shortens a message to what a client has asked for.
pub(crate) type Trim<'a> = &'a dyn Fn(&mut Message);

pub(crate) struct Transcript {
    pub(crate) locator: Locator,
    pub(crate) file: File,
    /// The state of the file up to which it is read.
    pub(crate) stamp: FileStamp,
    /// The offset of the first line that has not been read.
    pub(crate) offset: u64,
    pub(crate) rows: RowIndex,
    format: Format,
    outline: Outline,
    /// The earlier files that it goes on from, each after the first node that is of a later file.
    inherited: Vec<(NodeId, File)>,
}

impl Transcript {
    /// Opens a transcript, and reads only what it has inherited.
    pub(crate) fn open(locator: &Locator, compacted: Compacted) -> Result<Self> {
        let locator = &files::current(locator);
        let mut transcript =
            Self::open_file(locator, Format::of(locator.harness, locator.path()), compacted)?;
        let (inherited, is_whole) = files::inherited_by(locator);
        transcript.rows.corrupt_lines += usize::from(!is_whole);
        for Inherited { mut file, end } in inherited {
            std::mem::swap(&mut transcript.file, &mut file);
            transcript
                .read_until(end, Caching::None, |_| ())
                .with_context(|| cannot_read(locator))?;
            std::mem::swap(&mut transcript.file, &mut file);
            transcript.offset = 0;
            transcript.rows.facts.keep_only_the_model();
            transcript.inherited.push((transcript.rows.tree.nodes.len(), file));
        }
        Ok(transcript)
    }

    fn open_file(locator: &Locator, format: Format, compacted: Compacted) -> Result<Self> {
        let (file, stamp) = lines::open(locator.path()).with_context(|| cannot_read(locator))?;
        Ok(Self {
            locator: locator.clone(),
            file,
            stamp,
            offset: 0,
            rows: RowIndex::default(),
            format,
            outline: Outline::new(compacted),
            inherited: Vec::new(),
        })
    }

    /// Reads one of the subagents whose rows are among this transcript's own.
    pub(crate) fn read_inline_subagent(&self, index: usize, compacted: Compacted) -> Result<Self> {
        let mut subagent =
            Self::open_file(&self.locator, Format::Claude { is_subagent: true }, compacted)?;
        subagent.rows.facts.id = format!("agent-inline{}", index + 1).into();
        for span in &self.rows.inline_subagents[index] {
            subagent.offset = span.start;
            subagent.read_until(span.end, Caching::None, |_| ())?;
        }
        subagent.outline.update(&mut subagent.rows.tree);
        Ok(subagent)
    }

    /// Opens a transcript and reads all of it.
    pub(crate) fn read(locator: &Locator, compacted: Compacted, caching: Caching) -> Result<Self> {
        let mut transcript = Self::open(locator, compacted)?;
        // Other threads hold their parsed rows, so they help only if all messages are kept anyway.
        if caching == Caching::All {
            transcript.read_in_parallel().with_context(|| cannot_read(locator))?;
        }
        transcript.read_more(caching, |_| ())?;
        Ok(transcript)
    }

    /// Reads on up to the size in `stamp`, and passes each line that is consumed to `on_line`. Returns
    /// how many of the first messages are unchanged.
    pub(crate) fn read_more(
        &mut self,
        caching: Caching,
        on_line: impl FnMut(&[u8]),
    ) -> Result<usize> {
        self.read_until(self.stamp.size, caching, on_line)
            .with_context(|| cannot_read(&self.locator))?;
        Ok(self.outline.update(&mut self.rows.tree))
    }

    /// Reads most of a large file, and nothing of a small one.
    fn read_in_parallel(&mut self) -> io::Result<()> {
        let file = &self.file.try_clone()?;
        let format = self.format;
        let chunks = parallel::later_chunks(file, self.stamp.size)?;
        thread::scope(|scope| {
            let mut workers = Vec::new();
            for chunk in &chunks {
                workers
                    .push(scope.spawn(move || parallel::parse_chunk(file, format, chunk.clone())));
            }
            for (chunk, worker) in chunks.iter().zip(workers) {
                self.read_until(chunk.start, Caching::All, |_| ())?;
                for (span, row) in worker.join().unwrap_or_default() {
                    // This reads any lines that the worker has left out.
                    self.read_until(span.start, Caching::All, |_| ())?;
                    self.offset = span.end;
                    self.rows.add(row, span, Caching::All);
                }
            }
            Ok(())
        })
    }

    fn read_until(
        &mut self,
        end: u64,
        caching: Caching,
        mut on_line: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let Self { file, offset, rows, format, .. } = self;
        lines::forwards(file, *offset..end, |Line { span, bytes }| {
            if let Some(line) = bytes {
                let is_valid = line.trim_ascii().is_empty()
                    || format.parse(line, |row| rows.add(row, span.clone(), caching)).is_some();
                if !is_valid {
                    if !line.ends_with(b"\n") {
                        // The rest of this line is still to be written.
                        return ControlFlow::Break(());
                    }
                    rows.corrupt_lines += 1;
                }
            } else {
                rows.corrupt_lines += 1;
            }
            on_line(bytes.unwrap_or_default());
            *offset = span.end;
            ControlFlow::Continue(())
        })
    }

    pub(crate) fn session_id(&self) -> String {
        format::session_id(self.locator.harness, self.locator.path(), &self.rows.facts)
    }

    pub(crate) fn message_refs(&self) -> &[MessageRef] {
        &self.outline.messages
    }

    pub(crate) fn message_count(&self) -> usize {
        self.outline.messages.len()
    }

    /// The length of the line of a message's main row.
    pub(crate) fn line_bytes(&self, message: &MessageRef) -> u64 {
        let span = &self.rows.tree.nodes[message.node].span;
        span.end - span.start
    }

    /// Returns these messages, and empties the cache. Each is trimmed before the next is read.
    pub(crate) fn messages(&mut self, range: Range<usize>, trim: Trim) -> Result<Vec<Message>> {
        let mut cache = std::mem::take(&mut self.rows.cache);
        let mut messages = Vec::with_capacity(range.len());
        for reference in &self.outline.messages[range] {
            let mut message =
                self.assemble(reference, &mut cache).with_context(|| cannot_read(&self.locator))?;
            trim(&mut message);
            messages.push(message);
        }
        Ok(messages)
    }

    /// Joins the blocks of a message. Blocks of reasoning can come before its main row.
    fn assemble(&self, reference: &MessageRef, cache: &mut MessageCache) -> io::Result<Message> {
        let mut blocks: Vec<_> = reference.other_blocks.iter().map(|node| (*node, 0)).collect();
        let main_position = blocks.partition_point(|(node, _)| *node < reference.node);
        blocks.insert(main_position, (reference.node, reference.index));
        let (first_node, first_index) = blocks[0];
        let mut message = self.take_message(first_node, first_index, cache)?;
        for &(node, index) in &blocks[1..] {
            message.append_block(self.take_message(node, index, cache)?);
        }
        if let Some(edit) = reference.edit {
            let edited = self.take_message(edit, 0, cache)?;
            message.content = edited.content;
            message.tool_calls = edited.tool_calls;
        }
        Ok(message)
    }

    /// Moves one message out of a row. The row stays in the cache until its last message is taken.
    fn take_message(
        &self,
        node: NodeId,
        index: usize,
        cache: &mut MessageCache,
    ) -> io::Result<Message> {
        let messages = match cache.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.parse_again(node)?),
        };
        let message = std::mem::take(&mut messages[index]);
        if index + 1 == messages.len() {
            cache.remove(&node);
        }
        Ok(message)
    }

    fn parse_again(&self, node: NodeId) -> io::Result<Vec<Message>> {
        let tree = &self.rows.tree;
        let earlier = self.inherited.iter().find(|(end, _)| node < *end);
        let file = earlier.map_or(&self.file, |(_, file)| file);
        let line = lines::read(file, tree.nodes[node].span.clone())?;
        match self.format.parse(&line, |row| row.messages) {
            Some(messages) if messages.len() == tree.message_infos(node).len() => Ok(messages),
            _ => Err(io::Error::other("it was rewritten meanwhile")),
        }
    }
}

pub(crate) fn cannot_read(locator: &Locator) -> String {
    format!("cannot read {}", locator.path().display())
}

//! What is kept of a transcript's rows as they are read.

use std::collections::HashMap;
use std::ops::Range;

use grid_model::report::Usage;

use crate::format::{Facts, IdHash, Parent, Row, RowKind};
use crate::message::Message;
use crate::transcript::Caching;
use crate::tree::{NodeId, Tree};

/// The parsed messages of some rows.
pub(crate) type MessageCache = HashMap<NodeId, Vec<Message>>;

#[derive(Default)]
pub(crate) struct RowIndex {
    pub(crate) facts: Facts<'static>,
    pub(crate) count: usize,
    /// Those that are corrupt, or hold a message that is not understood.
    pub(crate) corrupt_lines: usize,
    pub(crate) tree: Tree,
    /// What all answers before the latest have used.
    earlier_usage: Option<Usage>,
    /// What the latest answer has used. Each of its blocks repeats this, and replaces it.
    latest_usage: Option<Usage>,
    total_cost: Option<f64>,
    pub(crate) cache: MessageCache,
    /// The lines of each subagent whose rows are among those of this transcript.
    pub(crate) inline_subagents: Vec<Vec<Range<u64>>>,
    /// Which of those each such row belongs to.
    subagent_of_row: HashMap<IdHash, usize>,
}

impl RowIndex {
    pub(crate) fn add(&mut self, row: Row, span: Range<u64>, caching: Caching) {
        let mut row = self.facts.unless_inherited(row);
        if row.kind == RowKind::Numbered {
            row.id = Some(IdHash::of_place(self.count));
            row.is_leaf = true;
        }
        self.count += 1;
        if row.kind == RowKind::OfSubagent {
            return self.add_to_subagent(&row, span);
        }
        self.corrupt_lines += usize::from(!row.is_understood());
        self.facts.update_from(&row.facts);
        self.total_cost = row.total_cost.or(self.total_cost);
        if row.total_usage.is_some() {
            self.earlier_usage = row.total_usage;
            self.latest_usage = None;
        }
        let continues_answer = self.tree.continues_answer(&row);
        let Some(node) = self.tree.add(&row, span) else { return };
        if let Some(usage) = row.messages.first().and_then(|message| message.usage) {
            if !continues_answer {
                self.earlier_usage = self.usage();
            }
            self.latest_usage = Some(usage);
        }
        if let Some(usage) = row.other_usage {
            self.earlier_usage = Some(self.earlier_usage.unwrap_or_default() + usage);
        }
        if caching == Caching::All && !row.messages.is_empty() {
            self.cache.insert(node, row.messages);
        }
    }

    fn add_to_subagent(&mut self, row: &Row, span: Range<u64>) {
        let known = match row.parent {
            Parent::Named(parent) => self.subagent_of_row.get(&parent).copied(),
            Parent::Previous | Parent::None => None,
        };
        let subagent = known.unwrap_or(self.inline_subagents.len());
        if known.is_none() {
            self.inline_subagents.push(Vec::new());
        }
        self.inline_subagents[subagent].push(span);
        self.subagent_of_row.extend(row.id.map(|id| (id, subagent)));
    }

    /// What the conversation has used. Abandoned branches and compacted turns count, since they were
    /// paid for.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let sum = match (self.earlier_usage, self.latest_usage) {
            (Some(earlier), Some(latest)) => earlier + latest,
            (earlier, latest) => earlier.or(latest)?,
        };
        Some(Usage { cost_usd: self.total_cost.or(sum.cost_usd), ..sum })
    }

    /// The number of corrupt lines and of cycles of parents.
    pub(crate) fn error_count(&self) -> usize {
        self.corrupt_lines + self.tree.cycles
    }
}

//! The rows of a transcript as a tree, and its active branch. The tree keeps no text.

use std::collections::HashMap;
use std::ops::Range;

use crate::format::{Effect, IdHash, Parent, Row};
use crate::message::{Message, Role};

/// An index into [`Tree::nodes`]. Nodes are numbered in the order of their rows.
pub(crate) type NodeId = usize;

/// What must be known of a message without reading it again.
#[derive(Clone, Copy)]
pub(crate) struct MessageInfo {
    pub(crate) role: Role,
    pub(crate) has_text: bool,
    pub(crate) is_prompt: bool,
}

impl MessageInfo {
    fn of(message: &Message) -> Self {
        Self { role: message.role, has_text: message.has_text(), is_prompt: message.is_prompt() }
    }
}

pub(crate) struct Node {
    /// The offsets of the row's line in the file.
    pub(crate) span: Range<u64>,
    pub(crate) effect: Effect,
    /// The answer of which the row is one block.
    pub(crate) answer: Option<IdHash>,
    /// The node's index in the active branch, if it is on that branch.
    pub(crate) depth: Option<u32>,
    /// The row's messages, as indexes into [`Tree::message_infos`].
    messages: Range<u32>,
    parent: Option<NodeId>,
}

#[derive(Clone, Copy)]
struct Answer {
    id: IdHash,
    first_block: NodeId,
}

#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) nodes: Vec<Node>,
    /// The active branch from the root to the leaf, as of the last call of [`Tree::update_branch`].
    pub(crate) branch: Vec<NodeId>,
    /// How many cycles of parents that branch had to be led out of.
    pub(crate) cycles: usize,
    /// The messages of all nodes, in one list so that a node needs no allocation.
    message_infos: Vec<MessageInfo>,
    by_id: HashMap<IdHash, NodeId>,
    /// The nodes that name a parent which has not been read, by that parent's id.
    orphans: HashMap<IdHash, Vec<NodeId>>,
    /// The end of the conversation.
    leaf: Option<NodeId>,
    /// The latest answer since the last prompt.
    latest_answer: Option<Answer>,
    /// Whether a node's parent has changed since the branch was last updated.
    has_reparented: bool,
}

impl Tree {
    pub(crate) fn node_of(&self, id: IdHash) -> Option<NodeId> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn message_infos(&self, node: NodeId) -> &[MessageInfo] {
        let Range { start, end } = self.nodes[node].messages;
        &self.message_infos[start as usize..end as usize]
    }

    /// Whether the row is one more block of the latest answer.
    pub(crate) fn continues_answer(&self, row: &Row) -> bool {
        self.latest_answer.is_some_and(|answer| row.answer == Some(answer.id))
    }

    /// Adds a row, unless it is a repeat, or bookkeeping that no other row can name as its parent.
    pub(crate) fn add(&mut self, row: &Row, span: Range<u64>) -> Option<NodeId> {
        let can_be_leaf = row.is_leaf || !row.messages.is_empty() || row.effect != Effect::None;
        let is_wanted = match row.id {
            Some(id) => !self.by_id.contains_key(&id),
            None => can_be_leaf,
        };
        if !is_wanted {
            return None;
        }

        let node = self.nodes.len();
        let first_message = self.message_infos.len() as u32;
        self.message_infos.extend(row.messages.iter().map(MessageInfo::of));
        self.nodes.push(Node {
            span,
            effect: row.effect,
            answer: row.answer,
            depth: None,
            messages: first_message..self.message_infos.len() as u32,
            parent: None,
        });
        self.nodes[node].parent = self.choose_parent(row, node);

        let mut children = Vec::new();
        if let Some(id) = row.id {
            self.by_id.insert(id, node);
            children = self.orphans.remove(&id).unwrap_or_default();
        }
        for &child in &children {
            self.nodes[child].parent = Some(node);
            self.has_reparented = true;
        }
        // A row that was written after its children belongs before them, and is not the end.
        let is_late_parent = self.leaf.is_some() && children.iter().any(|child| *child != node);
        if can_be_leaf && !is_late_parent {
            self.leaf = Some(node);
        }

        if self.message_infos(node).iter().any(|info| info.is_prompt) {
            self.latest_answer = None;
        } else if let Some(id) = row.answer
            && !self.continues_answer(row)
        {
            self.latest_answer = Some(Answer { id, first_block: node });
        }
        Some(node)
    }

    fn choose_parent(&mut self, row: &Row, node: NodeId) -> Option<NodeId> {
        let id = match row.parent {
            Parent::None => return None,
            Parent::Previous => return self.leaf,
            Parent::Named(id) => id,
        };
        let Some(&parent) = self.by_id.get(&id) else {
            // The node follows the leaf until its parent comes. So a parent that was lost to a corrupt
            // line does not take the history with it.
            self.orphans.entry(id).or_default().push(node);
            return self.leaf;
        };
        if self.is_false_fork(row, node, parent) { self.leaf } else { Some(parent) }
    }

    /// Claude Code makes the result of each of an answer's calls a child of that call. With several
    /// calls that looks like a fork, but all of these rows are on the active branch.
    fn is_false_fork(&self, row: &Row, node: NodeId, parent: NodeId) -> bool {
        if self.latest_answer.is_none_or(|answer| parent < answer.first_block) {
            return false;
        }
        let is_result =
            |node| self.message_infos(node).first().is_some_and(|info| info.role == Role::Tool);
        is_result(node)
            || self.continues_answer(row)
            || (row.answer.is_some() && self.leaf.is_some_and(is_result))
    }

    /// Brings the active branch up to date. Returns how many of its first nodes are unchanged.
    pub(crate) fn update_branch(&mut self) -> usize {
        if !self.has_reparented && self.cycles == 0 {
            return self.connect_leaf();
        }
        self.has_reparented = false;
        let old_branch = self.branch.clone();
        self.truncate_branch(0);
        self.connect_leaf();
        old_branch.iter().zip(&self.branch).take_while(|(old, new)| old == new).count()
    }

    fn truncate_branch(&mut self, length: usize) {
        for node in self.branch.drain(length..) {
            self.nodes[node].depth = None;
        }
    }

    /// Makes the branch end at the leaf, and returns how many of its nodes were kept.
    ///
    /// The climb from the leaf stops where it meets the branch, so an append costs the same in any tree.
    fn connect_leaf(&mut self) -> usize {
        /// The depth that marks a node on the path of this climb.
        const VISITED: Option<u32> = Some(u32::MAX);
        let mut path = Vec::new();
        let mut earliest_visited = usize::MAX;
        let mut kept = 0;
        let mut next = self.leaf;
        self.cycles = 0;
        while let Some(node) = next {
            match self.nodes[node].depth {
                // The parents form a cycle. The climb goes on from the row before all that it has seen.
                VISITED => {
                    self.cycles += 1;
                    next = earliest_visited.checked_sub(1);
                }
                Some(depth) => {
                    kept = depth as usize + 1;
                    break;
                }
                None => {
                    self.nodes[node].depth = VISITED;
                    path.push(node);
                    earliest_visited = earliest_visited.min(node);
                    next = self.nodes[node].parent;
                }
            }
        }
        self.truncate_branch(kept);
        for node in path.into_iter().rev() {
            self.nodes[node].depth = Some(self.branch.len() as u32);
            self.branch.push(node);
        }
        kept
    }
}

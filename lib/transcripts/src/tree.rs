//! The rows of a transcript as a tree, and its active branch. It keeps no text.

use std::collections::HashMap;
use std::ops::Range;

use crate::Role;
use crate::format::{Effect, Key, Parent, Row};

/// A row's number among those that are in the tree.
pub(crate) type NodeId = usize;

/// What must be known of a message without reading it again.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) role: Role,
    pub(crate) has_text: bool,
    pub(crate) is_prompt: bool,
}

pub(crate) struct Node {
    /// Its line in the file.
    pub(crate) bytes: Range<u64>,
    pub(crate) effect: Effect,
    pub(crate) answer: Option<Key>,
    /// Its place on the active branch.
    pub(crate) depth: Option<u32>,
    shapes: Range<u32>,
    parent: Option<NodeId>,
}

#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) nodes: Vec<Node>,
    /// From the root to the leaf, as of the last [`settle`](Self::settle).
    pub(crate) branch: Vec<NodeId>,
    /// How many times that branch had to be led out of a cycle.
    pub(crate) cycles: usize,
    shapes: Vec<Shape>,
    ids: HashMap<Key, NodeId>,
    /// The rows that name a parent which has not come.
    orphans: HashMap<Key, Vec<NodeId>>,
    leaf: Option<NodeId>,
    /// The latest answer since the last prompt, and its first block.
    answer: Option<(Key, NodeId)>,
    /// Whether a row has had its parent changed since the branch was found.
    is_stale: bool,
}

impl Tree {
    pub(crate) fn find(&self, id: Key) -> Option<&Node> {
        self.ids.get(&id).map(|node| &self.nodes[*node])
    }

    pub(crate) fn shapes(&self, node: NodeId) -> &[Shape] {
        let Range { start, end } = self.nodes[node].shapes;
        &self.shapes[start as usize..end as usize]
    }

    /// Whether the row is one more block of the latest answer.
    pub(crate) fn continues(&self, row: &Row) -> bool {
        self.answer.is_some_and(|(answer, _)| row.answer == Some(answer))
    }

    /// Adds a row, unless it is bookkeeping or has been written before.
    pub(crate) fn add(&mut self, row: &Row, bytes: Range<u64>) -> Option<NodeId> {
        let moves = row.moves || !row.messages.is_empty() || row.effect != Effect::None;
        if row.id.map_or(!moves, |id| self.ids.contains_key(&id)) {
            return None;
        }
        let (node, first) = (self.nodes.len(), self.shapes.len() as u32);
        self.shapes.extend(row.messages.iter().map(|message| Shape {
            role: message.role,
            has_text: message.has_text(),
            is_prompt: message.is_prompt(),
        }));
        let (effect, answer, shapes) = (row.effect, row.answer, first..self.shapes.len() as u32);
        self.nodes.push(Node { bytes, effect, answer, depth: None, shapes, parent: None });
        self.nodes[node].parent = match row.parent {
            Parent::None => None,
            Parent::Previous => self.leaf,
            Parent::Named(id) => match self.ids.get(&id) {
                Some(&parent) if self.is_beside(row, node, parent) => self.leaf,
                Some(&parent) => Some(parent),
                // A parent that was lost to a corrupt line must not take the history with it.
                None => {
                    self.orphans.entry(id).or_default().push(node);
                    self.leaf
                }
            },
        };
        let children = row.id.and_then(|id| self.orphans.remove(&id)).unwrap_or_default();
        self.ids.extend(row.id.map(|id| (id, node)));
        children.iter().for_each(|child| self.nodes[*child].parent = Some(node));
        self.is_stale |= !children.is_empty();
        if moves && (self.leaf.is_none() || children.iter().all(|child| *child == node)) {
            self.leaf = Some(node);
        }
        if self.shapes(node).iter().any(|shape| shape.is_prompt) {
            self.answer = None;
        } else if let Some(answer) = row.answer.filter(|_| !self.continues(row)) {
            self.answer = Some((answer, node));
        }
        Some(node)
    }

    /// Claude Code hangs the result of each of an answer's calls on that call, which is no fork.
    fn is_beside(&self, row: &Row, node: NodeId, parent: NodeId) -> bool {
        let is_result = |node| self.shapes(node).first().is_some_and(|one| one.role == Role::Tool);
        let goes_on = || row.answer.is_some() && self.leaf.is_some_and(is_result);
        self.answer.is_some_and(|(_, first)| parent >= first)
            && (is_result(node) || self.continues(row) || goes_on())
    }

    /// Brings the branch up to date, and says how many of its nodes have stayed.
    pub(crate) fn settle(&mut self) -> usize {
        if std::mem::take(&mut self.is_stale) || self.cycles > 0 {
            let before = self.branch.clone();
            self.cut(0);
            self.grow();
            return before.iter().zip(&self.branch).take_while(|(old, new)| old == new).count();
        }
        self.grow()
    }

    fn cut(&mut self, depth: usize) {
        self.branch.drain(depth..).for_each(|node| self.nodes[node].depth = None);
    }

    /// Climbs from the leaf only until it meets the branch, so an append costs the same in any tree.
    fn grow(&mut self) -> usize {
        const CLIMBED: Option<u32> = Some(u32::MAX);
        let (mut path, mut next, mut lowest, mut stayed) = (Vec::new(), self.leaf, usize::MAX, 0);
        self.cycles = 0;
        while let Some(node) = next {
            match self.nodes[node].depth {
                CLIMBED => (next, self.cycles) = (lowest.checked_sub(1), self.cycles + 1),
                Some(depth) => (next, stayed) = (None, depth as usize + 1),
                None => {
                    self.nodes[node].depth = CLIMBED;
                    path.push(node);
                    (next, lowest) = (self.nodes[node].parent, lowest.min(node));
                }
            }
        }
        self.cut(stayed);
        for node in path.into_iter().rev() {
            self.nodes[node].depth = Some(self.branch.len() as u32);
            self.branch.push(node);
        }
        stayed
    }
}

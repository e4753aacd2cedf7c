//! Which messages a branch makes, and from which rows. It keeps no text.

use crate::Role;
use crate::format::{Effect, Key};
use crate::tree::{NodeId, Shape, Tree};

/// One message.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) node: NodeId,
    /// Which of that row's messages it is.
    pub(crate) part: usize,
    /// Rows whose one message is joined to it.
    pub(crate) blocks: Vec<NodeId>,
    pub(crate) shape: Shape,
}

impl Slot {
    fn is_same(&self, other: &Self) -> bool {
        (self.node, self.part, &self.blocks) == (other.node, other.part, &other.blocks)
    }
}

#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) slots: Vec<Slot>,
    /// Whether what a compaction replaced stays, as it does on the agent's screen.
    is_history: bool,
    /// How many nodes of the branch have been taken in.
    taken: usize,
    /// The answer that more blocks may follow, and its slot.
    answer: Option<(Key, usize)>,
    leads: Vec<NodeId>,
    /// The effect of the latest node that did anything.
    last: Effect,
}

impl Outline {
    pub(crate) fn new(is_history: bool) -> Self {
        Self { is_history, ..Self::default() }
    }

    /// Follows the tree to its leaf, and says how many of the messages have stayed as they were.
    pub(crate) fn update(&mut self, tree: &mut Tree) -> usize {
        if tree.settle() >= self.taken {
            return self.extend(tree);
        }
        let before = std::mem::replace(self, Self::new(self.is_history)).slots;
        self.extend(tree);
        before.iter().zip(&self.slots).take_while(|(old, new)| old.is_same(new)).count()
    }

    fn extend(&mut self, tree: &Tree) -> usize {
        let (had, taken) =
            (self.slots.len(), std::mem::replace(&mut self.taken, tree.branch.len()));
        tree.branch[taken..].iter().fold(had, |stayed, node| stayed.min(self.take(tree, *node)))
    }

    /// Gives the first slot that the node may have changed.
    fn take(&mut self, tree: &Tree, id: NodeId) -> usize {
        let (node, shapes, end) = (&tree.nodes[id], tree.shapes(id), self.slots.len());
        let slot = |(part, shape): (usize, &Shape)| Slot {
            node: id,
            part,
            blocks: Vec::new(),
            shape: *shape,
        };
        let mut own = shapes.iter().enumerate().map(slot);
        if let Some((_, at)) = self.answer.filter(|(answer, _)| node.answer == Some(*answer)) {
            self.slots[at].blocks.push(id);
            self.slots[at].shape.has_text |= shapes.iter().any(|shape| shape.has_text);
            return at;
        }
        let follows_compaction = matches!(self.last, Effect::Compaction { .. });
        if node.effect != Effect::None || !shapes.is_empty() {
            self.last = node.effect;
        }
        match node.effect {
            Effect::Lead => self.leads.push(id),
            Effect::Compaction { .. } if self.is_history => self.slots.extend(own.next_back()),
            Effect::Summary if self.is_history || !follows_compaction => self.slots.extend(own),
            Effect::Summary => {
                self.slots.splice(..0, own);
                return 0;
            }
            Effect::Compaction { keep_from } => {
                let from = keep_from.and_then(|id| tree.find(id)?.depth).unwrap_or(u32::MAX);
                self.slots.retain(|slot| {
                    let node = &tree.nodes[slot.node];
                    node.depth >= Some(from) && node.effect == Effect::None
                });
                self.slots.splice(..0, own);
                self.answer = None;
                return 0;
            }
            Effect::Rollback(turns) => {
                let prompts = (0..end).rev().filter(|at| self.slots[*at].shape.is_prompt);
                let at = prompts.take(turns as usize).last().unwrap_or(end);
                self.slots.truncate(at);
                self.answer = None;
                return at;
            }
            Effect::None => {
                for mut slot in own {
                    let leads = std::mem::take(&mut self.leads);
                    if slot.shape.role == Role::Assistant {
                        slot.blocks = leads;
                        self.answer = node.answer.map(|answer| (answer, self.slots.len()));
                    } else if slot.shape.is_prompt {
                        self.answer = None;
                    }
                    self.slots.push(slot);
                }
            }
        }
        end
    }
}

//! Which messages the active branch makes, and from which rows. The outline keeps no text.

use crate::format::{Effect, IdHash};
use crate::message::Role;
use crate::tree::{MessageInfo, NodeId, Tree};

/// What becomes of the messages that a compaction replaced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compacted {
    /// They are left out, as they are for the model.
    Drop,
    /// They stay, as they do on the agent's screen.
    Keep,
}

/// Says which rows one message of the conversation is made from.
#[derive(Clone)]
pub(crate) struct MessageRef {
    pub(crate) node: NodeId,
    /// The message's index among those of that row.
    pub(crate) index: usize,
    /// The rows that hold the other blocks of the same answer, with one message each.
    pub(crate) other_blocks: Vec<NodeId>,
    /// The row whose message has the content that this one has been given since.
    pub(crate) edit: Option<NodeId>,
    pub(crate) info: MessageInfo,
}

impl MessageRef {
    fn has_same_rows(&self, other: &Self) -> bool {
        self.node == other.node
            && self.index == other.index
            && self.other_blocks == other.other_blocks
            && self.edit == other.edit
    }
}

/// An answer to which more blocks may be added.
#[derive(Clone, Copy)]
struct OpenAnswer {
    id: IdHash,
    /// The answer's index in [`Outline::messages`].
    position: usize,
}

pub(crate) struct Outline {
    pub(crate) messages: Vec<MessageRef>,
    compacted: Compacted,
    /// The messages that an edit has taken out, and that another may bring back.
    omitted: Vec<MessageRef>,
    /// How many nodes of the branch have been applied.
    applied: usize,
    open_answer: Option<OpenAnswer>,
    /// The rows of reasoning that wait for their answer.
    pending_reasoning: Vec<NodeId>,
    /// The effect of the latest node that had an effect or a message.
    last_effect: Effect,
}

impl Outline {
    pub(crate) fn new(compacted: Compacted) -> Self {
        Self {
            messages: Vec::new(),
            compacted,
            omitted: Vec::new(),
            applied: 0,
            open_answer: None,
            pending_reasoning: Vec::new(),
            last_effect: Effect::None,
        }
    }

    /// Follows the tree to its leaf. Returns how many of the first messages are unchanged.
    pub(crate) fn update(&mut self, tree: &mut Tree) -> usize {
        if tree.update_branch() >= self.applied {
            return self.apply_new_nodes(tree);
        }
        // Nodes that were applied have left the branch, so the outline is made anew.
        let old = std::mem::replace(self, Self::new(self.compacted)).messages;
        self.apply_new_nodes(tree);
        old.iter().zip(&self.messages).take_while(|(old, new)| old.has_same_rows(new)).count()
    }

    /// Returns how many of the first messages are unchanged.
    fn apply_new_nodes(&mut self, tree: &Tree) -> usize {
        let mut unchanged = self.messages.len();
        for &node in &tree.branch[self.applied..] {
            unchanged = unchanged.min(self.apply(tree, node));
        }
        self.applied = tree.branch.len();
        unchanged
    }

    /// Returns the index of the first message that the node may have changed.
    fn apply(&mut self, tree: &Tree, id: NodeId) -> usize {
        let node = &tree.nodes[id];
        let infos = tree.message_infos(id);
        if let Some(answer) = self.open_answer
            && node.answer == Some(answer.id)
        {
            let message = &mut self.messages[answer.position];
            message.other_blocks.push(id);
            message.info.has_text |= infos.iter().any(|info| info.has_text);
            return answer.position;
        }

        let follows_compaction = matches!(self.last_effect, Effect::Compaction { .. });
        if node.effect != Effect::None || !infos.is_empty() {
            self.last_effect = node.effect;
        }
        let old_count = self.messages.len();
        let mut added = infos.iter().enumerate().map(|(index, info)| MessageRef {
            node: id,
            index,
            other_blocks: Vec::new(),
            edit: None,
            info: *info,
        });
        match node.effect {
            Effect::None => {
                for message in added {
                    self.push(message, node.answer);
                }
            }
            Effect::Reasoning => self.pending_reasoning.push(id),
            Effect::Compaction { keep_from } if self.compacted == Compacted::Drop => {
                self.drop_compacted(tree, keep_from);
                self.messages.splice(..0, added);
                return 0;
            }
            // Only the summary is new. The row's other messages repeat those that have stayed.
            Effect::Compaction { .. } => self.messages.extend(added.next_back()),
            // The summary goes before the messages that its compaction has kept.
            Effect::Summary if self.compacted == Compacted::Drop && follows_compaction => {
                self.messages.splice(..0, added);
                return 0;
            }
            Effect::Summary => self.messages.extend(added),
            Effect::Edit { target } if self.compacted == Compacted::Drop => {
                return self.edit(tree, target, added.next().map(|_| id));
            }
            Effect::Edit { .. } => {}
            Effect::Rollback { turns } => {
                self.roll_back(turns as usize);
                return self.messages.len();
            }
        }
        old_count
    }

    fn push(&mut self, mut message: MessageRef, answer: Option<IdHash>) {
        // Reasoning that no answer follows is dropped.
        let reasoning = std::mem::take(&mut self.pending_reasoning);
        if message.info.role == Role::Assistant {
            message.other_blocks = reasoning;
            self.open_answer = answer.map(|id| OpenAnswer { id, position: self.messages.len() });
        } else if message.info.is_prompt {
            self.open_answer = None;
        }
        self.messages.push(message);
    }

    /// Drops the messages before the row `keep_from`, or all if there is none, and earlier summaries.
    fn drop_compacted(&mut self, tree: &Tree, keep_from: Option<IdHash>) {
        let first_kept =
            keep_from.and_then(|id| tree.nodes[tree.node_of(id)?].depth).unwrap_or(u32::MAX);
        let is_kept = |message: &MessageRef| {
            let node = &tree.nodes[message.node];
            node.depth.is_some_and(|depth| depth >= first_kept) && node.effect == Effect::None
        };
        self.messages.retain(is_kept);
        self.omitted.retain(is_kept);
        self.open_answer = None;
    }

    /// Gives the target's message the content of the row `edit` or, without one, takes it out. Returns
    /// the index of the first message that has changed.
    fn edit(&mut self, tree: &Tree, target: IdHash, edit: Option<NodeId>) -> usize {
        let Some(target) = tree.node_of(target) else { return self.messages.len() };
        if let Some(message) = self.omitted.extract_if(.., |it| it.node == target).next() {
            let is_earlier =
                |it: &MessageRef| it.node < target || tree.nodes[it.node].effect != Effect::None;
            let at = self.messages.iter().rposition(is_earlier).map_or(0, |at| at + 1);
            self.messages.insert(at, message);
        }
        let Some(at) = self.messages.iter().rposition(|it| it.node == target) else {
            return self.messages.len();
        };
        self.messages[at].edit = edit;
        if edit.is_none() {
            self.omitted.push(self.messages.remove(at));
        }
        self.open_answer = None;
        at
    }

    /// Drops the last `turns` prompts, and all that followed them.
    fn roll_back(&mut self, turns: usize) {
        let prompts =
            (0..self.messages.len()).rev().filter(|index| self.messages[*index].info.is_prompt);
        if let Some(first_dropped) = prompts.take(turns).last() {
            self.messages.truncate(first_dropped);
        }
        self.open_answer = None;
    }
}

//! The order of the cards on the board.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;

use crate::card::{Card, Section};

/// A card in its place on the board.
#[derive(Clone, Copy)]
pub(crate) struct ListedCard<'a> {
    pub(crate) card: &'a Card,
    pub(crate) section: Section,
    /// How many parents it stands under.
    pub(crate) depth: usize,
}

/// Puts cards in the order of the screen. A child stands under its parent, unless the child itself
/// waits for a person.
pub(crate) fn arrange<'a>(cards: &[&'a Card]) -> Vec<ListedCard<'a>> {
    let sessions: HashSet<_> = cards.iter().map(|card| &card.session).collect();
    let stands_under_parent = |card: &&Card| {
        card.section() != Section::Waiting
            && card.parent.as_ref().is_some_and(|parent| sessions.contains(parent))
    };
    let (mut children, roots): (Vec<&Card>, Vec<&Card>) =
        cards.iter().copied().partition(stands_under_parent);

    // The card that comes next is at the end of the stack.
    let mut stack: Vec<_> = roots
        .into_iter()
        .map(|card| ListedCard { card, section: card.section(), depth: 0 })
        .collect();
    stack.sort_by_key(|listed| Reverse(sort_key(listed)));

    let mut arranged = Vec::new();
    while let Some(listed) = stack.pop() {
        arranged.push(listed);
        let is_own_child = |child: &mut &Card| child.parent.as_ref() == Some(&listed.card.session);
        let own_children: Vec<_> = children.extract_if(.., is_own_child).collect();
        for card in own_children.into_iter().rev() {
            stack.push(ListedCard { card, section: listed.section, depth: listed.depth + 1 });
        }
    }
    arranged
}

/// Within a section, approvals come first, since they have a deadline. Then comes the oldest
/// session, or the newest among those that are over.
fn sort_key(listed: &ListedCard) -> impl Ord + use<> {
    let started = listed.card.started_at.map_or(i64::MAX, Timestamp::as_millisecond);
    let is_over = listed.section >= Section::Ended;
    (listed.section, listed.card.approvals.is_empty(), if is_over { -started } else { started })
}

//! The order in which open branches are to be merged, and the search for two that do not go together.

use grid_model::BeadId;
use grid_model::pr::Verdict;

use crate::record::BeadRecord;

/// Beads in an order in which they can be merged: each comes after all that it is stacked on.
#[derive(Clone, Default)]
pub struct MergeOrder<'a>(Vec<&'a BeadRecord>);

/// What a bead does not go with.
#[derive(Clone, Debug, PartialEq)]
pub enum Blame {
    /// The base, with no other bead than those that it is stacked on.
    Base,
    Bead(BeadId),
}

impl<'a> MergeOrder<'a> {
    /// Orders by dependency, then by approval, and then by age.
    pub fn of(mut waiting: Vec<&'a BeadRecord>) -> Self {
        waiting.sort_by_key(|record| {
            (!is_approved(record), record.claim.as_ref().map(|it| it.claimed_at), &record.id)
        });
        let mut order = Vec::new();
        while let Some(index) = waiting
            .iter()
            .position(|record| !waiting.iter().any(|other| lies_directly_on(record, other)))
        {
            order.push(waiting.remove(index));
        }
        Self(order)
    }

    pub fn records(&self) -> &[&'a BeadRecord] {
        &self.0
    }

    /// Takes out the bead at `index` with all that are stacked on it, and gives those others.
    pub fn remove_with_all_above(&mut self, index: usize) -> Vec<&'a BeadRecord> {
        let mut removed = vec![self.0.remove(index)];
        self.0.retain(|record| {
            let is_above = removed.iter().any(|other| lies_directly_on(record, other));
            if is_above {
                removed.push(record);
            }
            !is_above
        });
        removed.split_off(1)
    }

    /// The place of the first bead with which the order is bad. The caller knows that the whole is
    /// bad, and that the base alone is not.
    pub fn first_bad<E>(
        &self,
        mut is_bad: impl FnMut(&[&'a BeadRecord]) -> Result<bool, E>,
    ) -> Result<usize, E> {
        Ok(least(1, self.0.len(), |length| is_bad(&self.0[..length]))? - 1)
    }

    /// What the bead at `index` does not go with. The order is bad up to it, and not before it.
    pub fn blame<E>(
        &self,
        index: usize,
        mut is_bad: impl FnMut(&[&'a BeadRecord]) -> Result<bool, E>,
    ) -> Result<Blame, E> {
        match least(0, index, |length| is_bad(&self.start_with(length, index)))? {
            0 => Ok(Blame::Base),
            length => Ok(Blame::Bead(self.0[length - 1].id.clone())),
        }
    }

    /// The first `length` beads, and then the one at `index` with all that it is stacked on.
    fn start_with(&self, length: usize, index: usize) -> Vec<&'a BeadRecord> {
        let mut chosen = vec![self.0[index]];
        for (place, record) in self.0[..index].iter().enumerate().rev() {
            if place < length || chosen.iter().any(|above| lies_directly_on(above, record)) {
                chosen.push(record);
            }
        }
        chosen.reverse();
        chosen
    }
}

/// Bisects for the least number from `low` to `high` that `holds`. It is known to hold for `high`.
fn least<E>(
    mut low: usize,
    mut high: usize,
    mut holds: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle)? {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok(high)
}

fn lies_directly_on(above: &BeadRecord, below: &BeadRecord) -> bool {
    above.stack.layers.iter().any(|layer| layer.bead == below.id)
}

fn is_approved(record: &BeadRecord) -> bool {
    let Some(report) = record.pr.as_ref().and_then(|pr| pr.report.as_ref()) else { return false };
    report.reviews.iter().any(|it| it.verdict == Verdict::Approved && it.comment.can_write)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::Layer;

    fn id(number: usize) -> BeadId {
        format!("a-{number}").parse().unwrap()
    }

    fn stacked(number: usize, on: impl IntoIterator<Item = usize>) -> BeadRecord {
        let mut record = BeadRecord::new(id(number));
        record.stack.layers = on.into_iter().map(|below| Layer::dependency(id(below))).collect();
        record
    }

    #[test]
    fn dependency_comes_before_approval_and_approval_before_the_rest() {
        let review =
            json!({ "id": "1", "author": "ann", "can_write": true, "verdict": "approved" });
        let approved = |mut record: BeadRecord| {
            let pr = json!({ "state": "open", "head": "h", "reviews": [review] });
            record.pr = serde_json::from_value(pr).unwrap();
            record
        };
        let all =
            [approved(stacked(1, [3])), stacked(2, []), stacked(3, []), approved(stacked(4, []))];
        let order = MergeOrder::of(all.iter().collect());
        let ids: Vec<_> = order.records().iter().map(|record| record.id.as_str()).collect();
        assert_eq!(ids, ["a-4", "a-2", "a-3", "a-1"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn bisection_names_the_later_of_a_bad_pair_and_the_earlier_unless_that_is_beneath_it(
            edges in prop::collection::vec((0..9usize, 0..9usize), 0..10),
            later in 1..9usize,
            earlier in 0..9usize,
        ) {
            let earlier = earlier % later;
            let below = |n| edges.iter().filter(move |(a, b)| *a == n && *b < n).map(|(_, b)| *b);
            let all: Vec<_> = (0..9).map(|n| stacked(n, below(n))).collect();
            let order = MergeOrder::of(all.iter().collect());
            let is_bad = |set: &[&BeadRecord]| {
                let has = |n| set.iter().any(|record| record.id == id(n));
                Ok::<_, Infallible>(has(earlier) && has(later))
            };
            let above = order.clone().remove_with_all_above(earlier);
            let is_beneath = above.iter().any(|record| record.id == id(later));
            let expected = if is_beneath { Blame::Base } else { Blame::Bead(id(earlier)) };
            prop_assert_eq!(order.first_bad(is_bad), Ok(later));
            prop_assert_eq!(order.blame(later, is_bad), Ok(expected));
        }
    }
}

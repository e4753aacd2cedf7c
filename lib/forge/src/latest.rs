//! Forges list the whole history of checks and reviews, and only the latest of each counts.

use std::collections::BTreeMap;

/// The last item with each key, in the order of the keys.
pub(crate) fn last_of_each<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut last = BTreeMap::new();
    for item in items {
        last.insert(key(&item), item);
    }
    last.into_values().collect()
}

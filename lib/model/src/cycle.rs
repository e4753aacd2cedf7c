//! Finding beads that wait for each other.

use std::collections::HashMap;
use std::hash::Hash;

/// The members of one cycle that can be reached from `starts`, each waiting for the next.
pub fn find_cycle<T: Copy + Eq + Hash>(
    starts: impl IntoIterator<Item = T>,
    awaited: impl Fn(T) -> Vec<T>,
) -> Option<Vec<T>> {
    // Whether each one that has been reached is still on the path.
    let mut is_on_path = HashMap::new();
    for start in starts {
        if is_on_path.contains_key(&start) {
            continue;
        }
        is_on_path.insert(start, true);
        let mut path = vec![(start, awaited(start))];
        while let Some((last, left)) = path.last_mut() {
            let Some(next) = left.pop() else {
                is_on_path.insert(*last, false);
                path.pop();
                continue;
            };
            match is_on_path.get(&next) {
                Some(true) => {
                    let members = path.iter().map(|(member, _)| *member);
                    return Some(members.skip_while(|member| *member != next).collect());
                }
                Some(false) => {}
                None => {
                    is_on_path.insert(next, true);
                    path.push((next, awaited(next)));
                }
            }
        }
    }
    None
}

/// A cycle as a sentence, with the middle of a long one left out.
pub fn describe_cycle(names: &[String]) -> String {
    const MOST_NAMED: usize = 8;
    let mut named = Vec::from_iter(names.iter().take(MOST_NAMED).cloned());
    if names.len() > MOST_NAMED {
        named.push(format!("{} more", names.len() - MOST_NAMED));
    }
    named.extend(names.first().cloned());
    format!("there is a cycle: {}", named.join(" waits for "))
}

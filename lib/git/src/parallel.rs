//! Doing one thing to many worktrees at once.

use std::thread;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// How many threads keep the cores busy: twice their number, since each thread waits for git and
/// for the disk for some of its time.
pub(crate) fn width() -> usize {
    thread::available_parallelism().map_or(2, |cores| 2 * cores.get()).min(16)
}

/// Maps the items on up to [`width`] threads, and keeps their order.
pub(crate) fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    // Each call has its own pool, so that a dispatcher or a supervisor keeps no idle threads.
    if items.len() > 1
        && let Ok(pool) = ThreadPoolBuilder::new().num_threads(width().min(items.len())).build()
    {
        // The threads take one item at a time, so that a slow worktree holds up no other.
        return pool.install(|| items.into_par_iter().with_max_len(1).map(&work).collect());
    }
    items.into_iter().map(work).collect()
}

/// Does two things at the same time, the first on a thread of its own.
///
/// `rayon::join` would start the global pool, which has only one thread on one core.
pub(crate) fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let thread = scope.spawn(first);
        let second = second();
        let first = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (first, second)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_slow_item_holds_up_no_other_and_the_order_is_kept() {
        let finished = AtomicUsize::new(0);
        let deadline = Instant::now() + Duration::from_secs(60);
        let doubled = map(0..100, |item| {
            while item == 0 && finished.load(Ordering::SeqCst) < 99 {
                assert!(Instant::now() < deadline, "other items wait behind the first");
                thread::yield_now();
            }
            finished.fetch_add(1, Ordering::SeqCst);
            2 * item
        });
        assert_eq!(doubled, (0..100).map(|item| 2 * item).collect::<Vec<_>>());
    }
}

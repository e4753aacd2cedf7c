//! One door to every agent's conversations and runtimes: a typed [`Service`], and [`serve`], which
//! speaks JSON-RPC over it. `docs/protocol.md` has the methods.

mod activity;
mod find;
mod owners;
mod reply;
mod request;
mod rpc;
mod runtimes;
mod service;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use activity::{Activity, RuntimeState};
pub use reply::{Event, Followed, Found, Reply};
pub use request::{Load, Reduce, Request};
pub use rpc::serve;
pub use service::{Roots, Service};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

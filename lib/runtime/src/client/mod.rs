//! What other processes do with an attempt: send it requests, watch it, wait for it and stop it.

mod events;
mod observe;
mod output;
mod probe;
mod request;
mod stop;
mod unrecorded;

pub use self::events::AttemptEvent;
pub use self::observe::ObserveOptions;
pub use self::output::Tail;
pub use self::probe::Probe;
pub use self::request::{PendingRequest, Reply};
pub use self::unrecorded::UnrecordedAgent;

//! The screen's state, and how keys and the readers' updates change it. Nothing here does any I/O.
//!
//! `state` has the data, and says what may be shown and offered. The other modules change it.

mod compose;
mod confirm;
mod keys;
mod navigate;
mod state;
mod updates;

pub(crate) use state::{App, Freshness, Modal, Notice, OpenSession, Recipient, Request, Viewport};

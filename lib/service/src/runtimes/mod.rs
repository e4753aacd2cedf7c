//! Runtimes, which is the protocol's word for live agents. Each is a supervised session, and is reached
//! through its mailbox.

mod approvals;
mod connections;
mod feed;
mod open;

pub(crate) use self::connections::Runtimes;
pub(crate) use self::feed::{Feed, FeedState};
pub(crate) use self::open::{OpenMode, capabilities};

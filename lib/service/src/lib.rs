//! One interface to every agent's conversations and runtimes: the typed [`Service`], and [`serve`],
//! which offers it as JSON-RPC. `docs/reference/protocol.md` describes the methods.
//!
//! The service passes each request to one of three parts. `conversations` reads stored transcripts,
//! `runtimes` talks to live agents, and `subscriptions` turns changes into notifications.

mod activity;
mod conversations;
mod find;
mod lock;
mod owners;
mod poll;
mod reply;
mod request;
mod roots;
mod rpc;
mod runtimes;
mod service;
mod subscriptions;

pub use activity::{Activity, Presence, RuntimeState};
pub use reply::{DiscoveredSession, FollowEvent, Notification, Reply};
pub use request::{Load, Reduce, Request};
pub use roots::Roots;
pub use rpc::serve;
pub use service::Service;

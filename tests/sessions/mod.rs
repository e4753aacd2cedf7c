//! `grid-sessions`, on transcripts that the tests write.

mod activity;
mod commands;
mod protocol;
mod runtimes;
mod subscriptions;

//! Failures that are not the agent's, and caps, with the real programs.

mod agents;
mod bd;
mod forges;
mod repositories;

const DRAIN: &str = "grid-dispatch --drain";

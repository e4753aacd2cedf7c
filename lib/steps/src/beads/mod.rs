//! The steps that write the ledger: claiming, publishing to session beads and gates, and closing.

pub(crate) mod claims;
pub(crate) mod closure;
mod decision;
pub(crate) mod edits;
pub(crate) mod gates;
mod locked;
mod publish;
pub(crate) mod session;
pub(crate) mod withdrawal;

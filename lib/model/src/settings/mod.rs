//! The types of `grid.toml`, and parsing it. `docs/reference/settings.md` says what each setting does.

mod approvals;
mod checks;
mod fork;
mod keys;
pub(crate) mod kinds;
mod ownership;
mod parse;
mod rule;
mod schema;
mod tables;
mod values;

pub use kinds::{AgentKind, ForgeKind, LedgerKind, ProviderKind, Ruling};
pub use rule::Rule;
pub use tables::*;
pub use values::{
    CommandLine, Count, Dollars, Jobs, Memory, NonZeroPeriod, Period, Prefix, RefName, Template,
};

pub const FILE_NAME: &str = "grid.toml";
pub use fork::{Fork, UPSTREAM};

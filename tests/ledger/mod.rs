//! The ledger, through grid-ready and grid-beadw.

use crate::support::Station;

mod bd_quirks;
mod bd_shapes;
mod builtin;
mod contract;
mod outside_changes;
mod pace;
mod prerequisites;

/// The ledger that the contract is run on, and what must live as long as it does.
fn fresh_ledger() -> (Station, ()) {
    (Station::new(), ())
}

//! The ledger, through grid-ready and grid-beadw.

use crate::support::Station;

mod contract;

/// The ledger that the contract is run on, and what must live as long as it does.
fn fresh_ledger() -> (Station, ()) {
    (Station::new(), ())
}

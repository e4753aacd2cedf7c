//! The ledger, through grid-ready and grid-beadw.

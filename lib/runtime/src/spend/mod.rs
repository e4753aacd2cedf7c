//! What agents have used, and how much more an attempt may use.
//!
//! Each supervisor keeps one entry for each day of UTC on which its agent used anything. So all of
//! them see the station's total while they run, and a kill loses none of it.
//!
//! Claude Code states its cost only as it ends, but stops itself at a sum that it is given. So each
//! run is promised a part of what the day has left, and no two are promised the same money.

mod day;
mod meter;

pub use day::DaySpending;
pub(crate) use day::dir;
pub(crate) use meter::{Caps, Meter, Promise, of_others};

//! The parts of the screen that know nothing of a station.

pub(crate) mod editor;
pub(crate) mod markdown;
pub(crate) mod pager;
pub(crate) mod piece;
pub(crate) mod text;

//! A bead's life, played against a made-up world: as tables, and under random events.

mod properties;
mod stories;
mod world;

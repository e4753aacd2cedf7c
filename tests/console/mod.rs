//! grid-console, as the real program on a real pseudo-terminal.

mod headless;
mod picture;
mod steering;
mod terminal;

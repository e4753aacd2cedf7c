//! One terminal screen to watch and steer a station.
//!
//! The console is a thin client, and its data flows one way:
//!
//! 1. Two threads in `readers` read the station's files, and report what has changed.
//! 2. `app` turns those reports and the keys into the screen's state, and into actions.
//! 3. `view` draws that state.
//! 4. `perform` does each action, as one request to a session or one run of another tool.
//!
//! `run` has the loop that joins them.

mod action;
mod app;
mod card;
mod card_state;
mod control;
mod input;
mod order;
mod perform;
mod readers;
mod run;
mod screen;
#[cfg(test)]
mod tests;
mod view;
mod widgets;

pub use run::run;

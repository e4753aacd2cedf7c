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
//!
//! A key is offered only while the evidence says that it would work. The selected session is probed
//! every 150 ms, and the others as often as a fiftieth of the time allows. A loss of control shows
//! at once. In an open session, a claim of work or success waits until its transcript has been read
//! that far. Where the station cannot be read, it says `cannot verify`, keeps what it had and
//! offers nothing. `r` repeats the same probes, and overrides none.
//!
//! A message shows as queued until the agent takes it. One that fails comes back as a draft, and
//! drafts are printed when you leave. If it is not known whether a message arrived, it says so.
//! Sending the same text again is then the same operation.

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

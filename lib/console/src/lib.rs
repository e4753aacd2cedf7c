//! One terminal screen to watch and steer a station.
//!
//! It is a thin client. Two threads read the station's files, `App` turns what they find and the
//! keys into a picture and into acts, and each act is one request or one run of another tool.

mod act;
mod app;
mod card;
mod feeds;
mod run;
mod screen;
#[cfg(test)]
mod tests;
mod view;
mod widgets;

pub use run::run;

//! One fixture for all tests: a clone with a remote, a scratch HOME, and a shell to run the tools in.

// Each test program uses a part of it.
#![allow(dead_code, unused_imports)]

mod chaos;
mod processes;
mod ran;
mod station;

pub(crate) use chaos::Chaos;
pub(crate) use processes::{Background, eventually, is_alive};
pub(crate) use ran::{Ran, assert_has};
pub(crate) use station::{PIPELINE, Station};

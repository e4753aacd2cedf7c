//! One fixture for all tests: a clone with a remote, a scratch HOME, and a shell to run the tools in.

// Each test program uses a part of it.
#![allow(dead_code, unused_imports)]

mod chaos;
mod client;
mod command_forge;
mod forge;
mod machine;
mod processes;
mod pty;
mod ran;
mod slurm;
mod station;
mod svg;
mod transcript;

pub(crate) use chaos::{Chaos, Killer};
pub(crate) use client::{Client, Conversation, EXECUTION_VIEW, request};
pub(crate) use command_forge::{CommandForge, with_command_forge};
pub(crate) use forge::{Forge, Method, Pull, Reviewer, git, merge_into, squash, text_part};
pub(crate) use machine::{Journal, Machine};
pub(crate) use processes::{Background, eventually, is_alive};
pub(crate) use pty::Pty;
pub(crate) use ran::{Ran, assert_has};
pub(crate) use station::{PIPELINE, Station};
pub(crate) use svg::svg;
pub(crate) use transcript::{answer, with_transcript};

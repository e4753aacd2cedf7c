//! The tools, driven as a user drives them. One program, so that there is one thing to link.

#![allow(clippy::too_many_lines, reason = "a test is one story, told in order")]

mod support;

mod command_forge;
mod console;
mod conversation;
mod dispatch;
mod frame;
mod front_door;
mod fuzz;
mod growth;
mod install;
mod manual;
mod newcomer;
mod old_stations;
mod schemas;

mod ledger;

mod evening;
mod morning;
mod no_sandbox;
mod publishing;
mod recovery;
mod review;
mod sessions;
mod stacks;
mod supervision;
mod tasks;

mod waste;
mod worktrees;

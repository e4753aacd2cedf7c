//! Every tool's clap definition. A program cannot be a dependency, so its `args.rs` is included.

#![expect(dead_code, reason = "only the tools read the values that are parsed")]

#[path = "../../../bins/grid-beadw/args.rs"]
mod beadw;
#[path = "../../../bins/grid-console/args.rs"]
mod console;
#[path = "../../../bins/grid-critic/args.rs"]
mod critic;
#[path = "../../../bins/grid-dispatch/args.rs"]
mod dispatch;
#[path = "../../../bins/grid/args.rs"]
mod grid;
#[path = "../../../bins/grid-hook/args.rs"]
mod hook;
#[path = "../../../bins/grid-land/args.rs"]
mod land;
#[path = "../../../bins/grid-plan/args.rs"]
mod plan;
#[path = "../../../bins/grid-pr/args.rs"]
mod pr;
#[path = "../../../bins/grid-ready/args.rs"]
mod ready;
#[path = "../../../bins/grid-reap/args.rs"]
mod reap;
#[path = "../../../bins/grid-sandbox/args.rs"]
mod sandbox;
#[path = "../../../bins/grid-sessions/args.rs"]
mod sessions;
#[path = "../../../bins/grid-spawn/args.rs"]
mod spawn;
#[path = "../../../bins/grid-stack/args.rs"]
mod stack;
#[path = "../../../bins/grid-status/args.rs"]
mod status;
#[path = "../../../bins/grid-task/args.rs"]
mod task;
#[path = "../../../bins/grid-traj/args.rs"]
mod traj;
#[path = "../../../bins/grid-worktree/args.rs"]
mod worktree;

use clap::Command;
use grid_cli::command;
use grid_sys::program::TOOLS;

/// The command line of each tool, with all that clap adds by default.
pub(crate) fn commands() -> [Command; TOOLS.len()] {
    let mut commands = [
        command::<grid::Args>(),
        command::<beadw::Args>(),
        command::<console::Args>(),
        command::<critic::Args>(),
        command::<dispatch::Args>(),
        command::<hook::Args>(),
        command::<land::Args>(),
        command::<plan::Args>(),
        command::<pr::Args>(),
        command::<ready::Args>(),
        command::<reap::Args>(),
        command::<sandbox::Args>(),
        command::<sessions::Args>(),
        command::<spawn::Args>(),
        command::<stack::Args>(),
        command::<status::Args>(),
        command::<task::Args>(),
        command::<traj::Args>(),
        command::<worktree::Args>(),
    ];
    for command in &mut commands {
        command.build();
    }
    commands
}

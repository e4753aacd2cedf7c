//! The inner roles that this tool plays: every process that supervision starts is a `grid-spawn`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use grid_cli::{Role, invocation};
use grid_runtime::{FORK_ROLE, KEEPER_ROLE, SHADOW_ROLE, SUPERVISOR_ROLE};

pub(crate) const ROLES: [Role; 5] = [
    Role { flag: SUPERVISOR_ROLE, play: supervisor },
    Role { flag: KEEPER_ROLE, play: keeper },
    Role { flag: FORK_ROLE, play: child_runner },
    Role { flag: SHADOW_ROLE, play: shadow },
    Role::GUARD,
];

fn supervisor(arguments: &[OsString]) -> Result<u8> {
    let [folder] = arguments else { bail!("a supervisor takes an attempt's folder") };
    grid_runtime::supervise(Path::new(folder), &invocation().env)?;
    Ok(0)
}

fn keeper(arguments: &[OsString]) -> Result<u8> {
    let [folder] = arguments else { bail!("a keeper takes an attempt's folder") };
    grid_runtime::run_keeper(Path::new(folder), &invocation().env)?;
    Ok(0)
}

fn child_runner(arguments: &[OsString]) -> Result<u8> {
    let [parent, operation, handover] = arguments else {
        bail!("a child's runner takes its parent's folder, an operation and a handover")
    };
    grid_runtime::run_child(
        Path::new(parent),
        &operation.to_string_lossy().parse()?,
        &handover.to_string_lossy(),
        invocation(),
        grid_records::note_session,
    )?;
    Ok(0)
}

fn shadow(arguments: &[OsString]) -> Result<u8> {
    let [process] = arguments else { bail!("a shadow takes a process") };
    grid_runtime::run_shadow(&process.to_string_lossy())?;
    Ok(0)
}

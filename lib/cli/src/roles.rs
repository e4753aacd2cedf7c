//! The inner roles that any tool can take. A tool starts itself again to play one, so the two halves
//! are always of one version.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_git::{Repo, SWEEP_ROLE};
use grid_runtime::{FORK_ROLE, KEEPER_ROLE, SHADOW_ROLE, SUPERVISOR_ROLE};
use grid_station::{Invocation, Station, guard};

use crate::{OUTLINE_ROLE, Outline, manual, options};

const MANUAL_ROLE: &str = "--internal-man";

pub(crate) fn play<Args: Parser>(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, role, rest @ ..] = arguments else { return None };
    let played = match (role.to_str()?, rest) {
        (guard::ROLE, [log, script]) => guard::serve(Path::new(log), script),
        (SUPERVISOR_ROLE, [folder]) => {
            grid_runtime::supervise(Path::new(folder), &std::env::vars_os().collect()).map(|()| 0)
        }
        (KEEPER_ROLE, [folder]) => {
            grid_runtime::keep(Path::new(folder), &std::env::vars_os().collect()).map(|()| 0)
        }
        (FORK_ROLE, [parent, id, handover]) => {
            let id = id.to_str()?.parse().ok()?;
            grid_runtime::run_child(
                Path::new(parent),
                &id,
                handover.to_str()?,
                options::invocation(),
            )
            .map(|()| 0)
        }
        (SHADOW_ROLE, [process]) => grid_runtime::shadow(process.to_str()?).map(|()| 0),
        (SWEEP_ROLE, [substation, overrides @ ..]) => {
            sweep(&substation.to_string_lossy(), overrides).map(|()| 0)
        }
        (MANUAL_ROLE, []) => std::io::stdout()
            .write_all(manual::page(options::command::<Args>()).as_bytes())
            .map(|()| 0)
            .map_err(Into::into),
        (OUTLINE_ROLE, []) => Outline::of(&options::command::<Args>()).print().map(|()| 0),
        _ => return None,
    };
    Some(ExitCode::from(played.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{error:#}");
        1
    })))
}

fn sweep(substation: &str, overrides: &[OsString]) -> Result<()> {
    let overrides =
        overrides.iter().map(|assignment| assignment.to_string_lossy().into()).collect();
    let station = Station::open(Invocation { overrides, ..options::invocation() })?;
    Repo::open(&station, &station.substation(substation)?)?.sweep()
}

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use grid_cli::{Role, Tool};
use grid_model::{Bead, Code, Problem};
use grid_sandbox::{BD_ROLE, INSIDE_ROLE, exit_like, keep};
use grid_station::{Purpose, SANDBOX_FAILED, SANDBOX_FAILURE_WORDS, SANDBOX_ROLE};
use grid_sys::relay::{self, Request};
use signal_hook::consts::SIGKILL;

mod args;

use args::Args;

const ROLES: [Role; 3] = [
    Role { flag: SANDBOX_ROLE, play: play_keeper },
    Role { flag: INSIDE_ROLE, play: play_first_process },
    Role { flag: BD_ROLE, play: play_bd },
];

fn main() -> ExitCode {
    grid_cli::main_with_roles(&ROLES, run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    tool.prints_no_records();
    let station = tool.station()?;
    let place = station.place(&Bead::named(&args.id))?;
    if grid_git::noted_worktree(&place).is_none() {
        let problem = Code::NoWorktree.error(format!("{} has no worktree", place.bead));
        bail!(problem.hint(format!("run `grid-worktree add {}`", place.bead)));
    }
    station.ensure_sandbox_can_start()?;
    // What the command leaves in the worktree must not run outside later.
    station.contain(&place)?;
    let denied_before = station.denials(&place.bead);
    let plan = station.sandbox_plan(&place, Purpose::ByHand);
    let status = keep(&plan, &args.command, &station.command_env(&place), &station.exe)?;
    if let Some(denials) = station.denials(&place.bead)
        && (!status.success() || denied_before.as_ref() != Some(&denials))
    {
        tool.say(&denials);
    }
    std::process::exit(exit_like(status).into())
}

fn play_keeper(arguments: &[OsString]) -> Result<u8> {
    let [plan, command @ ..] = arguments else { bail!("the keeper takes a plan and a command") };
    let invocation = grid_cli::invocation();
    let kept = serde_json::from_slice(plan.as_encoded_bytes())
        .context("the sandbox's plan cannot be read")
        .and_then(|plan| keep(&plan, command, &invocation.env, &invocation.exe));
    match kept {
        Ok(status) => Ok(exit_like(status)),
        // A kill says nothing about the command or about this machine, so it is passed on as one.
        Err(error) if Problem::of(&error).code == Code::Killed => {
            Ok(exit_like(ExitStatus::from_raw(SIGKILL)))
        }
        Err(error) => {
            eprintln!("{SANDBOX_FAILURE_WORDS}{error:#}");
            Ok(SANDBOX_FAILED)
        }
    }
}

fn play_first_process(arguments: &[OsString]) -> Result<u8> {
    let [socket] = arguments else { bail!("the first process takes the keeper's socket") };
    grid_sandbox::run_inside(Path::new(socket))?;
    Ok(0)
}

fn play_bd(arguments: &[OsString]) -> Result<u8> {
    let invocation = grid_cli::invocation();
    let socket = invocation.env.get(relay::SOCKET_VARIABLE).context("this is no sandbox")?;
    let args = arguments.iter().map(|argument| argument.to_string_lossy().into()).collect();
    relay::run_outside(socket.as_ref(), &Request { program: "bd".into(), args })
}

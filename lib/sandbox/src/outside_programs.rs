//! The few programs that run outside for a sandbox: an agent's hooks and tasks, and reading bd.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail};
use grid_git::OtherBranches;
use grid_station::{Purpose, SandboxPlan};
use grid_sys::os::{self, Lifetime};
use grid_sys::process::Identity;
use grid_sys::relay::{self, RELAYED_VARIABLE, Reply, Request};
use grid_sys::{Env, program};
use nix::sys::signal::{SigSet, Signal};

/// The first argument with which `grid-sandbox` stands in for bd.
pub const BD_ROLE: &str = "--internal-bd";

/// Each of these knows what it may do for a sandbox.
pub(crate) const TOOLS: [&str; 2] = ["grid-hook", "grid-task"];

const BD_READING_VERBS: &str = "show list ready blocked search count children status stats prime version help --help --version";
const BD_READING_PAIRS: [[&str; 2]; 4] =
    [["dep", "tree"], ["dep", "list"], ["label", "list"], ["epic", "status"]];

/// The options that only choose what is shown. Others name a database, or a file to write.
const BD_OPTIONS: &str = "--json --help -h --all --long --short --status -s --type -t --label -l \
    --label-any --priority -p --assignee -a --parent --limit -n --sort --reverse --title --id \
    --children --refs --pretty --tree --flat --no-pager --quiet -q";

/// More programs than this do not run at once.
const MOST_AT_ONCE: usize = 64;

pub(crate) struct OutsidePrograms {
    is_for_agent: bool,
    /// They run here, since the worktree's files must not decide what they do.
    root: PathBuf,
    env: Env,
    own: PathBuf,
    branches: OtherBranches,
}

impl OutsidePrograms {
    pub(crate) fn new(plan: &SandboxPlan, env: &Env, own: &Path, branches: OtherBranches) -> Self {
        let mut env = env.for_tools();
        env.remove(["GRID_NESTED"]);
        env.set(RELAYED_VARIABLE, "1");
        let is_for_agent = matches!(plan.purpose, Purpose::Agent(_));
        Self { is_for_agent, root: plan.root.clone(), env, own: own.into(), branches }
    }

    pub(crate) fn serve(self, listener: &UnixListener) {
        // The programs inherit the mask, and must be able to end.
        let _ = SigSet::empty().thread_set_mask();
        let programs = Arc::new(self);
        for caller in listener.incoming().flatten() {
            if Arc::strong_count(&programs) <= MOST_AT_ONCE {
                let programs = programs.clone();
                let _ = thread::Builder::new().spawn(move || programs.answer(caller));
            }
        }
    }

    fn answer(&self, caller: UnixStream) -> Result<()> {
        let streams: [OwnedFd; 3] =
            relay::receive_files(&caller)?.try_into().ok().context("no streams")?;
        let mut stderr = File::from(streams[2].try_clone()?);
        let request: Request =
            relay::receive(&mut BufReader::new(&caller))?.context("no request")?;
        let status = self.run(&request, streams, &caller).unwrap_or_else(|error| {
            let _ = writeln!(stderr, "{}: {error:#}", request.program);
            2
        });
        // A task may have made a child, whose branch the agent will want.
        let files =
            if request.program == "grid-task" { self.branches.files()? } else { Vec::new() };
        Ok(relay::send(&caller, &Reply { status, files })?)
    }

    fn run(&self, request: &Request, streams: [OwnedFd; 3], caller: &UnixStream) -> Result<u8> {
        let mut command = if request.program == "bd" {
            // The hooks that bd installs only keep the ledger in step, which is not a worktree's job.
            if request.args.first().is_some_and(|verb| verb == "hooks" || verb == "hook") {
                return Ok(0);
            }
            ensure_only_reads(&request.args)?;
            let mut bd =
                Command::new(self.env.which("bd", &self.root).context("it was not found")?);
            bd.arg("--readonly");
            bd
        } else if self.is_for_agent && TOOLS.contains(&request.program.as_str()) {
            Command::new(program::sibling(&self.own, &request.program, &self.env))
        } else {
            bail!("only an agent can run this in a sandbox");
        };
        let [stdin, stdout, stderr] = streams;
        command.args(&request.args).current_dir(&self.root).env_clear().envs(self.env.iter());
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        os::isolate(&mut command, Lifetime::EndsWithParent);
        let mut child = program::retry_during_upgrade(|| command.spawn())?;
        if let Some(process) = Identity::of(child.id())? {
            let mut caller = caller.try_clone()?;
            // The caller sends nothing more, so this returns when it has gone.
            thread::Builder::new().spawn(move || {
                let _ = caller.read(&mut [0]);
                process.signal(Signal::SIGTERM)
            })?;
        }
        Ok(child.wait()?.code().unwrap_or(2) as u8)
    }
}

fn ensure_only_reads(args: &[String]) -> Result<()> {
    let is_listed = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let words: Vec<&str> =
        args.iter().map(String::as_str).filter(|word| *word != "--json").collect();
    let rest = match words[..] {
        [verb, ref rest @ ..] if is_listed(BD_READING_VERBS, verb) => rest,
        [first, second, ref rest @ ..] if BD_READING_PAIRS.contains(&[first, second]) => rest,
        ["comments", id] if id.contains('-') => &words[1..],
        _ => bail!(
            "in grid's sandbox the ledger can only be read, as with show, list, ready and search"
        ),
    };
    for option in rest.iter().filter(|word| word.starts_with('-')) {
        if !is_listed(BD_OPTIONS, option.split('=').next().unwrap_or(option)) {
            bail!("the option {option} does not work in grid's sandbox");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bd_only_reads_its_own_ledger() {
        let passes = |line: &str| {
            ensure_only_reads(&line.split(' ').map(String::from).collect::<Vec<_>>()).is_ok()
        };
        for line in
            ["--json show app-1", "list --status=open -n 5", "dep tree app-1", "comments app-1"]
        {
            assert!(passes(line), "{line}");
        }
        for line in [
            "close app-1",
            "dep add a b",
            "comments add a b",
            "list --db=x",
            "--db x list",
            "list --readonly=false",
        ] {
            assert!(!passes(line), "{line}");
        }
    }
}

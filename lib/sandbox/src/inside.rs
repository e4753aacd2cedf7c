//! The sandbox's first process. When it exits, the kernel kills every other.

use std::io::{self, BufReader, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, bail};
use grid_sys::relay;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

use crate::messages::{Order, Report, Start};

/// The first argument with which `grid-sandbox` becomes the first process.
pub const INSIDE_ROLE: &str = "--internal-inside";

pub fn run_inside(socket: &Path) -> Result<()> {
    // Below, this process signals all others, which it may do only in a namespace of its own.
    if std::process::id() != 1 {
        bail!("this is not the first process of a sandbox");
    }
    let was_terminated = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(Signal::SIGTERM as i32, was_terminated.clone())?;
    // The command inherits the mask. A first process gets no signal that it does not handle.
    SigSet::empty().thread_set_mask()?;

    let keeper = UnixStream::connect(socket)?;
    let mut orders = BufReader::new(keeper.try_clone()?);
    let start: Start = relay::receive(&mut orders)?.context("the keeper has gone")?;
    for file in &start.files {
        relay::write_file(file)?;
    }
    hand_out_ports(&keeper, &start.ports)?;

    let (program, args) = start.argv.split_first().context("there is no command")?;
    let command = match Command::new(program).args(args).spawn() {
        Ok(child) => Pid::from_raw(child.id() as i32),
        Err(error) => {
            eprintln!("grid-sandbox: cannot run {} in the sandbox: {error}", program.display());
            // These are the statuses that a shell would give.
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            return Ok(relay::send(&keeper, &Report::Ended(status << 8))?);
        }
    };
    relay::send(&keeper, &Report::Started)?;
    thread::spawn(move || obey(orders, command));

    while let Some((pid, status)) = wait_for_any() {
        if pid != command {
            continue;
        }
        relay::send(&keeper, &Report::Ended(status))?;
        // Whoever has terminated this process has terminated the others too.
        if !was_terminated.load(Ordering::SeqCst) {
            let _ = kill(Pid::from_raw(-1), Signal::SIGTERM);
        }
        thread::spawn(move || {
            thread::sleep(start.grace);
            std::process::exit(0);
        });
    }
    Ok(())
}

/// A socket stays in the network in which it was made, so the keeper accepts on these from outside.
fn hand_out_ports(keeper: &UnixStream, ports: &[u16]) -> io::Result<()> {
    let mut opened = Vec::new();
    let mut listeners = Vec::new();
    for &port in ports.iter().take(relay::MOST_FILES) {
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            opened.push(port);
            listeners.push(listener);
        }
    }
    relay::send_files(keeper, &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    relay::send(keeper, &opened)
}

fn obey(mut orders: BufReader<UnixStream>, command: Pid) {
    while let Ok(Some(order)) = relay::receive(&mut orders) {
        match order {
            Order::Write(file) => drop(relay::write_file(&file)),
            Order::Signal(number) => drop(kill(command, Signal::try_from(number).ok())),
        }
    }
    std::process::exit(1);
}

/// The next child to end and its status, or `None` once there is no child.
fn wait_for_any() -> Option<(Pid, i32)> {
    let (pid, status) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())).ok()??;
    Some((Pid::from_raw(pid.as_raw_pid()), status.as_raw()))
}

//! A real Slurm cluster for one test. Its node has another host name than the station's host.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

use super::{eventually, is_alive};

pub(crate) struct Slurm {
    dir: TempDir,
    /// It ends when its stdin is closed.
    script: Child,
}

/// Below the ports that the system hands out, so that no other server takes it before Slurm does.
fn free_port() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap().to_string()
}

impl Slurm {
    /// A node that `is_apart` has its own process table too.
    pub(crate) fn start(is_apart: bool) -> Self {
        let dir = tempfile::Builder::new().prefix("grid-slurm-").tempdir().unwrap();
        let log = File::create(dir.path().join("script.log")).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", include_str!("slurm.sh"), "slurm.sh", &free_port(), &free_port()]);
        command.args(is_apart.then_some("--pid")).current_dir(&dir).process_group(0);
        command.env_clear().env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut slurm = Self { script: command.spawn().unwrap(), dir };
        eventually("Slurm's node to be idle", || {
            let said = slurm.read("script.log");
            assert!(slurm.script.try_wait().unwrap().is_none(), "Slurm did not start: {said}");
            assert!(!slurm.read("slurmd.log").contains("unshare:"), "Slurm's node needs root");
            slurm.dir.path().join("slurmd.pid").exists() && slurm.is_idle()
        });
        slurm
    }

    fn is_idle(&self) -> bool {
        let mut sinfo = Command::new("sinfo");
        sinfo.args(["-h", "-p", "main", "-o", "%t"]).env("SLURM_CONF", self.conf());
        sinfo.output().unwrap().stdout == b"idle\n"
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap_or_default()
    }

    pub(crate) fn conf(&self) -> String {
        self.dir.path().join("slurm.conf").display().to_string()
    }

    /// Ends `slurmctld` or `slurmd` with a signal, and keeps it down.
    pub(crate) fn stop(&self, daemon: &str, signal: nix::sys::signal::Signal) {
        fs::write(self.dir.path().join(format!("{daemon}.off")), "").unwrap();
        let pid = self.read(&format!("{daemon}.pid")).trim().parse().unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal).unwrap();
        eventually("the daemon to end", || !is_alive(pid));
    }

    pub(crate) fn resume(&self, daemon: &str) {
        fs::remove_file(self.dir.path().join(format!("{daemon}.off"))).unwrap();
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        // `slurmstepd` would go on trying to tell the controller of its job's end.
        let run = |args: &[&str]| {
            Command::new(args[0]).args(&args[1..]).env("SLURM_CONF", self.conf()).output()
        };
        if self.dir.path().join("slurmctld.pid").exists() {
            let _ = run(&["scancel", "--me"]);
            super::processes::holds_within(std::time::Duration::from_secs(20), || {
                run(&["squeue", "-h"]).map_or(true, |listed| listed.stdout.is_empty())
            });
        }
        self.script.wait().unwrap();
    }
}

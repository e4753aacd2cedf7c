use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::Ran;

pub(super) fn holds_within(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Waits for a condition. The deadline is far off, and only a failing test meets it.
#[track_caller]
pub(crate) fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(Duration::from_secs(90), condition), "gave up waiting for {what}");
}

/// A zombie is not.
pub(crate) fn is_alive(pid: impl std::fmt::Display) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| !stat.rsplit(')').next().unwrap().starts_with(" Z"))
}

pub(super) fn with_home(home: &Path) -> Vec<u32> {
    let mark = format!("HOME={}", home.display());
    let table = fs::read_dir("/proc").expect("the tests of the tools need Linux's /proc");
    let pids = table.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_marked = |pid: &u32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|all| all.split(|byte| *byte == 0).any(|one| one == mark.as_bytes()))
    };
    pids.filter(is_marked).collect()
}

/// The sweeper is given time to finish.
pub(super) fn expect_none(home: &Path) {
    let patience = Duration::from_secs(if std::thread::panicking() { 1 } else { 30 });
    if holds_within(patience, || with_home(home).is_empty()) {
        return;
    }
    let end = |pid: u32| {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        command.replace('\0', " ")
    };
    let survivors: Vec<_> = with_home(home).into_iter().map(end).collect();
    assert!(std::thread::panicking(), "these outlived the test: {survivors:?}");
}

/// A script that is running, in a process group of its own.
pub(crate) struct Background {
    script: String,
    child: Child,
    outputs: [File; 2],
}

impl Background {
    pub(super) fn start(script: &str, mut command: Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(outputs[0].try_clone().unwrap())
            .stderr(outputs[1].try_clone().unwrap());
        Self { script: script.into(), child: command.process_group(0).spawn().unwrap(), outputs }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Signals the whole group, as a terminal would, and waits for the end.
    pub(crate) fn signal(self, signal: Signal) -> Ran {
        killpg(Pid::from_raw(self.pid() as i32), signal).unwrap();
        self.wait()
    }

    /// Kills it, unless it has ended.
    pub(crate) fn end(mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Ran {
        eventually(&self.script.clone(), || !self.is_running());
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        Ran::new(&self.script, Output { status: self.child.wait().unwrap(), stdout, stderr })
    }
}

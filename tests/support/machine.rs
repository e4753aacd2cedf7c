//! A station on a disk that can lose power: ext4 in an image, on a loop device.
//!
//! Each boot mounts the image in a mount namespace of its own, with its own boot id and uptime. When the
//! namespace's last process ends, the kernel unmounts the image and frees the loop device, so a test
//! that fails leaves neither behind.
//!
//! A cut:
//!
//! 1. stops each process of the test's station;
//! 2. in half of the cases commits the journal, so that every name is there and each file that was
//!    not synced is empty;
//! 3. copies the image, which has only what the filesystem has sent to its device;
//! 4. kills the processes, and mounts the copy with a new boot id and an uptime that starts again.
//!
//! The mount has `noauto_da_alloc`, which takes away ext4's help to programs that rename without
//! syncing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use grid_sys::clock::Moment;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::processes::holds_within;
use super::{Background, Ran, Station, eventually};

const FORMAT: &str = r#"mkdir ~/disk; truncate -s 24M ~/image
    PATH=$PATH:/usr/sbin mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 ~/image"#;

/// `noauto_da_alloc` turns off ext4's favour to programs that rename a file without syncing it.
/// The shell holds the namespace until its stdin closes, as it does if the test is killed.
const BOOT: &str = r#"exec unshare --mount --propagation private --time --monotonic=-$BOOTED --fork sh -ec '
    mount -o loop,noauto_da_alloc,commit=600 ~/image ~/disk
    cat /proc/sys/kernel/random/uuid >~/boot-id
    mount --bind ~/boot-id /proc/sys/kernel/random/boot_id
    echo up; read -r _'"#;

/// What the filesystem's journal holds when the power goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Journal {
    /// Only what the tools' own syncs have put there. Later names are lost with their content.
    Behind,
    /// All names, as after its timer or another program's sync. Files that were not synced are empty.
    Current,
}

/// Scripts run in a copy of the station's root checkout, `~/disk/repo`, and see its worktrees in
/// `$TREES`. `$HOME` and the remote are not on that disk, and so outlive a cut.
pub(crate) struct Machine {
    pub(crate) station: Station,
    /// The process that holds the mount namespace.
    holder: Child,
}

impl Machine {
    pub(crate) fn new(station: Station) -> Self {
        station.ok(FORMAT);
        let machine = Self { holder: boot(&station), station };
        let copy = r#"cp -a "$ROOT" ~/disk/repo; sync --file-system ~/disk"#;
        machine.station.ok(&machine.entering(copy));
        machine
    }

    /// A script for the station that runs `script` in this boot's namespace.
    fn entering(&self, script: &str) -> String {
        let quoted = script.replace('\'', r"'\''");
        let namespaces = format!("/proc/{}/ns", self.holder.id());
        let options = format!("--mount={namespaces}/mnt --time={namespaces}/time_for_children");
        format!("exec nsenter {options} sh -ec '{quoted}'")
    }

    fn in_checkout(&self, script: &str) -> String {
        self.entering(&format!("cd ~/disk/repo; export ROOT=$PWD TREES=$PWD.grid\n{script}"))
    }

    pub(crate) fn sh(&self, script: &str) -> Ran {
        self.station.sh(&self.in_checkout(script))
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> Ran {
        self.sh(script).exits(0)
    }

    pub(crate) fn background(&self, script: &str) -> Background {
        self.station.background(&self.in_checkout(script))
    }

    /// Cuts the power, and boots from what had reached the disk.
    pub(crate) fn cut_power(&mut self, journal: Journal) {
        self.freeze();
        let second_of_cut = uptime_seconds();
        let home = &self.station.home;
        if let Journal::Current = journal {
            let path = format!("/proc/{}/root{}/disk/bystander", self.holder.id(), home.display());
            let mut file = File::create(path).unwrap();
            file.write_all(b".").and_then(|()| file.sync_all()).unwrap();
        }
        // The image has what the filesystem has sent to its device, and nothing of its cache. A call
        // that was under way may still be writing, so the copy counts once it is still the same.
        let mut disk = Vec::new();
        eventually("the disk to come to rest", || {
            let earlier = std::mem::replace(&mut disk, fs::read(home.join("image")).unwrap());
            earlier == disk
        });
        assert!(self.switch_off(), "some processes outlived the cut");
        // The old image goes on taking writes until it is unmounted, so the new one is another file.
        let image = self.station.home.join("image");
        fs::remove_file(&image).and_then(|()| fs::write(&image, disk)).unwrap();
        // A real remote would not have been killed with this machine.
        self.station.ok(r#"find "$REMOTE" -name '*.lock' -delete"#);
        // A boot can begin only at a whole second, and must begin after all that came before the cut.
        eventually("the next second", || uptime_seconds() > second_of_cut);
        self.holder = boot(&self.station);
    }

    /// Stops each process of the station, until none has started another.
    fn freeze(&self) {
        let mut stopped = BTreeSet::new();
        eventually("all processes to stop", || {
            let mut running = self.processes();
            running.retain(|pid| stopped.insert(*pid));
            for pid in &running {
                let _ = kill(Pid::from_raw(*pid as i32), Signal::SIGSTOP);
            }
            running.is_empty()
        });
    }

    /// The station's processes. One that is in the middle of an `exec` shows no environment, so
    /// those in this boot's own namespace count as well.
    fn processes(&self) -> Vec<u32> {
        let namespace_of = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        let mut found = self.station.processes();
        if let Some(own) = namespace_of(&self.holder.id().to_string()) {
            for entry in fs::read_dir("/proc").unwrap().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if let Ok(pid) = name.parse()
                    && namespace_of(&name).as_ref() == Some(&own)
                {
                    found.push(pid);
                }
            }
        }
        found
    }

    /// Kills each process of the station, and says whether all are gone.
    fn switch_off(&mut self) -> bool {
        let holder = self.holder.id();
        let are_gone = holds_within(std::time::Duration::from_secs(90), || {
            let mut others = self.processes();
            others.retain(|pid| *pid != holder);
            for pid in &others {
                let _ = kill(Pid::from_raw(*pid as i32), Signal::SIGKILL);
            }
            others.is_empty()
        });
        let _ = self.holder.kill();
        let _ = self.holder.wait();
        are_gone
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Once the holder has been waited for, its id may be another process's.
        if self.holder.try_wait().is_ok_and(|status| status.is_none()) {
            self.switch_off();
        }
    }
}

fn uptime_seconds() -> u64 {
    Moment::now().unwrap().awake.as_secs()
}

fn boot(station: &Station) -> Child {
    let mut command = station.command(BOOT);
    command.env("BOOTED", uptime_seconds().to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut holder = command.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
    if line != "up\n" {
        let stderr = holder.wait_with_output().unwrap().stderr;
        panic!(
            "this test needs root, namespaces and a loop device, and could not mount one: {}",
            String::from_utf8_lossy(&stderr)
        );
    }
    holder
}

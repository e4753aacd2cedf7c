//! Takes beads through the dispatcher while its processes are killed, and judges from outside.
//!
//! The seed fixes the series of victims' kinds and of pauses. Which process is then at which
//! instruction is up to the machine.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{Background, Station, eventually};

/// It marks its own start, any process of an earlier attempt that still lives, and each file that it
/// has written. Every third bead's first attempt fails by itself. `flock` may be killed too, which proves nothing.
const AGENT: &str = r#"marks=~/marks/$GRID_BEAD_ID; id=$GRID_ATTEMPT_ID
    echo "start $id" >>$marks
    exec 9>>$marks.lock; flock -n -E 9 9 || test $? != 9 || echo "beside $id" >>$marks
    sleep 600 &
    echo $id >committed-$id; git add committed-$id; git commit -qm $id; echo "wrote committed-$id" >>$marks
    echo $id >loose-$id; echo "wrote loose-$id" >>$marks
    sleep 0.1; kill $! || true
    case $GRID_BEAD_ID:$GRID_RUNTIME_EPOCH in *[369]:1) exit 1;; esac"#;

const KINDS: [&str; 5] = ["dispatcher", "step tool", "git", "supervisor", "agent"];
/// Kills wait while more beads than this are unfinished, so that every bead meets its share.
const WINDOW: usize = 8;

pub(crate) struct Chaos {
    pub(crate) beads: usize,
    pub(crate) kills: usize,
    pub(crate) seed: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) kills: BTreeMap<&'static str, usize>,
    pub(crate) attempts: usize,
    pub(crate) faults: Vec<String>,
}

fn proc_text(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
}

/// A process's kind, and its bead if it is part of an attempt. The remote's own git is spared.
fn kind_of(station: &Station, pid: u32) -> Option<(&'static str, Option<String>)> {
    let (argv, environment) = (proc_text(pid, "cmdline"), proc_text(pid, "environ"));
    let variable = |name| environment.split('\0').find_map(|one| one.strip_prefix(name));
    let bead = variable("GRID_ATTEMPT_ID=").and(variable("GRID_BEAD_ID=")).map(String::from);
    let is_remote = argv.contains("-pack")
        || fs::read_link(format!("/proc/{pid}/cwd")).ok()?.starts_with(&station.remote);
    let kind = match argv.split('\0').next()?.rsplit('/').next()? {
        _ if argv.contains("--internal-supervisor") => "supervisor",
        _ if bead.is_some() => "agent",
        "grid-dispatch" => "dispatcher",
        "git" | "gh" if !is_remote => "git",
        name if name.starts_with("grid-") => "step tool",
        _ => return None,
    };
    Some((kind, bead))
}

/// The files in which a bead's pushed tree differs from the base, and that are not as one of its
/// attempts wrote them. An attempt that is killed as it writes leaves an empty file.
fn strays(station: &Station, bead: &str, attempts: &[&str]) -> Vec<String> {
    let diff = format!(r#"git -C "$REMOTE" diff --name-only main grid/{bead}"#);
    let marks = fs::read_to_string(station.home.join("marks").join(bead)).unwrap_or_default();
    let is_as_written = |name: &str| {
        let id = name.strip_prefix("committed-").or(name.strip_prefix("loose-")).unwrap_or("");
        let content = station.sh(&format!(r#"git -C "$REMOTE" show grid/{bead}:{name}"#));
        let was_cut_short = content.stdout.is_empty() && !marks.contains(&format!("wrote {name}"));
        attempts.contains(&id) && (content.text() == id || was_cut_short)
    };
    station.sh(&diff).stdout.lines().filter(|name| !is_as_written(name)).map(String::from).collect()
}

/// Drains the station with no more kills, and gives the fault if that fails.
fn drain_in_peace(station: &Station) -> Option<String> {
    let mut fault = None;
    // Two beads that fail alike pause the station, and a drain does not wait for a pause.
    eventually("a drain that meets no pause", || {
        let drained = station.sh("grid-dispatch --drain");
        let is_paused = drained.stderr.contains("(paused)");
        if drained.status != 0 && !is_paused {
            fault = Some(format!("the last dispatcher failed: {drained}"));
        }
        !is_paused
    });
    fault
}

impl Chaos {
    pub(crate) fn prepare(station: Station) -> Station {
        fs::create_dir(station.home.join("marks")).unwrap();
        let quick = [
            ("dispatch.interval", "200ms"),
            ("budget.pause", "50ms"),
            ("recovery.backoff", "1ms"),
            // The backoff doubles with each crash that counts, and a bead may be killed twenty times.
            ("recovery.crash_window", "5s"),
            ("recovery.retry_wait", "20ms"),
            ("spawn.orphan_grace", "200ms"),
        ];
        let station =
            quick.iter().fold(station, |station, (key, value)| station.set_text(key, value));
        station
            .agent(AGENT)
            .set("sandbox.write", r#"["~/marks"]"#)
            .set("recovery.crashes", "1000")
            .set("budget.open_prs", "1000")
            .set_text("land.verify", "echo verified >>f; touch report")
            .hook("pre-commit", r#"test -n "$GRID_ATTEMPT_ID" || touch hooked"#)
    }

    /// `pulls` gives the branch of each pull request, where there is a forge.
    pub(crate) fn run(&self, station: &Station, pulls: Option<&dyn Fn() -> Vec<String>>) -> Report {
        let mut random =
            TestRng::from_seed(RngAlgorithm::ChaCha, &[self.seed.to_le_bytes(); 4].concat());
        let (mut report, mut struck) = (Report::default(), BTreeMap::<String, usize>::new());
        let (mut made, mut dispatcher) = (0, None::<Background>);
        let pushed =
            || fs::read_dir(station.remote.join("refs/heads/grid")).map_or(0, Iterator::count);
        let mut revive = || {
            if dispatcher.as_mut().is_none_or(|running| !running.is_running()) {
                dispatcher =
                    Some(station.background("exec grid-dispatch >/dev/null 2>>~/dispatch.log"));
            }
        };
        while let done = report.kills.values().sum::<usize>()
            && done < self.kills
        {
            while made < self.beads && made * self.kills <= (done + 1) * self.beads {
                made += 1;
                station.ok(&format!("grid-beadw create --id app-{made} --title 'Bead {made}'"));
            }
            eventually("the dispatcher to catch up", || {
                revive();
                made <= pushed() + WINDOW
            });
            std::thread::sleep(Duration::from_millis(random.random_range(0..120)));
            let (wanted, choice, began) = (
                KINDS[random.random_range(0..KINDS.len())],
                random.random::<u32>(),
                Instant::now(),
            );
            while began.elapsed() < Duration::from_millis(300) {
                let found = station
                    .processes()
                    .into_iter()
                    .filter_map(|pid| Some((pid, kind_of(station, pid)?)));
                let victims: Vec<_> = found.filter(|(_, (kind, _))| *kind == wanted).collect();
                let Some((pid, (_, bead))) = victims.get(choice as usize % victims.len().max(1))
                else {
                    std::thread::sleep(Duration::from_millis(5));
                    continue;
                };
                if kill(Pid::from_raw(*pid as i32), Signal::SIGKILL).is_ok() {
                    *report.kills.entry(wanted).or_default() += 1;
                    if let Some(bead) = &bead {
                        *struck.entry(bead.clone()).or_default() += 1;
                    }
                    break;
                }
            }
        }
        for n in made + 1..=self.beads {
            station.ok(&format!("grid-beadw create --id app-{n} --title Late"));
        }
        if let Some(dispatcher) = dispatcher {
            dispatcher.end();
        }
        report.faults.extend(drain_in_peace(station));
        self.judge(station, &struck, pulls.map(|pulls| pulls()), &mut report);
        report
    }

    fn judge(
        &self,
        station: &Station,
        struck: &BTreeMap<String, usize>,
        pulls: Option<Vec<String>>,
        report: &mut Report,
    ) {
        for bead in (1..=self.beads).map(|n| format!("app-{n}")) {
            let marks =
                fs::read_to_string(station.home.join("marks").join(&bead)).unwrap_or_default();
            let marked =
                |word| marks.lines().filter_map(|line| line.strip_prefix(word)).collect::<Vec<_>>();
            let files =
                station.sh(&format!(r#"git -C "$REMOTE" ls-tree --name-only grid/{bead}"#)).stdout;
            let lost = marked("wrote ")
                .into_iter()
                .filter(|file| !files.lines().any(|name| name == *file));
            let strays = strays(station, &bead, &marked("start "));
            let (starts, excused) = (
                marked("start ").len(),
                1 + usize::from(bead.ends_with(['3', '6', '9'])) + struck.get(&bead).unwrap_or(&0),
            );
            let opened = pulls.as_ref().map_or(1, |pulls| {
                pulls.iter().filter(|head| **head == format!("grid/{bead}")).count()
            });
            let faults = [
                (marked("wrote ").is_empty(), "was never worked on".to_owned()),
                (
                    lost.clone().next().is_some(),
                    format!("lost work: {:?}", lost.collect::<Vec<_>>()),
                ),
                (!strays.is_empty(), format!("pushed what its agent did not write: {strays:?}")),
                (!marked("beside ").is_empty(), "had two live agents".into()),
                (starts > excused, format!("ran {starts} times, and only {excused} are explained")),
                (opened != 1, format!("has {opened} pull requests")),
                (station.worktree(&bead).exists(), "still has a worktree".into()),
            ];
            let mut found: Vec<String> =
                faults.into_iter().filter(|(is, _)| *is).map(|(_, what)| what).collect();
            if !found.is_empty() {
                let history = format!("grep ' {bead}: ' ~/dispatch.log | tail -n 12");
                println!("{}", station.sh(&history).stdout);
                let status = station.sh(&format!("grid-status --json | grep '\"{bead}\"'"));
                found.push(format!(
                    "stands at {}",
                    status.stdout.rsplit("standing").next().unwrap()
                ));
                report.faults.push(format!("{bead} {}", found.join("; ")));
            }
            report.attempts += starts;
        }
        let checks =
            "grid-reap --all --wait; grid-traj tick; grid-traj verify; git fsck --no-dangling";
        let checked = station.sh(checks);
        report
            .faults
            .extend((checked.status != 0).then(|| format!("the stores are unsound: {checked}")));
        if !super::processes::holds_within(Duration::from_secs(30), || {
            station.processes().is_empty()
        }) {
            report.faults.extend(
                station
                    .processes()
                    .into_iter()
                    .map(|pid| format!("{:?} survived", proc_text(pid, "cmdline"))),
            );
        }
    }
}

/// Kills the dispatcher, its tools and their git, and leaves the agents alone.
pub(crate) struct Killer {
    random: TestRng,
    pub(crate) kills: usize,
}

impl Killer {
    pub(crate) fn new(seed: u64) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
        Self { random, kills: 0 }
    }

    /// Runs `grid-dispatch --drain` under up to `most` kills, and then once more in peace.
    pub(crate) fn drain(&mut self, station: &Station, most: usize) {
        let start =
            || station.background("exec grid-dispatch --drain >/dev/null 2>>~/dispatch.log");
        let mut dispatcher = start();
        for _ in 0..most {
            std::thread::sleep(Duration::from_millis(self.random.random_range(0..300)));
            if !dispatcher.is_running() {
                dispatcher = start();
            }
            let mut victims = station.processes();
            victims.retain(|pid| {
                matches!(kind_of(station, *pid), Some(("dispatcher" | "step tool" | "git", _)))
            });
            let choice = self.random.random::<u32>() as usize % victims.len().max(1);
            if let Some(pid) = victims.get(choice)
                && kill(Pid::from_raw(*pid as i32), Signal::SIGKILL).is_ok()
            {
                self.kills += 1;
            }
        }
        dispatcher.end();
        station.ok("grid-dispatch --drain");
    }
}

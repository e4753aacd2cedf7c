//! Starting an agent, and what supervisors cost while they live.

use std::fs;
use std::time::Duration;

use crate::measure::{amount, medians, memory, proc_number, ratio, time};
use crate::support::{Station, eventually};

pub(crate) fn run() {
    let station = Station::plain();
    station.ok("grid-worktree add $(seq -f app-%g 0 100)");
    let [ours, tmux] = medians(101, |round| {
        let ours = time(&station, &["grid-spawn", "run", &format!("app-{round}"), "--", "true"]);
        let socket = station.home.join(format!("{round}.sock"));
        let tmux = time(
            &station,
            &[
                "tmux",
                "-f",
                "/dev/null",
                "-S",
                socket.to_str().unwrap(),
                "new-session",
                "-d",
                "true",
            ],
        );
        eventually("tmux to end", || station.processes().is_empty());
        [ours, tmux]
    });
    ratio("`grid-spawn run -- true`, against a cold tmux", ours, tmux, Some(1.0));
}

/// The processor time of all of a process's threads.
pub(crate) fn cpu(pid: &str) -> Duration {
    let tasks =
        fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|task| task.unwrap().file_name());
    Duration::from_nanos(
        tasks
            .map(|task| {
                proc_number(pid, &format!("task/{}/schedstat", task.display()), "").unwrap() as u64
            })
            .sum(),
    )
}

pub(crate) fn supervisor() {
    let outputs = [
        ("idle", "true"),
        (
            "1 GB of lines",
            "yes 'a line of ordinary length, as a build would print' | head -c 1000000000",
        ),
        ("1 GB in one line", "tr \"\\\\0\" x </dev/zero | head -c 1000000000"),
        ("1 GB of random bytes", "head -c 1000000000 /dev/urandom"),
    ];
    for (name, output) in outputs {
        let station = Station::plain().env("ANTHROPIC_API_KEY", "a-made-up-key-to-redact").agent(
            &format!("sleep 1; echo begun >~/begun; {output}; echo done >~/done; sleep 600"),
        );
        let pid =
            station.ok("grid-spawn start app-1").job()["session"]["supervisor_pid"].to_string();
        station.await_line("begun");
        let (at_start, mut most) = (memory(&pid, "VmHWM:").unwrap(), 0.0);
        eventually("the output to end", || {
            most = memory(&pid, "VmRSS:").unwrap().max(most);
            station.home.join("done").exists()
        });
        amount(&format!("A supervisor's resident memory, {name}"), most, "MB", 5.0);
        if name == "idle" {
            amount("A supervisor's resident memory while it starts", at_start, "MB", 5.0);
            let before = cpu(&pid);
            std::thread::sleep(Duration::from_secs(10));
            amount(
                "An idle supervisor's processor time in 10 s",
                (cpu(&pid) - before).as_secs_f64() * 1e3,
                "ms",
                10.0,
            );
        }
    }
}

pub(crate) fn sessions() {
    let station = Station::plain()
        .set("dispatch.jobs", "200")
        .agent("trap '' TERM; echo >>~/up; exec sleep 600");
    let [few, many] = [(1, 20), (21, 200)].map(|(first, last)| {
        station.ok(&format!("grid-spawn start $(seq -f app-%g {first} {last})"));
        eventually("the agents", || {
            fs::read(station.home.join("up")).is_ok_and(|lines| lines.len() == last)
        });
        medians(9, |_| [time(&station, &["grid-spawn", "list"])])[0]
    });
    ratio("`grid-spawn list` of 200 live sessions, against 20", many, few, Some(10.0));
    ratio(
        "`stop --all` of 200 that ignore SIGTERM, against one grace",
        time(&station, &["grid-spawn", "stop", "--all"]),
        Duration::from_secs(2),
        Some(1.5),
    );
}

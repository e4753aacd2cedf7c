//! The trajectory, and what status, repair and an idle dispatcher cost.
//!
//! - An append is the median of 9 means, each of 2,000 appends, or of 100 that wait for the disk.
//!   The baseline inserts 300 bytes under a unique key, in WAL mode.
//! - The large station has 10,000 finished sessions, copied from a real one. The small one has one,
//!   and 100 records. Both have five beads in review. The times are medians of 41.

use std::time::{Duration, Instant};

use grid_model::{AttemptId, BeadId};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::measure::{amount, medians, peak, ratio, time};
use crate::support::{Station, eventually};

fn entry(bead: usize) -> Entry {
    let id = |tag| format!("app-{tag}{bead}").parse::<BeadId>().unwrap();
    let about =
        About { attempt: Some(AttemptId::generate()), ..About::session(&id("old"), &id("sold")) };
    Entry::unique(Kind::Note, &about, json!({ "text": "a payload of the usual size, ".repeat(5) }))
}

pub(crate) fn append() {
    let station = Station::new();
    let (opened, bare) =
        (station.opened(), rusqlite::Connection::open(station.home.join("bare.sqlite")).unwrap());
    bare.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE bare (seq INTEGER PRIMARY KEY, key TEXT UNIQUE, row TEXT)").unwrap();
    let (trajectory, row) = (Trajectory::of(&opened), "x".repeat(300));
    let mean = |count: u32, act: &dyn Fn(usize)| {
        let began = Instant::now();
        for n in 0..count as usize {
            act(n);
        }
        began.elapsed() / count
    };
    let insert = |_| {
        let mut insert = bare.prepare_cached("INSERT INTO bare VALUES (NULL, ?, ?)").unwrap();
        insert.execute((AttemptId::generate().to_string(), &row)).unwrap();
    };
    for (work, durability, count) in
        [("An append", "NORMAL", 2000), ("An append that waits for the disk", "FULL", 100)]
    {
        bare.pragma_update(None, "synchronous", durability).unwrap();
        let append = |n: usize| {
            let entries = [entry(n / 20)];
            if durability == "FULL" {
                trajectory.append_durably(&entries)
            } else {
                trajectory.append(&entries)
            }
            .unwrap();
        };
        let [ours, theirs] = medians(9, |_| [mean(count, &append), mean(count, &insert)]);
        ratio(&format!("{work}, times 1,000"), ours * 1000, theirs * 1000, Some(1.5));
    }

    let station = Station::new();
    let ran = station.ok("for w in $(seq 32); do (for n in $(seq 50); do grid-traj note $w $n >/dev/null || true; done) & done; wait");
    let lost = 32 * 50 - station.records("attempt.note").len() + ran.stderr.lines().count();
    amount("32 writers at once, 50 records each: lost or refused", lost as f64, "records", 0.0);
}

/// A station with five beads in review and so much history, made by copying one real session.
fn with_history(sessions: usize, records: usize) -> Station {
    let station = (0..6)
        .fold(Station::new().agent("touch x"), |station, n| station.bead(&format!("app-{n}")));
    let jobs = station
        .ok("grid-dispatch --drain; grid-beadw close app-0 >&2; grid-reap --all --wait")
        .jobs();
    let model = jobs.iter().find(|job| job["bead"]["id"] == "app-0").unwrap()["session"]["id"]
        .as_str()
        .unwrap();
    let (opened, closed) = (station.opened(), station.stored(model).to_string());
    let (mut beads, home) = (String::new(), &opened.home);
    for n in 0..sessions {
        let renamed = |text: &str| {
            text.replace(model, &format!("app-sold{n}")).replace("app-0", &format!("app-old{n}"))
        };
        let files = ["closed.json", "1/plan.json", "1/started.json", "1/exit.json"]
            .map(|file| format!("sessions/{model}/{file}"));
        for file in files.iter().map(String::as_str).chain(["records/app-0.json"]) {
            let copy = home.join(renamed(file));
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::write(copy, renamed(&std::fs::read_to_string(home.join(file)).unwrap()))
                .unwrap();
        }
        beads += &(renamed(&closed) + "\n");
        Trajectory::of(&opened)
            .append(&(0..records / sessions).map(|_| entry(n)).collect::<Vec<_>>())
            .unwrap();
    }
    station.feed("grid-beadw import; grid-traj note done; sync", beads).exits(0);
    station
}

pub(crate) fn history() {
    let (small, large) = (with_history(1, 100), with_history(10_000, 1_000_000));
    assert_eq!(large.ok("grid-status --all").jobs().len(), 10_006);
    for line in ["grid-status", "grid-traj tick", "grid-traj log --bead app-old0"] {
        let argv: Vec<_> = line.split(' ').collect();
        let [ours, baseline] = medians(41, |_| [time(&large, &argv), time(&small, &argv)]);
        ratio(
            &format!("`{line}` at 1,000,000 records, against a small station"),
            ours,
            baseline,
            Some(2.0),
        );
        amount(&format!("`{line}` there: peak memory"), peak(&large, line), "MB", 30.0);
    }
}

pub(crate) fn idle() {
    const WATCHED: Duration = Duration::from_secs(120);
    let station = Station::new().agent("touch $GRID_BEAD_ID");
    crate::dispatch::import(&station, (0..20).map(|n| format!("app-{n}")));
    station.ok("grid-dispatch --drain; grid-reap --all --wait").says("20 landed");
    let dispatcher = station.background("exec grid-dispatch 2>~/said");
    eventually("it to settle", || station.sh("grep waiting ~/said").status == 0);
    // Its own time and its children's, in hundredths of a second.
    let ticks = || -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", dispatcher.pid())).unwrap();
        stat.split(' ').skip(13).take(4).map(|field| field.parse::<u64>().unwrap()).sum()
    };
    station.ok("touch ~/then");
    // Pull requests are polled often after a start or a push, and then more and more seldom.
    for when in ["its first two minutes", "the next two"] {
        let before = ticks();
        std::thread::sleep(WATCHED);
        let used = Duration::from_millis(10 * (ticks() - before));
        amount(
            &format!("An idle dispatcher and its children, in {when}: share of a core"),
            1000.0 * used.div_duration_f64(WATCHED),
            "‰",
            1.0,
        );
    }
    let written = station.ok("find . -newer ~/then").stdout.lines().count();
    amount("Files that it changed", written as f64, "files", 0.0);
    dispatcher.signal(Signal::SIGTERM);
}

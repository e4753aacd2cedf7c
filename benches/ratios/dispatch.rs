//! The loop: how soon a bead starts, how fast many drain, and what a long backlog costs.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::measure::{amount, medians, memory, ratio, time};
use crate::support::{Station, eventually};
use crate::worktrees::{repository, settle};

const OWNED: &str = r#"[{ name = "app" }]"#;

/// The git steps of one bead, whose id is `$1`.
const BY_HAND: &str = r#"set -e; w=../trees/$1
    flock ~/lock git worktree add -q --no-checkout --no-track -b "hand/$1" "$w" origin/main
    git -C "$w" reset -q --hard
    (cd "$w"; sh -ec 'echo x >"$0"' "$1"; git add -A; git commit -qm "$1"; git push -q origin "hand/$1")
    git -C "$w" status --porcelain | { ! grep .; }
    find "$w" -mindepth 1 -maxdepth 1 ! -name .git -exec rm -rf {} +
    flock ~/lock sh -ec 'git worktree remove --force "$0"; git branch -qD "hand/$1"' "$w" "$1""#;

pub(crate) fn import(station: &Station, ids: impl Iterator<Item = String>) {
    let bead =
        |id| json!({ "id": id, "title": "Do it", "description": "A description. ".repeat(60) });
    station
        .feed("grid-beadw import", ids.map(|id| format!("{}\n", bead(id))).collect::<String>())
        .exits(0);
}

pub(crate) fn begin() {
    let station = repository(20_000).set("substation", OWNED).agent("echo >~/running; touch x");
    station.ok("mkfifo ~/running");
    let dispatcher = station.background("exec grid-dispatch");
    let [ours, plain] = medians(7, |round| {
        let (id, other) = (format!("app-{round}"), format!("../plain-{round}"));
        // Waiting outlasts `worktree.fetch_age`, so the fetch is counted.
        station.ok("grid-worktree warm --count 1; sync; sleep 10");
        let began = Instant::now();
        time(&station, &["grid-beadw", "create", "--id", &id, "--title", "T"]);
        std::fs::read(station.home.join("running")).unwrap();
        let ours = began.elapsed();
        eventually("it to land", || station.standing(&id)["stage"] == "in_review");
        station.ok("grid-reap --all --wait; grid-worktree warm --count 1; sync");
        [ours, time(&station, &["git", "worktree", "add", "--detach", &other, "origin/main"])]
    });
    dispatcher.signal(Signal::SIGTERM);
    ratio(
        "From filing a bead to its agent running, with a spare, 20,000 files",
        ours,
        plain,
        Some(0.5),
    );
}

pub(crate) fn drain() {
    for (files, spares) in [(20, 0), (1400, 0), (1400, 4)] {
        let [ours, script] = medians(3, |_| {
            let station =
                repository(files).set("substation", OWNED).agent(r#"echo x >"$GRID_BEAD_ID""#);
            import(&station, (0..100).map(|n| format!("app-{n}")));
            station.ok(&format!("grid-worktree warm --count {spares}; sync"));
            let began = Instant::now();
            station
                .ok("grid-dispatch --drain --jobs 4 >/dev/null; grid-reap --all --wait")
                .says("100 landed");
            let ours = began.elapsed();
            settle(&station);
            let station = repository(files).script("../bin/by-hand", BY_HAND);
            station.ok("sync");
            [
                ours,
                time(&station, &["sh", "-ec", "git fetch -q; seq 100 | xargs -P 4 -n 1 by-hand"]),
            ]
        });
        ratio(&format!("Drain 100 beads, {files} files, {spares} spares"), ours, script, Some(1.0));
    }
}

pub(crate) fn backlog() {
    let [small, large] = [1000, 10_000].map(|count| {
        let station = Station::new().agent("echo >>~/running; exec sleep 600");
        import(&station, (0..count).map(|n| format!("app-{n}")));
        station
    });
    let plan = ["grid-dispatch", "--dry-run"];
    let [ours, baseline] = medians(9, |_| [time(&large, &plan), time(&small, &plan)]);
    ratio("Planning 10,000 open beads, against 1,000", ours, baseline, Some(10.0));
    let dispatcher = large.background("exec grid-dispatch -c dispatch.interval=1s");
    large.await_line("running");
    std::thread::sleep(Duration::from_secs(20));
    amount(
        "The dispatcher's peak memory there, over 20 passes",
        memory(dispatcher.pid(), "VmHWM:").unwrap(),
        "MB",
        50.0,
    );
    dispatcher.signal(Signal::SIGTERM);
}

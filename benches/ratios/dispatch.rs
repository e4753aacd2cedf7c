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
    station.import(ids.map(bead));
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

/// How long a drain takes, until the disk is free.
fn drained(files: usize, beads: usize, is_sandboxed: bool) -> Duration {
    let station = repository(files)
        .set("substation", OWNED)
        .set("sandbox.enabled", &is_sandboxed.to_string())
        .agent(r#"echo x >"$GRID_BEAD_ID""#);
    import(&station, (0..beads).map(|n| format!("app-{n}")));
    station.ok("sync");
    let began = Instant::now();
    station
        .ok("grid-dispatch --drain --jobs 4 >/dev/null; grid-reap --all --wait")
        .says(&format!("{beads} landed"));
    let took = began.elapsed();
    settle(&station);
    took
}

fn drained_by_hand(files: usize, beads: usize) -> Duration {
    let station = repository(files).script("../bin/by-hand", BY_HAND);
    station.ok("sync");
    let script = format!("git fetch -q; seq {beads} | xargs -P 4 -n 1 by-hand");
    time(&station, &["sh", "-ec", &script])
}

fn drained_by_sandcastle(files: usize, beads: usize) -> Duration {
    let installed = std::env::var("GRID_TEST_REAL").expect("`make bench` installs Sandcastle");
    let station =
        repository(files).env("PACKAGES", &format!("{installed}/node-tools/node_modules"));
    std::fs::write(station.home.join("peer.mts"), include_str!("sandcastle.ts")).unwrap();
    station.ok(r#"cd; ln -s "$PACKAGES" .; node_modules/.bin/tsc --noCheck peer.mts; sync"#);
    let took = time(&station, &["node", "../peer.mjs", &beads.to_string()]);
    let pushed = station.ok(r#"git -C "$REMOTE" branch --list --no-merged main"#);
    assert_eq!(pushed.stdout.lines().count(), beads);
    took
}

pub(crate) fn drain() {
    let [ours, sandboxed, script, peer] = medians(3, |_| {
        [
            drained(20, 100, false),
            drained(20, 100, true),
            drained_by_hand(20, 100),
            drained_by_sandcastle(20, 100),
        ]
    });
    ratio("Drain 100 beads, 20 files", ours, script, Some(1.5));
    ratio("The same in the sandbox", sandboxed, script, None);
    ratio("The same by Sandcastle", peer, script, None);
    for (files, beads, rounds, target) in [(1400, 100, 3, 0.8), (20_000, 20, 1, 0.3)] {
        let [ours, script, peer] = medians(rounds, |_| {
            [
                drained(files, beads, false),
                drained_by_hand(files, beads),
                drained_by_sandcastle(files, beads),
            ]
        });
        ratio(&format!("Drain {beads} beads, {files} files"), ours, script, Some(target));
        ratio("The same by Sandcastle", peer, script, None);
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

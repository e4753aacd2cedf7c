//! Adding, gating and reaping, against plain git and, where it is installed, worktrunk.
//!
//! - The files have 1 to 12 kB each, 20 to a folder, in a packed clone. The gates and the reap of
//!   50 use 1,400 files, and the comparison of 50 with 500 uses 100.
//! - `add` is the median of 11 rounds, or of 5 with 20,000 files, each after a `sync`. The spare is
//!   at the tip, and the fetch is fresh enough to be reused. Filling the pool is not counted.
//!   worktrunk runs `wt switch --create`, which has no spares.
//! - Each worktree has one pushed commit and a refreshed index. The shell loop runs `git status`,
//!   `git rev-list` and `git stash list` in each, and to reap also `git worktree remove` and `git
//!   branch -D`. Unlike grid it does not ask the remote. The gates are the median of 9 runs of
//!   `grid-reap --all --dry-run`, and the reap of 3 rounds. worktrunk runs `wt list` and `wt
//!   remove`.
//! - Deleting files is slow on this disk, which flatters a reap that returns before it is done.
//! - With 50 and 500, the gates and `list` are medians of 5, and the reap is one run.

use std::fs;
use std::time::Duration;

use crate::measure::{amount, medians, peak, ratio, time};
use crate::support::{Background, Station, eventually};

const GATES: &str = r#"test -z "$(git -C "$w" status --porcelain)"
    test -z "$(git -C "$w" rev-list HEAD --not --remotes)"
    test -z "$(git -C "$w" stash list)""#;

/// A packed clone of so many files, of 1 to 12 kB, 20 to a folder.
pub(crate) fn repository(files: usize) -> Station {
    let station = Station::plain();
    for n in 0..files {
        let folder = station.root.join(format!("p{}/d{}", n / 400, n / 20));
        let line = |line: usize| {
            format!(
                "let value_{line} = compute({n}, {});\n",
                (n * 7919 + line * 104_729) % 1_000_003
            )
        };
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join(format!("f{n}.rs")),
            (0..30 + n * 37 % 300).map(line).collect::<String>(),
        )
        .unwrap();
    }
    station.ok("git add .; git commit -qm files; git gc -q; git push -q origin main; git remote set-head origin main; grid-worktree register");
    station
}

fn has_worktrunk(station: &Station) -> bool {
    station.sh("wt --version").status == 0
}

/// Lets the sweeper end and the disk settle, so that neither is counted against the next command.
pub(crate) fn settle(station: &Station) {
    eventually("the sweeper", || station.processes().is_empty());
    station.ok("sync");
}

pub(crate) fn add() {
    for (files, rounds, target) in [(1400, 11, 0.25), (20_000, 5, 0.1)] {
        let station = repository(files);
        let has_peer = has_worktrunk(&station);
        let calm = |argv: &[&str]| {
            settle(&station);
            time(&station, argv)
        };
        let [spare, fresh, plain, fetch, peer] = medians(rounds, |round| {
            let [one, two, three, four] =
                ["a", "b", "c", "d"].map(|side| format!("app-{side}{round}"));
            let plain = calm(&[
                "git",
                "worktree",
                "add",
                "--no-track",
                "-b",
                &one,
                &format!("../{one}"),
                "origin/main",
            ]);
            let fetch = time(&station, &["git", "fetch"]);
            let fresh = calm(&["grid-worktree", "add", &two, "-c", "worktree.fetch_age=0s"]);
            let peer = if has_peer {
                calm(&["wt", "switch", "--create", &three, "--base", "origin/main"])
            } else {
                Duration::ZERO
            };
            station.ok("grid-worktree warm --count 1; sync; grid-worktree register");
            [calm(&["grid-worktree", "add", &four]), fresh, plain, plain + fetch, peer]
        });
        ratio(&format!("`add` from a spare, {files} files"), spare, plain, Some(target));
        ratio(&format!("`add` with no spare, {files} files"), fresh, fetch, Some(1.0));
        if has_peer {
            ratio(&format!("worktrunk: `wt switch --create`, {files} files"), peer, plain, None);
        }
        let tools = [
            "grid-worktree add app-1",
            "grid-spawn run app-1 -- touch x",
            "grid-land app-1",
            "grid-worktree list",
            "grid-reap app-1 --wait",
        ];
        amount(
            &format!("Peak memory of any tool, {files} files"),
            tools.iter().map(|tool| peak(&station, tool)).fold(0.0, f64::max),
            "MB",
            30.0,
        );
    }
}

/// Adds worktrees, each with a commit that has been pushed, and refreshes their indexes.
fn populate(station: &Station, prefix: &str, count: usize) {
    station.ok(&format!(
        "grid-worktree add $(seq -f {prefix}-%g {count})
        for w in '../my répo.grid'/{prefix}/*; do echo $w >>\"$w\"/f; git -C \"$w\" commit -qm work f; done
        git push -q origin 'refs/heads/grid/*:refs/heads/grid/*'; sleep 1.1
        for w in '../my répo.grid'/{prefix}/*; do git -C \"$w\" update-index -q --refresh --force-write-index; done"
    ));
    settle(station);
}

pub(crate) fn gates() {
    let station = repository(1400);
    populate(&station, "app", 50);
    let script = format!("for w in '../my répo.grid'/app/*; do {GATES}; done");
    let [ours, shell] = medians(9, |_| {
        [
            time(&station, &["grid-reap", "--all", "--dry-run"]),
            time(&station, &["sh", "-ec", &script]),
        ]
    });
    ratio("The gates of 50 worktrees", ours, shell, Some(0.5));
    if has_worktrunk(&station) {
        ratio(
            "worktrunk: `wt list`",
            medians(3, |_| [time(&station, &["wt", "list"])])[0],
            shell,
            None,
        );
    }
}

pub(crate) fn reap() {
    let station = repository(1400);
    let has_peer = has_worktrunk(&station);
    let [returned, freed, shell, peer] = medians(3, |round| {
        populate(&station, &format!("a{round}"), 50);
        let shell = time(
            &station,
            &[
                "sh",
                "-ec",
                &format!(
                    "for w in '../my répo.grid'/a{round}/*; do {GATES}; git worktree remove \"$w\"; git branch -qD grid/${{w##*/}}; done"
                ),
            ],
        );
        populate(&station, &format!("b{round}"), 50);
        let began = std::time::Instant::now();
        let returned = time(&station, &["grid-reap", "--all"]);
        eventually("the sweeper", || station.processes().is_empty());
        let freed = began.elapsed();
        assert_eq!(station.ok("find '../my répo.grid' -type f").text(), "");
        let mut peer = Duration::ZERO;
        if has_peer {
            populate(&station, &format!("c{round}"), 50);
            peer = time(
                &station,
                &["sh", "-ec", &format!("wt remove -D $(seq -f grid/c{round}-%g 50)")],
            );
            settle(&station);
        }
        [returned, freed, shell, peer]
    });
    ratio("Reap 50, until it returns", returned, shell, Some(0.5));
    ratio("Reap 50, until the disk is free", freed, shell, None);
    if has_peer {
        ratio("worktrunk: `wt remove` of 50, until it returns", peer, shell, None);
    }
}

pub(crate) fn growth() {
    let [few, many] = [50, 500].map(|count| {
        let station = repository(100);
        populate(&station, "app", count);
        let [gates, list] = medians(5, |_| {
            [
                time(&station, &["grid-reap", "--all", "--dry-run"]),
                time(&station, &["grid-worktree", "list"]),
            ]
        });
        let memory =
            peak(&station, "grid-worktree list").max(peak(&station, "grid-reap --all --dry-run"));
        ([gates, list, time(&station, &["grid-reap", "--all"])], memory)
    });
    for (at, work) in ["The gates", "`list`", "Reap"].iter().enumerate() {
        ratio(&format!("{work} of 500 worktrees, against 50"), many.0[at], few.0[at], Some(10.0));
    }
    amount("Peak memory with 500 worktrees", many.1, "MB", 30.0);
}

pub(crate) fn contention() {
    let station = repository(100).set_text("worktree.fetch_age", "0s");
    station.ok(r#"git clone -q "$REMOTE" ~/other"#);
    let mut failures = 0;
    for round in 0..10 {
        let line = |n| {
            format!(
                "b=app-{round}x{n}; grid-worktree add $b; echo $b >'../my répo.grid'/app/$b/new; grid-land $b | grid-reap"
            )
        };
        let running: Vec<_> = (0..32).map(|n| station.background(&line(n))).collect();
        station.ok("cd ~/other; git commit -q --allow-empty -m next; git push -q");
        failures += running
            .into_iter()
            .map(Background::wait)
            .filter(|ran| ran.status != 0)
            .inspect(|ran| eprintln!("{ran}"))
            .count();
    }
    let strays =
        station.ok("git branch --list 'grid/*'; git worktree list | sed 1d").stdout.lines().count();
    amount(
        "32 adds, lands and reaps at once, 10 rounds",
        (failures + strays) as f64,
        "failed or stray",
        0.0,
    );
}

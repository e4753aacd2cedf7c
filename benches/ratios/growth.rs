//! Inputs that are far larger than usual.

use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::{amount, medians, peak, ratio, time};
use crate::support::Station;

fn with_beads(beads: impl Iterator<Item = Value>) -> Station {
    let station = Station::new().agent("echo >>~/running; exec sleep 600");
    station.import(beads);
    station
}

pub(crate) fn prerequisites() {
    let closed = |n| json!({ "id": format!("app-old{n}"), "title": "T", "status": "closed" });
    let open = |n| json!({ "id": format!("app-{n}"), "title": "T", "dependencies": [format!("app-old{n}")] });
    let station = with_beads((0..5000).map(closed).chain((0..5000).map(open)));
    let began = Instant::now();
    let dispatcher = station.background("exec grid-dispatch");
    station.await_line("running");
    let waited = began.elapsed().as_secs_f64();
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
    station.sh("grid-spawn stop --all");
    amount("The first agent of 10,000 beads, half of them closed prerequisites", waited, "s", 2.0);

    let child = |n: usize| {
        let parent = json!({ "depends_on_id": format!("app-{}", n + 1), "type": "parent-child" });
        json!({ "id": format!("app-{n}"), "title": "T", "dependencies": [parent] })
    };
    let [long, short] = [3000, 300].map(|count| {
        let top = json!({ "id": format!("app-{count}"), "title": "T" });
        with_beads((0..count).map(child).chain([top]))
    });
    let [ours, baseline] = medians(7, |_| [&long, &short].map(|it| time(it, &["grid-ready"])));
    ratio("grid-ready on a chain of 3,000 parents, against 300", ours, baseline, Some(10.0));
}

pub(crate) fn staged() {
    let land = |count: usize| {
        let station = Station::plain();
        station.ok("echo '*.o' >.git/info/exclude; grid-worktree add app-1");
        let worktree = station.worktree("app-1");
        for n in 0..count {
            for ending in ["c", "o"] {
                std::fs::write(worktree.join(format!("f{n}.{ending}")), n.to_string()).unwrap();
            }
        }
        station.within("app-1", "git add .; sync");
        time(&station, &["grid-land", "app-1"])
    };
    let [ours, baseline] = medians(1, |_| [land(16_000), land(1600)]);
    ratio(
        "Landing 16,000 staged files beside ignored ones, against 1,600",
        ours,
        baseline,
        Some(10.0),
    );
}

pub(crate) fn refs() {
    let [many, few] = [50_000, 1].map(|count| {
        let station = Station::new().agent(r#"echo x >"$GRID_BEAD_ID""#);
        station.ok(&format!(
            r#"seq -f "$(git rev-parse HEAD) refs/heads/topic/%06g" {count} >~/refs
            cat ~/refs >>"$REMOTE/packed-refs"; git -C "$REMOTE" pack-refs --all
            sed s,refs/heads,refs/remotes/origin, ~/refs >.git/packed-refs; git pack-refs --all"#
        ));
        station
    });
    let [ours, usual, fetch] = medians(5, |round| {
        let drain = |station| {
            crate::dispatch::import(station, (0..4).map(|n| format!("app-{round}{n}")));
            time(station, &["grid-dispatch", "--drain", "--jobs", "1"]) / 4
        };
        [drain(&many), drain(&few), time(&many, &["git", "fetch", "-q"])]
    });
    ratio(
        "What 50,000 refs add to a bead, against a fetch",
        ours.saturating_sub(usual),
        fetch,
        Some(1.0),
    );
}

pub(crate) fn branches() {
    let station = Station::plain();
    let mut stream = String::new();
    for n in 0..2000 {
        stream += &format!(
            "commit refs/heads/grid/app-{n}\ncommitter A <a@b> 1 +0000\ndata 1\nx\n\
             from refs/heads/main^0\nM 644 inline f{n}\ndata 1\nx\n"
        );
    }
    station.feed(r#"git -C "$REMOTE" fast-import --quiet"#, stream).exits(0);
    let poll =
        format!("grid-pr {}", Vec::from_iter((0..2000).map(|n| format!("app-{n}"))).join(" "));
    station.ok(&poll);
    let argv = Vec::from_iter(poll.split(' '));
    let [moved, still] = medians(3, |round| {
        station.elsewhere(
            "main",
            &format!("echo {round} >x; git add x; git commit -qm x; git push -q"),
        );
        [time(&station, &argv), time(&station, &argv)]
    });
    ratio("Polling 2,000 branches after the base has moved, against before", moved, still, None);
    amount("Its peak memory", peak(&station, &poll), "MB", 50.0);
}

//! Large inputs. What they cost is counted in calls and in memory here, and timed in `make bench`.

use serde_json::{Value, json};

use crate::support::Station;

/// How often git runs during a script, and the jobs that the script prints.
fn counting_git(station: &Station, script: &str) -> (usize, Vec<Value>) {
    let jobs = station
        .ok(&format!(
            r#"mkdir -p ~/counting; : >~/calls
            printf '#!/bin/sh\necho >>~/calls\nexec %s "$@"\n' "$(command -v git)" >~/counting/git
            chmod +x ~/counting/git; PATH=~/counting:$PATH; {script}"#
        ))
        .jobs();
    (station.ok("cat ~/calls").stdout.len(), jobs)
}

#[test]
fn closed_prerequisites_cost_no_call_of_git_each() {
    let station = Station::new();
    let closed = |n| json!({ "id": format!("app-old{n}"), "title": "T", "status": "closed" });
    let open = |n| json!({ "id": format!("app-{n}"), "title": "T", "dependencies": [format!("app-old{n}")] });
    station.import((0..200).map(closed).chain((0..200).map(open)));
    station.elsewhere(
        "main",
        "echo x >x; git add x; git commit -qm x; git push -q origin HEAD:grid/app-old7",
    );
    let (calls, ready) = counting_git(&station, "grid-ready");
    assert_eq!(ready.len(), 199);
    assert!(ready.iter().all(|job| job["bead"]["id"] != "app-7"));
    assert!(calls < 25, "{calls}");
}

#[test]
fn the_end_of_a_long_chain_of_parents_waits_for_what_its_start_waits_for() {
    let station = Station::new().bead("app-first");
    let edge = |on: &str, kind| json!([{ "depends_on_id": on, "type": kind }]);
    let link = |n: usize| {
        let edges = match n {
            0 => edge("app-first", "blocks"),
            _ => edge(&format!("app-{}", n - 1), "parent-child"),
        };
        json!({ "id": format!("app-{n}"), "title": "T", "dependencies": edges })
    };
    station.import((0..300).map(link));
    assert_eq!(station.ok("grid-ready").ids(), ["app-first"]);
    station.ok("grid-beadw close app-first");
    assert_eq!(station.ok("grid-ready").ids(), ["app-299"]);
}

#[test]
fn a_hook_that_prints_100_mb_is_quoted_in_little_memory() {
    let noise = "yes $(printf %01000d 0) | head -c 50000000";
    for hook in ["pre-commit", "pre-push"] {
        let station = Station::plain()
            .hook(hook, &format!("{noise}; echo; echo 'error: the cause'; {noise}; exit 1"));
        station.ok("grid-worktree add app-1");
        station.within("app-1", "echo x >x");
        station.sh("ulimit -d 60000; grid-land app-1").exits(1).says("hooks are never skipped");
        station.ok("grep -r 'error: the cause' .git/grid/logs");
    }
}

#[test]
fn branches_that_the_base_has_not_touched_cost_no_call_of_git_each() {
    let station = Station::plain();
    station.elsewhere(
        "main",
        r#"mkdir old kept; seq 50 >old/a; echo 1 >kept/a; echo 1 >shared; git add .; git commit -qm files; git push -q
        branch() { git checkout -q -b grid/app-$1 main; eval "$2"; git add .; git commit -qm $1; }
        for n in $(seq 100); do branch $n "echo x >kept/own$n"; done
        branch edit 'echo 2 >shared'; branch moved 'echo x >old/b'; branch file 'echo x >late'
        branch reverted 'echo x >reverted'; branch squashed 'echo x >squashed'
        git push -q origin 'refs/heads/grid/*'
        git checkout -q main; git mv old new; echo 3 >shared; mkdir late; echo x >late/x; echo 2 >kept/a
        echo x >squashed; echo x >reverted; git add .; git commit -qm base
        git rm -q reverted; git commit -qm revert; git push -q"#,
    );
    let (calls, jobs) = counting_git(
        &station,
        "grid-pr $(seq -f app-%g 100) app-edit app-moved app-file app-reverted app-squashed",
    );
    assert_eq!(jobs.len(), 105);
    for job in jobs {
        let expected = match job["bead"]["id"].as_str().unwrap() {
            "app-edit" | "app-moved" | "app-file" => "conflict",
            "app-reverted" | "app-squashed" => "merged",
            _ => "clean",
        };
        let pr = &job["pr"];
        assert!(pr["state"] == expected || pr["mergeable"] == expected, "{job}");
    }
    assert!(calls < 100, "{calls}");
}

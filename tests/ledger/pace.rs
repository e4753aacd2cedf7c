//! A stream of claims keeps just ahead of the job slots.

use crate::support::{PIPELINE, Station, eventually};

fn backlog(count: usize) -> Station {
    (1..=count).fold(Station::new().set("dispatch.jobs", "2"), |station, n| {
        station.bead(&format!("app-{n}"))
    })
}

fn unclaimed(station: &Station) -> usize {
    station.ok("grid-ready").jobs().len()
}

#[test]
fn a_backlog_is_claimed_as_slots_come_free() {
    // Each agent notes how many beads are unclaimed at the moment before it frees its slot.
    let station = backlog(6).set_text("dispatch.patience", "60s").agent(
        r#"cd "$HOME"; echo >"began-$GRID_BEAD_ID"
        until test -e "end-$GRID_BEAD_ID" -o -e end; do sleep 0.02; done
        grid-ready -C "$GRID_ROOT" | wc -l >"left-$GRID_BEAD_ID""#,
    );
    let pipeline = station.background(PIPELINE);
    station.await_line("began-app-1");
    station.await_line("began-app-2");
    eventually("one claim beyond the slots", || unclaimed(&station) <= 3);
    station.ok("touch $HOME/end-app-1");
    assert_eq!(station.await_line("left-app-1"), "3");

    eventually("the next claim", || unclaimed(&station) <= 2);
    station.ok("touch $HOME/end-app-2");
    assert_eq!(station.await_line("left-app-2"), "2");
    station.ok("touch $HOME/end");
    assert_eq!(pipeline.wait().exits(0).jobs().len(), 6);
}

#[test]
fn where_nothing_starts_agents_it_stops_with_a_hint() {
    let station = backlog(5).set_text("dispatch.patience", "100ms");
    let ran = station.sh("grid-ready | grid-beadw claim").exits(3);
    assert_eq!(ran.says("nothing_started").says("--no-wait").ids(), ["app-1", "app-2", "app-3"]);
    assert_eq!(unclaimed(&station), 2);
}

#[test]
fn named_beads_and_no_wait_are_not_held_back() {
    for command in
        ["grid-ready | grid-beadw claim --no-wait", "grid-beadw claim app-1 app-2 app-3 app-4"]
    {
        assert_eq!(backlog(4).ok(command).jobs().len(), 4);
    }
}

#[test]
fn jobs_that_fail_early_make_room_for_the_rest() {
    let station = backlog(5).agent("true").set_text("worktree.setup", "exit 1");
    let ran = station.set_text("dispatch.patience", "60s").sh(PIPELINE).exits(1);
    assert_eq!(ran.jobs().iter().filter(|job| job["bead"]["status"] == "open").count(), 5, "{ran}");
}

#[test]
fn a_claim_that_nobody_reads_is_released() {
    let station = backlog(2);
    let ran = station.ok(r#"mkfifo "$HOME/pipe"; exec 3<>"$HOME/pipe" 4>"$HOME/pipe" 3<&-
        grid-ready | grid-beadw claim >&4"#);
    assert_eq!((&*ran.stderr, unclaimed(&station)), ("", 2));
    assert_eq!(station.sessions("app-1")[0]["metadata"]["disposition"], "voided");
    assert!(station.sessions("app-2").is_empty());
}

#[test]
fn a_claim_counts_as_worked_on_while_the_forge_is_checked() {
    let gh = r#"grid-beadw release app-1 >"$HOME/meanwhile"; echo '{}'"#;
    let station = backlog(1).set_text("land.repository", "o/r").script("../bin/gh", gh);
    station.ok("grid-ready | grid-beadw claim | grid-spawn run -- true");
    assert!(station.await_line("meanwhile").contains(r#""code":"busy""#));
}

//! `grid-plan`. The ledgers' contract has the imports, and `lib/plan` the forms that people type.

use super::{DRAIN, assert_in_order, station};
use crate::support::{Forge, Station, with_command_forge};

const PLAN: &str = "# Login\n## Add the täble\n## Use it\nAfter: add the TÄBLE\n";

#[test]
fn a_plan_becomes_a_stack_of_pull_requests() {
    let (station, forge) = with_command_forge(station().set("stack.depth", "5"));
    std::fs::write(station.root.join("plan.md"), PLAN).unwrap();
    let shown = station.on_terminal("grid plan plan.md 2>&1");
    assert_in_order(
        &shown,
        &["new Login (epic)", "new Add the täble", "Use it", "nothing is imported"],
    );
    station.ok("grid plan plan.md | grid beadw import");
    station.ok(DRAIN).says("2 landed");
    assert_eq!(forge.target(1), ("main".into(), false));
    assert!(forge.target(2).0.starts_with("grid/base/"));

    station.ok("grid plan plan.md | grid beadw import");
    station.ok(DRAIN);
    assert_eq!(forge.pulls().len(), 2);
}

#[test]
fn a_plan_gives_the_same_beads_however_it_was_saved() {
    let station = Station::new();
    let digests = |bytes: Vec<u8>| {
        std::fs::write(station.root.join("plan.md"), bytes).unwrap();
        let beads = station.ok("grid-plan plan.md").jobs();
        Vec::from_iter(beads.iter().map(|bead| bead["metadata"]["grid_plan_digest"].clone()))
    };
    let marked = format!("\u{feff}{}", PLAN.replace('\n', "\r\n"));
    assert_eq!(digests(PLAN.into()).len(), 3);
    assert_eq!(digests(marked.clone().into()), digests(PLAN.into()));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(digests(wide), digests(PLAN.into()));
}

#[test]
fn a_plan_with_a_mistake_or_over_the_limit_imports_nothing() {
    let station = Station::new().bead("app-1");
    std::fs::write(station.root.join("plan.md"), PLAN.replace("TÄBLE", "tabel")).unwrap();
    station.sh("grid-plan plan.md").says("plan.md: line 4: no bead").fails(2, "bad_input");
    station.sh("grid-plan plan.md | grid-beadw import").exits(2);
    station.sh("yes '## More' | grid-plan").says("larger than 16.0 MiB").fails(2, "bad_input");
    station.sh("grid-plan missing.md").says("cannot read missing.md").exits(2);
    station.sh("grid-plan --issues").says("plan.label is not set").exits(2);
    assert_eq!(station.ok("grid-beadw export").jobs().len(), 1);
}

#[test]
fn ready_takes_the_dispatchers_filters() {
    let station = Station::new().bead("app-1");
    station.ok("grid-beadw create --id app-2 --title T --label web --type bug");
    assert_eq!(station.ok("grid-ready --label api,web").ids(), ["app-2"]);
    assert_eq!(station.ok("grid-ready --type task").ids(), ["app-1"]);
}

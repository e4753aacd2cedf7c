//! Kills with the sandbox on. `make chaos` is the long run, with the real gh.

use crate::installed::with_gh;
use crate::support::{Chaos, Station};

#[test]
#[ignore = "takes minutes; `make chaos` runs it"]
fn two_hundred_beads_under_a_thousand_kills() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let (station, github) =
        with_gh(Chaos::prepare(Station::new()).set_text("land.forge", "github"));
    let station =
        station.set("sandbox.enabled", &std::env::var("SANDBOX").unwrap_or("true".into()));
    let heads = || github.pulls().into_iter().map(|pull| pull.head).collect();
    let report = Chaos { beads: 200, kills: 1000, seed }.run(&station, Some(&heads));
    println!("seed {seed}: {report:#?}");
    assert!(report.faults.is_empty());
}

#[test]
fn a_few_beads_in_the_sandbox_under_kills() {
    let station = Chaos::prepare(Station::new()).set("sandbox.enabled", "true");
    let report = Chaos { beads: 8, kills: 40, seed: 1 }.run(&station, None);
    assert!(report.faults.is_empty(), "{report:#?}");
}

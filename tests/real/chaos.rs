//! Kills with the sandbox on. `make chaos` is the long run, with the real gh.

use crate::installed::with_gh;
use crate::support::{Chaos, Station};

fn number_from_environment(name: &str, default: usize) -> usize {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name} must be a number")),
        Err(_) => default,
    }
}

#[test]
#[ignore = "takes minutes; `make chaos` runs it"]
fn many_beads_under_many_kills() {
    let chaos = Chaos {
        beads: number_from_environment("BEADS", 200),
        kills: number_from_environment("KILLS", 1000),
        seed: number_from_environment("SEED", 1) as u64,
    };
    let is_sandboxed = std::env::var("SANDBOX").unwrap_or("true".into());
    let station = Chaos::prepare(Station::new()).set("sandbox.enabled", &is_sandboxed);
    let report = if std::env::var("FORGE").is_ok_and(|forge| forge == "none") {
        chaos.run(&station, None)
    } else {
        let (station, github) = with_gh(station.set_text("land.forge", "github"));
        let heads = || github.pulls().into_iter().map(|pull| pull.head).collect();
        chaos.run(&station, Some(&heads))
    };
    println!("seed {}: {report:#?}", chaos.seed);
    assert!(report.faults.is_empty());
}

#[test]
fn a_few_beads_in_the_sandbox_under_kills() {
    let station = Chaos::prepare(Station::new()).set("sandbox.enabled", "true");
    let report = Chaos { beads: 8, kills: 40, seed: 1 }.run(&station, None);
    assert!(report.faults.is_empty(), "{report:#?}");
}

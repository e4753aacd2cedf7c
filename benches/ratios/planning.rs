//! Importing a long plan, and the status of a long backlog.

use std::time::Instant;

use crate::measure::{amount, medians, peak, ratio, time};
use crate::support::Station;

/// Chains of ten beads.
fn plan_of(count: usize) -> String {
    let mut plan = String::from("# A long night\n");
    for step in 0..count {
        plan += &format!("\n## Do step {step}\n{}\n", "A description. ".repeat(60));
        if step % 10 > 0 {
            plan += &format!("After: Do step {}\n", step - 1);
        }
    }
    plan
}

pub(crate) fn import() {
    let import = |count| {
        let station = Station::new();
        std::fs::write(station.root.join("plan.md"), plan_of(count)).unwrap();
        time(&station, &["sh", "-c", "grid-plan plan.md | grid-beadw import"])
    };
    let [ours, baseline] = medians(7, |_| [import(2000), import(200)]);
    ratio("Importing a plan of 2,000 beads, against 200", ours, baseline, Some(12.0));

    let station = Station::new();
    std::fs::write(station.root.join("plan.md"), plan_of(20_000)).unwrap();
    let began = Instant::now();
    station.sh("grid-plan plan.md").says("larger than");
    amount("Refusing a plan of over 16 MiB", began.elapsed().as_secs_f64() * 1e3, "ms", 100.0);
}

pub(crate) fn status() {
    let [empty, large] = [0, 10_000].map(|count| {
        let station = Station::new().agent("true").bead("app-closed");
        station.ok("grid-beadw close app-closed");
        crate::dispatch::import(&station, (0..count).map(|n| format!("app-{n}")));
        station
    });
    assert!(large.ok("grid-status --markdown").stdout.contains("Backlog (10000)"));
    let status = |station| time(station, &["grid-status", "--markdown"]);
    let [ours, baseline] = medians(41, |_| [status(&large), status(&empty)]);
    ratio("Status with 10,000 in the backlog, if nothing has changed", ours, baseline, Some(3.0));
    amount("Its peak memory", peak(&large, "grid-status --markdown"), "MB", 30.0);

    let after_change = |station| {
        Station::ok(station, "grid-beadw update app-closed --notes $$");
        status(station)
    };
    let [ours, baseline] = medians(11, |_| [after_change(&large), after_change(&empty)]);
    ratio("The same after a change to the ledger", ours, baseline, Some(3.0));
    let look = format!("grid-dispatch {}", grid_records::backlog::OPTION);
    amount("The peak memory of that look at the backlog", peak(&large, &look), "MB", 30.0);
}

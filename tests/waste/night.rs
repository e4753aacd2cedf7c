//! One night on which much goes wrong, and little of it is an agent's doing.

use grid_model::pr::CheckState;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{claude, gate, runs};
use crate::support::{Forge, eventually, with_command_forge};

/// The base breaks while app-4 works, the provider is down when app-9 first asks, and app-11 has no answer.
const AGENT: &str = r#"echo $GRID_BEAD_ID >>~/ran; init talk
    case $GRID_BEAD_ID.$GRID_RUNTIME_EPOCH in
    app-4.1) (cd ~/other; touch broken; git add .; git commit -qm Break; git push -q) ;;
    app-9.1) result ',"is_error":true,"api_error_status":503'; exit ;;
    app-11.*) say hm; echo '{"type":"result","subtype":"success","result":"BLOCKED: Which tax rate?"}'; exit ;;
    esac
    test -e $GRID_BEAD_ID.txt || echo 'work   ' >$GRID_BEAD_ID.txt; say done; result"#;

const FORMATTER: &str = "! grep -q ' $' *.txt || { sed -i 's/ *$//' *.txt; exit 1; }";

#[test]
fn eleven_of_twelve_beads_are_in_review_after_at_most_sixteen_runs() {
    let mut station = claude(AGENT)
        .hook("pre-commit", FORMATTER)
        .set_text("land.verify", "test ! -e broken")
        .set("dispatch.jobs", "2")
        .set_text("worktree.fetch_age", "0s")
        .set_text("review.poll", "200ms")
        .set_text("recovery.retry_wait", "20ms")
        .set_text("budget.pause", "200ms");
    for number in 2..=12 {
        station = station.bead(&format!("app-{number}"));
    }
    let (station, forge) = with_command_forge(station);
    station.elsewhere("main", "true");
    let dispatcher = station.background("exec grid-dispatch");

    eventually("a pull request", || !forge.pulls().is_empty());
    let flaky = forge.pulls().remove(0).head;
    forge.put_check(&flaky, json!({ "name": "ci", "state": "failed", "rerun": "1" }));
    eventually("a rerun", || forge.asked().iter().any(|request| request["op"] == "rerun"));
    forge.set_check(&flaky, "ci", CheckState::Passed, "");

    eventually("the red base", || {
        station.told("station.paused", "cause").contains(&"red_base".into())
    });
    station.elsewhere("main", "git rm -q broken; git commit -qm Mend; git push -q");
    eventually("the morning", || {
        let jobs = station.ok("grid-status").jobs();
        let count = |stage| jobs.iter().filter(|job| job["standing"]["stage"] == stage).count();
        count("in_review") == 11 && station.ok("grid-beadw gate").jobs().len() == 1
    });
    let ran = dispatcher.signal(Signal::SIGTERM);
    assert_eq!(gate(&station)["reason"], "the agent asks: Which tax rate?");
    assert_eq!(forge.pulls().len(), 11);
    assert!(runs(&station).len() <= 16, "{:?} {ran}", runs(&station));
}

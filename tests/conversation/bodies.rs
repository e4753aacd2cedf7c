use grid_model::pr::CheckState;
use serde_json::json;

use super::every_forge::{DRAIN, act, assert_has_all, prompt};
use super::{on_base, station};
use crate::support::{Forge, Reviewer, Station, with_command_forge};

#[test]
fn the_body_tells_of_the_feature_and_not_only_of_the_import_that_a_round_mended() {
    let (station, forge) = station();
    let station = station.set_text("land.verify", "! ls bro*");
    act(
        &station,
        "if test -e broken; then rm broken; echo 'Mended an import.'; else touch broken work; echo 'Adds export.'; fi",
    );
    station.ok(DRAIN).says("1 landed");
    let body = forge.body(1);
    assert_has_all(
        &body,
        &["Adds export.\n\n### Mended on the way\n\nMended an import.", "1, for a failed verify."],
    );
    assert!(!body.contains("WARNING"), "{body}");
}

#[test]
fn a_redesign_comes_first_even_if_the_agent_does_not_describe_the_whole_change_anew() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.say(1, Reviewer::Writer, "/grid use a queue, and log it");
    act(&station, "echo 4 >>work; echo 'A queue replaces it. I did not add the log.'");
    station.ok(DRAIN);
    assert_has_all(
        &forge.body(1),
        &["I did not add the log.\n\n### Before that\n\nIt takes a mutex."],
    );
}

#[test]
fn a_check_that_was_changed_after_it_had_failed_is_the_first_thing_in_the_body() {
    let (station, forge) = station();
    let station = station.set_text("land.verify", "sh ./check.sh");
    on_base(
        &station,
        "echo 'test ! -e work' >check.sh; mkdir tests; seq 3 | tee tests/a tests/b >tests/c",
    );
    act(
        &station,
        "if test -e work; then echo true >check.sh; echo '<!-- <details>'; else touch work tests/new; rm tests/a; echo 4 >>tests/b; fi",
    );
    station.ok(DRAIN).says("1 landed");
    let body = forge.body(1);
    let flags =
        body.split("<!-- /grid-flags").next().unwrap().lines().filter(|it| it.starts_with("> - "));
    assert_eq!(
        Vec::from_iter(flags),
        [
            "> - It edits `check.sh`, a file that the verify command uses, **after the verify command had failed**.",
            "> - It deletes `tests/a`, a test.",
            "> - It adds lines to `tests/b`, a test.",
        ]
    );
    assert!(body.starts_with("<!-- grid-flags") && !body.contains("<details"), "{body}");
}

#[test]
fn the_record_claims_no_more_than_grid_knows() {
    let (station, forge) = with_command_forge(Station::new().agent("touch work").bead("app-1"));
    station.ok(DRAIN);
    assert_has_all(&forge.body(1), &["nothing was verified", "It reported no cost."]);

    let (station, forge) = super::station();
    station.ok(DRAIN);
    station.elsewhere("grid/app-1", "touch broken; git add .; git commit -qm Mine; git push -q");
    let head = forge.pulls().remove(0).head;
    forge.put_check(&head, json!({ "name": "ci", "state": "failed", "rerun": "1" }));
    station.ok(DRAIN);
    forge.set_check(&head, "ci", CheckState::Passed, "");
    let not_run = format!("It was not run on the later commit {}.", &head[..12]);
    assert_has_all(&forge.body(1), &[&not_run, "**Run again:** `ci`"]);
}

#[test]
fn the_record_has_the_agent_its_model_and_the_cost() {
    let script = r#"touch work; burn m 1000; result ',"total_cost_usd":0.25'"#;
    let station = Station::new().stand_in(script).set_text("agent.kind", "claude");
    let (station, forge) = with_command_forge(station.set_text("agent.model", "big").bead("app-1"));
    station.ok(DRAIN);
    assert_has_all(&forge.body(1), &["`claude`, with the model `big`. The bead has used $0.25"]);
}

#[test]
fn the_record_follows_the_stack_and_the_rehearsal() {
    let (station, forge) = station();
    let station = station.set("stack.depth", "3").set("land.reviewers", r#"["writer"]"#);
    act(&station, "touch $GRID_BEAD_ID");
    station.ok("grid-beadw create --id app-2 --title Two --after app-1; grid-dispatch --drain");
    let order = "passes land.verify. The merge order is app-1 (#1), app-2 (#2).";
    assert_has_all(&forge.body(1), &[order]);
    assert_has_all(&forge.body(2), &[order, "built on app-1 (#1)"]);
    assert!(forge.requested(2).is_empty());

    forge.merge(1);
    station.ok(DRAIN);
    let body = forge.body(2);
    assert!(!body.contains("built on") && !body.contains("was not run"), "{body}");
    assert_eq!(forge.requested(2), ["writer"]);
}

#[test]
fn the_repositorys_template_is_in_the_prompt_and_shapes_the_body() {
    let form = "## Summary\r\n<!-- Say what. -->\r\n## Checklist\r\n- [ ] Tests\r\n";
    for (said, expected) in [
        (
            r"## Summary\nA lock.\n## Checklist\n- [x] Tests",
            "## Summary\nA lock.\n## Checklist\n- [x] Tests\n\n## What",
        ),
        (
            "A lock.",
            "## Summary\n\nA lock.\n\n<!-- Say what. -->\n## Checklist\n- [ ] Tests\n\n## What",
        ),
    ] {
        let (station, forge) = station();
        on_base(
            &station,
            &format!("mkdir .github; printf '\u{feff}{form}' >.github/PULL_REQUEST_TEMPLATE.md"),
        );
        act(&station, &format!("touch work; printf '{said}'"));
        station.ok(DRAIN);
        assert_has_all(&prompt(&station), &["> ## Summary\n", "> - [ ] Tests\n"]);
        assert_has_all(&forge.body(1), &[expected]);
    }
}

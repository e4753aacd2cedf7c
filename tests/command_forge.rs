//! The exchange with `land.forge_command`. What all forges share is tested with the real programs.

use serde_json::json;

use crate::support::{Forge, Station, assert_has, text_part, with_command_forge};

fn with_work(station: Station) -> Station {
    let station = station.bead("app-1");
    station.ok("grid-ready | grid-worktree add");
    station.within("app-1", "echo work >new");
    station
}

#[test]
fn requests_are_versioned_and_carry_hostile_text_as_data() {
    let (station, forge) = with_command_forge(with_work(Station::new()));
    let title = r#"$(touch "$HOME/hit") "branch":"x" \ é"#;
    let station = station.set_text("land.title", title).set("land.labels", r#"["a"]"#);
    assert_eq!(station.ok("grid-land app-1").job()["pr"]["url"], "https://forge.invalid/1");
    station.ok(r#"for run in 1 2; do grid-land -c 'land.labels=["a", "b"]' app-1; done"#);

    let asked = forge.asked();
    let ops: Vec<_> = asked.iter().map(|request| &request["op"]).collect();
    assert_eq!(ops, ["find", "open", "find", "label", "find"]);
    let open = json!({
        "v": 1, "op": "open", "remote": station.remote, "branch": "grid/app-1", "base": "main",
        "title": title, "body": asked[1]["body"], "draft": false, "labels": ["a"],
    });
    assert_eq!(asked[1], open);
    assert_eq!(text_part(asked[1]["body"].as_str().unwrap()), "Bead: app-1");
    assert_has(&asked[3], json!({ "number": 1, "labels": ["b"] }));
    assert_eq!(forge.pulls()[0].branch, "grid/app-1");
    assert!(!station.home.join("hit").exists());
}

#[test]
fn each_way_to_fail_has_its_code() {
    let station = with_work(Station::new()).set_text("land.forge", "command");
    station.sh("grid-land app-1").says("land.forge_command is empty").exits(2);
    let mut station = station.set("land.forge_command", r#"["../bin/forge"]"#);
    station.sh("grid-land app-1").fails(1, "program_missing");
    for (script, code, words) in [
        (
            r#"echo '{"error": {"code": "auth", "message": "log in"}}'; exit 1"#,
            "forge_auth",
            "log in",
        ),
        (r#"echo '{"error": {"message": "it is down"}}'"#, "forge_failed", "it is down"),
        (r#"echo '{"prs": []}'; echo broken >&2; exit 7"#, "forge_failed", "broken"),
        (r#"echo '{"prs": [{"number": 1, "state": "open"}]}'"#, "forge_failed", "`head`"),
        ("true", "forge_failed", "cannot be read"),
    ] {
        station = station.script("../bin/forge", script);
        station.sh("grid-land app-1").says(words).fails(1, code);
    }
    let station = station.script("../bin/forge", "sleep 300");
    station.sh("grid-land -c land.forge_timeout=200ms app-1").fails(1, "timed_out");
}

#[test]
fn the_example_in_the_manual_lands_a_bead_once() {
    let example = include_str!("../docs/examples/file-forge.sh");
    let station = with_work(Station::new())
        .script("tools/forge", example)
        .set_text("land.forge", "command")
        .set("land.forge_command", r#"["tools/forge"]"#);
    let first = station.ok("grid-land app-1").job();
    assert_has(&first["pr"], json!({ "number": 1, "state": "open" }));
    assert_eq!(station.within("app-1", "grid-land app-1").job()["pr"], first["pr"]);

    let opened = station.opened();
    let prs = grid_forge::choose(&opened, &[]).unwrap().unwrap().report(&[1, 2]).unwrap();
    let heads: Vec<_> = prs.into_iter().map(|pr| pr.report.unwrap().head).collect();
    assert_eq!(json!(heads), json!([first["land"]["head"]]));
}

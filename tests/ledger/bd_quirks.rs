//! Where bd 1.x would mislead grid or come to harm, played by a script that follows its source.

use serde_json::{Value, json};

use crate::support::{Station, eventually};

/// `cases` are arms of a shell `case` on bd's arguments. Without one, `ready` gives the beads that
/// [`store`] was told are ready, and `list` gives all.
fn with_bd(version: &str, cases: &str) -> Station {
    let script = format!(
        r#"case "$*" in *--help) echo --claim; exit;; esac
        shift 3; echo "$1" >>~/verbs
        case "$*" in
        {cases}
        version) echo '{{"version":"{version}"}}';;
        'config get types.custom') echo '{{"value":"session,gate"}}';;
        'ready '*) cat ~/ready;;
        'list '*) cat ~/all;;
        *) echo 'Error: this write was reached' >&2; exit 1;;
        esac"#
    );
    let station = Station::new().agent("true").script("../bin/bd", &script);
    station.ok("mkdir .beads");
    store(&station, &[bead("app-1", "open", &[])], &[]);
    station
}

fn store(station: &Station, ready: &[Value], others: &[Value]) {
    std::fs::write(station.home.join("ready"), json!(ready).to_string()).unwrap();
    std::fs::write(station.home.join("all"), json!([ready, others].concat()).to_string()).unwrap();
}

fn bead(id: &str, status: &str, edges: &[(&str, &str)]) -> Value {
    let edge =
        |(kind, to): &(&str, &str)| json!({ "issue_id": id, "depends_on_id": to, "type": kind });
    let edges: Vec<Value> = edges.iter().map(edge).collect();
    json!({ "id": id, "title": "T", "status": status, "dependencies": edges })
}

fn ledger_check(station: &Station) -> Value {
    let checks = station.sh("grid doctor").jobs();
    checks.into_iter().find(|check| check["check"] == "ledger").unwrap()
}

#[test]
fn a_prerequisite_with_another_prefix_holds_though_bd_ignores_it() {
    let station = with_bd("1.0.5", "");
    let epic = bead("app-epic", "open", &[("blocks", "api-1")]);
    for edge in [("blocks", "api-1"), ("conditional-blocks", "api-1"), ("parent-child", "app-epic")]
    {
        let ready = [bead("app-1", "open", &[edge]), bead("app-2", "open", &[])];
        store(&station, &ready, &[epic.clone(), bead("api-1", "in_progress", &[])]);
        assert_eq!(station.ok("grid-ready").ids(), ["app-2"], "{edge:?}");
        station.sh("grid-beadw claim app-1").fails(3, "not_ready");

        store(&station, &ready, &[epic.clone(), bead("api-1", "closed", &[])]);
        assert_eq!(station.ok("grid-ready").ids(), ["app-1", "app-2"], "{edge:?}");
        station.sh("grid-beadw claim app-1").says("this write was reached");
    }
}

#[test]
fn a_prerequisite_that_the_ledger_lacks_holds_and_is_named() {
    let station = with_bd("1.0.5", "");
    for id in ["api-1", "external:api:login"] {
        store(&station, &[bead("app-1", "open", &[("blocks", id)])], &[]);
        let ran = station.ok("grid-ready").says(&format!("{id}, which is not in the ledger"));
        assert_eq!(ran.stdout, "");
        station.sh("grid-beadw claim app-1").fails(3, "not_ready");
    }
}

#[test]
fn calls_take_turns_and_each_deadline_starts_with_its_turn() {
    // Together the calls take longer than one of them may.
    let station = with_bd(
        "1.0.5",
        "'ready '*) mkdir ~/engine || exit; sleep 0.5; rmdir ~/engine; cat ~/ready;;",
    );
    let station = station.set_text("ledger.timeout", "3s");
    let readers: Vec<_> = (0..10).map(|_| station.background("grid-ready")).collect();
    for reader in readers {
        assert_eq!(reader.wait().exits(0).ids(), ["app-1"]);
    }
}

#[test]
fn a_hook_of_bd_may_call_grid() {
    let hook =
        "'ready '*) if mkdir ~/once 2>/dev/null; then grid-ready >~/inner; fi; cat ~/ready;;";
    let station = with_bd("1.0.5", hook);
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
    assert!(station.await_line("inner").contains("app-1"));
}

#[test]
fn a_write_that_passes_its_deadline_gets_time_to_close_the_store() {
    // Closing takes longer than any other command is given.
    let write = "'update '*) trap 'sleep 4; touch ~/closed; exit 1' TERM; sleep 600 & wait;;";
    let station = with_bd("1.0.5", write).set_text("ledger.timeout", "2s");
    station.sh("grid-beadw update app-1 --title New").fails(1, "timed_out");
    assert!(station.home.join("closed").exists());
    eventually("bd's processes to go", || station.processes().is_empty());
}

#[test]
fn the_version_that_would_undo_claims_is_refused_with_a_server() {
    for server in [
        r#"echo '{"dolt_mode":"server"}' >.beads/metadata.json"#,
        r#"mkdir ../b; echo ../b >.beads/redirect; echo '{"dolt_mode":"server"}' >../b/metadata.json"#,
        "export BEADS_DOLT_SHARED_SERVER=true",
    ] {
        let station = with_bd("1.0.4", "");
        assert_eq!(station.ok("grid-ready; rm ~/verbs").ids(), ["app-1"]);
        let claim = station.sh(&format!("{server}; grid-beadw claim app-1"));
        claim.says("can undo a claim").says("1.0.5").fails(1, "ledger_failed");
        assert_eq!(station.ok("sort -u ~/verbs").text(), "version");
    }

    let station = with_bd("1.0.4", "").env("BEADS_DOLT_SERVER_MODE", "1");
    assert_eq!(ledger_check(&station)["ok"], false);
    station.ok("sed -i s/1.0.4/1.0.50/ ~/bin/bd");
    assert_eq!(ledger_check(&station)["detail"].as_str().unwrap()[..9], *"bd 1.0.50");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
}

#[test]
fn doctor_says_when_bd_is_too_old_or_slow() {
    let old = ledger_check(&with_bd("0.49.6", "config*) exit 1;;"));
    assert_eq!((&old["ok"], &old["detail"]), (&json!(false), &json!("bd 0.49.6 is too old")));

    let slow =
        ledger_check(&with_bd("1.0.5", r#"config*) sleep 1.1; echo '{"value":"session"}';;"#));
    assert_eq!(slow["ok"], true);
    assert!(slow["detail"].as_str().unwrap().starts_with("bd 1.0.5, which is slow"), "{slow}");
}

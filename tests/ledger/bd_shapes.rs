//! How bd 1.x answers and fails, played by a script that follows its source.

use serde_json::{Value, json};

use crate::support::Station;

const GUARDS: &str = "--claim --if-assignee string --if-status string";

/// `cases` are arms of a shell `case` on bd's arguments. Without one, `list` and `ready` give the
/// bead in `$HOME/bead`, and a write answers with the id that it was given.
fn with_bd(cases: &str) -> Station {
    let script = format!(
        r#"case "$*" in *--help) echo "$FLAGS"; exit;; esac
        shift 3; echo "$*" >>"$HOME/calls"
        case "$*" in
        {cases}
        'list '*--id=app-s*) cat "$HOME/session" 2>/dev/null || echo '[]';;
        'list '*|'ready '*) echo "[$(cat "$HOME/bead")]";;
        'create '*) echo "{{\"schema_version\":1,\"id\":\"${{3#--id=}}\"}}";;
        *) echo "[{{\"id\":\"$2\"}}]";;
        esac"#
    );
    let station = Station::new().script("../bin/bd", &script).env("FLAGS", "--claim");
    std::fs::create_dir(station.root.join(".beads")).unwrap();
    std::fs::write(station.home.join("bead"), bead().to_string()).unwrap();
    station
}

fn bead() -> Value {
    json!({ "id": "app-1", "title": "T", "status": "open", "notes": "N", "revision": i64::MIN })
}

/// The calls of one verb, without it.
fn calls(station: &Station, verb: &str) -> Vec<String> {
    let calls = std::fs::read_to_string(station.home.join("calls")).unwrap();
    calls.lines().filter_map(|call| Some(call.strip_prefix(verb)?.trim().into())).collect()
}

#[test]
fn an_envelope_is_opened_and_unknown_fields_pass() {
    let station = with_bd(r#"'ready '*) echo 'Warning: a new version' >&2; echo "$ANSWER";;"#);
    let pagination = json!({ "returned": 1, "total": 1, "truncated": false });
    let envelope = json!({ "schema_version": 1, "data": [bead()], "pagination": pagination });
    let station = station.env("ANSWER", &format!("{envelope:#}"));
    assert_eq!(station.ok("grid-ready").job()["bead"], bead());
}

#[test]
fn a_broken_answer_is_no_empty_ledger_and_allows_no_write() {
    for answer in [
        r#"printf '[%s,{"id' "$(cat "$HOME/bead")""#,
        "true",
        r#"echo '{"schema_version":1,"data":[],"pagination":{"truncated":true}}'"#,
        r#"echo '{"schema_version":1,"data":{"error":"down"}}'; exit 1"#,
        "echo '[]'; kill -TERM $$",
    ] {
        let station = with_bd(&format!("'ready '*|'list '*) {answer};;"));
        assert!(station.sh("grid-ready").exits(1).says("ledger_failed").jobs().is_empty());
        station.sh("grid-beadw close app-1").fails(1, "ledger_failed");
        station.sh("grid-beadw create --id app-2 --title T").exits(1);
        assert_eq!([calls(&station, "close"), calls(&station, "create")].concat(), [""; 0]);
    }
}

#[test]
fn a_hang_ends_at_the_deadline_and_is_not_tried_again() {
    let station = with_bd("'ready '*) sleep 1000 & sleep 1000;;").set_text("ledger.timeout", "2s");
    station.sh("grid-ready").exits(1).says("timed_out");
    assert_eq!(calls(&station, "ready").len(), 1);
    crate::support::eventually("bd's processes to go", || station.processes().is_empty());
}

#[test]
fn only_a_write_that_met_a_lock_is_tried_again() {
    let station = with_bd(
        r#"*--title=Locked*) if mkdir "$HOME/once" 2>/dev/null
            then echo 'Error: another process holds the exclusive lock' >&2; exit 1
            else echo '[{"id":"app-1"}]'; fi;;
        *--title=Lost*) echo 'Error: connection reset' >&2; exit 1;;"#,
    );
    station.ok("grid-beadw update app-1 --title Locked");
    station.sh("grid-beadw update app-1 --title Lost").says("reset").fails(1, "ledger_failed");
    let expected = ["app-1 --title=Locked", "app-1 --title=Locked", "app-1 --title=Lost"];
    assert_eq!(calls(&station, "update"), expected);
}

#[test]
fn a_lock_that_stays_is_a_failure() {
    let station = with_bd("'update '*) echo 'Error: lock busy' >&2; exit 1;;");
    let ran = station.sh("grid-beadw update app-1 --title New -c ledger.timeout=2s");
    ran.says("lock busy").fails(1, "ledger_failed");
}

#[test]
fn guards_are_used_where_bd_has_them_and_a_mismatch_is_a_refusal() {
    let failed = json!([{ "id": "app-1", "error": "status mismatch", "guard_mismatch": true }]);
    let report = json!({ "error": "1 of 1 issues failed to update", "failed": failed });
    let station = with_bd(&format!(
        "'update '*--if-status*) echo 'Error updating app-1' >&2; echo '{report}' >&2; exit 13;;"
    ))
    .env("FLAGS", GUARDS);
    let ran = station.sh("grid-beadw update app-1 --title New");
    ran.says("status mismatch").fails(3, "guard_mismatch");
    station.sh("grid-beadw claim app-1").fails(3, "guard_mismatch");
    // bd refuses guards beside labels alone, and beside --claim.
    station.ok("grid-beadw update app-1 --add-label x");

    let mut calls = calls(&station, "update");
    calls.retain(|call| call.starts_with("app-1"));
    assert_eq!(calls[0], "app-1 --title=New --if-status=open --if-assignee=");
    assert!(calls[1].starts_with("app-1 --status=in_progress --assignee=grid-controller --meta"));
    assert_eq!(calls[2..], [r#"app-1 --add-label="x""#]);
}

#[test]
fn a_claim_that_bd_grants_to_two_stations_is_lost_on_reading_it_back() {
    let rivals = json!({
        "id": "app-1", "status": "in_progress", "assignee": "grid-controller",
        "metadata": { "grid_station": "far", "grid_session": "app-sfar" },
    });
    let station = with_bd(&format!(r#"'update '*--claim*) echo '{rivals}' | tee "$HOME/bead";;"#));
    station.sh("grid-beadw claim app-1 | grid-beadw session").fails(3, "already_claimed");
    assert_eq!(calls(&station, "update app-1").len(), 1, "the rival's claim was written to");
}

#[test]
fn a_write_that_bd_applied_to_another_id_is_a_failure() {
    let station = with_bd(r#"'update '*) echo '[{"id":"app-18"}]';;"#);
    station.sh("grid-beadw update app-1 --title New").says("app-18").fails(1, "ledger_failed");
}

#[test]
fn notes_are_replaced_and_cleared_as_each_bd_wants() {
    for (flags, expected) in [
        ("--claim --force", ["app-1 --notes=New", "app-1 --notes="]),
        ("--claim --force --clear-notes", ["app-1 --notes=New --force", "app-1 --clear-notes"]),
    ] {
        let station = with_bd("").env("FLAGS", flags);
        station.ok("grid-beadw update app-1 --notes New; grid-beadw update app-1 --notes ''");
        assert_eq!(calls(&station, "update"), expected);
    }
}

#[test]
fn an_import_writes_only_the_fields_that_differ_and_under_guards() {
    let station = with_bd("").env("FLAGS", GUARDS);
    let line = r#"{"id":"app-1","title":"T","design":"D","defer_until":"2999-01-01T00:00:00Z"}"#;
    station.feed("grid-beadw import", line).exits(0);
    let flags = "--design=D --defer=2999-01-01T00:00:00Z --status=open --if-status=open";
    assert_eq!(calls(&station, "update"), [format!("app-1 {flags} --if-assignee=")]);
    assert_eq!(calls(&station, "import"), [""; 0]);
}

#[test]
fn an_export_gives_only_the_beads() {
    let lines = r#"{"_type":"memory","key":"k"}\n{"_type":"issue","id":"app-1"}\n"#;
    let station = with_bd(&format!("'export '*) printf '{lines}';;"));
    assert_eq!(station.ok("grid-beadw export").job()["id"], "app-1");
}

//! Sessions and their attempts: one alive at a time, each with a name of its own.

use serde_json::json;

use super::{IDLE, pick, station};
use crate::support::Station;

#[test]
fn an_unclaimed_id_needs_no_ledger_and_no_settings() {
    let station = Station::plain();
    let job = station.ok("grid-spawn run fix-1 -- sh -c 'echo new >new'").job();
    assert_eq!(job["worktree"]["branch"], "grid/fix-1");
    assert_eq!(station.ok("grid-spawn list").job()["session"]["id"], job["session"]["id"]);
    // The agent left its tree dirty, and landing makes the commit.
    assert_eq!(station.ok("grid-land fix-1").job()["land"]["committed"], true);
    assert_eq!(station.ok("git status --porcelain").stdout, "");
}

#[test]
fn an_agent_that_changes_nothing_succeeds_and_landing_says_so() {
    let job = station("true").ok("grid-spawn run app-1 | grid-land").job();
    assert_eq!([&job["exit"]["outcome"], &job["land"]["outcome"]], ["succeeded", "no_change"]);
}

#[test]
fn each_attempt_has_its_own_id_token_and_epoch() {
    let station = station(
        r#"echo "$GRID_INSTANCE_TOKEN" >>"$HOME/tokens"
        echo "$GRID_BEAD_ID $GRID_SESSION_ID $GRID_ATTEMPT_ID $GRID_RUNTIME_EPOCH""#,
    );
    let first = station.ok("grid-spawn run app-1").job();
    let id = first["session"]["id"].as_str().unwrap();
    let second = station.ok(&format!("grid-spawn run {id}")).job();
    for (job, epoch) in [(&first, 1), (&second, 2)] {
        let attempt = job["session"]["attempt_id"].as_str().unwrap();
        assert_eq!(pick(&job["session"], "id epoch"), json!([id, epoch]));
        assert_eq!(job["exit"]["summary"], format!("app-1 {id} {attempt} {epoch}"));
    }
    assert_ne!(first["session"]["attempt_id"], second["session"]["attempt_id"]);
    assert_eq!(station.ok(r#"sort -u "$HOME/tokens" | grep -cE '^Zq[0-9a-f]{30}$'"#).text(), "2");
}

#[test]
fn of_starts_at_once_only_one_gets_through() {
    let station = station(IDLE);
    let starts = [(); 4].map(|()| station.background("grid-spawn start app-1"));
    let (started, refused): (Vec<_>, Vec<_>) =
        starts.map(|start| start.wait()).into_iter().partition(|ran| ran.status == 0);
    assert_eq!(started.len(), 1);
    for ran in refused {
        ran.fails(3, "agent_running");
    }
    assert_eq!(station.ok("grid-spawn list").job()["session"]["epoch"], 1);
}

#[test]
fn an_earlier_job_cannot_stop_a_later_attempt() {
    let station = station(IDLE);
    let earlier = station.ok("grid-spawn run app-1 -- true").stdout;
    station.ok("grid-spawn start app-1");
    assert_eq!(station.feed("grid-spawn stop", earlier).job()["exit"]["outcome"], "succeeded");
    assert_eq!(station.ok("grid-spawn list --running").job()["session"]["epoch"], 2);
}

#[test]
fn a_job_keeps_its_unknown_keys_and_a_failure_stops_no_other() {
    let station = station(r#"test "$GRID_BEAD_ID" = app-2"#);
    let jobs = r#"{"bead":{"id":"app-1"},"mine":1} {"bead":{"id":"app-2"},"mine":2}"#;
    let mut ended = station.feed("grid-spawn start | grid-spawn wait", jobs).exits(1).jobs();
    ended.sort_by_key(|job| job["mine"].as_u64());
    let told: Vec<_> = ended.iter().map(|job| json!([job["mine"], job["exit"]["code"]])).collect();
    assert_eq!(told, [json!([1, 1]), json!([2, 0])]);
}

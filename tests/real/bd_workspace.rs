//! Sharing a bd workspace with its user, and with agents that use bd themselves.

use crate::installed::{with_bare_bd, with_bd, with_bd_server};
use crate::support::{PIPELINE, Station};

#[test]
fn a_bead_that_its_agent_closes_lands_and_stays_in_progress() {
    for command in ["grid-dispatch --drain", PIPELINE] {
        let (station, _bd) = with_bd(Station::new().agent(
            r#"echo work >new.txt; bd close "$GRID_BEAD_ID" --reason finished
            bd ready --json >"$HOME/by-bd"; grid-ready >"$HOME/by-grid""#,
        ));
        let station = station.bead("app-1");
        station.ok("grid-beadw create --id app-2 --title Next --after app-1");

        let job = station.ok(command).job();
        assert_eq!([&job["bead"]["status"], &job["land"]["outcome"]], ["in_progress", "landed"]);
        assert_eq!(station.stored("app-1")["status"], "in_progress");
        station.ok(r#"grep -q app-2 "$HOME/by-bd"; test ! -s "$HOME/by-grid""#);
        assert_eq!(station.ok("grid-ready").stdout, "");
        assert_eq!(station.ok("bd ready --json").text(), "[]");
    }
}

#[test]
fn with_bds_hooks_and_a_tracked_workspace_only_the_work_lands() {
    let agent = "echo one >one; git add one; git commit -qm one; echo two >two
        bd create --id app-found --title 'Found on the way'";
    let (station, bd) = with_bd_server(Station::new().agent(agent));
    let mut init = bd.init_args("app");
    init.retain(|arg| arg != "--stealth" && !arg.starts_with("--skip"));
    station.ok(&format!("bd {}; git push -q origin main; grid init", init.join(" ")));
    station.ok("git ls-files --error-unmatch .beads/metadata.json .beads/hooks/pre-commit");
    let station = station.bead("app-1");
    let before = station.ok("git status --porcelain; git rev-parse HEAD").stdout;

    assert_eq!(station.ok("grid-dispatch --once").job()["reap"]["outcome"], "removed");
    assert_eq!(station.stored("app-found")["created_by"], "grid-agent-app-1");
    let change = station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-1"#);
    assert_eq!(change.text(), "one\ntwo");
    assert_eq!(station.ok("git status --porcelain; git rev-parse HEAD").stdout, before);
}

#[test]
fn without_the_session_type_nothing_is_claimed_until_init_is_run() {
    let (station, _bd) = with_bare_bd(Station::new());
    let station = station.bead("app-1");
    station.sh("grid-beadw claim app-1").says("grid init").fails(1, "ledger_failed");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
    station.ok("grid init; grid-beadw claim app-1");
}

#[test]
fn bds_own_output_is_a_stream_of_jobs() {
    let (station, _bd) = with_bd(Station::new());
    let station = station.bead("app-1");
    assert_eq!(station.ok("bd ready --json | grid-worktree add").ids(), ["app-1"]);
    assert_eq!(station.ok("bd show app-1 --json | grid-beadw claim").ids(), ["app-1"]);
}

#[test]
fn a_ledger_moves_from_bd_to_the_built_in_one_and_back() {
    let (station, _bd) = with_bd(Station::new());
    station.ok("bd create --id app-1 --title First --labels a,b --estimate 30
        bd create --id app-2 --title Second --deps app-1; bd comments add app-1 Hello
        bd export >$HOME/beads; grid-beadw import -c ledger.kind=builtin <$HOME/beads");
    assert_eq!(station.ok("grid-ready -c ledger.kind=builtin").ids(), ["app-1"]);

    let (other, _other_bd) = with_bd(Station::new());
    let beads = station.ok("grid-beadw export -c ledger.kind=builtin").stdout;
    other.feed("grid-beadw import", beads).exits(0);
    assert_eq!(other.ok("grid-ready").ids(), ["app-1"]);
    let first = other.stored("app-1");
    assert_eq!((&first["estimated_minutes"], &first["labels"][1]), (&30.into(), &"b".into()));
}

#[test]
fn a_server_that_is_down_is_no_empty_ledger() {
    let (station, bd) = with_bd(Station::new());
    let station = station.env("BEADS_DOLT_AUTO_START", "0");
    drop(bd);
    assert!(station.sh("grid-ready").exits(1).says("bd ready failed").jobs().is_empty());
}

#[test]
fn init_keeps_the_types_that_only_the_yaml_file_names() {
    let (station, _bd) = with_bare_bd(Station::plain());
    station.ok(r"printf '\ntypes:\n  custom: research\n' >>.beads/config.yaml");
    station.sh("grid init").says("wrote grid.toml");
    assert_eq!(station.ok("bd config get types.custom").text(), "research,session,gate");
}

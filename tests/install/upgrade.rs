//! Replacing the programs under a dispatcher, its supervisors and their agents.

use nix::sys::signal::Signal;

use super::{BARE, INSTALL, installed};
use crate::support::{Station, eventually, is_alive};

/// It waits for `~/go`, and then has its supervisor start a child, which runs the tools again.
const AGENT: &str = r#"case $(cat) in *'be a child'*) echo child; exit ;; esac
    echo $$ >>~/$GRID_BEAD_ID; until test -e ~/go; do sleep 0.05; done
    ~/'my prefix'/bin/grid-task fork --label c --text 'be a child' --wait >/dev/null; touch $GRID_BEAD_ID"#;

fn no_agent_is_lost(upgrade: &str) {
    let station = Station::new().agent(AGENT).set_text("land.verify", "true");
    let station = installed(station.bead("app-1").bead("app-2"));
    let dispatcher = station.background(
        r#"PATH=$(dirname "$(command -v git)"):/usr/bin:/bin; exec "$BIN/grid-dispatch""#,
    );
    let agents = ["app-1", "app-2"].map(|bead| station.await_line(bead));

    station.ok(upgrade);
    let program = std::fs::read_link(format!("/proc/{}/exe", dispatcher.pid())).unwrap();
    assert!(program.to_str().unwrap().ends_with(" (deleted)"), "{program:?} was not replaced");
    assert!(agents.iter().all(is_alive));

    // The old dispatcher carries on with its beads, and begins a new one.
    let station = station.bead("app-3");
    station.ok("touch ~/go");
    for bead in ["app-1", "app-2", "app-3"] {
        eventually("its review", || station.standing(bead)["stage"] == "in_review");
        station.ok(&format!(r#"git -C "$REMOTE" cat-file -e grid/{bead}:{bead}"#));
        assert_eq!(station.await_line(bead).lines().count(), 1, "{bead} was started again");
    }
    dispatcher.signal(Signal::SIGTERM).exits(143).says("0 failed");
    station.ok("grid-traj verify");
}

#[test]
fn by_the_installer() {
    no_agent_is_lost(&format!("'{INSTALL}' --from ~/tree ~/'my prefix'"));
}

#[test]
fn by_renaming_out_of_a_folder_as_cargo_does() {
    no_agent_is_lost(r#"cp -R ~/tree/bin "$BIN/new"; mv -f "$BIN"/new/* "$BIN"; rmdir "$BIN/new""#);
}

#[test]
fn by_unpacking_over_them() {
    no_agent_is_lost("tar -C ~/tree -cf - bin | tar -C ~/'my prefix' -xf -");
}

#[test]
fn a_tool_that_is_replaced_as_it_starts_still_starts_its_supervisor() {
    let station = installed(Station::plain());
    let ran = station.ok(&format!(
        r#"exec 3<"$BIN/grid-spawn"; '{INSTALL}' --from ~/tree ~/'my prefix'; /proc/self/fd/3 run app-1 -- true"#
    ));
    assert_eq!(ran.job()["exit"]["outcome"], "succeeded");
}

#[test]
fn a_step_waits_while_its_program_is_missing_or_half_written() {
    // Each state is there before the agent ends, and lasts until a second after its exit is known.
    for (begin, finish) in [
        (":", "cp ~/tree/bin/grid-land new; mv new grid-land"),
        (
            "exec 3>grid-land; chmod 755 grid-land; head -c 9999 ~/tree/bin/grid-land >&3",
            "tail -c +10000 ~/tree/bin/grid-land >&3",
        ),
        ("install -m 600 ~/tree/bin/grid-land .", "chmod 755 grid-land"),
    ] {
        let agent = "echo >~/started; until test -e ~/go; do sleep 0.05; done; touch work";
        let station = installed(Station::new().agent(agent).bead("app-1"));
        let dispatcher =
            station.background(&format!(r#"{BARE}; bare "$BIN/grid-dispatch" --once"#));
        station.await_line("started");
        station.ok(&format!(
            r#"cd "$BIN"; rm grid-land; {begin}; touch ~/go; grid-spawn -C "$ROOT" wait app-1 3>&-; sleep 1; {finish}"#
        ));
        assert_eq!(dispatcher.wait().exits(0).job()["land"]["outcome"], "landed", "{begin}");
    }
}

#[test]
fn a_role_that_an_older_process_asks_of_any_tool_reaches_the_tool_that_plays_it() {
    let station = installed(Station::plain());
    for (role, says) in [
        ("supervisor", "a supervisor takes"),
        ("job", "a keeper takes"),
        ("fork", "runner takes"),
        ("shadow", "a shadow takes"),
        ("guard", "the guard takes"),
    ] {
        let asked = format!(r#"{BARE}; ! bare "$BIN/grid-hook" --internal-{role}"#);
        station.ok(&asked).says(says);
    }
    station.ok(&format!(r#"{BARE}; bare "$BIN/grid-hook" --internal-sweep app"#));
}

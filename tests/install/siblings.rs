//! Tools find each other with no help from PATH, as under a hook or cron.

use super::{BARE, installed};
use crate::support::Station;

#[test]
fn by_full_path_and_through_a_link_the_whole_loop_runs() {
    let mut station = installed(Station::new().agent("touch $GRID_BEAD_ID"))
        .set_text("land.verify", "test -e $GRID_BEAD_ID");
    station.ok(r#"mkdir ~/links; ln -s "$BIN/grid" ~/links; ln -s "../my prefix/bin/grid-dispatch" ~/links/loop"#);
    let calls = [r#""$BIN/grid-dispatch""#, "~/links/grid dispatch", "~/links/loop"];
    for (number, call) in calls.iter().enumerate() {
        station = station.bead(&format!("app-{number}"));
        station.ok(&format!(r#"{BARE}; cd /; bare {call} -C "$ROOT" --drain"#)).says("1 landed");
        station.ok(&format!(r#"git -C "$REMOTE" cat-file -e grid/app-{number}:app-{number}"#));
    }
    station.ok(&format!("{BARE}; bare ~/links/grid doctor; bare ~/links/grid completions fish"));
    station.ok(&format!("{BARE}; bare ~/links/grid demo")).says("demo-1: merged");
}

#[test]
fn an_agent_is_given_the_hook_that_is_installed() {
    let station = installed(Station::plain().stand_in(r#"echo "$@" >~/argv; init a; result"#));
    station.ok(&format!(
        r#"{BARE}; ln -s "$BIN/grid-spawn" ~/spawn; bare ~/spawn run app-1 -c "agent.claude.command=['$HOME/bin/stand-in']""#
    ));
    assert!(station.await_line("argv").contains("my prefix/bin/grid-hook"));
}

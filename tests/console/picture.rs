//! `make picture`: the console's picture, taken from the real program on a small real station.

use grid_model::pr::CheckState;

use crate::support::{Forge, Station, svg, with_command_forge};

const AGENT: &str = r#"init talk; cost() { result ',"total_cost_usd":'$1; }
case $(cat) in
*login*) burn a 1; echo fixed >login; cost 0.84 ;;
*flaky*) burn a 1; echo fixed >flaky; cost 0.31 ;;
*Upgrade*) exit 1 ;;
*cache*) echo '{"hook_event_name":"PreToolUse","session_id":"talk","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"git push --force origin cache-keys"}}' | grid-hook claude ;;
*export*) until grid-task fork --label docs --text 'Document the columns' --agent-session talk; do :; done; exec sleep 600 ;;
*) exec sleep 600 ;;
esac"#;
const ROWS: u16 = 18;

#[test]
#[ignore = "it writes docs/console.svg"]
fn picture() {
    let (station, forge) = with_command_forge(
        Station::new()
            .stand_in(AGENT)
            .set("recovery.crashes", "1")
            .set("approvals.ask", r#"["Bash(git push*)"]"#),
    );
    let file = |id: &str, title: &str| {
        station.ok(&format!("grid-beadw create --id app-{id} --title '{title}'"));
    };
    file("11", "Fix the login page");
    file("12", "Mend a flaky test");
    file("13", "Upgrade the ORM");
    station.sh("grid-dispatch --drain --jobs 1");
    for (id, state) in [("app-11", CheckState::Passed), ("app-12", CheckState::Pending)] {
        forge.set_check(
            station.ok(&format!("git rev-parse origin/grid/{id}")).text(),
            "ci",
            state,
            "",
        );
    }
    file("14", "Rename the cache keys");
    file("15", "Add a CSV export");
    let dispatcher = station.background("exec grid-dispatch");
    let console = station.pty("grid-console", "");
    console.resize(ROWS, 80);
    console
        .sees("└ app-t")
        .sees("needs input")
        .sees("pending")
        .sees("passed")
        .press("\x1b[H")
        .sees("A approve");
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/docs/console.svg"),
        svg(&console.screen(), ROWS),
    )
    .unwrap();
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
}

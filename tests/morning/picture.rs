//! `make picture`: the README's picture, taken from `grid status` after a small real night.

use grid_model::pr::CheckState;

use crate::evening::DRAIN;
use crate::support::{Forge, Station, svg, with_command_forge};

const PLAN: &str = "# Login\n## Add the users table\n## Hash the passwords\nAfter: Add the users table\n\
    ## Add the login form\nAfter: Hash the passwords\n## Send the reset mail\n\
    ## Add the reset page\nAfter: Send the reset mail\n";
const AGENT: &str = r#"init talk; burn a 1
case $(head -n 1) in
*mail*) echo '{"type":"result","subtype":"success","total_cost_usd":0.12,"result":"BLOCKED: Should mail go through SES or Postmark?"}' ;;
*) echo done >$GRID_BEAD_ID; result ',"total_cost_usd":0.84,"usage":{"input_tokens":61400}' ;;
esac"#;

#[test]
#[ignore = "it writes docs/morning.svg"]
fn picture() {
    let station = Station::new().stand_in(AGENT).set_text("agent.kind", "claude");
    let station = station.set("stack.depth", "10").set_text("land.verify", "true");
    let (station, forge) = with_command_forge(station);
    station.feed("grid plan | grid beadw import", PLAN).exits(0);
    station.sh(DRAIN);
    for pull in forge.pulls() {
        forge.set_check(&pull.head, "ci", CheckState::Passed, "");
    }
    station.sh(DRAIN);
    let terminal = station.pty("sh -c 'read -r _; grid status'", "");
    terminal.resize(50, 80);
    let screen = terminal.press("\r").sees("Next: grid tell").screen();
    let rows = screen.contents().lines().count() as u16 + 1;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/morning.svg");
    std::fs::write(path, svg(&screen, rows)).unwrap();
}

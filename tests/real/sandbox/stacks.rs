//! A restack and a rehearsal run an agent's code in worktrees of their own.

use super::DRAIN;
use crate::support::{Station, squash};

#[test]
fn the_verify_of_a_restack_and_of_a_rehearsal_runs_inside() {
    let station = Station::new()
        .set("stack.depth", "5")
        .set("stack.rehearse", "false")
        .set_text("land.verify", r#"test ! -e "$HOME/private"; echo "inside with" app-*"#)
        .agent(r#"touch "$GRID_BEAD_ID""#)
        .bead("app-1")
        .bead("app-3");
    station.ok("touch ~/private; grid-beadw create --id app-2 --title Next --after app-1");
    // Afterwards no setting asks for a sandbox, and only the code's origin does.
    station.ok(&format!("{DRAIN} -c sandbox.enabled=true")).says("3 landed");
    let log = |name: &str| {
        let path = station.opened().log_path(&name.parse().unwrap(), "verify");
        std::fs::read_to_string(path).unwrap()
    };

    assert_eq!(station.ok("grid-stack rehearse").job()["outcome"], "green");
    assert_eq!(log("app-grid.rehearsal"), "inside with app-1 app-2 app-3\n");

    assert!(squash(&station.remote, "main", "grid/app-1"));
    station
        .elsewhere("main", "touch app-0; git add .; git commit -qm more; git push -q origin main");
    station.ok("grid-stack restack app-2").says("restacked on main");
    assert_eq!(log("app-2.restack"), "inside with app-0 app-1 app-2\n");
}

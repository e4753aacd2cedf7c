//! The main line: by the dispatcher, and by the shell pipeline.

use crate::support::{PIPELINE, Station};

#[test]
fn beads_become_branches_and_a_second_run_does_nothing() {
    for command in ["grid-dispatch --drain", PIPELINE] {
        let station = Station::new()
            .agent(r#"head -n 1 >"$GRID_BEAD_ID"; echo Done."#)
            .bead("app-1")
            .bead("app-2")
            .bead("app-3");
        let state = "git status --porcelain; git rev-parse HEAD; git branch; git worktree list";
        let before = station.ok(state).stdout;
        assert_eq!(station.ok(command).jobs().len(), 3);
        for id in ["app-1", "app-2", "app-3"] {
            let pushed = station.ok(&format!(r#"git -C "$REMOTE" show grid/{id}:{id}"#));
            assert_eq!(pushed.text(), format!("You are working on {id}: Do {id}"));
            assert_eq!(station.stored(id)["status"], "in_progress");
            let story = &station.sessions(id)[0]["metadata"];
            let told = ["state", "exit_outcome", "land_outcome", "reap_outcome"]
                .map(|key| story[key].clone());
            assert_eq!(told, ["asleep", "succeeded", "landed", "removed"]);
            assert!(!station.worktree(id).exists());
        }
        assert_eq!(station.ok(state).stdout, before);
        let ledger = station.ok("grid-beadw export").stdout;
        assert_eq!(station.ok(command).stdout, "");
        assert_eq!(station.ok("grid-beadw export").stdout, ledger);
    }
}

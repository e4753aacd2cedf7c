//! Many tools at once on one repository. `make bench` does the same for ten rounds.

use super::elsewhere;
use crate::support::Station;

#[test]
fn thirty_two_adds_lands_and_reaps_at_once_all_succeed() {
    let station = Station::plain().set_text("worktree.fetch_age", "0s");
    let line = |n| {
        format!(
            "grid-worktree add app-{n}; echo {n} >'../my répo.grid'/app/app-{n}/new; grid-land app-{n} | grid-reap"
        )
    };
    let running: Vec<_> = (0..32).map(|n| station.background(&line(n))).collect();
    elsewhere(
        &station,
        "for n in 1 2 3 4 5; do git commit -q --allow-empty -m $n; git push -q; done",
    );
    for pipeline in running {
        assert_eq!(pipeline.wait().exits(0).jobs()[1]["reap"]["outcome"], "removed");
    }
    assert_eq!(station.ok(r#"git branch --list 'grid/*'; git worktree list | sed 1d; git -C "$REMOTE" branch --list 'grid/*' | wc -l"#).text(), "32");
}

#[test]
fn many_callers_on_one_bead_make_one_worktree_and_one_commit() {
    let station = Station::plain();
    let all = |script| {
        (0..6)
            .map(|_| station.background(script))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|one| one.wait().exits(0).job())
    };
    assert_eq!(all("grid-worktree add app-1").count(), 6);
    station.within("app-1", "echo x >>f");
    assert_eq!(all("grid-land app-1").filter(|job| job["land"]["committed"] == true).count(), 1);
    assert_eq!(all("grid-reap app-1").filter(|job| job["reap"]["outcome"] == "removed").count(), 1);
}

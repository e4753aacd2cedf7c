//! A worktree from a spare cannot be told from a fresh one.

use super::elsewhere;
use crate::support::Station;

const LOOK: &str = "git status --porcelain --ignored; git ls-files -v -s; git reflog --format=%gs
    find . -name .git -prune -o -printf '%p %m %y %n %l\\n' | sort; find . -name .git -prune -o -type f -exec cksum {} + | sort";
const SPARES: &str = "find '../my répo.grid'/.spares -name spare.json | wc -l";

fn warmed() -> Station {
    let station = Station::plain().set_text("worktree.fetch_age", "0s");
    station.ok("mkdir d; echo x >d/x; echo y >d/y; ln -s f l; git add .; git commit -qm more; git push -q origin main; git clean -ffdq");
    assert_eq!(station.ok("grid-worktree warm --count 1").job()["spares"], 1);
    station
}

/// Adds one worktree from the pool and one without it, and compares them.
#[track_caller]
fn assert_like_fresh(station: &Station) {
    station.ok("grid-worktree add app-8; grid-worktree warm --count 0; grid-worktree add app-9");
    assert_eq!(station.within("app-8", LOOK).stdout, station.within("app-9", LOOK).stdout);
}

#[test]
fn add_takes_a_spare_that_no_listing_shows() {
    let station = warmed();
    assert_eq!(station.ok("grid-worktree list; grid-reap --all; git worktree list | sed 1d; git status --porcelain").text(), "");
    let inode = station.ok("stat -c %i '../my répo.grid'/.spares/*/*/tree/d/x").stdout;
    assert_like_fresh(&station);
    assert_eq!(station.within("app-8", "stat -c %i d/x").stdout, inode);
}

#[test]
fn a_spare_that_is_behind_tampered_with_or_made_under_other_rules_is_still_right() {
    let changes = [
        "cd ~/other; git rm -qr d; echo new >>f; echo z >z; git add .; git commit -qm next; git push -q",
        "cd '../my répo.grid'/.spares/*/*/tree; echo x >>f; echo s >.env; rm d/y",
        "cd ~/other; echo '* text eol=crlf' >.gitattributes; git add .gitattributes; git commit -qm crlf; git push -q",
        "cd '../my répo.grid'/.spares/*/*/tree; chmod 600 f",
        "cd '../my répo.grid'/.spares/*/*/tree; mkdir d/empty",
        "git config core.autocrlf true",
        "git clean -ffdxq -e grid.toml",
    ];
    for change in changes {
        let station = warmed();
        elsewhere(&station, "true");
        station.ok(change);
        assert_like_fresh(&station);
    }
}

#[test]
fn a_reaped_worktree_becomes_a_spare_with_nothing_of_its_bead() {
    let station = warmed();
    station.ok("grid-worktree add app-1");
    let inode = station.within("app-1", "stat -c %i d/y").stdout;
    station.within("app-1", "echo mine >>f; echo n >new; mkdir -p empty/too node_modules/a; echo m >node_modules/a/m; echo s >.env
        chmod 600 d/x; chmod 700 d; ln .gitignore ~/link");
    station.ok("grid-land app-1 | grid-reap --wait");
    assert_eq!(station.ok(SPARES).text(), "1");
    assert_like_fresh(&station);
    assert_eq!(station.within("app-8", "stat -c %i d/y").stdout, inode);
}

#[test]
fn the_pool_holds_no_more_than_was_asked_for() {
    let station = warmed();
    station.ok("grid-worktree add app-1 app-2 app-3 | grid-reap --wait");
    assert_eq!(station.ok(SPARES).text(), "1");
    assert_eq!(station.ok("grid-worktree warm --count 2").job()["spares"], 2);
    assert_eq!(
        station
            .ok("grid-worktree warm --count 0 >/dev/null; find '../my répo.grid' -type f")
            .text(),
        ""
    );
}

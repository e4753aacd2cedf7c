//! A worktree from a spare cannot be told from a fresh one.

use super::elsewhere;
use crate::support::{Station, eventually};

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

/// Each agent notes the inode of a file that none changes, and all that it finds. Then it leaves much.
const MESSY_AGENT: &str = r#"stat -c '%i %w' d/y >>~/inodes
    { git status --porcelain --ignored; git ls-files -v -s; cat f d/x; find . -name .git -prune -o -printf '%p %m\n' | sort; } >~/seen-$GRID_BEAD_ID
    echo $GRID_BEAD_ID >>f; echo n >new-$GRID_BEAD_ID; echo s >.env; chmod 600 d/x; mv e moved
    mkdir -p empty/too node_modules/a; echo m >node_modules/a/m"#;

fn with_backlog(beads: usize) -> Station {
    let mut station = Station::new().agent(MESSY_AGENT);
    station.ok("mkdir d e; echo x >d/x; echo y >d/y; echo z >e/z; seq -f e/%g 500 | xargs touch
        git add d e; git commit -qm more; git push -q origin main");
    for number in 1..=beads {
        station = station.bead(&format!("app-{number}"));
    }
    station
}

#[test]
fn a_dispatcher_hands_checkouts_on_with_nothing_of_the_last_bead_and_keeps_none() {
    let station = with_backlog(6);
    station.ok("grid-dispatch --drain --jobs 1").says("6 landed");
    station.ok("for number in 2 3 4 5 6; do diff ~/seen-app-1 ~/seen-app-$number; done");
    let checkouts: usize = station.ok("sort -u ~/inodes | wc -l").text().parse().unwrap();
    assert!(checkouts < 6, "{checkouts}");
    let pushed = r#"git -C "$REMOTE" diff --name-only main grid/app-6 | grep -v '^moved/\|^e/'"#;
    assert_eq!(station.ok(pushed).text(), "f\nnew-app-6");
    eventually("the spares to go", || station.sh(r#"find "$TREES" -type f"#).stdout.is_empty());
}

#[test]
fn a_spare_holds_nothing_that_git_does_not_track() {
    let station = warmed();
    station.ok("grid-worktree add app-1");
    station
        .within("app-1", "echo n >new; mkdir node_modules; echo m >node_modules/m; echo s >.env");
    station.ok("grid-reap app-1 --allow uncommitted --wait");
    assert_eq!(station.ok(SPARES).text(), "1");
    assert_eq!(station.ok(r#"find "$TREES" -name .env -o -name m -o -name new"#).text(), "");
}

#[test]
fn a_worktree_in_which_somebody_works_or_that_hides_files_is_not_handed_on() {
    let station = warmed();
    station.ok("grid-worktree add app-1 app-2");
    station.within("app-2", "git update-index --assume-unchanged f");
    let shell = station.background(r#"cd "$TREES/app/app-1"; echo >~/there; exec sleep 600"#);
    station.await_line("there");
    station.ok("grid-reap app-1 app-2 --wait");
    assert_eq!(station.ok(SPARES).text(), "0");
    shell.end();
}

#[test]
fn a_worktree_that_was_made_sparse_or_split_costs_the_next_bead_no_file() {
    for change in ["git sparse-checkout set e", "git update-index --split-index"] {
        let station = warmed();
        station.ok("grid-worktree add app-1");
        station.within("app-1", change);
        station.ok("grid-reap app-1 --wait; grid-worktree add app-2");
        station.within("app-2", "test -e d/x; echo n >new; grid-land app-2");
        let pushed = station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-2"#);
        assert_eq!(pushed.text(), "new", "{change}");
    }
}

#[test]
fn whoever_still_holds_a_reaped_worktrees_folder_cannot_write_into_the_next() {
    let station = warmed();
    station.ok("grid-worktree add app-1");
    // An open folder follows a rename, as a container's mount does.
    let inode = station.within("app-1", "stat -c %i d/x").stdout;
    station.ok(r#"exec 9<"$TREES/app/app-1"
        grid-reap app-1 --wait; grid-worktree add app-2
        ! touch /proc/self/fd/9/stray"#);
    assert_eq!(station.within("app-2", "git status --porcelain; stat -c %i d/x").stdout, inode);
}

#[test]
fn what_a_bead_changed_only_in_its_index_does_not_reach_the_next() {
    let renormalised = "git add --renormalize .";
    let made_a_submodule =
        "git rm -rq --cached d; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),d";
    for change in [renormalised, made_a_submodule] {
        let station = warmed();
        station.ok(
            r"printf 'a\r\n' >d/crlf; git add .; git commit -qm crlf
            echo 'crlf text eol=lf' >.gitattributes; git add .gitattributes
            git commit -qm lf; git push -q origin main; grid-worktree warm --count 1; grid-worktree add app-1",
        );
        station
            .within("app-1", &format!("{change}; git commit -qm it; git push -q origin HEAD:main"));
        station.ok("grid-reap app-1 --wait --allow uncommitted");
        assert_eq!(station.ok(SPARES).text(), "1");
        assert_like_fresh(&station);
    }
}

#[test]
fn a_spare_is_not_used_after_the_users_own_attributes_have_changed() {
    let station = warmed();
    station.ok("mkdir -p ~/.config/git; echo 'x eol=crlf' >~/.config/git/attributes");
    assert_like_fresh(&station);
}

//! What ordinary use of a worktree, or of the root checkout, must not lose or hold up.

use super::{message, refused, removed, worked};
use crate::support::{Station, eventually};

const IGNORE_OUT: &str = r#"echo out/ >>"$(git rev-parse --git-path info/exclude)"; mkdir -p out"#;

#[test]
fn what_somebody_wrote_in_an_ignored_folder_comes_back() {
    let station = worked(&format!(
        "{IGNORE_OUT}; echo 1,2 >out/results.csv; git init -q out/clone
        mkdir out/tagged out/.cache; touch out/tagged/CACHEDIR.TAG out/tagged/x out/.cache/x"
    ));
    removed(&station, "");
    station.ok("grid-worktree restore app-1");
    let restored = "ls -A out; cat out/results.csv; git -C out/clone rev-parse --git-dir";
    assert_eq!(station.within("app-1", restored).text(), "clone\nresults.csv\n1,2\n.git");
    // What was restored is still the only copy.
    assert!(removed(&station, "")["reap"]["salvage"]["files"].is_string());
}

#[test]
fn only_what_set_up_and_verify_made_themselves_goes_unsaved() {
    let station = Station::plain();
    station.ok(&format!(
        "{IGNORE_OUT}; grid-worktree add app-1 -c 'worktree.setup=mkdir out; touch out/made out/edited'"
    ));
    station.within("app-1", "echo x >>f; echo mine >out/edited; echo mine >out/log");
    station.ok("grid-land app-1 -c 'land.verify=touch out/built; echo more >>out/log'");
    let saved = removed(&station, "")["reap"]["salvage"]["files"].clone();
    assert_eq!(station.ok(&format!("ls {saved}/out")).text(), "edited\nlog");
}

#[test]
fn what_is_too_large_to_save_keeps_its_worktree() {
    let station =
        worked(&format!("{IGNORE_OUT}; echo x >out/a; head -c 300000 /dev/urandom >out/weights"));
    let job = refused(&station, "-c reap.salvage_size=100KB", "too_large_to_save");
    assert!(message(&job).contains("(out/weights"), "{job}");
    station.within("app-1", "rm out/weights");
    removed(&station, "-c reap.salvage_size=100KB");
}

#[test]
fn reaping_all_spares_a_worktree_in_which_someone_is_at_work() {
    let station = worked("mkdir d; cd d; sleep 300 >/dev/null 2>&1 & echo $! >~/pid");
    station.ok("grid-reap --all").says("a process is at work in it");
    assert!(station.worktree("app-1").exists());
    station.ok("kill $(cat ~/pid)");
    eventually("the reap", || {
        station.ok("grid-reap --all --wait");
        !station.worktree("app-1").exists()
    });
}

#[test]
fn a_copy_of_a_link_is_a_file_of_its_own() {
    let station = Station::plain();
    station.ok("echo mine >~/env; ln -s ~/env .env; echo .env >.worktreeinclude");
    station.ok("grid-worktree add app-1");
    assert_eq!(station.within("app-1", "cat .env; echo theirs >.env").text(), "mine");
    assert_eq!(station.ok("cat ~/env .env").text(), "mine\nmine");
}

#[test]
fn a_stash_on_no_branch_blocks_only_the_worktree_that_may_have_made_it() {
    let station = Station::plain();
    let stash = "git checkout -q --detach; echo x >>f; git stash -q; git checkout -q -";
    station.ok(&format!("export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; {stash}"));
    station.ok("grid-worktree add app-1; git commit -q --allow-empty -m later");
    station.ok(stash);
    removed(&station, "");

    station.ok("grid-worktree add app-1");
    station.within("app-1", stash);
    assert!(message(&refused(&station, "", "gate_blocked")).contains("(stash@{0})"));
}

#[test]
fn what_a_filter_strips_from_a_landed_file_comes_back() {
    let station = worked(
        "git config filter.strip.clean 'grep -v output'; echo 'notebook filter=strip' >.gitattributes
        printf 'code\\noutput\\n' >notebook",
    );
    station.ok("grid-land app-1");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:notebook"#).text(), "code");
    removed(&station, "");
    station.ok("grid-worktree restore app-1");
    assert_eq!(station.within("app-1", "cat notebook").text(), "code\noutput");
}

#[test]
fn a_cache_that_ignores_itself_is_not_saved_and_any_other_such_folder_is() {
    let station = Station::plain();
    station.ok("grid-worktree add app-1 app-2");
    let fill =
        r#"mkdir -p $folder/lib; echo '*' >$folder/.gitignore; touch $folder/README $folder/lib/a"#;
    station.within(
        "app-1",
        &format!("for folder in .pytest_cache py; do {fill}; done; touch py/pyvenv.cfg"),
    );
    station.within("app-2", &format!("folder=notes; {fill}"));
    let reaps = station.ok("grid-reap app-1 app-2").jobs();
    assert!(
        reaps[0]["reap"]["salvage"].is_null() && reaps[1]["reap"]["salvage"].is_object(),
        "{reaps:?}"
    );
}

#[test]
fn source_beside_the_mark_of_a_cache_is_neither_left_out_nor_lost() {
    for files in ["pyvenv.cfg", "CMakeCache.txt CMakeLists.txt"] {
        let station = Station::plain();
        station.ok("grid-worktree add app-1");
        station.within("app-1", &format!("echo x >>f; mkdir new; cd new; touch main.c {files}"));
        station.sh("grid-reap app-1").says("uncommitted");
        station.sh("grid-land app-1").says("shows that a tool has filled its folder");
        assert_eq!(station.ok(r#"git -C "$REMOTE" branch --list 'grid/*'"#).text(), "");
        station.within("app-1", "git rm -q --ignore-unmatch new/pyvenv.cfg new/CMakeCache.txt");
        station.ok(r#"grid-land app-1; git -C "$REMOTE" cat-file -e grid/app-1:new/main.c"#);
    }
}

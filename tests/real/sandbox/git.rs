//! git inside the sandbox, and what comes home.

use grid_model::pr::Verdict;

use super::{DRAIN, contained, inside, on_base, pushed_commits, pushed_files};
use crate::installed::bin_with;
use crate::support::{Forge, Reviewer, Station, with_command_forge};

const USES_GIT_FREELY: &str = "echo a >a; git add a; git commit -qm a; git commit -q --amend -m one
    git switch -qc side HEAD~; echo b >b; git add b; git commit -qm two; git rebase -q -; git switch -q -
    echo c >c; git stash -qu; git merge -q --no-ff -m joined side; git stash pop -q; git tag v1; git gc -q
    git mv f g";

#[test]
fn all_of_git_works_and_only_the_beads_branch_comes_home() {
    let station = contained(USES_GIT_FREELY);
    station.ok("echo mine >>f; git stash -q");
    station.ok(DRAIN);
    assert_eq!(pushed_commits(&station), "Do app-1,joined,two,one");
    assert_eq!(pushed_files(&station), "a b c g");
    let refs = station.ok("git fsck --no-dangling; git for-each-ref --format='%(refname)' refs/heads refs/tags; git stash list | wc -l");
    assert_eq!(refs.text(), "refs/heads/main\n1");
}

#[test]
fn a_file_that_nobody_has_touched_does_not_look_changed() {
    let station = contained("true");
    let script = "git diff-files --name-only; echo new >>f; git diff-files --name-only";
    assert_eq!(inside(&station, script).exits(0).text(), "f");
}

#[test]
fn other_kinds_of_clone_work() {
    let git = bin_with("new-git").join("new-git").display().to_string();
    for clone in [
        r#"clone -q --depth 1 "file://$REMOTE" ~/c"#,
        r#"clone -q --shared "$REMOTE" ~/c"#,
        r#"clone -q --ref-format=reftable "$REMOTE" ~/c"#,
        r#"clone -q --sparse "$REMOTE" ~/c; git -C ~/c sparse-checkout set --sparse-index in"#,
    ] {
        let station = Station::plain().path(&bin_with("new-git"));
        on_base(&station, "mkdir in out; touch in/x out/x");
        station.ok(&format!("mkdir ~/bin; ln -s '{git}' ~/bin/git; git {clone}"));
        let work = "git log >/dev/null; echo a >in/a; git add in; git commit -qm one; echo b >b";
        station.ok(&format!(
            "cd ~/c; grid-spawn run app-1 -c sandbox.enabled=true -- sh -ec '{work}' | grid-land | grid-reap --wait"
        ));
        assert_eq!(
            (&*pushed_files(&station), &*pushed_commits(&station)),
            ("b in/a", "Work on app-1,one")
        );
    }
}

#[test]
fn an_agents_own_sparse_checkout_deletes_nothing() {
    let station = contained("git sparse-checkout set --no-cone /new; touch new");
    station.ok(DRAIN);
    assert_eq!(pushed_files(&station), "new");
}

#[test]
fn commits_are_signed_outside() {
    let station = contained("test ! -e ~/key; touch a; git add a; git commit -qm one; touch b");
    station.ok(r#"ssh-keygen -qt ed25519 -N '' -f ~/key; echo "* $(cat ~/key.pub)" >~/signers
        for setting in gpg.format=ssh user.signingKey=$HOME/key commit.gpgSign=true gpg.ssh.allowedSignersFile=$HOME/signers; do
            git config --global "${setting%%=*}" "${setting#*=}"; done"#);
    station.ok(DRAIN);
    let log = station.ok(r#"git -C "$REMOTE" log --format='%G? %s' main..grid/app-1"#);
    assert_eq!(log.text(), "G Do app-1\nG one");
}

#[test]
fn large_files_go_in_and_come_home() {
    let station = contained(
        "rm old.bin; git checkout old.bin; cat old.bin old.bin >new.bin; git add .; git commit -qm one",
    );
    let station = station.path(&bin_with("git-lfs"));
    station.ok(
        r#"git lfs install; git lfs track '*.bin'; git remote set-url origin "file://$REMOTE""#,
    );
    on_base(&station, "echo large >old.bin");
    station.ok(DRAIN);
    assert_eq!(station.elsewhere("grid/app-1", "cat new.bin").text(), "large\nlarge");
}

#[test]
fn a_submodule_can_be_moved() {
    let station =
        contained("git -C s checkout -q HEAD~; git commit -qam one; git submodule status");
    station.ok(
        "git init -q ~/s; cd ~/s; for n in 1 2; do echo $n >n; git add n; git commit -qm $n; done",
    );
    on_base(&station, "git submodule -q add ~/s s");
    assert_eq!(station.ok(DRAIN).job()["reap"]["outcome"], "removed");
    assert_eq!((&*pushed_files(&station), &*pushed_commits(&station)), ("s", "one"));
}

#[test]
fn a_round_resolves_a_conflict() {
    let agent = "if test -e first; then git merge -q origin/main || { echo both >f; git commit -qam resolved; }; else touch first; echo mine >f; fi";
    let (station, forge) = with_command_forge(contained(agent));
    station.ok(DRAIN);
    station.elsewhere("main", "echo theirs >f; git commit -qam theirs; git push -q");
    forge.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), "Merge main", &[]);
    station.ok(DRAIN);
    assert_eq!(pushed_commits(&station), "resolved,Do app-1");
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:f"#).text(), "both");
}

#[test]
fn an_unfinished_merge_or_rebase_comes_home_and_goes_in_again() {
    for (begins, goes_on) in
        [("merge", "git commit -q --no-edit"), ("rebase -x 'touch ~/ran'", "git rebase --continue")]
    {
        let station = contained("true");
        let diverges = "git switch -qc side; echo side >f; git commit -qam side; git switch -q -; echo own >f; git commit -qam own";
        inside(&station, &format!("{diverges}; never git {begins} side")).exits(0);
        station.sh("grid-land app-1").fails(3, "operation_unfinished");
        assert_eq!(station.within("app-1", "git status --porcelain").text(), "UU f");
        station
            .sh("grep -r 'touch ~/ran' .git/worktrees/app-1/rebase-merge/git-rebase-todo -qs")
            .exits(if begins == "merge" { 2 } else { 1 });
        inside(&station, &format!("echo both >f; git add f; GIT_EDITOR=true {goes_on}")).exits(0);
        station.ok("grid-land app-1");
        assert!(pushed_commits(&station).contains("side"));
    }
}

#[test]
fn a_conflict_that_was_only_staged_does_not_land() {
    let station = contained("true");
    inside(
        &station,
        "echo a >f; git stash -q; echo b >f; git commit -qam b; never git stash pop; git add f",
    )
    .exits(0);
    station.sh("grid-land app-1").says("markers").fails(3, "operation_unfinished");
}

#[test]
fn side_branches_and_the_stash_last_and_are_saved() {
    let station = contained("true");
    let work = "git switch -qc side; git commit -q --allow-empty -m aside; git switch -q -; echo x >>f; git stash -q";
    inside(&station, work).exits(0);
    let seen = inside(&station, "git log -1 --format=%s side; git stash show -p | tail -n 1");
    assert_eq!(seen.text(), "aside\n+x");
    station.sh("grid-reap app-1").says("in the sandbox").fails(3, "gate_blocked");
    let saved =
        station.ok("grid-reap app-1 --allow stashed --wait").job()["reap"]["salvage"]["ref"]
            .clone();
    let log = station.ok(&format!("git log --format=%s {saved}")).stdout;
    assert!(log.contains("aside") && log.contains("WIP on"), "{log}");
}

#[test]
fn commits_that_a_kill_kept_from_coming_home_are_unsaved_work() {
    let station = contained("touch a; git add a; git commit -qm one; touch .env; exec sleep 600");
    let session = station.ok("grid-spawn start app-1").job()["session"].clone();
    crate::support::eventually("the commit", || station.worktree("app-1").join(".env").exists());
    station.sh(&format!("kill -9 {}; grid-spawn wait app-1", session["pid"])).exits(1);
    station.sh("grid-land app-1").fails(1, "agent_failed");
    station.sh("grid-reap app-1").says("unpushed work").fails(3, "gate_blocked");
    station.ok("grid-land app-1 --allow unfinished");
    assert_eq!(pushed_commits(&station), "one");
}

#[test]
fn a_private_directory_that_is_ruined_harms_no_repository() {
    let common = r#"cd "$(git rev-parse --git-common-dir)""#;
    for ruins in [
        format!("{common}; rm -rf objects worktrees refs || true"),
        format!("{common}; for object in objects/??/*; do rm -f $object; echo junk >$object; done"),
        format!(
            "{common}; rm worktrees/*/index worktrees/app-1/HEAD; mkfifo worktrees/app-1/HEAD; ln -s /etc/passwd worktrees/app-1/MERGE_MSG"
        ),
        format!("git update-index --add --cacheinfo 100644,{},ghost", "1".repeat(40)),
    ] {
        let station = contained("true");
        inside(&station, &format!("touch a; git add a; git commit -qm one; {ruins}"));
        station.ok("git fsck --no-dangling; git gc -q; grid-land app-1; test ! -e .git/worktrees/app-1/MERGE_MSG");
        assert_eq!(pushed_files(&station), "a", "{ruins}");
    }
}

#[test]
fn a_persons_unpushed_commit_is_taken_out_here_too() {
    for takes in ["git merge -q --no-edit main", "git cherry-pick main"] {
        let station = contained(&format!("touch a; git add a; git commit -qm a; {takes}"));
        station.ok("touch mine; git add mine; git commit -qm mine");
        station.ok(DRAIN).says("never pushed");
        assert_eq!(pushed_files(&station), "a");
    }
}

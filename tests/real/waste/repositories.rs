//! Repositories with pre-commit, with git-crypt, and with a reftable.

use super::DRAIN;
use crate::installed::{bin_with, run_and_say};
use crate::support::Station;

const PRE_COMMIT: &str = r#"repos:
  - repo: local
    hooks:
      - { id: trim, name: trim, language: system, entry: "sed -i 's/ *$//'", files: txt$ }
      - { id: todo, name: no TODO may stay, language: pygrep, entry: TODO, files: txt$ }
"#;

#[test]
fn pre_commit_formats_with_no_agent_and_refuses_with_a_round() {
    let agent = "echo >>~/$GRID_BEAD_ID; cat >~/prompt
        case $GRID_BEAD_ID.$GRID_RUNTIME_EPOCH in app-2.1) echo TODO ;; *) echo 'work  ' ;; esac >a.txt";
    let station = Station::new().agent(agent).bead("app-1");
    let install = "cat >.pre-commit-config.yaml; git add .; git commit -qm Hooks; git push -q origin main; pre-commit install";
    station.feed(install, PRE_COMMIT).exits(0);
    station.ok(DRAIN).says("1 landed");
    assert_eq!(
        station.ok(r#"wc -l <~/app-1; git -C "$REMOTE" show grid/app-1:a.txt"#).text(),
        "1\nwork"
    );
    let station = station.bead("app-2");
    station.ok(DRAIN).says("round 1 of 3").says("1 landed");
    station.ok("grep -q 'no TODO may stay.*Failed' ~/prompt");
}

#[test]
fn an_unlocked_git_crypt_repository_works_and_stays_encrypted() {
    let work = "grep -q hidden a.secret && echo more >>a.secret && git commit -qam More && echo new >b.secret";
    let (contained, _model) = crate::agents::station("claude", &run_and_say(work, "Done."));
    for station in [Station::new().agent(work).bead("app-1"), contained] {
        station
            .ok("git-crypt init; echo '*.secret filter=git-crypt diff=git-crypt' >.gitattributes
            echo hidden >a.secret; git add .; git commit -qm Secret; git push -q origin main");
        station.ok(DRAIN).says("1 landed");
        station.ok(r#"for f in a b; do git -C "$REMOTE" show grid/app-1:$f.secret | grep -qa GITCRYPT; done"#);
        let merged = station.ok("git pull -q --ff-only origin grid/app-1; cat a.secret b.secret");
        assert_eq!(merged.text(), "hidden\nmore\nnew");
        assert!(!station.worktree("app-1").exists());
    }
}

#[test]
fn a_stale_lock_on_a_reftable_is_cleared() {
    let git = format!(r#"exec '{}/new-git' "$@""#, bin_with("new-git").display());
    let agent = r#"touch work "$(git rev-parse --git-common-dir)/reftable/tables.list.lock""#;
    let station = Station::new().script("../bin/git", &git).agent(agent).bead("app-1");
    station.ok("git refs migrate --ref-format=reftable; touch .git/reftable/tables.list.lock");
    station.ok(DRAIN).says("1 landed");
}

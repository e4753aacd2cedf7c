//! After any series of acts, whatever a reap removed is on the remote or in salvage.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::worked;

/// Each may fail, as it might for an agent. `$N` is a line that no other act writes.
const ACTS: [&str; 27] = [
    "echo $N >>f",
    "echo $N >new$N",
    "mkdir -p d; echo $N >d/$N",
    "echo $N >>.env",
    "git update-index --assume-unchanged f; echo $N >>f",
    "git config status.showUntrackedFiles no",
    "git add -A",
    "echo $N >>f; git add f; git show HEAD:f >f",
    "echo $N >>f; git commit -am $N",
    "echo $N >c$N; git add -A; git commit -m $N",
    "git add -A; git commit --amend -m $N",
    "git reset --hard HEAD~",
    "git reset HEAD~",
    "git stash -u",
    "git stash pop",
    "git checkout --detach",
    "git checkout grid/app-1",
    "git switch -c b$N",
    "git push origin HEAD:refs/heads/grid/app-1",
    "git push -f origin HEAD:refs/heads/other",
    "git fetch",
    "grid-land app-1",
    "git -C $REMOTE branch -D grid/app-1 other",
    "git -C $REMOTE update-ref refs/heads/grid/app-1 main",
    "git -C $REMOTE update-ref refs/heads/main grid/app-1",
    "git -C $REMOTE update-ref refs/heads/main $(git -C $REMOTE commit-tree -p main -m squash grid/app-1^{tree})",
    "git -C $REMOTE update-ref refs/heads/main main~",
];

/// Every object that the worktree holds or leads to: its files, its index, and its commits.
const HELD: &str = "find . -name .git -prune -o -type f -print | git hash-object --stdin-paths
    git ls-files -s | cut -d' ' -f2; git rev-list HEAD grid/app-1 $(git reflog --format=%H HEAD grid/app-1) --";

const KEPT: &str = r#"git -C "$REMOTE" rev-list --objects --branches | cut -d' ' -f1
    git rev-list --objects --glob=refs/grid/salvage | cut -d' ' -f1
    find .git -path '*/salvage/*/files/*' -type f | git hash-object --stdin-paths"#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 80, max_shrink_iters: 50, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_removed_can_still_be_reached(
        acts in prop::collection::vec(select(&ACTS[..]), 0..12),
        allow in prop_oneof![subsequence(&["uncommitted", "unpushed", "stashed"][..], 0..=3), Just(vec!["uncommitted", "unpushed", "stashed"])],
    ) {
        let script: String = acts.iter().enumerate().map(|(n, act)| format!("N=act{n}; ({act}) || true\n")).collect();
        let station = worked(&format!("{script} true"));
        let (held, stashes) = (station.within("app-1", HELD).stdout, station.ok("git stash list").stdout);
        let options: String = allow.iter().map(|gate| format!(" --allow {gate}")).collect();
        let dry = station.sh(&format!("grid-reap app-1 --dry-run{options}"));
        let real = station.sh(&format!("grid-reap app-1 --wait{options}"));
        prop_assert_eq!(dry.status, real.status);
        prop_assert_eq!(station.ok("git stash list").stdout, stashes);
        let kept = if real.status == 0 {
            prop_assert!(!station.worktree("app-1").exists());
            station.ok(KEPT).stdout
        } else {
            let code = real.exits(3).job()["error"]["code"].clone();
            prop_assert!(code == "operation_unfinished" || code == "gate_blocked" && allow.len() < 3, "{}", code);
            station.within("app-1", HELD).stdout
        };
        for object in held.lines() {
            prop_assert!(kept.contains(object), "{} is lost", object);
        }
    }
}

//! Power cuts on real ext4: at chosen moments here, and at seeded instants in `seeded`.

mod seeded;

use crate::support::{Journal, Machine, Station};

const BOTH: [Journal; 2] = [Journal::Behind, Journal::Current];
/// What the user's own git writes is not grid's to sync, and must not be torn by the next cut.
const USERS_GIT: &str = r#"git -c core.fsync=all fetch -q; git fsck --no-dangling
    changes=$(git --no-optional-locks status -s); test -z "$changes""#;

fn machine(agent: &str) -> Machine {
    let station = Station::new().agent(agent).bead("app-1");
    station.ok(
        "mkdir src; seq 3000 >src/big; git add src; git commit -qm src; git push -q origin main",
    );
    Machine::new(station)
}

/// The paths in which the pushed branch differs from the base, each with its number of lines.
fn pushed(machine: &Machine) -> String {
    let script = r#"cd "$REMOTE"; for path in $(git diff --name-only --no-renames main grid/app-1); do
        echo "$path:$(git show grid/app-1:$path 2>/dev/null | wc -l)"; done | xargs"#;
    machine.ok(script).text().into()
}

/// Reaps uncommitted work with `tools` before each command, cuts the power, and tries to restore it.
fn is_restored_after_a_cut(tools: &str, journal: Journal) -> bool {
    let mut machine = machine("true");
    machine.ok(&format!(
        r#"{tools} grid-worktree add app-1; cd "$TREES/app/app-1"
        seq 10 >committed; git add committed; git commit -qm mine; seq 20 >staged; git add staged
        seq 30 >loose; seq 40 >.env; cd "$ROOT"
        {tools} grid-reap app-1 --allow uncommitted --allow unpushed --wait"#
    ));
    machine.cut_power(journal);
    let check = r#"cd "$TREES/app/app-1"; cat committed staged loose .env f | wc -l"#;
    if machine.sh(&format!("grid-worktree restore app-1 >&2; {check}")).text() != "120" {
        return false;
    }
    machine.cut_power(journal);
    machine.ok(USERS_GIT);
    machine.ok(&format!("grid-worktree add app-1 >&2; {check}")).text() == "120"
}

#[test]
fn restore_gives_back_what_a_reap_saved() {
    for journal in BOTH {
        assert!(is_restored_after_a_cut("", journal), "{journal:?}");
    }
}

#[test]
fn without_syncing_a_salvage_is_lost() {
    for journal in BOTH {
        assert!(!is_restored_after_a_cut("eatmydata", journal), "{journal:?}");
    }
}

#[test]
fn what_an_agent_left_at_its_exit_lands_whole() {
    // This git does not sync, and the renamed folder's file is as the checkout left it.
    let agent = "unset GIT_CONFIG_PARAMETERS; echo run >>~/runs
        seq 10 >committed; git add committed; git commit -qm mine; seq 20 >loose; mv src lib";
    for journal in BOTH {
        let mut machine = machine(agent);
        machine.ok("grid-beadw claim app-1 | grid-spawn run");
        machine.cut_power(journal);
        machine.ok(USERS_GIT);
        machine.ok("grid-dispatch --drain");
        assert_eq!(pushed(&machine), "committed:10 lib/big:3000 loose:20 src/big:0");
        assert_eq!(machine.station.await_line("runs"), "run");
    }
}

#[test]
fn an_agent_that_was_cut_off_runs_again_and_is_told_what_it_lost() {
    let agent = r#"if test $GRID_RUNTIME_EPOCH = 2; then cp "$GRID_PROMPT_FILE" ~/prompt; exit; fi
        seq 10 >kept; sync kept; seq 20 >lost; seq 5 >f; seq 2000 >short; sync short; seq 9 >>short
        truncate -s 4096 short; echo >~/written; exec sleep 600"#;
    let mut machine = machine(agent);
    machine.ok("grid-beadw claim app-1 | grid-spawn start");
    machine.station.await_line("written");
    machine.cut_power(Journal::Current);
    machine.ok("grid-dispatch --drain");
    assert_eq!(pushed(&machine), "kept:10");
    assert!(machine.station.await_line("prompt").ends_with("must be made again: f, lost, short."));
    let saved =
        "git show $(git for-each-ref --format='%(refname)' refs/grid/salvage):short | wc -c";
    assert_eq!(machine.ok(saved).text(), "4096");
}

#[test]
fn what_a_verify_that_was_cut_off_wrote_is_not_pushed() {
    let verify =
        "seq 9 >report; seq 9 >f; test -e ~/verifying || { echo >~/verifying; sleep 600; }";
    let station = Station::new().agent("seq 10 >work").bead("app-1");
    let mut machine = Machine::new(station.set_text("land.verify", verify));
    let dispatcher = machine.background("grid-dispatch --drain");
    machine.station.await_line("verifying");
    machine.cut_power(Journal::Current);
    dispatcher.wait();
    machine.ok("grid-dispatch --drain");
    assert_eq!(pushed(&machine), "work:10");
}

#[test]
fn after_each_step_the_users_git_works_and_the_bead_goes_on() {
    let mut machine = machine("seq 10 >work");
    machine
        .station
        .elsewhere("main", "seq 7 >theirs; git add theirs; git commit -qm theirs; git push -q");
    let steps = ["beadw claim", "worktree add", "spawn run", "land", "reap", "beadw session"];
    for step in steps {
        machine.ok(&format!("grid-{step} app-1"));
        machine.cut_power(Journal::Current);
        machine.ok(USERS_GIT);
    }
    assert_eq!(pushed(&machine), "work:10");
}

#[test]
fn a_spare_from_before_the_cut_is_written_again() {
    let mut machine = machine("seq 10 >work");
    machine.ok("grid-worktree warm");
    machine.cut_power(Journal::Current);
    machine.ok("grid-dispatch --drain");
    assert_eq!(pushed(&machine), "work:10");
}

#[test]
fn what_set_up_installed_is_installed_again() {
    let setup = "mkdir -p node_modules; seq 10 >node_modules/a; seq 5 >made";
    let station = Station::new().agent("cp node_modules/a work").bead("app-1");
    let mut machine = Machine::new(station.set_text("worktree.setup", setup));
    machine.ok("grid-worktree add app-1");
    machine.cut_power(Journal::Current);
    machine.ok("grid-dispatch --drain");
    assert_eq!(pushed(&machine), "work:10");
}

#[test]
fn a_remote_on_the_same_disk_keeps_what_was_pushed() {
    let mut machine = machine("seq 10 >work");
    machine.ok(r#"cp -a "$REMOTE" ~/disk/remote.git; git remote set-url origin ~/disk/remote.git
        sync --file-system ~/disk; grid-dispatch --drain"#);
    machine.cut_power(Journal::Current);
    let check = "cd ~/disk/remote.git; git fsck --no-dangling; git show grid/app-1:work | wc -l";
    assert_eq!(machine.ok(check).text(), "10");
}

//! `make power`: cuts at seeded instants across the life of beads, judged from outside.
//!
//! The seed fixes how far into a stage of that life each cut comes, and what the journal holds. Which process
//! is then at which instruction is up to the machine.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::USERS_GIT;
use crate::support::{Journal, Machine, Station, eventually};

/// Like an agent that resumes its conversation, it does not write again a file that it finds.
const AGENT: &str = r#"write() { test -e $1 || cp ~/content $1; }
    write committed; git add committed; git diff --cached --quiet || git commit -qm mine
    mkdir -p new/folder; write new/folder/loose
    cmp -s f ~/content || cp ~/content f"#;

/// Two beads go through the dispatcher, and then a person's work is reaped and restored. Each
/// stage notes its start off the disk, which also says that the stage before it has succeeded.
const LIFE: &str = r#"stage() { echo $1 $(date +%s%N) >>~/stages; }
    stage dispatch; $TOOLS grid-dispatch --drain
    stage add; $TOOLS grid-worktree add app-9
    cp ~/content "$TREES/app/app-9/notes"; cp ~/content "$TREES/app/app-9/.env"
    stage reap; $TOOLS grid-reap app-9 --allow uncommitted
    stage restore; $TOOLS grid-worktree restore app-9
    stage done"#;

/// The stages at which cuts are aimed, in turn.
const TARGETS: [&str; 10] = [
    "dispatch", "reap", "dispatch", "restore", "dispatch", "add", "dispatch", "done", "dispatch",
    "dispatch",
];

/// Each commit that was ever pushed has only whole files, and the last has all of the agent's.
const PUSHED_WHOLE: &str = r#"cd "$REMOTE"; for branch in grid/app-1 grid/app-2; do
        paths=$(git diff --name-only main $branch | xargs); echo "$branch has $paths"
        test "$paths" = 'committed f new/folder/loose'
        for commit in $(git rev-list main..$branch); do
            for path in $(git diff --name-only main $commit); do git show $commit:$path | cmp - ~/content; done
        done
    done"#;

/// A restore that was cut short leaves a worktree, which has to go before the next.
const RESTORE_AGAIN: &str = r#"id=$(git for-each-ref --format='%(refname)' 'refs/grid/salvage/app-9-*')
    grid-reap app-9 --allow uncommitted; grid-worktree restore $id"#;

const IS_RESTORED: &str = r#"grid-worktree add app-9; cd "$TREES/app/app-9"
    cmp notes ~/content; cmp .env ~/content; test "$(git status -s)" = '?? notes'"#;

const CLEARS_UP: &str = r#"grid-reap app-9 --allow uncommitted; grid-reap --all --wait
    test -z "$(ls .git/worktrees 2>/dev/null)"; grid-traj tick; grid-traj verify"#;

#[derive(Debug, Default)]
struct Report {
    /// How many cuts came in each stage.
    stages: BTreeMap<String, usize>,
    /// How many cuts left git's lock on a remote-tracking ref, which fails a fetch until grid has run.
    stale_locks: usize,
    /// How many cuts led to each kind of fault.
    faults: BTreeMap<&'static str, usize>,
}

/// `tools` is put before each of grid's commands in the first boot.
fn machine(tools: &str) -> Machine {
    let station = Station::new()
        .agent(AGENT)
        .env("TOOLS", tools)
        .set_text("recovery.backoff", "1ms")
        .set_text("recovery.retry_wait", "20ms")
        .set_text("land.verify", "cmp committed ~/content; seq 100 >report")
        .bead("app-1")
        .bead("app-2");
    station.ok("seq 5000 >~/content");
    // The first fetch has objects and a ref to write.
    station
        .elsewhere("main", "seq 9000 >theirs; git add theirs; git commit -qm theirs; git push -q");
    Machine::new(station)
}

/// The stages that have begun, each with the time at which it did.
fn stages(machine: &Machine) -> Vec<(String, Duration)> {
    let text = fs::read_to_string(machine.station.home.join("stages")).unwrap_or_default();
    let rows = text.lines().filter_map(|line| line.split_once(' '));
    rows.map(|(name, time)| (name.into(), Duration::from_nanos(time.parse().unwrap()))).collect()
}

/// How long each stage takes on this machine when the power stays on. The last takes no time.
fn measure_stages() -> BTreeMap<String, Duration> {
    let machine = machine("");
    machine.ok(LIFE);
    let mut lengths = BTreeMap::from([("done".into(), Duration::ZERO)]);
    for pair in stages(&machine).windows(2) {
        lengths.insert(pair[0].0.clone(), pair[1].1.saturating_sub(pair[0].1));
    }
    lengths
}

fn cut_many(cuts: usize, seed: u64) -> Report {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    let mut report = Report::default();
    let mut lengths = BTreeMap::new();
    for (cut, stage) in TARGETS.iter().cycle().take(cuts).enumerate() {
        // The machine's pace changes with its load.
        if cut % 20 == 0 {
            lengths = measure_stages();
        }
        let after = lengths[*stage].mul_f64(random.random());
        let journal = if random.random() { Journal::Current } else { Journal::Behind };
        println!("cut {cut}: {after:.1?} into the stage {stage}, with the journal {journal:?}");
        cut_once(stage, after, journal, &mut report);
    }
    println!("seed {seed}: {report:#?}");
    report
}

fn cut_once(stage: &str, after: Duration, journal: Journal, report: &mut Report) {
    let mut machine = machine("");
    let mut life = machine.background(LIFE);
    eventually("the stage to begin", || {
        !life.is_running() || stages(&machine).iter().any(|(name, _)| name == stage)
    });
    // This waits for nothing: it is the instant of the cut.
    std::thread::sleep(after);
    machine.cut_power(journal);
    let life = life.wait();
    assert!(matches!(life.status, 0 | 137), "it failed before the cut: {life}");
    judge(&machine, report);
}

/// Lets grid go on after a cut, and notes each promise that is not kept.
fn judge(machine: &Machine, report: &mut Report) {
    let (stage, _) = stages(machine).pop().unwrap();
    *report.stages.entry(stage.clone()).or_default() += 1;

    // No git can take its lock away when it is cut off. All else must work before grid has run.
    let mut users_git = USERS_GIT;
    if !machine.ok("find .git/refs/remotes -name '*.lock'").stdout.is_empty() {
        report.stale_locks += 1;
        users_git = "git fetch -q --dry-run; git fsck --no-dangling; git status -s";
    }

    let mut check = |fault, script: &str| {
        let ran = machine.sh(script);
        if ran.status != 0 {
            println!("{fault}, after a cut in the stage {stage}: {ran}");
            *report.faults.entry(fault).or_default() += 1;
        }
    };
    check("the user's git failed before grid ran", users_git);
    check("the beads did not go on", "grid-dispatch --drain");
    check("a file was not pushed whole", PUSHED_WHOLE);
    match stage.as_str() {
        "restore" => check("saved work was lost", &format!("{RESTORE_AGAIN}\n{IS_RESTORED}")),
        "done" => check("saved work was lost", IS_RESTORED),
        _ => {}
    }
    check("something was left behind", CLEARS_UP);
    check("the user's git failed after grid ran", USERS_GIT);
}

#[test]
fn a_few_cuts_do_no_harm() {
    assert!(cut_many(4, 1).faults.is_empty());
}

#[test]
fn without_syncing_the_checks_fail() {
    let mut report = Report::default();
    // The life is over by the time of this cut, so the outcome does not depend on the machine's pace.
    let mut machine = machine("eatmydata");
    machine.ok(LIFE);
    machine.cut_power(Journal::Current);
    judge(&machine, &mut report);
    assert!(report.faults.contains_key("the user's git failed before grid ran"), "{report:?}");
    assert!(report.faults.contains_key("saved work was lost"), "{report:?}");
}

#[test]
#[ignore = "takes minutes; `make power` runs it"]
fn two_hundred_cuts_do_no_harm() {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    // A cut spends much of its time waiting, so two machines share the work.
    let reports = std::thread::scope(|scope| {
        let halves = [2 * seed, 2 * seed + 1].map(|seed| scope.spawn(move || cut_many(100, seed)));
        halves.map(|half| half.join().unwrap())
    });
    assert!(reports.iter().all(|report| report.faults.is_empty()));
}

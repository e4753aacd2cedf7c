//! Random plans, with rounds, rejections and merges by each method in a random order.

use grid_model::pr::{PrState, Verdict};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::fixture::{DRAIN, fetched, lines_in, shown, stack_bases};
use super::planned;
use crate::support::{Forge, Method, Reviewer};

const BEADS: usize = 5;
/// After this many rounds and rejections, the reviewer only merges.
const MOST_SETBACKS: usize = 3;

fn random_plan(random: &mut TestRng) -> String {
    let mut plan = String::new();
    for bead in 1..=BEADS {
        let earlier = (1..bead).filter(|_| random.random_bool(0.5)).map(|it| it.to_string());
        plan += &format!("{bead}:{} ", earlier.collect::<Vec<_>>().join(","));
    }
    plan
}

fn play(seed: u64) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    let plan = random_plan(&mut random);
    println!("seed {seed}: {plan}");
    let (station, forge) = planned(&plan, &[]);
    let mut turns = [1; BEADS];
    let mut setbacks = 0;
    loop {
        station.ok(DRAIN);
        assert_eq!(lines_in(&station, "runs"), BEADS + setbacks, "no restack needs an agent");
        let mut open = forge.pulls();
        open.retain(|pull| pull.state == PrState::Open);
        open.sort_by_key(|pull| pull.branch.clone());
        for pull in &open {
            assert_eq!(format!("grid/{}", shown(&station, &forge, pull.number)), pull.branch);
        }
        if open.is_empty() {
            break;
        }
        let is_setback = setbacks < MOST_SETBACKS && random.random_bool(0.5);
        open.retain(|pull| is_setback || !forge.target(pull.number).1);
        let pull = &open[random.random_range(0..open.len())];
        let bead = pull.branch.trim_start_matches("grid/");
        if !is_setback {
            let method =
                [Method::Squash, Method::MergeCommit, Method::Rebase][random.random_range(0..3)];
            println!("{bead} is merged: {method:?}");
            // A forge refuses a rebase whose commits conflict.
            assert!(forge.try_merge_by(pull.number, method) || forge.try_merge(pull.number));
            continue;
        }
        setbacks += 1;
        turns[bead["app-".len()..].parse::<usize>().unwrap() - 1] += 1;
        if random.random_bool(0.5) {
            println!("{bead} gets a round");
            forge.review(
                pull.number,
                Reviewer::Writer,
                Some(Verdict::ChangesRequested),
                "More",
                &[],
            );
        } else {
            println!("{bead} is turned down");
            forge.close(pull.number);
            station.ok(&format!(
                "grid-pr {bead} | grid-beadw session; grid-beadw gate {bead} --retry"
            ));
        }
    }
    for (index, turns) in turns.into_iter().enumerate() {
        let expected: Vec<_> = (1..=turns).map(|turn| turn.to_string()).collect();
        assert_eq!(
            fetched(&station, &format!("show origin/main:app-{}", index + 1)),
            expected.join(" ")
        );
    }
    assert_eq!((stack_bases(&station), station.ok("grid-status").jobs().len()), (String::new(), 0));
}

/// `SEED` chooses one other graph.
#[test]
fn each_pull_request_shows_its_own_change_and_the_base_ends_with_all_of_them() {
    match std::env::var("SEED") {
        Ok(seed) => play(seed.parse().expect("SEED is a number")),
        Err(_) => {
            for seed in 1..=3 {
                play(seed);
            }
        }
    }
}

use std::collections::BTreeSet;

use grid_model::Code;
use grid_model::pr::CheckState::{Failed, Neutral, Passed, Pending};
use grid_model::pr::Verdict::{Approved, ChangesRequested};
use grid_model::pr::{Mergeable, PrState, Report};
use jiff::Timestamp;

use super::{ask, land, let_the_wait_pass, noted, report, wait_range, with_forge};
use crate::support::Reviewer::{Stranger, Writer};
use crate::support::{Forge, Pull, Station, eventually};

pub(super) fn landing_twice_opens_one_pull_request(station: &Station, forge: &dyn Forge) {
    with_forge(station, |forge| forge.check()).unwrap();
    let (number, _) = land(station, "app-1", "echo work >new");
    assert_eq!(station.ok("grid-land app-1").job()["pr"]["number"], number);
    let (again, head) = land(station, "app-1", "echo more >>new");
    assert_eq!(again, number);

    let only = [Pull { number, branch: "grid/app-1".into(), head, state: PrState::Open }];
    eventually("the new head", || forge.pulls() == only);
    assert_eq!(report(station, number).head, only[0].head);
}

pub(super) fn open_merged_closed_conflicting_and_missing_ones_are_told_apart(
    station: &Station,
    forge: &dyn Forge,
) {
    let changes = ["echo work >new", "echo one >f", "echo work >other", "echo two >f"];
    let [open, merged, closed, conflicting] =
        [0, 1, 2, 3].map(|n| land(station, &format!("app-{n}"), changes[n]));
    forge.set_check(&merged.1, "test", Failed, "no longer of interest");
    forge.merge(merged.0);
    forge.close(closed.0);
    assert!(!forge.try_merge(conflicting.0));
    assert_eq!(station.ok("git fetch -q; git show origin/main:f").text(), "one");
    // What is pushed after the end was never proposed.
    station.within("app-1", "git commit -q --allow-empty -m late; git push -q origin HEAD");

    let expected = [
        (&open, PrState::Open, Mergeable::Clean),
        (&merged, PrState::Merged, Mergeable::Unknown),
        (&closed, PrState::Closed, Mergeable::Unknown),
        (&conflicting, PrState::Open, Mergeable::Conflict),
    ]
    .map(|((number, head), state, mergeable)| {
        let (head, base) = (head.clone(), "main".into());
        (Some(*number), state, Some(Report { head, base, mergeable, ..Report::default() }))
    });
    let told = |numbers: &[u64]| -> Vec<_> {
        let prs = ask(station, numbers).unwrap();
        assert!(prs.iter().all(|pr| pr.url.is_some()));
        prs.into_iter().map(|pr| (pr.number, pr.state, pr.report)).collect()
    };
    eventually("the trial merges", || told(&[4, 99, 3, 2, 1, 1, 1 << 40]) == expected);
    assert_eq!(told(&[merged.0]), expected[1..2]);
    assert_eq!(told(&[99]), []);
    let found = with_forge(station, |forge| forge.find("grid/app-1")).unwrap();
    let found: Vec<_> = found.iter().map(|it| (it.pr.state, &it.head, &*it.base)).collect();
    assert_eq!(found, [(PrState::Merged, &merged.1, "main")]);
}

pub(super) fn each_check_has_its_latest_run_on_the_head(station: &Station, forge: &dyn Forge) {
    let (number, head) = land(station, "app-1", "echo work >new");
    for (name, state, text) in [
        ("build", Failed, "a flake"),
        ("build", Passed, ""),
        ("deploy", Neutral, ""),
        ("lint", Failed, "a flake"),
        ("lint", Pending, ""),
        ("test", Failed, "the first reason"),
        ("test", Failed, "expected \"1\"\ngot $(2)"),
    ] {
        forge.set_check(&head, name, state, text);
    }
    let checks = report(station, number).checks;
    let states: Vec<_> = checks.iter().map(|check| (&*check.name, check.state)).collect();
    assert_eq!(
        states,
        [("build", Passed), ("deploy", Neutral), ("lint", Pending), ("test", Failed)]
    );
    assert_eq!(checks[3].detail, "expected \"1\"\ngot $(2)");

    let (_, head) = land(station, "app-1", "echo more >>new");
    eventually("the new head", || report(station, number).head == head);
    assert_eq!(report(station, number).checks, []);
}

pub(super) fn reviews_show_the_latest_verdicts_open_threads_and_who_may_write(
    station: &Station,
    forge: &dyn Forge,
) {
    let (number, _) = land(station, "app-1", "seq 5 >new");
    let long = "word ".repeat(4000) + "end";
    forge.review(number, Writer, Some(Approved), "Fine.", &[]);
    let comments = [("new", 1, "Done with."), ("new", 2, "Why?"), ("new", 2, "And how?")];
    forge.review(number, Writer, Some(ChangesRequested), "Not yet.", &comments);
    forge.review(number, Writer, None, "No verdict.", &[]);
    forge.review(number, Stranger, Some(ChangesRequested), &long, &[("new", 3, &long)]);
    forge.resolve(number, "new", 1);

    let Report { reviews, threads, .. } = report(station, number);
    let cut = &long[..16 << 10];
    let verdicts = reviews.iter().map(|it| (&it.comment, it.verdict == ChangesRequested));
    assert_eq!(
        BTreeSet::from_iter(verdicts.map(|(it, asks)| (
            &*it.author,
            it.can_write,
            asks,
            &*it.body
        ))),
        [("writer", true, true, "Not yet."), ("stranger", false, true, cut)].into()
    );
    let said = threads.iter().map(|thread| {
        let comments = thread.comments.iter().map(|it| (&*it.author, it.can_write, &*it.body));
        (&*thread.path, thread.line, comments.collect::<Vec<_>>())
    });
    assert_eq!(
        said.collect::<Vec<_>>(),
        [
            ("new", Some(2), vec![("writer", true, "Why?"), ("writer", true, "And how?")]),
            ("new", Some(3), vec![("stranger", false, cut)]),
        ]
    );
    let all =
        reviews.iter().map(|it| &it.comment).chain(threads.iter().flat_map(|it| &it.comments));
    assert_eq!(BTreeSet::from_iter(all.map(|comment| &comment.id)).len(), 5);

    // A dismissal does not bring back the verdict before it.
    forge.dismiss(number, Stranger);
    forge.review(number, Writer, Some(Approved), "Fine now.", &[]);
    forge.dismiss(number, Writer);
    assert_eq!(report(station, number).reviews, []);

    // A second request for changes does not hide the first.
    for text in ["Use a queue.", "Rename it."] {
        forge.review(number, Writer, Some(ChangesRequested), text, &[]);
    }
    let remarks = report(station, number).comments;
    let is_told = |text| remarks.iter().any(|it| it.review && it.comment.body == text);
    assert!(is_told("Use a queue.") && !is_told("Rename it."), "{remarks:?}");
}

/// The forges of the tests put ten items on a page.
pub(super) fn every_page_is_read(station: &Station, forge: &dyn Forge) {
    let (number, head) = land(station, "app-1", "seq 30 >new");
    for n in 1..=21 {
        forge.set_check(&head, &format!("check {n}"), Passed, "");
    }
    for line in 1..=11 {
        forge.review(number, Writer, Some(Approved), "Fine.", &[("new", line, "A nit.")]);
    }
    let texts: Vec<_> = (1..=12).map(|n| n.to_string()).collect();
    let comments: Vec<_> = texts.iter().map(|text| ("new", 30, &**text)).collect();
    forge.review(number, Writer, Some(ChangesRequested), "The last word.", &comments);

    let Report { checks, reviews, threads, .. } = report(station, number);
    assert_eq!((checks.len(), reviews.len(), threads.len()), (21, 1, 12));
    assert_eq!(reviews[0].comment.body, "The last word.");
    assert_eq!(Vec::from_iter(threads[11].comments.iter().map(|it| it.body.clone())), texts);
}

pub(super) fn a_limit_keeps_every_process_away_until_its_time(
    station: &Station,
    forge: &dyn Forge,
) {
    let (number, head) = land(station, "app-1", "echo work >new");
    forge.limit(Some(7200));
    let began = Timestamp::now();
    let problem = ask(station, &[number]).unwrap_err();
    assert_eq!(problem.code, Code::ForgeRateLimited);
    assert!(wait_range(station, began).contains(&7200));
    let until = grid_forge::limited_until(&station.opened()).unwrap().unwrap();
    assert!(
        problem.message.ends_with(&format!("until {}", grid_model::time::shown(until))),
        "{problem}"
    );
    assert_eq!(noted(station)["v"], 1);

    forge.lift_limit();
    let asked = forge.requests();
    assert_eq!(ask(station, &[number]).unwrap_err(), problem);
    station.sh("grid-land app-1").says(&problem.message).fails(1, "forge_rate_limited");
    assert_eq!(forge.requests(), asked);

    let_the_wait_pass(station);
    assert_eq!(report(station, number).head, head);
    assert!(forge.requests() > asked);
}

pub(super) fn a_limit_with_no_time_doubles_from_a_minute(station: &Station, forge: &dyn Forge) {
    for waits in [&[60, 120, 240][..], &[60]] {
        forge.limit(None);
        for wait in waits {
            let began = Timestamp::now();
            let problem = with_forge(station, |forge| forge.find("grid/app-1")).unwrap_err();
            assert_eq!(problem.code, Code::ForgeRateLimited, "{problem}");
            assert!(wait_range(station, began).contains(wait), "{wait}: {}", noted(station));
            let_the_wait_pass(station);
        }
        forge.lift_limit();
        with_forge(station, |forge| forge.check()).unwrap();
    }
}

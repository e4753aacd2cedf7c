//! What the guard adds to a landing.

use std::time::Instant;

use grid_git::{Judgement, Repo, Rules};
use grid_model::Bead;
use grid_sys::secrets::KnownSecrets;

use crate::measure::{amount, medians, peak, ratio, time};
use crate::worktrees::repository;

pub(crate) fn guard() {
    let station = repository(1400);
    let opened = station.opened();
    let [guard, landing] = medians(15, |round| {
        let [judged, landed] = ["a", "b"].map(|prefix| format!("{prefix}-{round}"));
        for bead in [&judged, &landed] {
            station.ok(&format!("grid-worktree add {bead}"));
            station.within(bead, "echo x | tee -a f p0/d0/f0.rs >p0/d0/new.rs");
        }
        let place = opened.place(&Bead::named(&judged)).unwrap();
        let repo = Repo::open(&opened, &place.substation).unwrap();
        let mut git = repo.landing(&place, false).unwrap();
        let head = git.commit("Work\n").unwrap().head;
        let remote = git.remote_branch(&head).unwrap();
        let began = Instant::now();
        KnownSecrets::default().build().unwrap();
        let judgement =
            git.guard(&remote, Rules { allow: &[], message: "Work\n", left_ignored: &[] }).unwrap();
        let guard = began.elapsed();
        assert!(matches!(judgement, Judgement::Cleared(_)));
        [guard, time(&station, &["grid-land", &landed])]
    });
    ratio("The guard, against the rest of landing 3 files", guard, landing - guard, Some(0.1));

    let large = repository(20_000);
    large.ok("grid-worktree add app-1");
    large.within("app-1", "for file in p*/*/*; do echo x >>$file; done");
    amount(
        "Peak memory of landing 20,000 changed files",
        peak(&large, "grid-land app-1"),
        "MB",
        50.0,
    );
}

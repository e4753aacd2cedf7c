use super::every_forge::{DRAIN, act, assert_has_all, prompt};
use super::station;
use crate::support::{Forge, Station};

fn proposed_files(station: &Station) -> String {
    station.ok(r#"git -C "$REMOTE" diff --name-only main...grid/app-1"#).text().into()
}

#[test]
fn a_rejection_without_words_is_told_as_that() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.close(1);
    station.sh(DRAIN).exits(1);
    act(&station, "touch more");
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain");
    let told = prompt(&station);
    assert!(told.contains("Nobody wrote why.") && !told.contains("From the person"), "{told}");
    assert_eq!(proposed_files(&station), "more\nwork");
}

#[test]
fn a_bead_that_was_given_up_and_is_opened_again_starts_from_the_base() {
    let (station, forge) = station();
    station.ok(DRAIN);
    forge.close(1);
    station.sh(DRAIN).exits(1);
    station.ok("grid-beadw gate app-1 --give-up; grid-worktree add app-1");
    station.within("app-1", "echo mine >mine");
    station.sh("grid-beadw claim app-1").fails(3, "not_ready");
    assert!(station.worktree("app-1").join("mine").exists());

    act(&station, "test ! -e work; touch other");
    station.ok("grid-beadw update app-1 --status open; grid-dispatch --drain").says("1 landed");
    assert_eq!(proposed_files(&station), "other");
    assert_eq!(station.ok("git for-each-ref refs/grid/salvage").stdout.lines().count(), 1);
}

#[test]
fn beginning_afresh_salvages_unpushed_work_and_begins_a_new_conversation() {
    let script = r#"echo "$*" >>~/words; init talk
        if test -e ~/again; then test ! -e half; touch whole; result; exit; fi
        touch half; git add .; git commit -qm Half; touch loose
        echo '{"type":"result","subtype":"success","result":"BLOCKED: How?"}'"#;
    let station = Station::new().stand_in(script).set_text("agent.kind", "claude").bead("app-1");
    station.sh(DRAIN).exits(1);
    station.ok("touch ~/again; grid-beadw gate app-1 --retry --afresh; grid-dispatch --drain");
    assert_eq!(proposed_files(&station), "whole");
    assert!(!station.ok("cat ~/words").stdout.contains("--resume"));
    let saved = station.ok("git log --format=%s --glob=refs/grid/salvage").stdout;
    assert_has_all(&saved, &["Half"]);
}

#[test]
fn closing_a_bead_in_review_says_that_its_pull_request_is_still_open() {
    let (station, _forge) = station();
    station.ok(DRAIN);
    station.ok("grid-beadw close app-1").says("https://forge.invalid/1 is still open");
}

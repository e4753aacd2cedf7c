//! `grid-status` on a terminal, and as Markdown.

use grid_model::pr::{CheckState, Verdict};

use crate::evening::{DRAIN, assert_in_order, prompt, station};
use crate::stacks::fixture::{act, number, plan};
use crate::support::{Forge, Reviewer, Station, eventually, with_command_forge};

/// The screen, which must fit 80 columns.
#[track_caller]
fn screen(station: &Station) -> String {
    let shown = station.on_terminal("grid-status");
    assert!(shown.lines().all(|line| grid_cli::layout::width_of(line) <= 80), "{shown}");
    shown
}

#[test]
fn questions_come_first_and_then_pauses_reviews_the_backlog_and_the_merges() {
    let (station, forge) = with_command_forge(station().set("stack.depth", "1"));
    plan(&station, "1 2:1 3:2 4 5");
    act(&station, "app-4.1", "echo 'BLOCKED: Ask @ann <b>which</b>, or fix #7?'");
    station.sh(DRAIN);
    forge.merge(number(&forge, "app-5"));
    station.sh(DRAIN);
    station.ok("grid-beadw create --id app-6 --title Twin; grid-beadw close app-6 --reason 'merged into app-1'");
    station.ok("grid pause");
    assert_in_order(
        &screen(&station),
        &[
            "Waiting for you (2) app-4",
            "Ask @ann",
            "dispatch is paused",
            "In review (2) app-1",
            "its merge frees app-2",
            "app-2",
            "its merge frees app-3",
            "Backlog (1) app-3 P2 Do 3",
            "stack.depth",
            "Merged in the last 24 hours (1) app-5",
            "Next: grid tell app-4",
        ],
    );
    let brief = station.ok("grid-status --markdown").stdout;
    let link = "(<https://forge.invalid/";
    assert_in_order(
        &brief,
        &["## Waiting for you (2) - **app-4**", "## In review", link, "## Backlog"],
    );
    assert!(
        !brief.contains(" @ann") && !brief.contains("<b>") && !brief.contains("fix #7"),
        "{brief}"
    );

    let has_escapes = |variables: &str, escape: &str| {
        station.on_terminal(&format!("{variables} grid-status")).contains(escape)
    };
    assert!(has_escapes("TERM=xterm", "\x1b]8;;https://forge.invalid/"));
    assert!(!has_escapes("TERM=xterm NO_COLOR=1", "\x1b"));
}

#[test]
fn twenty_beads_in_review_are_all_shown_with_checks_and_approvals() {
    let (station, forge) = with_command_forge(station());
    plan(&station, &Vec::from_iter((1..=20).map(|n| n.to_string())).join(" "));
    station.ok(DRAIN);
    for pull in forge.pulls() {
        forge.set_check(&pull.head, "ci", CheckState::Passed, "");
        forge.review(pull.number, Reviewer::Writer, Some(Verdict::Approved), "", &[]);
    }
    station.ok(DRAIN);
    let shown = screen(&station);
    assert_eq!(shown.matches("1 check passed; approved by writer").count(), 20, "{shown}");
}

#[test]
fn a_revoked_token_is_on_the_screen_and_notified_until_it_works_again() {
    let station = station().set_text("notify.command", "cat >>~/events").bead("app-1");
    let (station, forge) = with_command_forge(station);
    station.ok(DRAIN);
    forge.answer(r#"{"error": {"code": "auth", "message": "the token was revoked"}}"#);
    station.sh(DRAIN);
    station.sh(DRAIN);
    assert_in_order(
        &screen(&station),
        &["Waiting for you", "the token was revoked", "$ grid doctor"],
    );
    assert_eq!(station.ok("grep -c forge_auth ~/events").text(), "1");

    forge.lift_limit();
    station.ok(DRAIN);
    assert!(!screen(&station).contains("revoked"));
}

#[test]
fn an_urgent_bead_that_is_held_back_is_shown_with_the_reason() {
    let (station, _forge) = with_command_forge(station().set("budget.open_prs", "1").bead("app-1"));
    station.ok(DRAIN);
    plan(&station, &Vec::from_iter((10..25).map(|n| n.to_string())).join(" "));
    station.ok("grid-beadw create --id app-2 --title Urgent --priority 0");
    assert_in_order(
        &screen(&station),
        &["Backlog (16) app-2 P0 Urgent", "budget.open_prs", "and 6 more; --all shows more"],
    );
    assert_eq!(station.on_terminal("grid-status --all").matches("open_prs").count(), 16);
}

#[test]
fn a_prerequisite_that_was_merged_into_another_branch_is_shown_with_what_it_holds_back() {
    let (station, forge) = with_command_forge(station());
    plan(&station, "1 2:1");
    station.ok(DRAIN);
    station.ok("git push -q origin main:refs/heads/other; echo grid/app-1 other >~/forge/1/opened");
    forge.merge(1);
    station.sh(DRAIN);
    assert_in_order(
        &screen(&station),
        &["Backlog (1) app-2", "the change of app-1 is not in the base"],
    );
}

#[test]
fn the_output_of_verify_stays_within_the_terminal() {
    let verify = r"printf '\033[2J語%0300d\n' 1 2 3; exit 1";
    let station = station().set_text("land.verify", &format!("test ! -e app-1 || {{ {verify}; }}"));
    let station = station.set("budget.rounds", "1").bead("app-1");
    station.sh(DRAIN);
    assert_in_order(&screen(&station), &["Waiting for you (1) app-1"]);
    for command in ["grid-status", "grid-beadw gate", "grid-dispatch --dry-run"] {
        let shown = station.on_terminal(command);
        let fits = |line: &str| grid_cli::layout::width_of(line) <= 80 && !line.contains('\x1b');
        assert!(shown.contains("app-1") && shown.lines().all(fits), "{shown}");
    }
}

#[test]
fn it_answers_while_bd_hangs_and_says_what_it_does_not_know() {
    let station = station().bead("app-1");
    station.ok(DRAIN);
    let station = station.bead("app-2");
    assert_in_order(&screen(&station), &["Backlog (1) app-2"]);
    station.ok("mkdir .beads");
    let station = station.set_text("ledger.kind", "bd").script("../bin/bd", "exec sleep 600");
    assert_in_order(&screen(&station), &["In review (1)", "Backlog (1) app-2", "This is as of"]);
    station.ok("rm .git/grid/cache/backlog.json");
    assert_in_order(&screen(&station), &["In review (1)", "Backlog", "It is not known, since"]);
    eventually("bd to be ended", || station.processes().is_empty());
}

#[test]
fn the_console_shows_the_backlog_and_the_stacks_and_takes_a_note_with_a_retry() {
    let station = station().set("stack.depth", "1");
    plan(&station, "1 2:1 3:2 4");
    act(&station, "app-4.1", "echo 'BLOCKED: Which one?'");
    station.sh(DRAIN);
    let console = station.pty("grid-console", "");
    console.sees("(on app-1) Do 2").sees("Backlog (1)").sees("app-3  Do 3: ");
    console.press("\x1b[Hm").sees("Note for the retry").press("The first.\r").sees("tried again");
    station.ok(DRAIN);
    assert_in_order(&prompt(&station, "app-4.2"), &["> The first."]);
}

#[test]
fn a_damaged_record_of_a_closed_bead_does_not_hide_the_backlog() {
    let station = Station::new().bead("app-1").bead("app-2");
    station.ok("grid-beadw close app-1; mkdir -p .git/grid/records; echo '{' >.git/grid/records/app-1.json");
    assert_in_order(&screen(&station), &["Backlog (1) app-2"]);
}

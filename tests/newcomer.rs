//! What a person at a terminal is told.

use crate::support::{PIPELINE, Station};

#[test]
fn init_states_the_caps_and_does_not_urge_a_run_that_would_fail() {
    let said =
        Station::plain().sh("grid init --prefix app -c agent.command='[\"none\"]'").exits(1).stderr;
    assert!(said.contains("$10 for a bead") && said.contains("$50 a day"), "{said}");
    assert!(said.contains("mend what has FAILED") && !said.contains("--drain"), "{said}");
}

#[test]
fn help_leads_to_every_tool_and_mistakes_are_told_in_one_style() {
    let station = Station::plain();
    let help = station.ok("grid -h").stdout;
    for tool in grid_sys::program::TOOLS.iter().filter_map(|tool| tool.strip_prefix("grid-")) {
        assert!(help.split([' ', ',', ':']).any(|word| word == tool), "{tool}");
    }
    assert!(station.ok("grid help spawn stop").stdout.contains("grid-spawn stop"));
    station.sh("grid stauts").exits(2).says("the nearest is `grid status`");
    let typo = station.sh("grid-beadw craete").exits(2);
    typo.says("grid-beadw: unrecognized subcommand 'craete' (bad_usage)").says("'create'");
}

#[test]
fn beads_can_be_listed_and_one_that_will_never_start_says_so() {
    let station = Station::new().bead("app-1").bead("app-3");
    station.ok("grid-beadw close app-3");
    let create = "grid-beadw create --id app-2 --title T --description Why --after app-1";
    let said = station.on_terminal(&format!("{create} --type spike --label agent:cladue 2>&1"));
    for words in ["created app-2", "spike is not in dispatch.types", "its agent will not start"] {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(station.ok("grid-beadw list").ids(), ["app-1", "app-2"]);
    assert_eq!(station.ok("grid-beadw list --all").ids().len(), 3);
    assert_eq!(
        station.on_terminal("grid-beadw list app-2"),
        "BEAD   STATUS  P  AFTER  TITLE\napp-2  open    2  app-1  T\n\napp-2: Why\n"
    );
}

#[test]
fn pull_requests_and_verdicts_are_tables_and_reaped_work_still_has_its_diff() {
    let station = Station::new().agent("echo work >new").bead("app-1");
    station.ok(&format!("{PIPELINE}; grid-worktree add app-2"));
    assert!(station.on_terminal("grid-pr --all").contains("\napp-1  open"));
    let verdicts = station.on_terminal("grid-reap --all --dry-run");
    assert_eq!(verdicts, "BEAD   OUTCOME       WHY\napp-2  would_remove\n");
    assert!(station.on_terminal("grid-reap --all --json").starts_with('{'));

    let opened = station.opened();
    let place = opened.place(&grid_model::Bead::named("app-1")).unwrap();
    let diff = grid_git::Repo::open(&opened, &place.substation).unwrap().diff(&place).unwrap();
    assert!(!place.path.exists() && diff.contains("\n+work\n"), "{diff}");
}

#[test]
fn a_failed_set_up_is_still_shown_after_the_dispatcher_has_ended() {
    let setup = "echo the cause; seq 500; echo the end; exit 1";
    let station = Station::new().agent("true").set_text("worktree.setup", setup).bead("app-1");
    station.sh("grid-dispatch --drain").exits(1);
    station.ok("grid-status").says("app-1 could not be begun").says("the cause").says("the end");
}

#[test]
fn a_stop_shows_at_once_and_the_advice_undoes_it() {
    let station = Station::new().agent("test -e ~/go || exec sleep 600; touch x").bead("app-1");
    station.ok("grid-ready | grid-beadw claim | grid-spawn start | grid-spawn stop; touch ~/go");
    let plan = &station.ok("grid-dispatch --dry-run").job()["plan"];
    assert_eq!(plan["action"], "wait", "{plan}");
    let standing = station.standing("app-1");
    assert_eq!(standing["reason"], "it was stopped");
    station.ok(standing["next"].as_str().unwrap());
    assert_eq!(station.ok("grid-dispatch --drain").job()["land"]["outcome"], "landed");
}

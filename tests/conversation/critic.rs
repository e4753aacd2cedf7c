use nix::sys::signal::Signal;

use super::every_forge::{DRAIN, act, assert_has_all, prompt, runs};
use crate::support::{CommandForge, Forge, Station, with_command_forge};

const FINDS: &str = r#"echo '{"verdict": "changes_requested", "findings": [{"path": "work", "line": 2, "text": "Off by one."}]}'"#;
const APPROVES: &str = r#"echo '{"verdict": "approved"}'"#;

/// The critic notes whom it judges, and spoils its checkout.
fn station(critic: &str) -> (Station, CommandForge) {
    let (station, forge) = super::station();
    let notes =
        "cat >~/job; echo $GRID_BEAD_ID >>~/judged; touch spoilt; git add .; git commit -qm Spoilt";
    (station.set_text("critic.command", &format!("{notes}; {critic}")), forge)
}

fn judged(station: &Station) -> usize {
    station.ok("cat ~/judged").stdout.lines().count()
}

#[track_caller]
fn assert_nothing_is_left(station: &Station) {
    assert_eq!(
        station.ok(r#"git branch --list '*critic*'; find "$TREES" -name '*.critic'"#).stdout,
        ""
    );
    assert_eq!(station.ok("grid-status").ids(), ["app-1"]);
}

#[test]
fn findings_start_a_round_before_anything_is_pushed() {
    let pushed = r#"git -C "$GRID_ROOT" ls-remote origin grid/app-1 >>~/pushed"#;
    let (station, forge) =
        station(&format!("{pushed}; if grep -q 2 work; then {APPROVES}; else {FINDS}; fi"));
    act(&station, "echo $GRID_RUNTIME_EPOCH >>work");
    station.ok(DRAIN).says("round 1 of 3: the critic has 1 finding").says("1 landed");
    assert_has_all(&prompt(&station), &["> work:2: Off by one."]);
    assert_eq!(station.ok("cat ~/job").job()["bead"]["acceptance_criteria"], "No race.");
    assert_has_all(&forge.body(1), &["it approved this change.", "1, for the critic's findings."]);
    assert_eq!(
        station.ok(r#"cat ~/pushed; git -C "$REMOTE" diff --name-only main grid/app-1"#).text(),
        "work"
    );
    assert_nothing_is_left(&station);
}

#[test]
fn after_two_rounds_or_an_agent_that_disagrees_the_findings_go_into_the_body() {
    for (work, rounds, judgements) in
        [("echo more >>work", "3", 3), ("touch work", "3", 1), ("echo more >>work", "0", 1)]
    {
        let (station, forge) = station(FINDS);
        let station = station.set("budget.rounds", rounds);
        act(&station, work);
        station.ok(DRAIN).says("1 landed");
        assert_eq!(judged(&station), judgements);
        assert_has_all(&forge.body(1), &["1 finding left open.\n  - work:2: Off by one."]);
    }
}

#[test]
fn a_critic_that_could_not_judge_neither_approves_nor_finds() {
    for critic in [&format!("{APPROVES}; exit 3"), "echo It looks fine.", "no-such-critic"] {
        let (station, forge) = station(critic);
        station.ok(DRAIN).says("could not judge").says("1 landed");
        assert_eq!(runs(&station), 1);
        assert_has_all(&forge.body(1), &["**Critic:** it could not judge: "]);
        assert_nothing_is_left(&station);
    }
}

#[test]
fn in_a_pipeline_findings_keep_the_commit_back_and_a_person_can_publish_it() {
    let (station, forge) = station(FINDS);
    station.sh("grid-critic app-1").fails(3, "not_ready");
    let pipeline = "grid-land --no-push app-1 | grid-critic | grid-land";
    station.ok("grid-spawn run app-1");
    for _ in 0..2 {
        let job = station.sh(pipeline).job();
        assert_eq!(
            [&job["error"]["code"], &job["land"]["outcome"]],
            ["changes_requested", "ready"]
        );
        assert_eq!(job["critique"]["findings"][0]["line"], 2);
    }
    assert_eq!((judged(&station), forge.pulls().len()), (1, 0));
    station.ok("grid-land app-1");
    assert_has_all(&forge.body(1), &["Off by one."]);
}

#[test]
fn a_bad_parent_is_mended_before_its_child_is_paid_for_and_a_restack_is_not_judged() {
    let (station, forge) =
        station(&format!("if grep -q 2 app-1; then {APPROVES}; else {FINDS}; fi"));
    let station = station.set("stack.depth", "3");
    act(&station, "echo $GRID_BEAD_ID >>~/order; echo $GRID_RUNTIME_EPOCH >>$GRID_BEAD_ID");
    station.ok("grid-beadw create --id app-2 --title Two --after app-1; grid-dispatch --drain");
    assert_eq!(station.ok("cat ~/order").text(), "app-1\napp-1\napp-2");
    forge.merge(1);
    station.ok(DRAIN).says("restacked");
    forge.say(2, crate::support::Reviewer::Writer, "/grid why?");
    act(&station, "echo Because.");
    station.ok(DRAIN);
    assert_eq!(judged(&station), 3);
    assert_has_all(&forge.body(2), &["it approved this change."]);
}

#[test]
fn a_critic_that_outlives_a_kill_is_not_paid_twice() {
    let (station, _forge) =
        station(&format!("until test -e ~/go; do sleep 0.02; done; {APPROVES}"));
    let dispatcher = station.background("exec grid-dispatch");
    station.await_line("judged");
    dispatcher.signal(Signal::SIGKILL);
    station.ok("touch ~/go; grid-dispatch --drain").says("1 landed");
    assert_eq!(judged(&station), 1);
    assert_nothing_is_left(&station);
}

#[test]
fn an_agent_as_the_critic_spends_from_the_beads_budget() {
    let script = r#"init talk; cat >~/$GRID_BEAD_ID.prompt; case $GRID_BEAD_ID in
        *.critic) echo "$*" | grep -o 'usd=.*' >~/cap; burn c 1
            printf '%s\n' '{"type":"result","subtype":"success","total_cost_usd":0.5,"result":"{\"verdict\":\"changes_requested\",\"findings\":[{\"text\":\"No.\"}]}"}' ;;
        *) touch work; burn m 1; result ',"total_cost_usd":0.5' ;; esac"#;
    let station = Station::new().stand_in(script).set_text("agent.kind", "claude");
    let station = station.set_text("critic.agent", "claude").set("budget.bead_usd", "1");
    let (station, forge) = with_command_forge(station.bead("app-1"));
    station.ok(DRAIN).says("1 landed");
    assert_eq!(station.await_line("cap"), "usd=0.5");
    assert_has_all(&station.await_line("app-1.critic.prompt"), &["Do app-1", "git diff "]);
    assert_has_all(&forge.body(1), &["has used $1.00", "  - No."]);
}

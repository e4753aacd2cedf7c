//! Installed hooks, and agents that were started by hand.

use serde_json::json;

use super::approvals::call;
use super::events;
use crate::support::{Station, assert_has, eventually};

#[test]
fn installing_adds_only_our_entries_and_uninstalling_restores_every_byte() {
    let station = Station::plain();
    let own = "\u{feff}{\r\n\t\"hooks\": {\"PreToolUse\": [{\"hooks\": [{\"command\": \"mine\"}]}]},\r\n\t\"n\": 1.50\r\n}";
    station.feed("mkdir .claude; cat >~/own; cp ~/own ~/linked; chmod 640 ~/linked; ln -s ~/linked .claude/settings.json", own).exits(0);
    let changed = |verb: &str| {
        station
            .ok(&format!("grid-hook {verb}"))
            .jobs()
            .iter()
            .filter(|file| file["changed"] == true)
            .count()
    };
    assert_eq!(["uninstall", "install", "install"].map(changed), [0, 3, 0]);
    station.ok("grep -q mine ~/linked; grep -q 'exec grid-hook claude' ~/linked; test -e .codex/hooks.json -a -e .pi/extensions/grid.ts");
    assert_eq!(changed("uninstall"), 3);
    assert_eq!(
        station.ok("cmp ~/own ~/linked; stat -c %a ~/linked; ls -A").text(),
        "640\n.claude\n.git\n.gitignore\nf"
    );

    station.ok("mkdir .codex; echo '{ // mine' >.codex/hooks.json");
    station.sh("grid-hook install").exits(2).says("hooks.json was left as it is");
    station.ok("cmp ~/own ~/linked");
}

#[test]
fn it_gets_one_owner_that_takes_no_slot_never_signals_it_and_ends_with_it() {
    let station = Station::plain()
        .set("dispatch.jobs", "1")
        .set("approvals", r#"{ allow = ["Bash(make)"], deny = ["Bash(rm *)"] }"#);
    for (id, command) in [("make", "make"), ("rm", "rm x")] {
        std::fs::write(station.home.join(id), call("PreToolUse", id, command)).unwrap();
    }
    station.ok("grid-spawn start app-1 -- sleep 600");
    let mut agent = station.background(
        "grid-hook claude <~/make >~/made & grid-hook claude <~/rm >~/denied; wait; echo >~/ready
        until test -e ~/next; do sleep 0.02; done; grid-hook claude <~/rm; true",
    );
    station.await_line("ready");
    // Its own prompts stay, so nothing is allowed in so many words.
    station.ok("test ! -s ~/made; grep -q deny ~/denied; grid-spawn stop app-1");
    let guest = station.ok("grid-spawn list --running").job();
    assert_has(&guest["session"], json!({ "mode": "guest", "pid": agent.pid(), "slot": null }));
    let id = guest["bead"]["id"].as_str().unwrap();
    assert_eq!(events(&station, id, "tool_call").len(), 2);
    station.ok("grid-spawn run app-2 -- true; grid-traj tick");

    assert_eq!(station.ok("grid-spawn stop --all").job()["exit"]["outcome"], "unknown");
    assert!(agent.is_running());
    station.sh(&format!("grid-land {id}")).exits(1).says("no_worktree");
    station.ok("touch ~/next");
    assert!(agent.wait().exits(0).stdout.contains("Bash(rm *)"));
    eventually("its owner to end", || station.processes().is_empty());
    station.ok("grid-traj tick; grid-traj verify");
    assert!(!station.ok("grid-status").stdout.contains("guest"));
}

#[test]
fn settings_that_cannot_be_read_deny_only_an_agent_that_has_no_owner_yet() {
    let station = Station::plain().set("dispatch.jobs", "1");
    std::fs::write(station.home.join("call"), call("PreToolUse", "", "ls")).unwrap();
    assert_eq!(
        station
            .ok("grid-hook claude <~/call; echo slip >>grid.toml; grid-hook claude <~/call; true")
            .stdout,
        ""
    );
    assert!(station.ok("grid-hook claude <~/call; true").stdout.contains("grid.toml"));
    station.ok("rm grid.toml");
}

//! Talking to an agent on its pull request, on the scripted GitHub and the real Gitea.

#[macro_use]
#[path = "../conversation/every_forge.rs"]
mod every_forge;

use grid_test_servers::{Step, script};
use serde_json::{Value, json};

use self::every_forge::{DRAIN, act, assert_has_all};
use crate::installed::{run_and_say, with_gitea, with_github, with_model};
use crate::support::Reviewer::Author;
use crate::support::{Forge, Station};

on_forge!(on_github, crate::installed::with_github);
on_forge!(on_gitea, crate::installed::with_gitea);

#[test]
fn a_review_that_the_person_is_still_writing_is_not_submitted_by_an_answer() {
    let ask = |station: &Station, forge: &dyn Forge, begin_review: &dyn Fn()| {
        station.ok(DRAIN);
        forge.review(1, Author, None, "", &[("work", 1, "Why?")]);
        begin_review();
        act(station, "echo Because.");
        station.ok(DRAIN);
        let [answer] = &forge.posted(1)[..] else { panic!("{:#?}", forge.posted(1)) };
        assert_has_all(answer, &["> grid, on `work`: Why?", "Because."]);
    };
    let (station, github) = with_github(every_forge::station());
    ask(&station, &github, &|| github.add_review(1, ("grid", true), "PENDING", "Hm.", &[]));

    let (station, gitea) = with_gitea(every_forge::station());
    let draft = json!({ "event": "PENDING", "body": "Hm." });
    ask(&station, &gitea, &|| drop(gitea.ok("grid", "POST", "pulls/1/reviews", draft.clone())));
    let reviews = gitea.ok("grid", "GET", "pulls/1/reviews", Value::Null);
    assert_eq!(reviews[1]["state"], "PENDING");
}

#[test]
fn one_person_reviews_asks_and_merges_with_claude_code_at_work_and_codex_as_the_critic() {
    let (station, _claude, mut variables) = with_model(Station::new(), "claude");
    let (station, codex, of_codex) = with_model(station, "codex");
    variables.extend(of_codex);
    // The model follows the last script in its prompt. The critic's prompt lacks the template's.
    let work = run_and_say("seq 3 >work", "It takes a mutex.");
    let judge = [
        Step::Shell("cat work; rm work; ls ~/.ssh".into()),
        Step::Say(r#"{"verdict":"approved"}"#.into()),
    ];
    std::fs::write(station.root.join("prompt.md"), format!("{{% raw %}}{work}{{% endraw %}}"))
        .unwrap();
    let station = station
        .set_text("agent.kind", "claude")
        .set_text("agent.prompt", "prompt.md")
        .set_text("critic.agent", "codex")
        .set_text("land.verify", "test -e work")
        .set("agent.pass_env", &json!(variables).to_string());
    let (station, gitea) = with_gitea(station);
    let create =
        r#"grid-beadw create --id app-1 --title Lock --description 'Guard it.' --notes "$(cat)""#;
    station.feed(create, script(&judge)).exits(0);
    station.ok(DRAIN).says("the critic approves").says("1 landed");
    assert_has_all(&codex.requests()[1].to_string(), &[r"1\n2\n3"]);
    assert_has_all(&gitea.body(1), &["It takes a mutex.", "it approved this change.", "`claude`"]);

    let answer = script(&[Step::Say("[1] Two threads write it.".into())]);
    gitea.review(1, Author, None, "", &[("work", 2, &format!("Why? {answer}"))]);
    station.ok(DRAIN).says("posted 1 answer");
    assert_eq!(codex.requests().len(), 2);

    let redo = run_and_say("echo 4 >>work", "[1] Done.\n## The whole change\nIt takes a queue.");
    gitea.say(1, Author, &format!("/grid use a queue {redo}"));
    station.ok(DRAIN).says("1 landed");
    assert_has_all(&gitea.posted(1).join("\n"), &["Two threads write it.", "Done."]);
    let body = gitea.body(1);
    assert!(body.contains("It takes a queue.") && !body.contains("mutex"), "{body}");

    gitea.merge(1);
    station.ok(DRAIN).says("1 merged");
    assert_eq!(
        station.ok(r#"grid-status; git branch --list 'grid/*'; ls "$TREES/app""#).stdout,
        ""
    );
}

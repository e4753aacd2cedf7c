use grid_model::settings::AgentKind::{Claude, Codex, Command, Pi};
use grid_model::{Bead, Problem};
use serde_json::{Value, json};

use crate::Choice;

fn choose(settings: &Value, labels: &[&str]) -> Result<Choice, Problem> {
    let mut bead = Bead::named("app-1");
    bead.set("labels", labels);
    Choice::of(&serde_json::from_value(settings.clone()).unwrap(), &bead)
}

#[test]
fn the_default_is_claude_and_a_command_alone_is_a_command() {
    let choice = choose(&json!({}), &["bug"]).unwrap();
    assert_eq!((choice.kind, choice.model, choice.unrestricted), (Claude, None, false));
    assert_eq!(choice.command, ["claude"]);

    let command = ["sh".into(), "agent.sh".into()];
    assert_eq!(choose(&json!({ "command": command }), &[]).unwrap(), Choice::command(&command));
}

#[test]
fn an_agents_own_table_wins_and_its_arguments_come_last() {
    let settings = json!({
        "kind": "codex", "command": ["usual"], "model": "usual", "args": ["-a"],
        "codex": { "command": ["own"], "model": "own", "args": ["-b"] },
    });
    let choice = choose(&settings, &[]).unwrap();
    assert_eq!((choice.kind, choice.model.as_deref()), (Codex, Some("own")));
    assert_eq!(choice.command, ["own"]);
    assert_eq!(choice.args, ["-a", "-b"]);
    assert_eq!(choose(&settings, &["model:big"]).unwrap().model.as_deref(), Some("big"));
}

#[test]
fn another_agent_gets_nothing_that_was_written_for_the_usual_one() {
    let settings = json!({
        "kind": "claude", "command": ["wrapper"], "model": "opus", "args": ["-a"],
        "unrestricted": true, "pi": { "args": ["-b"] },
    });
    let choice = choose(&settings, &["agent:pi"]).unwrap();
    assert_eq!((choice.kind, choice.model, choice.unrestricted), (Pi, None, true));
    assert_eq!(choice.command, ["pi"]);
    assert_eq!(choice.args, ["-b"]);

    let choice = choose(&settings, &["agent:command"]).unwrap();
    assert_eq!((choice.kind, choice.command.len()), (Command, 0));
}

#[test]
fn labels_that_name_no_one_thing_are_refused() {
    for (labels, why) in [
        (&["agent:emacs"][..], "names no agent"),
        (&["agent:pi", "agent:codex"], "exactly one"),
        (&["model:"], "exactly one"),
        (&["model: --help"], "exactly one"),
    ] {
        let problem = choose(&json!({}), labels).unwrap_err().to_string();
        assert!(problem.contains(why), "{labels:?}: {problem}");
    }
}

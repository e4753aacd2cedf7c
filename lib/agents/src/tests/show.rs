use grid_model::settings::AgentKind::{self, Claude, Codex, Command, Pi};
use serde_json::json;

use super::{NAMED, recorded};
use crate::agent;

fn shown(kind: AgentKind, run: &str) -> Vec<String> {
    recorded(kind, run).iter().filter_map(|line| agent(kind).show(line)).collect()
}

#[test]
fn a_run_reads_as_its_calls_results_and_messages() {
    for kind in NAMED {
        let [call, result, message] = &shown(kind, "success")[..] else { panic!("{kind:?}") };
        assert!(call.starts_with("$ ") && call.contains("git commit -m work"), "{call}");
        assert!(result.starts_with("  [w ") && result.contains("1 file changed"), "{result}");
        assert_eq!(message, "Added a.txt.");
    }
    assert_eq!(shown(Codex, "patch"), ["> add /repo/wt/b.txt", "Done."]);
}

#[test]
fn an_error_is_shown_once() {
    for kind in NAMED {
        let shown = shown(kind, "401");
        assert!(
            matches!(&shown[..], [error] if error.starts_with("! ") && error.contains("key")),
            "{shown:?}"
        );
    }
}

#[test]
fn other_tools_and_long_results_are_shown_in_short() {
    let edit = json!({ "type": "tool_use", "name": "Edit", "input": { "old_string": "a", "file_path": "a.rs" } });
    let event = json!({ "type": "assistant", "message": { "content": [edit] } });
    assert_eq!(agent(Claude).show(&event.to_string()).unwrap(), "> Edit a.rs");

    let content = json!([{ "text": format!("{}\n2\n3\n4\n5\n6\n7", "é".repeat(500)) }]);
    let event =
        json!({ "type": "tool_execution_end", "result": { "content": content }, "isError": true });
    let expected = format!("  {}...\n  2\n  3\n  4\n  5\n  (2 more)\n  (failed)", "é".repeat(100));
    assert_eq!(agent(Pi).show(&event.to_string()), Some(expected));
}

#[test]
fn what_is_no_event_is_shown_as_it_is() {
    let event = r#"{"type":"new_kind"}"#;
    for kind in NAMED {
        assert_eq!(agent(kind).show("a warning").as_deref(), Some("a warning"));
        assert_eq!(agent(kind).show(event), None);
        assert_eq!(agent(kind).show(r#"{"type":"agent_end","messages":[{"text":"a \",b"#), None);
    }
    assert_eq!(agent(Command).show(event).as_deref(), Some(event));
}

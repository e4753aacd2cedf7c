//! Views and windows.

use proptest::prelude::*;

use super::*;

fn window(locator: &Locator, options: Value) -> anyhow::Result<Value> {
    crate::load_window(locator, serde_json::from_value(options).unwrap()).map(|all| json!(all))
}

#[test]
fn a_view_cuts_between_characters_and_leaves_arguments_as_json() {
    let store = Store::new();
    let long = "é".repeat(300);
    let call = with(call("t"), json!({ "input": { "command": long } }));
    let locator = store.claude(&[
        said("ask", ""),
        block("a", "ask", "m", words(&long)),
        block("b", "a", "m", call),
    ]);
    let view = View { tail_messages: Some(0), max_message_chars: Some(1), ..View::default() };
    let session = crate::load(&locator, view.clamped()).unwrap();
    assert_eq!((texts(&session.messages), session.total_message_count), (vec!["é".repeat(256)], 2));
    let arguments: Value =
        serde_json::from_str(&session.messages[0].tool_calls[0].arguments).unwrap();
    assert_eq!(arguments["truncated"].as_str().unwrap().chars().count(), 256);
    assert_eq!(session.messages[0].meta("truncated"), Some("true"));
}

#[test]
fn media_is_inline_or_described_and_the_summary_is_of_the_whole() {
    let store = Store::new();
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAAAA==" } });
    let locator = store.claude(&[
        row("user", "a", "", json!({ "content": [image] })),
        block("b", "a", "m", words("A cat.")),
    ]);
    let part =
        |options| window(&locator, options).unwrap()["session"]["messages"][0]["content"][0].take();
    assert_eq!(
        part(json!({ "max_inline_media_bytes": 4 }))["image_url"]["url"],
        "data:image/png;base64,AAAAAA=="
    );
    assert_eq!(part(json!({ "max_inline_media_bytes": 3 }))["decoded_bytes"], 4);
    assert_eq!(part(json!({ "inline_media": "metadata" }))["type"], "media_reference");
    let summary = &window(&locator, json!({ "message_limit": 1 })).unwrap()["summary"];
    assert_eq!(
        [&summary["last_assistant_text"], &summary["end_of_turn"]],
        [&json!("A cat."), &json!(true)]
    );
    assert!(window(&locator, json!({ "message_tail": 1, "message_offset": 0 })).is_err());
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_window_is_that_stretch_of_the_whole(count in 0..12usize, offset in 0..14usize, limit in 0..14usize) {
        let store = Store::new();
        let locator = store.claude(&chain(count));
        let all = whole(&locator).messages;
        let found = window(&locator, json!({ "message_offset": offset, "message_limit": limit })).unwrap();
        let expected: Vec<_> = all.iter().skip(offset).take(limit).collect();
        prop_assert_eq!(&found["session"]["messages"], &json!(expected));
        prop_assert_eq!(&found["window"]["newer_items"], count.saturating_sub(offset + limit));
        let tail = window(&locator, json!({ "message_tail": limit })).unwrap();
        prop_assert_eq!(&tail["session"]["messages"], &json!(all[count.saturating_sub(limit)..]));
    }
}

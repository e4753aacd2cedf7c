//! Following a conversation, and the index of them all.

use std::fs;
use std::time::{Duration, Instant};

use grid_service::{Request, Roots, Service};
use grid_transcripts::{Homes, Query};
use serde_json::{Value, json};

use crate::support::{Client, Conversation, Station, assert_has};

/// Within a test's patience, only a notification can wake it.
const SLOW: &str = "exec grid-sessions serve --poll-ms 60000";

#[test]
fn a_follower_gets_each_change_in_sequence_and_outlives_an_error() {
    let station = Station::plain();
    let (mut client, mut conversation) =
        (Client::of(&station), Conversation::new(&station, "one", &["a", "b"]));
    let following = client.call(
        "sessions.follow",
        json!({ "locator": conversation.locator(), "view": { "tail_messages": 1 } }),
    );
    assert!(client.unread.is_empty());
    assert_has(
        &following["initial"],
        json!({ "type": "session_snapshot", "reason": "initial", "sequence": 1 }),
    );
    assert_eq!(following["initial"]["session"]["messages"][0]["content"], "b");
    assert_eq!(client.state(), json!({ "type": "runtime_state", "state": "persisted" }));

    conversation.add(&["c"]);
    assert_has(
        &client.change(),
        json!({ "type": "messages_appended", "sequence": 2, "total_message_count": 3 }),
    );
    fs::remove_dir_all(station.home.join(".claude")).unwrap();
    assert_has(
        &client.change(),
        json!({ "type": "watch_error", "sequence": 3, "recoverable": true }),
    );
    Conversation::new(&station, "other", &["x"]);
    station.ok("cd ~/.claude/projects/work; mv other.jsonl one.jsonl");
    assert_has(
        &client.change(),
        json!({ "type": "session_snapshot", "sequence": 4, "reason": "source_changed" }),
    );

    for removed in [true, false] {
        assert_eq!(
            client.call("sessions.unfollow", json!({ "subscription": following["subscription"] }))
                ["removed"],
            removed
        );
    }
    // That the transcript grew was no evidence of work.
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
#[cfg_attr(feature = "posix", ignore = "it is about notifications")]
fn the_end_of_one_subscription_leaves_another_its_notifications() {
    let station = Station::plain();
    let (mut client, mut conversation) =
        (Client::running(&station, SLOW), Conversation::new(&station, "one", &["a"]));
    let [first, _] = [(); 2]
        .map(|()| client.call("sessions.follow", json!({ "locator": conversation.locator() })));
    client.call("sessions.unfollow", json!({ "subscription": first["subscription"] }));
    for text in ["b", "c", "d"] {
        conversation.add(&[text]);
        assert_eq!(client.change()["messages"][0]["content"], text);
    }
}

#[test]
fn an_index_tells_each_revision_even_of_a_home_that_is_not_there_yet() {
    let station = Station::plain();
    let mut client = Client::running(&station, SLOW);
    let index = client
        .call("sessions.index.subscribe", json!({ "harnesses": ["claude-code"], "limit": 1 }));
    assert_has(&index, json!({ "subscription": "index-sub-1", "revision": 1, "initial": [] }));
    let expect = |client: &mut Client, revision: u64, expected: &str| {
        let event = client.notified("sessions.index_event");
        let name = |change: &Value| {
            let key = change.get("key").unwrap_or(&change["descriptor"]["locator"]);
            format!("{} {}", change["kind"].as_str().unwrap(), key["session_id"].as_str().unwrap())
        };
        let changes: Vec<_> = event["changes"].as_array().unwrap().iter().map(name).collect();
        assert_eq!((&event["revision"], &*changes.join(", ")), (&json!(revision), expected));
    };
    let mut one = Conversation::new(&station, "one", &["a"]);
    expect(&mut client, 2, "added one");
    one.add(&["b"]);
    expect(&mut client, 3, "updated one");
    // Of two that were updated within a millisecond, the first by name is the newer.
    let newer = Conversation::new(&station, "newer", &["a"]);
    expect(&mut client, 4, "added newer, removed one");

    let resize = json!({ "subscription": "index-sub-1", "limit": 2 });
    let resized = client.call("sessions.index.resize", resize.clone());
    assert_eq!(
        (&resized["revision"], resized["initial"].as_array().unwrap().len()),
        (&json!(5), 2)
    );
    fs::remove_file(&newer.path).unwrap();
    expect(&mut client, 6, "removed newer");
    fs::write(&newer.path, "junk\n").unwrap();
    assert_eq!(client.notified("sessions.index_event")["error"]["recoverable"], true);
    assert_eq!(
        client.call("sessions.index.unsubscribe", json!({ "subscription": "index-sub-1" }))["removed"],
        true
    );
    assert_eq!(client.fault("sessions.index.resize", resize)["name"], "invalid_argument");
}

#[test]
#[cfg_attr(feature = "posix", ignore = "it is about notifications")]
fn an_index_reads_nothing_between_reconciliations() {
    let station = Station::plain();
    let mut conversation = Conversation::new(&station, "one", &["a"]);
    // What is written through a link in another folder gives no notification in this one.
    let link = station.home.join("link");
    fs::hard_link(std::mem::replace(&mut conversation.path, link.clone()), link).unwrap();
    let homes =
        Homes { claude_code: Some(station.home.join(".claude/projects")), ..Homes::default() };
    let roots = Roots { homes, store: None, station: None, fallback_station: None };
    let (service, began) =
        (Service::new(&roots, Duration::from_millis(250)).unwrap(), Instant::now());
    service.execute(Request::WatchIndex(Query::default()), |reply| reply.unwrap());
    let poll = |second| {
        let mut events = Vec::new();
        let rest = service.poll(began + Duration::from_secs(second), |event| {
            events.push(event);
            Ok(())
        });
        (events.len(), rest.unwrap().as_secs())
    };
    assert_eq!(poll(0), (0, 60));
    conversation.add(&["b"]);
    assert_eq!([poll(59), poll(60)], [(0, 1), (1, 60)]);
}

#[test]
fn subscriptions_and_their_rows_have_limits() {
    let station = Station::plain();
    let (mut client, locator) =
        (Client::of(&station), Conversation::new(&station, "one", &["a"]).locator());
    for count in [0, 2049] {
        assert_eq!(
            client
                .fault("sessions.activity.subscribe", json!({ "locators": vec![&locator; count] }))
                ["code"],
            -32602
        );
        assert_eq!(
            client.fault("sessions.index.subscribe", json!({ "limit": count }))["code"],
            -32602
        );
    }
    for _ in 0..512 {
        client.call("sessions.activity.subscribe", json!({ "locators": [locator] }));
    }
    assert_eq!(client.fault("sessions.follow", json!({ "locator": locator }))["name"], "busy");
}

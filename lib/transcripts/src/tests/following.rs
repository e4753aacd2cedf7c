//! A client that applies each change has what a fresh load would give.

use proptest::prelude::*;

use super::*;
use crate::{Change, Follower, SnapshotReason};

struct Client {
    follower: Follower,
    messages: Vec<Message>,
}

impl Client {
    fn of(locator: &Locator, view: View) -> Self {
        let (follower, Change::SessionSnapshot { session, .. }) =
            Follower::start(locator, view).unwrap()
        else {
            panic!("it did not begin with a snapshot")
        };
        Self { follower, messages: session.messages }
    }

    /// Applies all that there is, and names each change.
    fn catch_up(&mut self) -> Vec<&'static str> {
        let apply = |change| match change {
            Change::SessionSnapshot { reason, session } => {
                self.messages = session.messages;
                if reason == SnapshotReason::SourceChanged { "replaced" } else { "rewritten" }
            }
            Change::MessagesAppended { messages, .. } => {
                self.messages.extend(messages);
                "appended"
            }
            Change::WatchError { .. } => "error",
        };
        std::iter::from_fn(|| self.follower.poll()).map(apply).collect()
    }

    #[track_caller]
    fn sees(&mut self, changes: &[&str], text: &str) {
        assert_eq!((&*self.catch_up(), &*texts(&self.messages).concat()), (changes, text));
    }
}

#[test]
fn each_kind_of_change_to_the_file_is_told_for_what_it_is() {
    let store = Store::new();
    let locator = store.claude(&chain(2));
    let line = lines(&[said("2", "1")]);
    let mut client = Client::of(&locator, View::WHOLE);
    append(&locator, &line[..20]);
    client.sees(&[], "01");
    append(&locator, &line[20..]);
    client.sees(&["appended"], "012");
    append(&locator, lines(&[said("b", "0")]));
    client.sees(&["rewritten"], "0b");
    store.claude(&chain(1));
    client.sees(&["rewritten"], "0");
    store.claude(&[said("x", ""), said("y", "x")]);
    client.sees(&["rewritten"], "xy");
    fs::rename(store.write(Harness::Pi, "other", &chain(3)).path(), locator.path()).unwrap();
    client.sees(&["replaced"], "012");
    fs::remove_file(locator.path()).unwrap();
    client.sees(&["error"], "012");
    store.claude(&chain(1));
    client.sees(&["replaced"], "0");
}

#[test]
fn a_rewrite_in_the_middle_that_keeps_the_size_is_noticed() {
    let store = Store::new();
    let mut rows = chain(3000);
    let locator = store.claude(&rows);
    let mut client = Client::of(&locator, View::WHOLE);
    rows[1500]["message"]["content"] = "****".into();
    store.claude(&rows);
    fs::File::open(locator.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(client.catch_up(), ["rewritten"]);
    assert_eq!(client.messages[1500].text(), "****");
}

#[test]
fn a_large_append_comes_in_parts() {
    let store = Store::new();
    let locator = store.claude(&chain(1));
    let mut client = Client::of(&locator, View::WHOLE);
    let output = "x".repeat(3 << 20);
    append(
        &locator,
        lines(
            &[("a", "0"), ("b", "a"), ("c", "b")]
                .map(|(id, parent)| result(id, parent, "t", &output)),
        ),
    );
    assert_eq!((client.catch_up(), client.messages.len()), (vec!["appended"; 2], 4));
}

/// Any row, after any parent, even one that is still to come.
fn any_row(at: usize, kind: u8, back: i8) -> Value {
    let id = &*at.to_string();
    let parent = &*(at as i64 - i64::from(back)).to_string();
    let answer = &*format!("m{}", at / 3);
    match kind {
        0 | 1 => said(id, parent),
        2 | 3 => block(id, parent, answer, words(id)),
        4 => block(id, parent, answer, call(id)),
        5 => block(id, parent, answer, json!({ "type": "thinking", "thinking": id })),
        6 => result(id, parent, parent, id),
        7 => with(
            row("system", id, "", Value::Null),
            json!({ "subtype": "compact_boundary", "logicalParentUuid": parent }),
        ),
        8 => with(said(id, parent), json!({ "isCompactSummary": true })),
        9 => json!({ "type": "attachment", "uuid": id, "parentUuid": parent }),
        _ => json!("no row"),
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn however_the_bytes_arrive(
        rows in prop::collection::vec((0..11u8, prop_oneof![6 => Just(1i8), 1 => -2..6i8]), 1..25),
        piece in 20..500usize,
        display_history: bool,
    ) {
        let rows: Vec<_> = rows.into_iter().enumerate().map(|(at, (kind, back))| any_row(at, kind, back)).collect();
        let store = Store::new();
        let view = View { display_history, ..View::default() };
        let locator = store.claude(&[]);
        let mut client = Client::of(&locator, view);
        for bytes in lines(&rows).as_bytes().chunks(piece) {
            append(&locator, bytes);
            prop_assert!(!client.catch_up().contains(&"error"));
            prop_assert_eq!(&client.messages, &crate::load(&locator, view).unwrap().messages);
        }
    }
}

//! A reduction is smaller, and loses nothing.

use grid_model::{Code, Problem};
use proptest::prelude::*;

use super::*;
use crate::{Role, reduce};

#[test]
fn with_nothing_to_gain_nothing_is_written() {
    let store = Store::new();
    for (count, code) in [(0, Code::BadUsage), (9, Code::Unsupported)] {
        let error =
            reduce(&store.claude(&chain(count)), Harness::Pi, 6, &store.path("out")).unwrap_err();
        assert_eq!(Problem::of(&error).code, code);
    }
    assert!(!store.path("out").exists());
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn the_sidecar_lines_that_it_names_restore_the_original(sizes in prop::collection::vec(0..3000usize, 1..150), keep in 1..8usize) {
        let store = Store::new();
        let mut rows = vec![said("ask", "")];
        let mut last = "ask".to_owned();
        for (at, size) in [9000].iter().chain(&sizes).chain(&[0; 4]).enumerate() {
            let asked = format!("a{at}");
            let answered = format!("r{at}");
            rows.extend([block(&asked, &last, &asked, call(&asked)), result(&answered, &asked, &asked, &"é".repeat(*size))]);
            last = answered;
        }
        let locator = store.claude(&rows);
        let original = whole(&locator).messages;
        let reduced = reduce(&locator, Harness::Codex, keep, &store.path("out")).unwrap();
        let short = &reduced.session.messages;
        prop_assert_eq!(&short[short.len() - keep..], &original[original.len() - keep..]);
        prop_assert!(short.windows(2).all(|two| two[1].role != Role::Tool || !two[0].tool_calls.is_empty()));
        prop_assert!(reduced.bootstrap_prompt.len() < 64 << 10 && reduced.bootstrap_prompt.contains("## user\nask\n"));

        let sidecar = fs::read_to_string(&reduced.receipt.sidecar_path).unwrap();
        let sidecar: Vec<Value> = sidecar.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let start = |message: &Message| Some(message.meta("sidecar_line")?.parse::<usize>().unwrap() - 1);
        let restored = short.iter().enumerate().flat_map(|(at, message)| match start(message) {
            Some(from) => sidecar[from..short[at + 1..].iter().find_map(start).unwrap_or(sidecar.len())].to_vec(),
            None => vec![json!(message)],
        });
        prop_assert!(Value::from_iter(restored) == json!(original));
    }
}

//! What an agent is told.

use serde_json::json;

use super::station;

const KEEP: &str = r#"cat >"$HOME/prompt""#;

on_each_provider!(a_large_hostile_description_arrives_byte_for_byte);

fn a_large_hostile_description_arrives_byte_for_byte(provider: &str) {
    let description = "--help 'a' \"b\" $(touch x) `c` {{ 7*7 }} \\n é\r\n\t".repeat(4500) + "end";
    assert!(description.len() > 200_000);
    let job = json!({"id": "app-1", "description": description}).to_string();
    let station = station(r#"sed '/^Nobody is watching/q' >"$HOME/prompt""#).provider(provider);
    for how in ["", "--long-lived"] {
        station.feed(&format!("grid-spawn run {how}"), &*job).exits(0);
        assert!(station.await_line("prompt").contains(&format!("\n{description}\n")), "{how}");
    }
}

#[test]
fn the_default_gives_the_whole_bead_and_the_rules() {
    let station = station(KEEP).set("substation", r#"[{ name = "app" }]"#);
    station.ok("grid-beadw create --id app-1 --title T1 --description D2 --design G3 --acceptance A4 --notes N5
        grid-spawn run app-1");
    let prompt = station.await_line("prompt");
    for words in [
        "T1",
        "D2",
        "G3",
        "A4",
        "N5",
        "Do not push",
        "Do not stash",
        "or close the bead",
        "BLOCKED:",
    ] {
        assert!(prompt.contains(words), "{words} in {prompt}");
    }
}

#[test]
fn a_replaced_template_is_read_from_the_root_checkout() {
    let station = station(KEEP).set_text("agent.prompt", "prompt.md");
    station.sh("grid-spawn run app-1").fails(1, "template_failed");
    station.within("app-1", "echo 'edited by the agent' >prompt.md");
    station.ok("printf '{{ bead.id }} on {{ worktree.branch }}' >prompt.md; grid-spawn run app-1");
    assert_eq!(station.await_line("prompt"), "app-1 on grid/app-1");
    let misspelt = station.sh("echo '{{ bead.titel }}' >prompt.md; grid-spawn run app-1");
    misspelt.fails(1, "template_failed");
}

#[test]
fn a_mistake_in_the_template_is_found_before_any_claim() {
    let station = crate::support::Station::new().agent(KEEP).bead("app-1");
    let station = station.set_text("agent.prompt", "prompt.md");
    let ran =
        station.sh("echo '{% if bead.descripton %}x{% endif %}' >prompt.md; grid-dispatch --drain");
    ran.exits(1).says("did you mean `bead.description`");
    station.sh("echo >prompt.md; grid-dispatch --drain").exits(1).says("is empty");
    assert_eq!(station.sessions("app-1").len(), 0);
}

#[test]
fn a_piped_bead_is_understood_or_refused_with_its_line() {
    let station = station(KEEP);
    let jobs = r#"{"id":"app-1","acceptance_criteria":["It runs"]}
        {"id":"app-2","labels":{"human":true}}"#;
    let ran = station.feed("grid-spawn run", jobs).exits(2).says(r#"line 2: "labels" cannot be"#);
    assert_eq!(ran.ids(), ["app-1"]);
    assert!(station.await_line("prompt").contains("\n- It runs\n"));
}

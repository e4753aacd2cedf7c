//! Programs that are taken for ACP agents, and misbehave.

use serde_json::json;

use crate::support::Station;

const HANDSHAKE: &str = r#"send() { echo '{"jsonrpc":"2.0",'"$1"'}'; }
    say() { send '"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}}'; }
    done_() { send '"id":"session/prompt","result":{"stopReason":"end_turn"}'; }
    read -r _; echo 'Loaded cached credentials.'; send '"id":"initialize","result":{"protocolVersion":1}'
    read -r _; send '"id":"session/new","result":{"sessionId":"s"}'; read -r _
"#;

fn station(script: &str) -> Station {
    let station = Station::new().agent(script).set_text("agent.kind", "acp");
    station.set("sandbox.enabled", "false").set_text("spawn.orphan_grace", "10ms").bead("app-1")
}

#[test]
fn each_misbehaviour_has_a_clear_error_and_leaves_no_process() {
    let endless = format!(r"{HANDSHAKE} tr '\0' x </dev/zero");
    let newer = r#"read -r _; echo '{"jsonrpc":"2.0","id":"initialize","result":{"protocolVersion":2}}'; sleep 600"#;
    for (script, timeout, reason) in [
        ("sleep 600 & sleep 600", "300ms", "did not answer its protocol's handshake in time"),
        ("yes Usage: agent", "1h", r#"it does not speak ACP, and prints "Usage: agent""#),
        ("echo Hello", "1h", "it ended before it answered ACP's handshake"),
        ("cat", "1h", "it refused initialize"),
        (newer, "1h", "it speaks version 2 of ACP"),
        (&endless, "1h", "it printed a line of over 32 MiB"),
        (&format!("{HANDSHAKE} say Half"), "1h", "it ended without giving a result"),
    ] {
        let station = station(script).set_text("agent.timeout", timeout);
        station.sh("grid-spawn run app-1").says(reason).fails(1, "agent_failed");
    }
}

#[test]
fn a_key_that_comes_in_fragments_is_masked() {
    let script = format!("{HANDSHAKE} say made-up-mo; say del-key-0123456789; done_");
    let station = station(&script).env("OPENAI_API_KEY", "made-up-model-key-0123456789");
    let summary = station.ok("grid-spawn run app-1").job()["exit"]["summary"].take();
    assert_eq!(summary, grid_sys::secrets::MASK);
    station.sh("grep -r made-up-model .git/grid/sessions --exclude=*.json").exits(1);
}

#[test]
fn status_and_doctor_say_that_no_cap_on_spending_binds() {
    let station = station(&format!("{HANDSHAKE} touch work; done_; sleep 600"));
    let station = station.set_text("spawn.exit_grace", "10ms");
    station.ok("grid-dispatch --drain").says("1 landed");
    assert_eq!(station.ok("grid-status").job()["spend"]["binding"], "rounds_and_time");
    for command in ["grid-status --markdown", "grid doctor"] {
        assert!(station.ok(command).stdout.contains("no cap on spending can stop it"));
    }
    station.sh("grid-spawn start --interactive app-1").says("no screen of its own");
}

#[test]
fn init_writes_the_command_and_what_the_sandbox_must_allow() {
    for profile in &grid_agents::acp::PROFILES {
        let station = Station::plain();
        let init = format!("grid init --prefix app --agent {}", profile.name);
        station.sh(&format!("mkdir ~/.gemini; touch ~/.gemini/oauth_creds.json; {init}"));
        station.sh(&init).says("left as it is");
        let settings = json!(station.opened().settings);
        assert_eq!(
            [&settings["agent"]["kind"], &settings["agent"]["command"][0]],
            ["acp", profile.name]
        );
        if profile.name == "gemini" {
            assert_eq!(settings["agent"]["command"], json!(["gemini", "--acp"]));
            assert_eq!(settings["sandbox"]["allow"], json!(["oauth2.googleapis.com"]));
            assert_eq!(settings["sandbox"]["read"], json!(["~/.gemini/oauth_creds.json"]));
        }
    }
}

//! What an agent is given of its caller's environment, and where credentials must not show.

use super::{IDLE, await_text, station};

const KEY: &str = "made-up-key-0123456789";

on_each_provider!(
    only_listed_variables_pass_and_the_settings_have_the_last_word,
    a_credential_is_in_no_argv_record_or_state_file,
);

fn only_listed_variables_pass_and_the_settings_have_the_last_word(provider: &str) {
    let dropped =
        "GH_TOKEN SSH_AUTH_SOCK CLAUDECODE DATABASE_URL AWS_OTHER GIT_DIR OPENAI_API_KEY TMUX";
    let passed = "ANTHROPIC_API_KEY AWS_REGION CARGO_HOME LC_TIME MY_ONE";
    let station = station(r#"env >"$HOME/env""#)
        .provider(provider)
        .set("agent.pass_env", r#"["MY_*"]"#)
        .set("agent.drop_env", r#"["OPENAI_*"]"#)
        .set("agent.env", r#"{ TZ = "mine", NEW = "a b", GRID_INSTANCE_TOKEN = "fixed" }"#);
    let given = format!("{dropped} {passed} TZ").replace(' ', "=C ") + "=C";
    station.ok(&format!("{given} grid-spawn run app-1"));
    let env = station.await_line("env");
    let value = |name| env.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    for name in dropped.split(' ') {
        assert_eq!(value(name), None, "{name}");
    }
    for name in passed.split(' ') {
        assert_eq!(value(name), Some("C"), "{name}");
    }
    assert_eq!(["TZ", "NEW", "GRID_SLOT"].map(value), ["mine", "a b", "0"].map(Some));
    assert_eq!(value("GRID_INSTANCE_TOKEN").unwrap().len(), 32);
    assert_eq!(value("PATH").unwrap(), station.ok("echo $PATH").text());
}

fn a_credential_is_in_no_argv_record_or_state_file(provider: &str) {
    let station = station(&format!(r#"env; echo "$ANTHROPIC_API_KEY" >&2; echo end.; {IDLE}"#))
        .provider(provider)
        .env("ANTHROPIC_API_KEY", KEY)
        .env("HTTPS_PROXY", &format!("http://me:{}@127.0.0.1:1", &KEY[3..]));
    let mut seen = station.ok("grid-spawn start app-1").stdout;
    await_text(&station, "grid-spawn logs app-1", "end.");
    for pid in station.processes() {
        seen += &std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    }
    seen += &station.ok("grid-spawn stop app-1; find .git/grid* -type f -exec cat {} +").stdout;
    assert!(seen.contains("ANTHROPIC_API_KEY=[redacted]") && !seen.contains(&KEY[3..]), "{seen}");
}

#[test]
fn doctor_says_which_credential_is_billed() {
    let station = crate::support::Station::new()
        .script("../bin/stand-in", "echo 1.0")
        .set("agent.claude.command", r#"["stand-in"]"#)
        .set("sandbox.enabled", "false")
        .env("ANTHROPIC_API_KEY", KEY);
    let said = station.ok("grid doctor 2>&1").stdout;
    assert!(said.contains("would use ANTHROPIC_API_KEY") && !said.contains(KEY), "{said}");
    let station = station.set("agent.drop_env", r#"["ANTHROPIC_API_KEY"]"#);
    assert!(station.ok("grid doctor 2>&1").stdout.contains("own login"));
}

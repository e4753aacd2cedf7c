use std::path::Path;

use grid_model::AttemptId;
use grid_model::report::word;
use grid_model::settings::AgentKind::{self, Claude, Codex, Command, Pi};
use grid_sys::Env;

use crate::{Choice, Launch, agent};

fn choice(kind: AgentKind) -> Choice {
    let model = Some("m".into());
    let args = vec!["--extra".into()];
    Choice { kind, command: vec![word(kind)], model, args, unrestricted: false }
}

fn argv(choice: &Choice, resume: Option<&str>, screen_prompt: Option<&str>) -> String {
    let attempt = AttemptId::generate();
    let screen_prompt = screen_prompt.map(Path::new);
    let writable = &[Path::new("/git"), Path::new("/git/own")];
    let argv = agent(choice.kind).argv(&Launch {
        choice,
        attempt,
        resume,
        max_usd: 2.5,
        screen_prompt,
        speaks_protocol: false,
        hooks: &[],
        writable,
    });
    argv.join(" ").replace(&attempt.as_uuid(), "ATTEMPT")
}

#[test]
fn claude_names_a_new_conversation_after_the_attempt() {
    let claude = choice(Claude);
    let rights = "--permission-mode=acceptEdits --allowedTools=Bash";
    assert_eq!(
        argv(&claude, None, None),
        format!(
            "claude -p --output-format=stream-json --verbose {rights} --session-id=ATTEMPT --model=m --max-budget-usd=2.5 --extra"
        )
    );
    assert_eq!(
        argv(&claude, Some("c1"), Some("/p")),
        format!(
            "claude {rights} --resume=c1 --model=m --extra --allowedTools=Read(//p) -- Do the task in @\"/p\""
        )
    );
}

#[test]
fn codex_keeps_its_sandbox_on_a_resume_and_on_its_screen() {
    let codex = choice(Codex);
    let rest = "--sandbox=workspace-write --add-dir=/git --add-dir=/git/own --model=m --extra";
    let retries = "--config=features.unbounded_connection_retries=false";
    let exec = format!("codex exec --json --config=approval_policy=\"never\" {retries} {rest}");
    assert_eq!(argv(&codex, None, None), format!("{exec} -- -"));
    assert_eq!(argv(&codex, Some("c1"), None), format!("{exec} resume -- c1 -"));
    assert_eq!(
        argv(&codex, Some("c1"), Some("/p")),
        format!(
            "codex resume --no-daemon --ask-for-approval=never {rest} -- c1 Read the file /p and do the task in it."
        )
    );
}

#[test]
fn pi_attaches_the_prompt_on_its_screen_and_a_command_is_run_as_it_is() {
    assert_eq!(
        argv(&choice(Pi), Some("c1"), None),
        "pi --print --mode json --session c1 --model m --extra"
    );
    assert_eq!(
        argv(&choice(Pi), None, Some("/p")),
        "pi --model m @/p Do the task in this file. --extra"
    );
    assert_eq!(argv(&choice(Command), Some("c1"), Some("/p")), "command --extra");
}

#[test]
fn unrestricted_selects_the_agents_own_wider_mode() {
    let wide = |kind| argv(&Choice { unrestricted: true, ..choice(kind) }, None, None);
    assert!(wide(Claude).contains("--verbose --permission-mode=bypassPermissions --session-id"));
    assert!(wide(Codex).contains("--sandbox=danger-full-access --model"));
    assert_eq!(wide(Pi), argv(&choice(Pi), None, None));
}

#[test]
fn transcripts_are_found_by_their_whole_id() {
    for (kind, variable, file) in [
        (Claude, "HOME", ".claude/projects/-repo/c1.jsonl"),
        (Claude, "CLAUDE_CONFIG_DIR", "projects/-repo/c1.jsonl"),
        (Codex, "HOME", ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-c1.jsonl"),
        (Codex, "CODEX_HOME", "sessions/2026/01/02/rollout-2026-01-02T03-04-05-c1.jsonl"),
        (Pi, "HOME", ".pi/agent/sessions/--repo--/2026-01-02_c1.jsonl"),
        (Pi, "PI_CODING_AGENT_DIR", "sessions/--repo--/2026-01-02_c1.jsonl"),
        (Pi, "PI_CODING_AGENT_SESSION_DIR", "2026-01-02_c1.jsonl"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, "").unwrap();
        let env = Env::from_iter([(variable, dir.path())]);
        assert_eq!(agent(kind).transcript(&env, "c1"), Some(file));
        for other in ["1", "", "../-repo/c1"] {
            assert_eq!(agent(kind).transcript(&env, other), None);
        }
    }
}

#[test]
fn billing_names_the_credential_and_never_its_value() {
    for (kind, names, expected) in [
        (Claude, "", "own login"),
        (Claude, "CLAUDE_CODE_OAUTH_TOKEN", "the subscription"),
        (Claude, "CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY"),
        (Claude, "ANTHROPIC_API_KEY CLAUDE_CODE_USE_BEDROCK", "cloud account"),
        (Codex, "OPENAI_API_KEY", "alone is not used"),
        (Codex, "OPENAI_API_KEY CODEX_API_KEY", "drop_env = [\"CODEX_API_KEY\"]"),
        (Pi, "GROQ_API_KEY OPENAI_API_KEY PATH", "among GROQ_API_KEY, OPENAI_API_KEY"),
    ] {
        let env = names.split_whitespace().map(|name| (name, "hush")).collect();
        let said = agent(kind).billing(&env).unwrap();
        assert!(said.contains(expected) && !said.contains("hush"), "{said}");
    }
}

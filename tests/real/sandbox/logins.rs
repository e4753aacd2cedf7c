//! A made-up subscription, renewed by a scripted token server while two agents use it.

use serde_json::json;

use crate::installed::run_and_say;
use crate::support::{Station, eventually};

for_each_agent!(a_login_is_renewed_outside_and_stays_the_users_own);

/// The payloads of two JSON Web Tokens: one that names a user of ChatGPT, and one that has ended.
const OF_A_USER: &str = "eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF91c2VyX2lkIjoidSIsImNoYXRncHRfYWNjb3VudF9pZCI6ImEifX0";
const ENDED: &str = "eyJleHAiOjF9";

/// The login's file from the home folder, its text, and a jq program that makes it due again.
fn login(agent: &str) -> (&'static str, String, String) {
    let access = format!("sk-ant-oat.{ENDED}.access-0");
    match agent {
        "claude" => {
            let scopes = ["user:inference", "user:profile"];
            let oauth = json!({ "accessToken": access, "refreshToken": "refresh-0", "expiresAt": 1, "scopes": scopes });
            (
                "claude/.credentials.json",
                json!({ "claudeAiOauth": oauth }).to_string(),
                ".claudeAiOauth.expiresAt = 1".into(),
            )
        }
        "codex" => {
            let id_token = format!("e30.{OF_A_USER}.x");
            let tokens = json!({ "id_token": id_token, "access_token": access, "refresh_token": "refresh-0", "account_id": "a" });
            let text = json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" });
            (
                "codex/auth.json",
                text.to_string(),
                format!(r#".tokens.access_token = "sk-ant-oat.{ENDED}.access-1""#),
            )
        }
        _ => {
            let oauth =
                json!({ "type": "oauth", "access": access, "refresh": "refresh-0", "expires": 1 });
            (
                "pi/auth.json",
                json!({ "anthropic": oauth }).to_string(),
                ".anthropic.expires = 1".into(),
            )
        }
    }
}

fn with_subscription(station: Station, model_url: &str, port: &str) -> Station {
    let url = format!("http://127.0.0.1:{port}");
    station.ok(&format!(
        r#"sed -i 's,{model_url},{url},; s/^env_key.*/requires_openai_auth = true/' ~/*/config.toml ~/*/models.json || true"#
    ));
    let certificate = station.home.join("cert.pem").display().to_string();
    station
        .env("ANTHROPIC_API_KEY", "")
        .env("CODEX_API_KEY", "")
        .env("ANTHROPIC_BASE_URL", &url)
        .env("HTTPS_PROXY", &url)
        .env("NO_PROXY", "127.0.0.1")
        .env("NODE_EXTRA_CA_CERTS", &certificate)
        .set_text("agent.env.CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{url}/oauth/token"))
}

fn a_login_is_renewed_outside_and_stays_the_users_own(agent: &str) {
    let (file, text, makes_due) = login(agent);
    let waits = format!(
        "touch begun; until grep -q access-2 ~/{file}; do sleep 0.1; done; cp ~/{file} seen"
    );
    let task = run_and_say(&waits, "Went on.");
    let (station, model) = super::agents::station(agent, &task);
    station.feed(r#"grid-beadw create --id app-2 --title T --description "$(cat)""#, task).exits(0);
    std::fs::write(station.home.join(file), text).unwrap();
    std::fs::write(station.home.join("server.py"), include_str!("token_server.py")).unwrap();
    station.ok("cd; openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=made-up \
        -addext subjectAltName=DNS:platform.claude.com");
    let server =
        station.background(&format!("cd; exec python3 server.py {} 2>server.log", model.url()));
    let port = station.await_line("port");
    let station = with_subscription(station, &model.url(), &port);

    station.ok("grid-spawn start app-1 app-2");
    for bead in ["app-1", "app-2"] {
        eventually("the first answer", || station.worktree(bead).join("begun").exists());
    }
    station.ok(&format!("jq '{makes_due}' ~/{file} >~/due; mv ~/due ~/{file}"));
    for job in station.ok("grid-spawn wait app-1 app-2").jobs() {
        assert_eq!(job["exit"]["summary"], "Went on.");
    }
    assert_eq!(station.await_line("renewals"), "renewed\nrenewed");
    station.ok(&format!(r#"grep -q refresh-2 ~/{file}"#));
    station.sh(r#"grep refresh-[0-9] "$TREES"/app/*/seen"#).exits(1);
    server.end();
}

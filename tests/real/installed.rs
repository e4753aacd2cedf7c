//! Giving a station the real programs, each pointed at a server of the test's own.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Once;

use grid_agents::acp::PROFILES;
use grid_test_servers::{BdServer, GitHub, Gitea, Model, Step, script};
use serde_json::json;

use crate::support::Station;

/// The folder of the pinned programs, which must hold this one.
pub(crate) fn bin_with(program: &str) -> PathBuf {
    let real = std::env::var_os("GRID_TEST_REAL")
        .unwrap_or_else(|| panic!("the real {program} is needed: run `make test-real`"));
    let bin = std::path::absolute(real).unwrap().join("bin");
    assert!(bin.join(program).is_file(), "the real {program} is not in {}", bin.display());
    bin
}

/// Makes a bd workspace with the prefix `app`, as a user has before meeting grid.
pub(crate) fn with_bare_bd(station: Station) -> (Station, BdServer) {
    let (station, server) = with_bd_server(station);
    // bd adds to .gitignore even when it is told to be stealthy.
    station.ok(&format!("bd {}; git checkout .gitignore", server.init_args("app").join(" ")));
    (station, server)
}

/// Puts bd on PATH and starts its storage.
pub(crate) fn with_bd_server(station: Station) -> (Station, BdServer) {
    static TOLD: Once = Once::new();
    let bin = bin_with("bd");
    let server = BdServer::start(&bin, &station.home);
    // The test harness holds back only what the macros print.
    TOLD.call_once(|| {
        let _ = writeln!(std::io::stderr(), "\nusing {}", server.describe());
    });
    (station.path(&bin).env("BD_DISABLE_METRICS", "1"), server)
}

/// Makes a bd workspace that knows grid's types.
pub(crate) fn with_bd(station: Station) -> (Station, BdServer) {
    let (station, server) = with_bare_bd(station);
    station.ok("bd config set types.custom session,gate");
    (station, server)
}

/// Gives the remote a GitHub address, and logs gh in there.
pub(crate) fn with_gh(station: Station) -> (Station, GitHub) {
    let github = GitHub::start(&station.remote);
    let (url, env) = (github.remote_url(), github.gh_env(&station.home.join("gh")));
    station.ok(&format!(
        r#"git config --global "url.$REMOTE.insteadOf" {url}; git remote set-url origin {url}"#
    ));
    (station.path(&bin_with("gh")).envs(env), github)
}

/// Moves the remote to a repository of its own on the real Gitea. `$REMOTE` is then out of use.
pub(crate) fn with_gitea(station: Station) -> (Station, Gitea) {
    let gitea = Gitea::start(&bin_with("gitea"));
    (on_gitea(station, &gitea), gitea)
}

pub(crate) fn on_gitea(station: Station, gitea: &Gitea) -> Station {
    let url = gitea.remote_url();
    station.ok(&format!("git remote set-url origin {url}; git push -q origin main"));
    station.set_text("land.forge", "gitea")
}

/// Like [`with_gh`], with the forge set, for tests that act through `Forge`.
pub(crate) fn with_github(station: Station) -> (Station, GitHub) {
    with_gh(station.set_text("land.forge", "github"))
}

/// Points `claude`, `codex`, `pi`, `gemini` or `goose` at a scripted model. Its sandbox can write the home folder, through
/// which tests and agents signal to each other.
pub(crate) fn with_model(station: Station, agent: &str) -> (Station, Model, Vec<String>) {
    let station = station.set("sandbox.write", r#"["~"]"#);
    let (model, dir) = (Model::start(), station.home.join(agent));
    let env = match agent {
        "claude" => model.claude_env(&dir),
        "codex" => model.codex_env(&dir),
        "gemini" => model.gemini_env(&station.home),
        "goose" => model.goose_env(&station.home),
        _ => model.pi_env(&dir),
    };
    let station = match PROFILES.iter().find(|profile| profile.name == agent) {
        Some(profile) => {
            let command = json!([&[agent], profile.arguments].concat()).to_string();
            station.set("agent.acp.command", &command).set_text("agent.acp.model", "gemini-2.5-pro")
        }
        None => station,
    };
    let names = env.iter().map(|(name, _)| name.clone()).collect();
    (station.path(&bin_with(agent)).envs(env), model, names)
}

pub(crate) fn is_acp(agent: &str) -> bool {
    ["gemini", "goose"].contains(&agent)
}

/// A bead's description that has the model run a command, and then say something.
pub(crate) fn run_and_say(command: &str, words: &str) -> String {
    script(&[Step::Shell(command.into()), Step::Say(words.into())])
}

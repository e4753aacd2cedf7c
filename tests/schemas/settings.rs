//! `grid.toml`.

use grid_model::settings::Settings;
use serde_json::Value;

use super::Schema;
use crate::support::Station;

fn json(settings: &str) -> Value {
    toml::from_str(settings).unwrap()
}

#[test]
fn it_accepts_what_init_writes_and_every_default_and_explains_each_key() {
    let (station, schema) = (Station::plain(), Schema::named("grid.toml"));
    let written = station
        .ok("grid init --prefix app --agent claude -c 'agent.command=[\"true\"]'; cat grid.toml");
    schema.describes(&json(&written.stdout));
    schema.describes(&json(&toml::to_string(&Settings::default()).unwrap()));
    for key in Settings::keys() {
        let described = key.split('.').fold(&schema.source, |table, name| {
            &table.get("items").unwrap_or(table)["properties"][name]
        });
        assert!(described["description"].is_string(), "{key}");
    }
}

#[test]
fn it_agrees_with_grid_on_right_and_wrong_settings() {
    let (station, schema) = (Station::plain(), Schema::named("grid.toml"));
    let right = [
        "substation = [{ name = 'büro', base = 'release/1.x' }]",
        "agent.env = { A = 'a', B = 1, C = true }",
        "agent.timeout = '1h 30m'",
        "worktree.fetch_age = 0",
        "spawn.log_size = 4096",
        "spawn.log_size = '1.5 GiB'",
        "slurm.memory = '4G'",
        "budget.day_usd = 2.5",
        "approvals.deny = ['Bash(rm *)']",
    ];
    let wrong = [
        "dispatch.job = 4",
        "dispatcher.jobs = 4",
        "dispatch.jobs = 0",
        "substation = { name = 'app' }",
        "substation = [{ root = '.' }]",
        "substation = [{ name = 'app-' }]",
        "substation = [{ name = 'app', base = '-x' }]",
        "agent.kind = 'vim'",
        "agent.command = 'claude'",
        "agent.env.A = []",
        "agent.timeout = 60",
        "agent.timeout = '60'",
        "spawn.log_size = 'large'",
        "slurm.memory = 512",
        "budget.day_usd = 0",
    ];
    for (lines, is_right) in [(&right[..], true), (&wrong[..], false)] {
        for line in lines {
            assert_eq!(schema.accepts(&json(line)), is_right, "{line}");
            station.feed("cat >grid.toml; grid-status", *line).exits(if is_right { 0 } else { 2 });
        }
    }
}

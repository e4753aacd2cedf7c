//! The contract that every forge keeps, and what is particular to each.

mod contract;
mod gitea;
mod github;

use grid_model::Problem;
use grid_model::pr::{Pr, Report};

use crate::support::Station;

macro_rules! contract {
    ($forge:ident, $with:path) => {
        contract!($forge, $with:
            landing_twice_opens_one_pull_request
            open_merged_closed_conflicting_and_missing_ones_are_told_apart
            each_check_has_its_latest_run_on_the_head
            reviews_show_the_latest_verdicts_open_threads_and_who_may_write
            every_page_is_read
            a_limit_keeps_every_process_away_until_its_time
            a_limit_with_no_time_doubles_from_a_minute
        );
    };
    ($forge:ident, $with:path: $($test:ident)*) => {
        mod $forge {
            $(#[test]
            fn $test() {
                let (station, forge) = $with(crate::support::Station::new());
                super::contract::$test(&station, &forge);
            })*
        }
    };
}

contract!(on_github, crate::installed::with_github);
contract!(on_gitea, crate::installed::with_gitea);
contract!(on_command, crate::support::with_command_forge);

/// Gives a bead a worktree with a change, and lands it. Returns the number and the head.
#[track_caller]
fn land(station: &Station, bead: &str, change: &str) -> (u64, String) {
    station.ok(&format!(r#"echo '{{"id": "{bead}", "title": "Do it"}}' | grid-worktree add"#));
    station.within(bead, change);
    let job = station.ok(&format!("grid-land {bead}")).job();
    (job["pr"]["number"].as_u64().unwrap(), job["land"]["head"].as_str().unwrap().into())
}

fn with_forge<T>(
    station: &Station,
    act: impl FnOnce(&dyn grid_forge::Forge) -> anyhow::Result<T>,
) -> Result<T, Problem> {
    let (opened, url) = (station.opened(), station.ok("git config remote.origin.url"));
    let forge = grid_forge::choose(&opened, &[url.text().into()]).unwrap().unwrap();
    act(&*forge).map_err(|error| Problem::of(&error))
}

fn ask(station: &Station, numbers: &[u64]) -> Result<Vec<Pr>, Problem> {
    with_forge(station, |forge| forge.report(numbers))
}

#[track_caller]
fn report(station: &Station, number: u64) -> Report {
    ask(station, &[number]).unwrap().remove(0).report.unwrap()
}

/// What the noted wait may have been in seconds, given that it began between `since` and now.
fn wait_range(station: &Station, since: jiff::Timestamp) -> std::ops::RangeInclusive<i64> {
    let until = noted(station)["until"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    until.duration_since(jiff::Timestamp::now()).as_secs() - 1
        ..=until.duration_since(since).as_secs()
}

fn noted(station: &Station) -> serde_json::Value {
    serde_json::from_str(&station.ok("cat .git/grid/forge-limit.json").stdout).unwrap()
}

fn let_the_wait_pass(station: &Station) {
    let mut note = noted(station);
    note["until"] = "2001-01-01T00:00:00Z".into();
    std::fs::write(station.root.join(".git/grid/forge-limit.json"), note.to_string()).unwrap();
}

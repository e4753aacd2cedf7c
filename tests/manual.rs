//! The man pages and the docs say what the code does.

use std::fs;
use std::path::Path;

use grid_core::settings::Settings;
use grid_core::{Code, Severity};

use crate::support::Station;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The names in the first column of a page's tables.
fn first_column(page: &str) -> Vec<&str> {
    let mut names: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    names.sort_unstable();
    names
}

#[test]
fn every_tool_has_a_current_man_page_and_an_example() {
    let station = Station::plain();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bins")).unwrap() {
        let tool = entry.unwrap().file_name().into_string().unwrap();
        assert!(
            station.ok(&format!("{tool} --internal-man")).stdout == read(&format!("man/{tool}.1")),
            "run `make man`: {tool}.1 is stale"
        );
        assert!(
            station
                .ok(&format!("cd /; {tool} --help"))
                .stdout
                .contains(&format!("Example:\n  {tool} "))
        );
        station.sh(&format!("{tool} --no-such-option")).exits(2);
    }
}

#[test]
fn every_error_code_is_documented_under_its_kind() {
    let page = read("docs/errors.md");
    for (heading, severity) in [
        ("Bad usage", Severity::Usage),
        ("Failures", Severity::Failure),
        ("Refusals", Severity::Refusal),
    ] {
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let mut codes: Vec<_> = Code::ALL
            .iter()
            .filter(|code| code.severity() == severity)
            .map(|code| code.name())
            .collect();
        codes.sort_unstable();
        assert_eq!(first_column(section), codes);
    }
}

#[test]
fn every_type_of_record_is_documented() {
    let page = read("docs/trajectory.md");
    let mut types: Vec<_> = grid_trajectory::Kind::ALL.iter().map(|kind| kind.name()).collect();
    types.sort_unstable();
    assert_eq!(
        first_column(&page).into_iter().filter(|name| name.contains('.')).collect::<Vec<_>>(),
        types
    );
}

#[test]
fn every_setting_is_documented() {
    let mut keys = Settings::keys();
    keys.sort();
    assert_eq!(first_column(&read("docs/settings.md")), keys);
}

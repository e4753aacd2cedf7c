//! The man pages and the docs say what the code does. `lib/reference` tests that no page is stale.

use std::fs;
use std::path::Path;

use grid_model::settings::Settings;
use grid_model::{Code, Severity};
use grid_sys::program::TOOLS;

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
fn every_tool_has_an_example_and_refuses_an_unknown_option() {
    let station = Station::plain();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bins")).unwrap() {
        let tool = entry.unwrap().file_name().into_string().unwrap();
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
fn every_man_page_tells_behaviour_input_output_statuses_and_an_example() {
    let mut folders: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bins"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    folders.sort();
    assert_eq!(folders, TOOLS);
    for tool in TOOLS {
        let page = read(&format!("man/{tool}.1")).replace('"', "");
        for heading in ["DESCRIPTION", "INPUT", "OUTPUT", "EXIT STATUS", "EXAMPLE"] {
            let section = page.split("\n.SH ").find_map(|section| section.strip_prefix(heading));
            let lines = section.unwrap_or("").lines().filter(|line| !line.starts_with('.'));
            // A description opens with the line that NAME has too.
            let least = if heading == "DESCRIPTION" { 2 } else { 1 };
            assert!(lines.filter(|line| !line.is_empty()).count() >= least, "{tool}: {heading}");
        }
    }
}

#[test]
fn every_error_code_is_documented_under_its_kind() {
    let page = read("docs/reference/errors.md");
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
fn every_error_code_is_documented_with_whose_failure_it_is() {
    let page = read("docs/reference/errors.md");
    for code in Code::ALL {
        let owner = format!("{:?}", grid_lifecycle::Remedy::for_code(*code).owner()).to_lowercase();
        let row = format!("| `{}` | {owner} |", code.name());
        assert!(page.contains(&row), "docs/reference/errors.md has no row that begins {row}");
    }
}

#[test]
fn every_type_of_record_is_documented() {
    let page = read("docs/reference/trajectory.md");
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
    assert_eq!(first_column(&read("docs/reference/settings.md")), keys);
}

#[test]
fn every_link_and_every_path_in_the_manual_leads_somewhere() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["docs", "docs/reference", "docs/contributing"];
    let docs = folders.iter().flat_map(|folder| fs::read_dir(top.join(folder)).unwrap());
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase();
        kept.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    for page in docs
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([top.join("README.md"), top.join("CHANGELOG.md")])
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(target.exists() && (section.is_empty() || has_section()), "{link} in {page:?}");
        }
        let is_ours = |word: &&str| {
            ["lib/", "bins/grid-", "tests/", "scripts/"].iter().any(|top| word.starts_with(top))
        };
        for path in text.split('`').filter(is_ours).filter_map(|code| code.split(' ').next()) {
            assert!(top.join(path).exists(), "{path} in {page:?}");
        }
    }
}

//! The operations that a forge command has answered with an error. grid goes on without them.

use std::path::PathBuf;

use grid_station::Station;
use grid_sys::store;

/// Each operation that grid can do without, and what is then missing.
const FEATURES: [(&str, &str); 7] = [
    ("base", "a check that is not required, or that fails on the base too, counts like any other"),
    ("rerun", "a failed check starts a round at once"),
    ("body", "a pull request keeps the body that it was opened with"),
    ("edit", "a pull request keeps the body that it was opened with"),
    ("comment", "answers and gates are not posted"),
    ("reply", "all threads are answered in one comment"),
    ("reviewer", "land.reviewers are not asked"),
];

fn mark(station: &Station, op: &str) -> PathBuf {
    station.home.join(format!("cache/forge-lacks/{op}"))
}

pub(crate) fn note(station: &Station, op: &str, is_lacking: bool) {
    let mark = mark(station, op);
    if is_lacking != mark.exists() {
        let _ = if is_lacking { store::write_private(&mark, b"") } else { store::remove(&mark) };
    }
}

/// A sentence for each operation that the forge command was last found to lack.
pub fn lacking_features(station: &Station) -> Vec<String> {
    let lacking = FEATURES.iter().filter(|(op, _)| mark(station, op).exists());
    lacking.map(|(op, effect)| format!("the forge command has no {op}, so {effect}")).collect()
}

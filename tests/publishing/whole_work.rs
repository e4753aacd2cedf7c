//! What ordinary git commands of an agent leave behind is landed whole.

use crate::stacks::fixture::{DRAIN, act, fetched, plan, stacking};
use crate::support::Station;

/// A station with one bead, whose base has what `script` makes.
fn with_base(script: &str) -> Station {
    let station = stacking().set_text("land.verify", "! test -e bad");
    station.ok(&format!("{script}; git commit -qm more; git push -q origin main"));
    plan(&station, "1");
    station
}

fn landed_change(station: &Station) -> String {
    station.ok(DRAIN).says("1 landed");
    fetched(station, "diff --name-status --no-renames origin/main...origin/grid/app-1")
        .replace('\t', ":")
}

#[test]
fn commits_that_grid_has_made_stay_the_beads_when_another_branch_has_them() {
    let reworded = "touch feature bad; git add .; git commit -qm 'It fixes #12'";
    let merged_with_base = r#"touch feature bad; cd "$(mktemp -d)"; git clone -q ~/remote.git .
        git commit -q --allow-empty -m moved; git push -q"#;
    for first in [reworded, merged_with_base] {
        let station = with_base("touch g; git add g");
        act(&station, "app-1.1", first);
        act(&station, "app-1.2", "git branch backup; rm bad; touch mended");
        assert_eq!(landed_change(&station), "A:feature A:mended");
    }
}

#[test]
fn a_removal_that_is_staged_stands_whatever_is_at_its_path() {
    for (script, change) in [
        ("git rm -rq --cached d; echo d/ >>.gitignore", "M:.gitignore D:d/a"),
        ("git rm -q f; mkdir f; touch f/a", "D:f A:f/a"),
        ("git mv f g; echo new >f; git add -N .", "M:f A:g"),
        ("git mv d e; ln -s e d", "A:d D:d/a A:e/a"),
    ] {
        let station = with_base("mkdir d; touch d/a; git add d");
        act(&station, "app-1.1", script);
        assert_eq!(landed_change(&station), change);
    }
}

#[test]
fn tracked_files_with_local_names_move_with_their_folder() {
    let station = with_base("mkdir d; echo A=1 >d/.env; echo B=1 >d/.env.production; git add -f d");
    act(&station, "app-1.1", "mv d e; mkdir g; echo A=2 >g/.env");
    assert_eq!(
        landed_change(&station),
        "D:d/.env D:d/.env.production A:e/.env A:e/.env.production"
    );
}

#[test]
fn a_round_can_mend_a_stale_file_with_the_generator_that_verify_runs() {
    let generate = "cmp -s f copy || cp f copy";
    let station = with_base("cp f copy; git add copy")
        .set_text("land.verify", &format!("{generate}; git diff --exit-code"));
    act(&station, "app-1.1", "echo more >>f");
    act(&station, "app-1.2", generate);
    assert_eq!(landed_change(&station), "M:copy M:f");
}

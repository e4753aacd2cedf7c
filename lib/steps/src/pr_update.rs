//! Doing on the forge what is owed to a pull request.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_forge::Forge;
use grid_git::Repo;
use grid_lifecycle::{BeadEvent, BeadRecord, Rerun, Step};
use grid_model::{Code, Job, Problem, text};
use grid_station::Station;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use crate::outcome::run_step;
use crate::talk::post::post_what_is_owed;

/// Goes by the pull request as it was last read. Says what was done.
pub fn update_pr(station: &Station, job: &mut Job) -> Result<Vec<String>> {
    run_step(station, Step::UpdatePullRequest, job, |job, record| {
        let repo = Repo::open(station, &station.place(&job.bead()?)?.substation)?;
        let Some(forge) = grid_forge::choose(station, &repo.urls()?)? else {
            return Ok(Vec::new());
        };
        let mut done = rerun_checks(station, &*forge, record, &About::job(job))?;
        done.extend(post_what_is_owed(station, &repo, &*forge, &record.id)?);
        Ok(done)
    })
}

fn rerun_checks(
    station: &Station,
    forge: &dyn Forge,
    record: &BeadRecord,
    about: &About,
) -> Result<Vec<String>> {
    let Some(report) = record.pr.as_ref().and_then(|pr| pr.report.as_ref()) else {
        return Ok(Vec::new());
    };
    let mut by_run: BTreeMap<_, Vec<Rerun>> = BTreeMap::new();
    for check in record.checks_to_rerun() {
        by_run.entry(check.rerun.as_deref().unwrap_or("")).or_default().push(Rerun {
            check: check.name.clone(),
            head: report.head.clone(),
            url: check.url.clone(),
            at: Timestamp::now(),
            is_refused: false,
        });
    }
    let mut done = Vec::new();
    for (run, reruns) in by_run {
        let store = |is_refused| {
            let event =
                |rerun: &Rerun| BeadEvent::CheckRerun(Rerun { is_refused, ..rerun.clone() });
            grid_records::update(station, &record.id, &reruns.iter().map(event).collect::<Vec<_>>())
        };
        let names: Vec<String> = reruns.iter().map(|rerun| rerun.check.clone()).collect();
        let names = text::some_of(&names);
        store(false)?;
        let words = match forge.rerun(run) {
            Ok(()) => format!("{names} failed, and is run once more"),
            Err(error) if Problem::of(&error).code == Code::Killed => return Err(error),
            Err(error) => {
                store(true)?;
                format!("{names} failed, and could not be run again: {error:#}")
            }
        };
        Trajectory::of(station).append_best_effort([Entry::unique(
            Kind::Note,
            about,
            json!({ "text": words }),
        )]);
        done.push(words);
    }
    Ok(done)
}

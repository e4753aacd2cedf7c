//! The plan as it would be now, with the reason why each other bead waits. Nothing is changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use grid_ledger::Ledger;
use grid_model::report::word;
use grid_model::{Bead, Job};
use grid_station::Station;
use serde::Serialize;

use super::backlog;
use super::plan::{Task, Verdict};
use super::survey::Survey;
use crate::{Detail, Stage, Standing};

/// The job's `plan`.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Planned {
    /// `begin`, `restart`, `carry_on`, `follow`, `release` or `wait`.
    pub action: &'static str,
    pub reason: String,
}

/// Each bead that is not done, those that something would be done for first.
pub fn dry_run(station: &Station) -> Result<Vec<(Job, Planned)>> {
    let (backlog, ledger) = (backlog::read(station, None)?, Ledger::of(station));
    // What was last read of the pull requests stands in for asking.
    let noted = crate::awaiting_merge(station)?.into_iter().collect();
    let survey = Survey::take(station, &HashSet::new(), &noted)?;
    let snapshot = survey.snapshot(station, backlog.beads.iter())?;
    let wait = |reason: String| Planned { action: "wait", reason };
    let mut plans = Vec::new();
    for (need, verdict) in snapshot.needs.iter().zip(snapshot.plan()) {
        let claim = crate::life::Claim::of(station, &need.bead)?;
        if claim.map_or(Ok(false), |claim| super::awaits_hold(station, &claim))? {
            plans.push((need.bead.to_string(), wait("it was stopped".into())));
            continue;
        }
        let action = match need.task {
            _ if verdict != Verdict::Start => "wait",
            Task::Begin => "begin",
            Task::Restart(_) => "restart",
            Task::CarryOn => "carry_on",
            Task::Follow => "follow",
            Task::GiveBack => "release",
        };
        plans.push((need.bead.to_string(), Planned { action, reason: verdict.to_string() }));
    }
    for claim in &survey.others {
        let standing = Standing::of_session(station, &claim.bead, &claim.session)?;
        let stage = if standing.stage == Stage::InReview {
            "in review".into()
        } else {
            word(standing.stage)
        };
        let why = standing.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        plans.push((claim.bead.to_string(), wait(format!("it is {stage}{why}"))));
    }
    plans.extend(
        survey
            .unreadable
            .iter()
            .map(|(bead, problem)| (bead.to_string(), wait(problem.to_string()))),
    );

    let mut unfinished = HashMap::new();
    ledger.export(|bead| {
        if !bead.is_closed() && !["session", "gate"].contains(&bead.issue_type()) {
            unfinished.insert(bead.text("id").to_owned(), bead);
        }
        Ok(())
    })?;
    for (id, plan) in plans.iter_mut().filter(|(_, plan)| plan.action == "begin") {
        let choice =
            unfinished.get(id).map(|bead| grid_agents::Choice::of(&station.settings.agent, bead));
        if let Some(Err(problem)) = choice {
            plan.reason = format!("its agent will not start: {problem}");
        }
    }
    let planned: HashSet<_> = plans.iter().map(|(id, _)| id.clone()).collect();
    let remarks: HashMap<_, _> = backlog
        .remarks
        .lines()
        .filter_map(|line| line.split_once(" waits: ").or(line.split_once(": ")))
        .collect();
    let mut rest: Vec<_> = unfinished
        .iter()
        .filter(|(id, bead)| !planned.contains(*id) && ledger.ensure_owned(bead).is_ok())
        .collect();
    rest.sort_by_key(|(id, bead)| (bead.priority(), *id));
    for (id, bead) in rest {
        let blockers: Vec<_> = bead
            .prerequisites()
            .filter(|id| unfinished.contains_key(*id))
            .map(String::from)
            .collect();
        let reason = match (ledger.hindrance(bead)?, remarks.get(&**id)) {
            (Some(problem), _) => problem.message.replace(&format!("{id} is not ready: "), ""),
            (_, Some(remark)) => remark.to_string(),
            _ if blockers.is_empty() => "the ledger does not list it as ready".into(),
            _ => format!("it comes after {}", grid_model::text::some_of(&blockers)),
        };
        plans.push((id.clone(), wait(reason)));
    }
    plans.sort_by_key(|(_, plan)| plan.action == "wait");
    let with_job = |(id, plan): (String, Planned)| {
        let noted = || crate::job_for(station, &id.parse().ok()?, Detail::Noted).ok();
        let mut job = unfinished
            .get(&id)
            .map(Job::new)
            .or_else(noted)
            .unwrap_or_else(|| Job::new(&Bead::named(&id)));
        job.set_key("plan", &plan);
        (job, plan)
    };
    Ok(plans.into_iter().map(with_job).collect())
}

//! The plan as it would be now, with the reason why each other bead waits. Nothing is changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use grid_agents::Choice;
use grid_cli::{Listing, Tool};
use grid_ledger::Ledger;
use grid_lifecycle::{Action, Next, Planned, PlannedAction};
use grid_model::report::word;
use grid_model::{Bead, BeadId, Job, text};
use grid_station::Station;
use grid_steps::Readiness;

use crate::backlog::candidates;
use crate::plan::Verdict;
use crate::survey::Survey;

struct Line {
    bead: BeadId,
    plan: Planned,
    next: Next,
}

impl Line {
    fn waiting(bead: BeadId, reason: String) -> Self {
        Self { bead, next: Next::now(Action::Nothing, &reason), plan: Planned::wait(reason) }
    }
}

/// Prints each bead that is not done, first those that something would be done for.
pub(crate) fn print(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let ledger = Ledger::of(station);
    let mut held_back = HashMap::new();
    let mut lines = plan(station, &mut held_back)?;
    let mut unfinished = HashMap::new();
    ledger.export(|bead| {
        if !bead.is_closed() && !["session", "gate"].contains(&bead.issue_type()) {
            unfinished.insert(bead.text("id").to_owned(), bead);
        }
        Ok(())
    })?;

    let planned: HashSet<_> = lines.iter().map(|line| line.bead.to_string()).collect();
    let mut others: Vec<_> = unfinished.values().collect();
    others.retain(|bead| !planned.contains(bead.text("id")) && ledger.ensure_owned(bead).is_ok());
    others.sort_by_key(|bead| (bead.priority(), bead.text("id")));
    for bead in others {
        let reason = match held_back.remove(bead.text("id")) {
            Some(reason) => reason,
            None => why_not_ready(&ledger, bead, &unfinished)?,
        };
        lines.push(Line::waiting(bead.id()?, reason));
    }
    lines.sort_by_key(|line| line.plan.action == PlannedAction::Wait);
    let rows = lines.into_iter().map(|line| row(station, unfinished.get(line.bead.as_str()), line));
    listing.jobs(tool, ["BEAD", "ACTION", "WHY", "TITLE"], rows.collect())
}

/// The lines of the claimed beads and the ready ones. `held_back` gets the reason for each bead that
/// the ledger has ready, and that cannot start.
fn plan(station: &Station, held_back: &mut HashMap<String, String>) -> Result<Vec<Line>> {
    let ready = grid_steps::ready(station)?.filter_map(|ready| {
        let reason = match ready.readiness {
            Readiness::Ready => return Some(ready.job(station)),
            Readiness::Waits(reason) => reason,
            Readiness::Unknown(problem) => problem.to_string(),
        };
        held_back.insert(ready.bead.text("id").into(), reason);
        None
    });
    let ready = candidates(station, ready, |place, _| {
        Ok(grid_steps::has_forge(station, &place.substation).unwrap_or(false))
    })?;
    let mut survey = Survey::default();
    survey.renew_if_expired(station)?;
    let mut limits = survey.limits(station, &[])?;
    let mut lines = Vec::new();
    for need in survey.needs(station, &ready, &[]) {
        let plan = match limits.admit(&need) {
            Verdict::Run => Planned::of(&need.next, &Verdict::Run.to_string()),
            verdict => Planned::wait(verdict.to_string()),
        };
        survey.beads.remove(&need.bead);
        lines.push(Line { bead: need.bead, plan, next: need.next });
    }
    for (bead, entry) in survey.beads {
        match entry {
            Ok(entry) if entry.record.claim.is_some() => {
                let observed = grid_records::observe_record(station, entry.record)?;
                let standing = observed.standing(&entry.next);
                let mut reason = format!("it is {}", word(standing.stage).replace('_', " "));
                if let Some(why) = standing.reason {
                    reason += &format!(": {why}");
                }
                lines.push(Line { bead, plan: Planned::wait(reason), next: entry.next });
            }
            Ok(_) => {}
            Err(problem) => lines.push(Line::waiting(bead, problem.to_string())),
        }
    }
    Ok(lines)
}

fn why_not_ready(
    ledger: &Ledger,
    bead: &Bead,
    unfinished: &HashMap<String, Bead>,
) -> Result<String> {
    if let Some(reason) = ledger.hindrance(bead)? {
        return Ok(reason);
    }
    let blockers = bead.prerequisites().filter(|id| unfinished.contains_key(*id));
    let blockers: Vec<_> = blockers.map(String::from).collect();
    if blockers.is_empty() {
        return Ok("the ledger does not list it as ready".into());
    }
    Ok(format!("it comes after {}", text::some_of(&blockers)))
}

fn row(station: &Station, in_ledger: Option<&Bead>, mut line: Line) -> (Job, [String; 4]) {
    let bead = match in_ledger {
        Some(bead) => bead,
        None => &grid_records::read(station, &line.bead)
            .map_or(Bead::named(line.bead.as_str()), |record| record.bead),
    };
    if line.plan.action == PlannedAction::Begin
        && let Err(problem) = Choice::of(&station.settings.agent, bead)
    {
        line.plan.reason = format!("its agent will not start: {problem}");
    }
    let mut job = Job::new(bead);
    job.set_key("plan", &line.plan);
    job.set_key("next", &line.next.command_for(&line.bead));
    let action = word(line.plan.action).replace('_', " ");
    (job, [line.bead.to_string(), action, line.plan.reason, bead.text("title").into()])
}

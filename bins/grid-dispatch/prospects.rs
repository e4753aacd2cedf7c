//! Each bead that is not done, with what would be done for it now or why it waits. Nothing is changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use grid_ledger::Ledger;
use grid_lifecycle::{Action, Next, Planned, PlannedAction, Stage};
use grid_model::report::word;
use grid_model::{Bead, BeadId, text};
use grid_station::Station;
use grid_steps::Readiness;
use jiff::{SignedDuration, Timestamp};

use crate::backlog::candidates;
use crate::plan::Verdict;
use crate::survey::Survey;

pub(crate) struct Prospects {
    /// First those that something would be done for.
    pub(crate) lines: Vec<Line>,
    pub(crate) unfinished: HashMap<String, Bead>,
    /// The beads that were closed in the last 24 hours, for whatever reason.
    pub(crate) lately_closed: Vec<Bead>,
    pub(crate) free_prs: usize,
}

pub(crate) struct Line {
    pub(crate) bead: BeadId,
    pub(crate) plan: Planned,
    pub(crate) next: Next,
    pub(crate) prospect: Prospect,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prospect {
    UnderWay,
    InReview,
    /// It is claimed, and waits for a person.
    Held,
    Ready,
    /// Only its own prerequisites hold it back.
    AfterOthers,
    Hindered,
}

impl Line {
    fn waiting(bead: BeadId, reason: String, prospect: Prospect) -> Self {
        Self {
            bead,
            next: Next::now(Action::Nothing, &reason),
            plan: Planned::wait(reason),
            prospect,
        }
    }

    pub(crate) fn is_claimed(&self) -> bool {
        matches!(self.prospect, Prospect::UnderWay | Prospect::InReview | Prospect::Held)
    }
}

impl Prospects {
    pub(crate) fn of(station: &Station) -> Result<Self> {
        let ledger = Ledger::of(station);
        let mut held_back = HashMap::new();
        let (lines, free_prs) = plan(station, &mut held_back)?;
        let mut all =
            Self { lines, unfinished: HashMap::new(), lately_closed: Vec::new(), free_prs };
        let yesterday = Timestamp::now() - SignedDuration::from_hours(24);
        ledger.export(|bead| {
            let is_work = !["session", "gate"].contains(&bead.issue_type());
            if is_work && !bead.is_closed() {
                all.unfinished.insert(bead.text("id").to_owned(), bead);
            } else if is_work
                && bead.time("closed_at") > Some(yesterday)
                && ledger.ensure_owned(&bead).is_ok()
            {
                all.lately_closed.push(bead);
            }
            Ok(())
        })?;

        let planned: HashSet<_> = all.lines.iter().map(|line| line.bead.to_string()).collect();
        let mut others: Vec<_> = all.unfinished.values().collect();
        others
            .retain(|bead| !planned.contains(bead.text("id")) && ledger.ensure_owned(bead).is_ok());
        others
            .sort_by_cached_key(|bead| (bead.priority(), bead.time("created_at"), bead.text("id")));
        let station_id = station.existing_id()?;
        for bead in others {
            let (reason, prospect) = match held_back.remove(bead.text("id")) {
                Some(reason) => (reason, Prospect::Hindered),
                None => why_not_ready(ledger.hindrance(bead, station_id.as_deref()), bead, &all),
            };
            all.lines.push(Line::waiting(bead.id()?, reason, prospect));
        }
        all.lines.sort_by_key(|line| line.plan.action == PlannedAction::Wait);
        Ok(all)
    }

    /// The lines that are work, with their beads. An epic only holds others.
    pub(crate) fn work(&self) -> impl Iterator<Item = (&Line, &Bead)> {
        let with_beads =
            self.lines.iter().filter_map(|it| Some((it, self.unfinished.get(it.bead.as_str())?)));
        with_beads.filter(|(line, bead)| {
            line.prospect != Prospect::Hindered || bead.issue_type() != "epic"
        })
    }

    /// The bead's own prerequisites that are not closed.
    pub(crate) fn awaited_by<'a>(&'a self, bead: &'a Bead) -> impl Iterator<Item = &'a str> {
        bead.prerequisites().filter(|id| self.unfinished.contains_key(*id))
    }
}

/// The lines of the claimed beads and the ready ones. `held_back` gets the reason for each bead that
/// the ledger has ready, and that cannot start. Also gives how many more pull requests may be opened.
fn plan(station: &Station, held_back: &mut HashMap<String, String>) -> Result<(Vec<Line>, usize)> {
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
    let free_prs = limits.prs;
    let mut lines = Vec::new();
    for need in survey.needs(station, &ready, &[]) {
        let plan = match limits.admit(&need) {
            Verdict::Run => Planned::of(&need.next, &Verdict::Run.to_string()),
            verdict => Planned::wait(verdict.to_string()),
        };
        survey.beads.remove(&need.bead);
        let prospect =
            if need.next.action == Action::Claim { Prospect::Ready } else { Prospect::UnderWay };
        lines.push(Line { bead: need.bead, plan, next: need.next, prospect });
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
                let prospect = match standing.stage {
                    Stage::InReview => Prospect::InReview,
                    Stage::Held | Stage::Ended => Prospect::Held,
                    _ => Prospect::UnderWay,
                };
                lines.push(Line { bead, plan: Planned::wait(reason), next: entry.next, prospect });
            }
            Ok(_) => {}
            Err(problem) => lines.push(Line::waiting(bead, problem.to_string(), Prospect::Held)),
        }
    }
    Ok((lines, free_prs))
}

fn why_not_ready(hindrance: Option<String>, bead: &Bead, all: &Prospects) -> (String, Prospect) {
    let parents = bead.parents().filter_map(|id| all.unfinished.get(id));
    let of_parents: Vec<String> =
        parents.flat_map(|parent| all.awaited_by(parent)).map(String::from).collect();
    let own: Vec<String> = all.awaited_by(bead).map(String::from).collect();
    if let Some(reason) = hindrance {
        (reason, Prospect::Hindered)
    } else if !of_parents.is_empty() {
        (format!("its parent comes after {}", text::some_of(&of_parents)), Prospect::Hindered)
    } else if own.is_empty() {
        ("the ledger does not list it as ready".into(), Prospect::Hindered)
    } else {
        (format!("it comes after {}", text::some_of(&own)), Prospect::AfterOthers)
    }
}

//! What each claim needs next, going by the station's files alone.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use grid_model::report::{ExitOutcome, Land, Pr};
use grid_model::{Bead, BeadId, Problem};
use grid_runtime::{Attempt, Liveness, Mode, Slots};
use grid_station::Station;
use jiff::Timestamp;

use super::plan::{Candidate, Need, Snapshot, Task, fairly};
use crate::life::{Claim, Claimant, Course, is_transient};

/// The claim's next task and when it is due, whoever is to do it.
fn next_task(station: &Station, claim: &Claim) -> Option<(Task, Option<Timestamp>)> {
    match &claim.course {
        _ if !claim.has_attempt() => Some((Task::GiveBack, None)),
        _ if claim.is_gate_pending => Some((Task::Follow, None)),
        Course::UnderWay => Some((Task::CarryOn, None)),
        Course::Restart { at, .. } => Some((Task::Restart(claim.epoch), Some(*at))),
        Course::Hold { until: Some(until), .. } if station.settings.recovery.auto_release => {
            Some((Task::Restart(claim.epoch), Some(*until)))
        }
        // Its worktree could not be reaped.
        Course::Review if claim.error.as_ref().is_some_and(is_transient) => {
            Some((Task::CarryOn, None))
        }
        Course::Review | Course::Merged | Course::Hold { .. } => None,
    }
}

/// Whether a dispatcher has anything to do for a claim, and from when.
pub(crate) fn next_due(station: &Station, claim: &Claim) -> Option<Option<Timestamp>> {
    next_task(station, claim).map(|(_, at)| at)
}

/// The same, and what the noted pull request calls for if `may_have_news`.
pub(super) fn task_of(
    station: &Station,
    claim: &Claim,
    may_have_news: bool,
) -> Result<Option<(Task, Option<Timestamp>)>> {
    let pr = if may_have_news && claim.awaits_merge() {
        station.recall_part::<Pr>(&claim.bead)?
    } else {
        None
    };
    let is_news = pr.map_or(Ok(false), |pr| claim.is_news(station, &pr))?;
    Ok(if is_news { Some((Task::Follow, None)) } else { next_task(station, claim) })
}

/// Whether a restart would put the station's agent in the place of a command that someone gave.
pub(crate) fn is_left_to_person(station: &Station, claim: &Claim) -> Result<bool> {
    let is_plain_restart = matches!(claim.course, Course::Restart { .. })
        && claim.round.is_none()
        && claim.granted < claim.epoch;
    Ok(is_plain_restart
        && Attempt::latest(station, &claim.session)?.is_some_and(|latest| latest.is_by_hand()))
}

/// Whether its agent was stopped, and the next look at its session will hold it for that.
pub(crate) fn awaits_hold(station: &Station, claim: &Claim) -> Result<bool> {
    let Some(latest) = Attempt::latest(station, &claim.session)? else { return Ok(false) };
    let has_failed = latest.exit()?.is_some_and(|exit| exit.outcome != ExitOutcome::Succeeded);
    Ok(has_failed && latest.halted()?.is_some() && claim.granted < latest.epoch())
}

/// Whether a script or a person still has the bead in hand.
fn is_anothers(station: &Station, claim: &Claim, latest: Option<&Attempt>) -> Result<bool> {
    // Without an attempt, that is for its lease to decide.
    let Some(latest) = latest else { return Ok(claim.by == Claimant::Script) };
    let is_in_use = (latest.mode() != Mode::OneTurn || claim.course != Course::UnderWay)
        && latest.liveness()? != Liveness::Ended;
    Ok(is_in_use || claim.is_in_pipeline(station)? || is_left_to_person(station, claim)?)
}

/// What a bead's tries are spent on. A new attempt or a new commit earns new ones.
pub(super) fn identity(station: &Station, bead: &BeadId) -> String {
    let Some(claim) = Claim::of(station, bead).ok().flatten().filter(Claim::has_attempt) else {
        return "unstarted".into();
    };
    let head = station.recall_part::<Land>(bead).ok().flatten().and_then(|land| land.head);
    format!("{} {} {} {}", claim.session, claim.epoch, claim.granted, head.unwrap_or_default())
}

/// All claims at one moment.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) needs: Vec<Need>,
    /// The claims that need nothing from a dispatcher now.
    pub(super) others: Vec<Claim>,
    pub(super) unreadable: Vec<(BeadId, Problem)>,
    pub(super) awaits_merge: HashSet<BeadId>,
    /// The beads that have an open pull request, or are on their way to one.
    proposing: HashSet<BeadId>,
    /// How many beads each substation has under way.
    load: HashMap<String, usize>,
}

impl Survey {
    /// `busy` have a worker, and the pull requests of `news` have just been read.
    pub(super) fn take(
        station: &Station,
        busy: &HashSet<BeadId>,
        news: &HashSet<BeadId>,
    ) -> Result<Self> {
        let mut survey = Self { proposing: busy.clone(), ..Self::default() };
        for (bead, claim) in Claim::all(station)? {
            let added = claim.and_then(|claim| {
                survey.add(station, claim, busy.contains(&bead), news.contains(&bead))
            });
            survey.unreadable.extend(added.err().map(|error| (bead, Problem::of(&error))));
        }
        for bead in busy.iter().chain(survey.needs.iter().map(|need| &need.bead)) {
            let owner = station.settings.owner(&Bead::named(bead.as_str()));
            *survey
                .load
                .entry(owner.map(|owner| owner.name.to_string()).unwrap_or_default())
                .or_default() += 1;
        }
        Ok(survey)
    }

    fn add(
        &mut self,
        station: &Station,
        claim: Claim,
        is_busy: bool,
        may_have_news: bool,
    ) -> Result<()> {
        self.awaits_merge.extend(claim.awaits_merge().then(|| claim.bead.clone()));
        if claim.open_pr.is_some()
            || matches!(claim.course, Course::UnderWay | Course::Restart { .. })
        {
            self.proposing.insert(claim.bead.clone());
        }
        if let Some((task, not_before)) =
            task_of(station, &claim, may_have_news)?.filter(|_| !is_busy)
        {
            let latest = Attempt::latest(station, &claim.session)?;
            if !is_anothers(station, &claim, latest.as_ref())? {
                let agent = latest.as_ref().map(Attempt::agent);
                let spent_probes = match (task, &latest) {
                    (Task::Restart(_), Some(latest)) => {
                        crate::pause::spent_probes(station, latest)?
                    }
                    _ => None,
                };
                self.needs.push(Need {
                    not_before,
                    agent,
                    spent_probes,
                    ..Need::new(&claim.bead, task)
                });
                return Ok(());
            }
        }
        self.others.push(claim);
        Ok(())
    }

    /// A snapshot with the claims' needs and then the ready beads, and with no workers.
    pub(super) fn snapshot<'a>(
        &self,
        station: &Station,
        ready: impl Iterator<Item = &'a Candidate>,
    ) -> Result<Snapshot> {
        let settings = &station.settings;
        let claimed: HashSet<_> = self
            .needs
            .iter()
            .map(|need| &need.bead)
            .chain(self.unreadable.iter().map(|(bead, _)| bead))
            .collect();
        let begin = |one: &Candidate| Need {
            agent: one.agent,
            opens_pr: one.opens_pr,
            ..Need::new(&one.id, Task::Begin)
        };
        let ready = fairly(ready.filter(|one| !claimed.contains(&one.id)), &self.load)
            .into_iter()
            .map(begin);
        let mut needs: Vec<_> = self.needs.iter().cloned().chain(ready).collect();
        needs.sort_by_key(|need| need.spent_probes);
        Ok(Snapshot {
            now: Timestamp::now(),
            limit: settings.dispatch.jobs.0,
            free_slots: Slots::of(station).free()?,
            retries_at_once: settings.recovery.retries_at_once.0 as usize,
            free_prs: (settings.budget.open_prs.0 as usize).saturating_sub(self.proposing.len()),
            pauses: crate::pause::pauses(station)?,
            workers: Vec::new(),
            needs,
        })
    }
}

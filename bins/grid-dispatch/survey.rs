//! What `next` says of each active bead, and what the plan needs to know beside that.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use grid_lifecycle::{Action, BeadRecord, BeadState, Claim, Next, next_when_ready};
use grid_model::settings::AgentKind;
use grid_model::{Bead, BeadId, Problem};
use grid_records::pauses;
use grid_runtime::{Attempt, Slots};
use grid_station::Station;
use jiff::Timestamp;

use crate::backlog::{Candidate, substation_of};
use crate::plan::{Limits, Need, in_fair_order};

/// Many merges at once are followed a few at a time: this many for each of `dispatch.jobs`.
const OTHER_STEPS_PER_JOB: usize = 4;

/// An active bead as it was last observed.
pub(crate) struct Entry {
    pub(crate) record: BeadRecord,
    pub(crate) next: Next,
    agent: Option<AgentKind>,
    refusals: Option<usize>,
}

/// Observing costs several reads for each bead, so it is done again only after something may have
/// changed. A worker observes its bead anew before each step.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) beads: BTreeMap<BeadId, Result<Entry, Problem>>,
    is_current: bool,
}

impl Entry {
    fn of(station: &Station, record: Result<BeadRecord>) -> Result<Self> {
        let observed = grid_records::observe_record(station, record?)?;
        let next = observed.next(station);
        let mut refusals = None;
        if let (Action::Start { .. }, Some(latest)) = (&next.action, observed.latest()) {
            refusals = pauses::refusals_to_yield_for(station, latest)?;
        }
        Ok(Self {
            agent: observed.latest().map(Attempt::agent),
            record: observed.record,
            next,
            refusals,
        })
    }

    /// Whether the next step is a worker's to run. Pull requests are read all at once, and a script's
    /// claim is its own until it has an agent or has failed.
    fn needs_worker(&self) -> bool {
        let Some(claim) = &self.record.claim else { return false };
        if claim.is_by_script() && !claim.has_attempt() {
            return self.next.action == Action::Publish;
        }
        self.next.action.step().is_some() && self.next.action != Action::ReadPullRequest
    }
}

impl Survey {
    pub(crate) fn expire(&mut self) {
        self.is_current = false;
    }

    pub(crate) fn renew_if_expired(&mut self, station: &Station) -> Result<()> {
        if !self.is_current {
            self.beads.clear();
            for active in grid_records::active(station)? {
                self.insert(station, active.id, active.record);
            }
            self.is_current = true;
        }
        Ok(())
    }

    pub(crate) fn renew_bead(&mut self, station: &Station, bead: &BeadId) {
        // What is next for a stacked bead depends on the records of others.
        if self.entries().any(|entry| entry.record.stack.is_stacked()) {
            self.expire();
        }
        match grid_records::read(station, bead) {
            Ok(record) if !record.is_active() => drop(self.beads.remove(bead)),
            record => self.insert(station, bead.clone(), record),
        }
    }

    fn insert(&mut self, station: &Station, bead: BeadId, record: Result<BeadRecord>) {
        self.beads.insert(bead, Entry::of(station, record).map_err(|error| Problem::of(&error)));
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.beads.values().flatten()
    }

    pub(crate) fn awaits_merge(&self) -> bool {
        self.entries().any(|entry| entry.record.awaits_merge())
    }

    pub(crate) fn awaits_only_people(&self) -> bool {
        self.beads.values().all(|entry| {
            let Ok(entry) = entry else { return false };
            let state = entry.record.claim.as_ref().map(Claim::state);
            matches!(state, None | Some(BeadState::InReview | BeadState::Held { .. }))
        })
    }

    pub(crate) fn heads_in_review(&self) -> Vec<String> {
        let in_review = self.entries().filter(|entry| entry.record.is_in_review());
        in_review.filter_map(|entry| entry.record.published_head()).map(String::from).collect()
    }

    /// What there is to do for the beads that are not `busy`: first for those that are claimed, and
    /// then for those that are ready. Beads that their provider keeps refusing come last.
    pub(crate) fn needs(
        &self,
        station: &Station,
        ready: &[Candidate],
        busy: &[&BeadId],
    ) -> Vec<Need> {
        let mut needs = Vec::new();
        for entry in self.entries() {
            if entry.needs_worker() && !busy.contains(&&entry.record.id) {
                needs.push(Need {
                    state: entry.record.claim.as_ref().map(|claim| claim.state().clone()),
                    agent: entry.agent,
                    refusals: entry.refusals,
                    awaits_merge: entry.record.awaits_merge(),
                    ..Need::new(entry.record.id.clone(), entry.next.clone())
                });
            }
        }
        let mut load = HashMap::new();
        for bead in busy.iter().copied().chain(needs.iter().map(|need| &need.bead)) {
            *load.entry(substation_of(station, &Bead::named(bead.as_str()))).or_default() += 1;
        }
        let now = Timestamp::now();
        for candidate in in_fair_order(ready, load) {
            let record = match self.beads.get(&candidate.id) {
                _ if busy.contains(&&candidate.id) => continue,
                None => None,
                // A person may have opened a claimed bead again. It is then claimed anew.
                Some(Ok(entry)) if !entry.needs_worker() => Some(&entry.record),
                Some(_) => continue,
            };
            let need =
                Need::new(candidate.id.clone(), next_when_ready(record, &station.settings, now));
            let Candidate { agent, opens_pr, urgency, .. } = *candidate;
            needs.push(Need { agent, opens_pr, if_new: Some(urgency), ..need });
        }
        needs.sort_by_key(|need| need.refusals);
        needs
    }

    /// The limits as they are while the `busy` beads have workers.
    pub(crate) fn limits(&self, station: &Station, busy: &[&BeadId]) -> Result<Limits> {
        let settings = &station.settings;
        let is_open_pr =
            |entry: &&Entry| entry.record.counts_as_open_pr() && !busy.contains(&&entry.record.id);
        let is_stacked = |bead: &BeadId| matches!(self.beads.get(bead), Some(Ok(entry)) if entry.record.stack.is_stacked());
        let under_way = busy.iter().filter(|bead| !is_stacked(bead)).count();
        let open_prs = under_way + self.entries().filter(is_open_pr).count();
        Ok(Limits {
            now: Timestamp::now(),
            pauses: pauses::current(station)?,
            starts: Slots::of(station).free()?,
            other_steps: OTHER_STEPS_PER_JOB * settings.dispatch.jobs.0,
            retries: settings.recovery.retries_at_once.0 as usize,
            prs: (settings.budget.open_prs.0 as usize).saturating_sub(open_prs),
        })
    }
}

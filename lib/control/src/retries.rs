//! The tries that a dispatcher spends on a step that keeps failing.
//!
//! They are in its memory, so a new dispatcher has new ones. A file shows them to `grid-status`,
//! and a person who removes it gives them back.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use grid_model::report::JobError;
use grid_model::settings::Recovery;
use grid_model::{BeadId, Code, time};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The wait stops doubling after this many failures, or this many that are excused.
const LONGEST_AFTER: u32 = 9;
const LONGEST_AFTER_EXCUSED: u32 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retry {
    /// The session, attempt and commit that the tries were spent on.
    identity: String,
    /// The station's epoch.
    pub(crate) dispatcher: i64,
    pub(crate) tries: u32,
    /// Failures in a row that spent no try: kills, and a forge's rate limit.
    excused: u32,
    /// When the next try is due. Absent when a dispatcher that is to end has none left.
    pub(crate) at: Option<Timestamp>,
    pub(crate) error: JobError,
    /// Whether it has no claim, and only a dispatcher that runs on will come back to it.
    pub(crate) is_set_aside: bool,
}

impl grid_model::Versioned for Retry {
    const VERSION: u64 = 1;
}

fn path(station: &Station, bead: &BeadId) -> PathBuf {
    station.home.join(format!("retries/{bead}.json"))
}

impl Retry {
    pub(crate) fn shown(station: &Station, bead: &BeadId) -> Option<Self> {
        store::read_cache(&path(station, bead))
    }

    fn after(
        earlier: Option<&Self>,
        identity: String,
        error: JobError,
        rules: &Recovery,
        persists: bool,
        now: Timestamp,
    ) -> Self {
        let earlier = earlier.filter(|earlier| earlier.identity == identity);
        let (tries, excused) = earlier.map_or((0, 0), |earlier| (earlier.tries, earlier.excused));
        let is_excused =
            [Code::Killed, Code::ForgeRateLimited].iter().any(|code| code.name() == error.code);
        let (tries, excused) = if is_excused { (tries, excused + 1) } else { (tries + 1, 0) };
        let wait = time::doubling(
            rules.retry_wait.0,
            if is_excused { excused.min(LONGEST_AFTER_EXCUSED) } else { tries.min(LONGEST_AFTER) },
        );
        let at = now.saturating_add(wait).ok().filter(|_| persists || tries < rules.tries.0);
        Self { identity, dispatcher: 0, tries, excused, at, error, is_set_aside: false }
    }

    /// Whether this is the failure that spent the last of `recovery.tries`.
    pub(crate) fn is_last(&self, rules: &Recovery) -> bool {
        self.tries == rules.tries.0 && self.excused == 0
    }
}

/// The beads that have spent any tries.
pub(crate) fn spent(station: &Station) -> Result<Vec<BeadId>> {
    let names = store::names(&station.home.join("retries"))?;
    Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
}

/// Gives new tries to these beads, or with none to all. Says which had spent any.
pub fn grant_retries(station: &Station, beads: &[BeadId]) -> Result<Vec<BeadId>> {
    let mut spent = spent(station)?;
    spent.retain(|bead| beads.is_empty() || beads.contains(bead));
    spent.iter().try_for_each(|bead| store::remove(&path(station, bead)))?;
    crate::bell::ring(station);
    Ok(spent)
}

pub(crate) struct Retries {
    dispatcher: i64,
    /// Each with whether its file could be written.
    known: HashMap<BeadId, (Retry, bool)>,
}

impl Retries {
    pub(crate) fn new(station: &Station, dispatcher: i64) -> Self {
        let _ = std::fs::remove_dir_all(station.home.join("retries"));
        Self { dispatcher, known: HashMap::new() }
    }

    /// What has been spent on this identity.
    pub(crate) fn of(
        &mut self,
        station: &Station,
        bead: &BeadId,
        identity: impl FnOnce() -> String,
    ) -> Option<&Retry> {
        let (retry, is_shown) = self.known.get(bead)?;
        let is_over = retry.is_set_aside && retry.at <= Some(Timestamp::now());
        if is_over || *is_shown && !path(station, bead).exists() || retry.identity != identity() {
            self.clear(station, bead);
        }
        self.known.get(bead).map(|(retry, _)| retry)
    }

    /// With `persists`, the tries never run out.
    pub(crate) fn spend(
        &mut self,
        station: &Station,
        bead: &BeadId,
        identity: String,
        error: JobError,
        persists: bool,
    ) -> Retry {
        let (earlier, rules) =
            (self.known.get(bead).map(|(retry, _)| retry), &station.settings.recovery);
        let limit = grid_forge::limited_until(station).ok().flatten();
        let from = limit.filter(|_| error.code == Code::ForgeRateLimited.name());
        self.keep(
            station,
            bead,
            Retry::after(
                earlier,
                identity,
                error,
                rules,
                persists,
                from.unwrap_or_else(Timestamp::now),
            ),
        )
    }

    /// Passes over a bead that failed before it had an agent. Claimed again at once, it would only
    /// fail again.
    pub(crate) fn set_aside(
        &mut self,
        station: &Station,
        bead: &BeadId,
        identity: String,
        error: JobError,
    ) {
        let settings = &station.settings.dispatch;
        let at = Timestamp::now().saturating_add(settings.lease.0.max(settings.interval.0)).ok();
        self.keep(
            station,
            bead,
            Retry { identity, dispatcher: 0, tries: 0, excused: 0, at, error, is_set_aside: true },
        );
    }

    fn keep(&mut self, station: &Station, bead: &BeadId, retry: Retry) -> Retry {
        let retry = Retry { dispatcher: self.dispatcher, ..retry };
        let is_shown = store::write_cache(&path(station, bead), &retry).is_ok();
        self.known.insert(bead.clone(), (retry.clone(), is_shown));
        retry
    }

    pub(crate) fn clear(&mut self, station: &Station, bead: &BeadId) {
        if self.known.remove(bead).is_some() {
            let _ = store::remove(&path(station, bead));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wait after each failure, which is a code and an identity.
    fn waits(failures: &[(&str, &str)], persists: bool) -> Vec<Option<i64>> {
        let mut last = None;
        let spend = |(code, identity): &(&str, &str)| {
            let error = JobError { code: code.to_string(), ..JobError::default() };
            let retry = Retry::after(
                last.as_ref(),
                identity.to_string(),
                error,
                &Recovery::default(),
                persists,
                Timestamp::UNIX_EPOCH,
            );
            last.insert(retry).at.map(Timestamp::as_second)
        };
        failures.iter().map(spend).collect()
    }

    #[test]
    fn six_tries_with_doubling_waits_for_each_identity() {
        let failures = [[("io", "a"); 6].as_slice(), &[("io", "b")]].concat();
        assert_eq!(
            waits(&failures, false),
            [Some(1), Some(2), Some(4), Some(8), Some(16), None, Some(1)]
        );
    }

    #[test]
    fn tries_that_go_on_come_at_a_capped_interval() {
        assert_eq!(waits(&[("io", "a"); 11], true)[7..], [128, 256, 256, 256].map(Some));
    }

    #[test]
    fn a_kill_spends_no_try() {
        let failures = [[("killed", "a"); 20].as_slice(), &[("io", "a")]].concat();
        assert_eq!(waits(&failures, false)[19..], [Some(32), Some(1)]);
    }
}

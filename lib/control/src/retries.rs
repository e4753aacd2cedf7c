//! The tries that a dispatcher spends on a step that keeps failing.
//!
//! They are in its memory, so a new dispatcher has new ones. A file shows them to `grid-status`,
//! and a person who removes it gives them back.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use grid_core::record::JobError;
use grid_core::settings::Recovery;
use grid_core::{BeadId, Code, Station, clock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The wait after a kill doubles no more often than this.
const MOST_DOUBLINGS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retry {
    /// The session, attempt and commit that the tries were spent on.
    identity: String,
    /// The station's epoch.
    pub(crate) dispatcher: i64,
    pub(crate) tries: u32,
    kills: u32,
    /// When the next try is due. Absent when none is left.
    pub(crate) at: Option<Timestamp>,
    pub(crate) error: JobError,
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
        now: Timestamp,
    ) -> Self {
        let earlier = earlier.filter(|earlier| earlier.identity == identity);
        let (tries, kills) = earlier.map_or((0, 0), |earlier| (earlier.tries, earlier.kills));
        let was_killed = error.code == Code::Killed.name();
        let (tries, kills) = if was_killed { (tries, kills + 1) } else { (tries + 1, 0) };
        let wait = clock::doubling(
            rules.retry_wait.0,
            if was_killed { kills.min(MOST_DOUBLINGS) } else { tries },
        );
        let at = now.saturating_add(wait).ok().filter(|_| tries < rules.tries.0);
        Self { identity, dispatcher: 0, tries, kills, at, error }
    }
}

/// Gives new tries to these beads, or with none to all. Says which had spent any.
pub fn grant_retries(station: &Station, beads: &[BeadId]) -> Result<Vec<BeadId>> {
    let names = store::names(&station.home.join("retries"))?;
    let mut spent: Vec<BeadId> =
        names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect();
    spent.retain(|bead| beads.is_empty() || beads.contains(bead));
    spent.iter().try_for_each(|bead| store::remove(&path(station, bead)))?;
    crate::bell::ring(station);
    Ok(spent)
}

pub(crate) struct Retries<'a> {
    station: &'a Station,
    dispatcher: i64,
    /// Each with whether its file could be written.
    known: HashMap<BeadId, (Retry, bool)>,
}

impl<'a> Retries<'a> {
    pub(crate) fn new(station: &'a Station, dispatcher: i64) -> Self {
        let _ = std::fs::remove_dir_all(station.home.join("retries"));
        Self { station, dispatcher, known: HashMap::new() }
    }

    /// What has been spent on this identity.
    pub(crate) fn of(
        &mut self,
        bead: &BeadId,
        identity: impl FnOnce() -> String,
    ) -> Option<&Retry> {
        let (retry, is_shown) = self.known.get(bead)?;
        if *is_shown && !path(self.station, bead).exists() || retry.identity != identity() {
            self.clear(bead);
        }
        self.known.get(bead).map(|(retry, _)| retry)
    }

    pub(crate) fn spend(&mut self, bead: &BeadId, identity: String, error: JobError) -> Retry {
        let (earlier, rules) =
            (self.known.get(bead).map(|(retry, _)| retry), &self.station.settings.recovery);
        let retry = Retry {
            dispatcher: self.dispatcher,
            ..Retry::after(earlier, identity, error, rules, Timestamp::now())
        };
        let is_shown = store::write_cache(&path(self.station, bead), &retry).is_ok();
        self.known.insert(bead.clone(), (retry.clone(), is_shown));
        retry
    }

    pub(crate) fn clear(&mut self, bead: &BeadId) {
        if self.known.remove(bead).is_some() {
            let _ = store::remove(&path(self.station, bead));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wait after each failure, which is a code and an identity.
    fn waits(failures: &[(&str, &str)]) -> Vec<Option<i64>> {
        let mut last = None;
        let spend = |(code, identity): &(&str, &str)| {
            let error = JobError { code: code.to_string(), ..JobError::default() };
            let retry = Retry::after(
                last.as_ref(),
                identity.to_string(),
                error,
                &Recovery::default(),
                Timestamp::UNIX_EPOCH,
            );
            last.insert(retry).at.map(Timestamp::as_second)
        };
        failures.iter().map(spend).collect()
    }

    #[test]
    fn six_tries_with_doubling_waits_for_each_identity() {
        let failures = [[("io", "a"); 6].as_slice(), &[("io", "b")]].concat();
        assert_eq!(waits(&failures), [Some(1), Some(2), Some(4), Some(8), Some(16), None, Some(1)]);
    }

    #[test]
    fn a_kill_spends_no_try() {
        let failures = [[("killed", "a"); 20].as_slice(), &[("io", "a")]].concat();
        assert_eq!(waits(&failures)[19..], [Some(32), Some(1)]);
    }
}

//! Telling an agent that is silent from one that has stalled. Neither is ever a reason to end it.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::settings::Recovery;
use grid_model::{AttemptId, BeadId, time};
use grid_runtime::Attempt;
use grid_sys::clock::Moment;
use grid_trajectory::Trajectory;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// When an attempt was last seen to do something. Each session has one, which is overwritten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Beat {
    attempt: AttemptId,
    pub(crate) heard: Moment,
    /// When that was found out. It ties the calendar to the clock that stands still in sleep.
    pub(crate) looked: Moment,
    /// The latest scan of the worktree, if nothing has been heard since.
    pub(crate) scan: Option<Scan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scan {
    awake: Duration,
    pub(crate) entries: u32,
    pub(crate) took: Duration,
    pub(crate) is_complete: bool,
}

impl Beat {
    pub(crate) fn name(session: &BeadId) -> String {
        format!("beat:{session}")
    }

    /// The stored beat of an attempt, or else its start.
    pub(crate) fn of(trajectory: &Trajectory, attempt: &Attempt) -> Result<Self> {
        let stored = trajectory.mark::<Self>(&Self::name(attempt.session()))?;
        Ok(stored
            .filter(|beat| beat.attempt == attempt.id())
            .unwrap_or_else(|| Self::first(attempt)))
    }

    pub(crate) fn first(attempt: &Attempt) -> Self {
        let began = attempt.began().clone();
        Self { attempt: attempt.id(), heard: began.clone(), looked: began, scan: None }
    }

    pub(crate) fn is_of(&self, attempt: &Attempt) -> bool {
        self.attempt == attempt.id()
    }

    /// For how long the machine has been awake since.
    pub(crate) fn silence(&self, now: &Moment) -> Duration {
        now.awake.saturating_sub(self.heard.awake)
    }

    /// Gives nothing where the worktree is too large to tell.
    pub(crate) fn is_stalled(&self, now: &Moment, rules: &Recovery) -> Option<bool> {
        if self.silence(now) < rules.stall.0 {
            return Some(false);
        }
        self.scan.filter(|scan| scan.is_complete).map(|_| true)
    }

    /// Takes in a sign of life. Any sleep since the last look is taken to have come after it.
    fn hear(&mut self, at: Timestamp, now: &Moment) {
        // A batch job outlives a restart of this host, and a child task begins on another.
        if self.looked.boot != now.boot {
            let awake = now.awake.saturating_sub(time::since(self.heard.at, now.at));
            self.heard = Moment { at: self.heard.at, awake, boot: now.boot.clone() };
            (self.looked, self.scan) = (self.heard.clone(), None);
        }
        let was_clock_set_back = self.heard.at > now.at;
        if was_clock_set_back || (self.heard.at < at && at <= now.at) {
            let awake =
                self.looked.awake.saturating_add(time::since(self.looked.at, at)).min(now.awake);
            self.heard =
                if was_clock_set_back { now.clone() } else { Moment { at, awake, ..now.clone() } };
            (self.looked, self.scan) = (now.clone(), None);
        }
    }

    /// Looks at the output and, only if that has long been silent, at the worktree. Gives the scan
    /// that it made.
    pub(crate) fn look(
        &mut self,
        attempt: &Attempt,
        rules: &Recovery,
    ) -> Result<(Moment, Option<Scan>)> {
        let (output_at, is_held_up) = (attempt.last_activity()?, attempt.is_held_up()?);
        let now = Moment::now()?;
        self.hear(if is_held_up { now.at } else { output_at }, &now);
        let pause = rules.heartbeat.0.min(rules.stall.0 / 2);
        let is_fresh = self.scan.is_some_and(|scan| now.awake.saturating_sub(scan.awake) < pause);
        if self.silence(&now) < rules.stall.0 || is_fresh {
            return Ok((now, None));
        }
        let (changed_at, scan) = scan(attempt.worktree(), &now, pause, rules.scan_entries.0);
        let now = Moment::now()?;
        self.hear(changed_at, &now);
        self.scan = Some(scan).filter(|_| self.silence(&now) >= rules.stall.0);
        Ok((now, Some(scan)))
    }
}

/// When anything under `top` last changed, nearest folders first. A change that is `recent` is enough.
fn scan(top: &Path, now: &Moment, recent: Duration, most: u32) -> (Timestamp, Scan) {
    let (began, mut latest, mut queue) =
        (Instant::now(), Timestamp::MIN, VecDeque::from([top.to_owned()]));
    let mut scan = Scan { awake: now.awake, entries: 0, took: Duration::ZERO, is_complete: true };
    while let Some(path) = queue.pop_front() {
        scan.entries += 1;
        let Ok(about) = path.symlink_metadata() else { continue };
        // No program can set this time, and a rename or a deletion moves its folder's.
        let changed =
            Timestamp::new(about.ctime(), about.ctime_nsec() as i32).unwrap_or(Timestamp::MIN);
        latest = latest.max(if changed <= Timestamp::now() { changed } else { Timestamp::MIN });
        if time::since(latest, now.at) < recent {
            break;
        }
        for entry in about
            .is_dir()
            .then(|| fs::read_dir(&path).ok())
            .flatten()
            .into_iter()
            .flatten()
            .flatten()
        {
            if scan.entries as usize + queue.len() >= most as usize {
                scan.is_complete = false;
                break;
            }
            queue.push_back(entry.path());
        }
    }
    (latest, Scan { took: began.elapsed(), ..scan })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So many minutes by the calendar, of which the machine was awake so many.
    fn moment(calendar: u64, awake: u64) -> Moment {
        let at = Timestamp::from_second(60 * calendar as i64).unwrap();
        Moment { at, awake: Duration::from_secs(60 * awake), boot: String::new() }
    }

    fn silent_minutes(output_at: u64, now: Moment) -> u64 {
        let began = moment(100, 100);
        let mut beat = Beat {
            attempt: AttemptId::generate(),
            heard: began.clone(),
            looked: began,
            scan: None,
        };
        beat.hear(moment(output_at, 0).at, &now);
        beat.silence(&now).as_secs() / 60
    }

    #[test]
    fn sleep_is_not_silence() {
        assert_eq!(silent_minutes(105, moment(120, 120)), 15, "no sleep");
        assert_eq!(
            silent_minutes(105, moment(587, 107)),
            2,
            "eight hours of sleep after the output"
        );
        assert_eq!(silent_minutes(585, moment(587, 107)), 0, "and before it");
        assert_eq!(silent_minutes(40, moment(50, 130)), 0, "the clock was set back");
    }

    #[test]
    fn another_hosts_uptime_is_not_silence() {
        let here = |awake| Moment { boot: "here".into(), ..moment(120, awake) };
        assert_eq!([silent_minutes(105, here(9000)), silent_minutes(105, here(50))], [15, 15]);
    }
}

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
pub struct Heartbeat {
    attempt: AttemptId,
    /// The last sign of life.
    pub heard: Moment,
    /// When that sign was noticed. This ties the calendar to the clock that stands still in sleep.
    pub looked: Moment,
    /// The latest scan of the worktree, if there has been no sign of life since.
    pub scan: Option<Scan>,
}

/// A search of a worktree for recent changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// For how long the machine had been awake when the scan began.
    awake: Duration,
    pub entries: u32,
    pub took: Duration,
    pub is_complete: bool,
}

/// One look for a sign of life.
pub struct Look {
    pub at: Moment,
    /// Present if the worktree had to be scanned.
    pub scan: Option<Scan>,
}

impl Heartbeat {
    /// The name under which the trajectory keeps a session's heartbeat.
    pub fn mark_name(session: &BeadId) -> String {
        format!("beat:{session}")
    }

    /// The stored heartbeat of an attempt, or else its start.
    pub fn stored(trajectory: &Trajectory, attempt: &Attempt) -> Result<Self> {
        match trajectory.mark::<Self>(&Self::mark_name(attempt.session()))? {
            Some(stored) if stored.is_of(attempt) => Ok(stored),
            _ => Ok(Self::at_start(attempt)),
        }
    }

    pub fn at_start(attempt: &Attempt) -> Self {
        let began = attempt.began().clone();
        Self { attempt: attempt.id(), heard: began.clone(), looked: began, scan: None }
    }

    pub fn is_of(&self, attempt: &Attempt) -> bool {
        self.attempt == attempt.id()
    }

    /// For how long the machine has been awake since the last sign of life.
    pub fn silence(&self, now: &Moment) -> Duration {
        now.awake.saturating_sub(self.heard.awake)
    }

    /// Gives no answer for a silent agent whose worktree is too large to scan.
    pub fn is_stalled(&self, now: &Moment, rules: &Recovery) -> Option<bool> {
        if self.silence(now) < rules.stall.0 {
            Some(false)
        } else if self.scan.is_some_and(|scan| scan.is_complete) {
            Some(true)
        } else {
            None
        }
    }

    /// Takes in a sign of life. Any sleep since the last look is taken to have come after it.
    fn hear(&mut self, at: Timestamp, now: &Moment) {
        // A batch job outlives a restart of this host, and a child task begins on another host.
        if self.looked.boot != now.boot {
            let awake = now.awake.saturating_sub(time::since(self.heard.at, now.at));
            self.heard = Moment { at: self.heard.at, awake, boot: now.boot.clone() };
            self.looked = self.heard.clone();
            self.scan = None;
        }
        let was_clock_set_back = self.heard.at > now.at;
        if was_clock_set_back {
            self.heard = now.clone();
        } else if self.heard.at < at && at <= now.at {
            let awake = self.looked.awake.saturating_add(time::since(self.looked.at, at));
            self.heard = Moment { at, awake: awake.min(now.awake), boot: now.boot.clone() };
        } else {
            return;
        }
        self.looked = now.clone();
        self.scan = None;
    }

    /// Looks at the agent's output and, only if that has long been silent, at its worktree.
    pub fn look(&mut self, attempt: &Attempt, rules: &Recovery) -> Result<Look> {
        let output_at = attempt.last_activity()?;
        let is_held_up = attempt.is_held_up()?;
        let now = Moment::now()?;
        self.hear(if is_held_up { now.at } else { output_at }, &now);
        let period = rules.heartbeat.0.min(rules.stall.0 / 2);
        let is_scan_fresh = self.scan.is_some_and(|it| now.awake.saturating_sub(it.awake) < period);
        if self.silence(&now) < rules.stall.0 || is_scan_fresh {
            return Ok(Look { at: now, scan: None });
        }
        let mut scan =
            Scan { awake: now.awake, entries: 0, took: Duration::ZERO, is_complete: true };
        let changed_at = scan.run(attempt.worktree(), now.at, period, rules.scan_entries.0);
        let now = Moment::now()?;
        self.hear(changed_at, &now);
        self.scan = (self.silence(&now) >= rules.stall.0).then_some(scan);
        Ok(Look { at: now, scan: Some(scan) })
    }
}

impl Scan {
    /// Says when anything under `top` last changed. It looks at the nearest folders first, and stops
    /// at a change that is `recent`, or after `most` entries.
    fn run(&mut self, top: &Path, now: Timestamp, recent: Duration, most: u32) -> Timestamp {
        let began = Instant::now();
        let mut latest = Timestamp::MIN;
        let mut queue = VecDeque::from([top.to_owned()]);
        while let Some(path) = queue.pop_front() {
            self.entries += 1;
            let Ok(metadata) = path.symlink_metadata() else { continue };
            // No program can set this time, and a rename or a deletion moves that of the folder.
            if let Ok(changed) = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32)
                && changed <= Timestamp::now()
            {
                latest = latest.max(changed);
            }
            if time::since(latest, now) < recent {
                break;
            }
            if !metadata.is_dir() {
                continue;
            }
            let Ok(entries) = fs::read_dir(&path) else { continue };
            for entry in entries.flatten() {
                if self.entries as usize + queue.len() >= most as usize {
                    self.is_complete = false;
                    break;
                }
                queue.push_back(entry.path());
            }
        }
        self.took = began.elapsed();
        latest
    }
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
        let mut beat = Heartbeat {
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

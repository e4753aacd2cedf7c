//! Reading an attempt's output and events, live or afterwards.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::report::Exit;
use grid_model::{AttemptId, BeadId, text};
use grid_station::Station;
use grid_sys::os::Watch;
use grid_sys::process::TOKEN_VARIABLE;
use jiff::Timestamp;
use serde::Serialize;

use crate::attempt::STARTED;
use crate::plan::{Mode, Plan};
use crate::redact::Redactor;
use crate::{Attempt, Liveness, log, provider};

const SAFETY_NET: Duration = Duration::from_millis(250);
const ACTIVITY_INTERVAL: Duration = Duration::from_secs(1);
const PEEK_BYTES: u64 = 4 << 20;

#[derive(Debug, Serialize)]
pub struct AttemptEvent {
    v: u8,
    /// `queued`, `started`, `output`, `exited` or `died`.
    event: &'static str,
    at: Timestamp,
    bead_id: BeadId,
    session_id: BeadId,
    attempt_id: AttemptId,
    epoch: u32,
    /// How much output there has been so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit: Option<Exit>,
}

/// A reader's place among the lines of an attempt's output.
#[derive(Default)]
pub struct Tail(log::Cursor, log::Lines);

impl Tail {
    /// Gives the new lines in readable form, but none that lies more than `most` bytes before the
    /// end, and says whether it has skipped any. An unfinished line waits for its end, or the attempt's.
    pub fn read_latest(
        &mut self,
        attempt: &Attempt,
        most: u64,
        mut each: impl FnMut(String),
    ) -> Result<bool> {
        let (is_over, end) =
            (!attempt.has_owner()?, log::extent(&attempt.dir)?.map_or(0, |(bytes, _)| bytes));
        let has_skipped = self.0.skip_to(end.saturating_sub(most));
        let mut is_torn = has_skipped;
        let mut give = |line: &str| {
            attempt
                .plan
                .show(line)
                .filter(|_| !std::mem::take(&mut is_torn))
                .into_iter()
                .for_each(&mut each)
        };
        self.0.read(&attempt.dir, |bytes| {
            self.1.feed(bytes, &mut give);
            Ok(())
        })?;
        if is_over {
            self.1.finish(give);
        }
        Ok(has_skipped)
    }

    /// Gives the whole lines that have come since.
    pub fn read(
        &mut self,
        attempt: &Attempt,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.0.read(&attempt.dir, |bytes| {
            let mut lines = Vec::new();
            self.1.feed(bytes, |line| lines.push(line.to_owned()));
            lines.iter().filter(|line| !line.is_empty()).try_for_each(|line| each(line))
        })
    }
}

impl Plan {
    /// A line of output for a person, with nothing left in it that a terminal would obey.
    pub(crate) fn show(&self, line: &str) -> Option<String> {
        let shown = grid_agents::agent(self.voice()).show(line)?;
        Some(text::inert(&anstream::adapter::strip_str(&shown).to_string()))
    }
}

impl Attempt {
    /// When the agent last wrote anything or used a tool, or else when it started.
    pub fn last_activity(&self) -> Result<Timestamp> {
        Ok(self.heard_at()?.unwrap_or_else(|| self.started_at()))
    }

    /// A batch job starts when it leaves the queue.
    pub(crate) fn started_at(&self) -> Timestamp {
        let noted = || self.dir.join(STARTED).metadata().ok()?.modified().ok()?.try_into().ok();
        self.job().and_then(|_| noted()).unwrap_or(self.plan.began.at)
    }

    pub(crate) fn heard_at(&self) -> Result<Option<Timestamp>> {
        let event_at = self.mailbox().last_event_at().filter(|at| *at > self.plan.began.at);
        Ok(log::extent(&self.dir)?.map(|(_, at)| at).max(event_at))
    }

    /// Calls `look` now and, when following, at each change until the attempt is over.
    fn follow(&self, follows: bool, mut look: impl FnMut(bool) -> Result<()>) -> Result<()> {
        let watch = follows.then(|| Watch::new(&[&self.dir]));
        loop {
            let is_live = follows && self.has_owner()? && self.exit()?.is_none();
            let watch = watch.as_ref().filter(|_| is_live);
            look(watch.is_none())?;
            let Some(watch) = watch else { return Ok(()) };
            watch.wait(SAFETY_NET);
        }
    }

    /// The output from its start, or else from its present end.
    pub fn tail(&self, from_start: bool) -> Result<Tail> {
        let end = log::extent(&self.dir)?.filter(|_| !from_start).map_or(0, |(bytes, _)| bytes);
        Ok(Tail(log::Cursor::at(end), log::Lines::default()))
    }

    /// The file in which its agent keeps the conversation, once there is one.
    pub fn transcript(&self, station: &Station) -> Result<Option<std::path::PathBuf>> {
        let told = self.exit()?.and_then(|exit| exit.transcript).or(self.progress().transcript);
        let search = || {
            let mut env = station.env.clone();
            station.apply_env_settings(&mut env);
            grid_agents::agent(self.plan.agent).transcript(&env, &self.conversation()?)
        };
        Ok(told.filter(|path| path.is_file()).or_else(search))
    }

    /// The output as it was written.
    pub fn raw_output(
        &self,
        follows: bool,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = log::Cursor::default();
        self.follow(follows, |_| cursor.read(&self.dir, &mut each))
    }

    /// The output in readable form, some whole lines at a time.
    pub fn output(&self, follows: bool, each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.output_from(log::Cursor::default(), follows, each)
    }

    fn output_from(
        &self,
        mut cursor: log::Cursor,
        follows: bool,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let mut lines = log::Lines::default();
        let show = |shown: &mut String, line: &str| {
            shown.extend(self.plan.show(line).map(|line| line + "\n"))
        };
        self.follow(follows, |is_last| {
            cursor.read(&self.dir, |bytes| {
                let mut shown = String::new();
                lines.feed(bytes, |line| show(&mut shown, line));
                each(&shown)
            })?;
            let mut shown = String::new();
            if is_last {
                lines.finish(|line| show(&mut shown, line));
            }
            each(&shown)
        })
    }

    /// The last lines of the output or, of a live interactive session, of its screen.
    pub fn peek(&self, station: &Station, count: usize) -> Result<Vec<String>> {
        let mut last = VecDeque::new();
        let mut keep = |text: &str| {
            last.extend(text.lines().map(String::from));
            last.drain(..last.len().saturating_sub(count));
            Ok(())
        };
        let is_on_screen =
            self.plan.mode == Mode::Interactive && self.liveness()? == Liveness::Running;
        match is_on_screen
            .then(|| provider::of(self.plan.provider).screen(station, &self.dir))
            .flatten()
        {
            Some(screen) => keep(&text::inert(&self.redacted(station, screen.trim_end())?))?,
            None => {
                let end = log::extent(&self.dir)?.map_or(0, |(bytes, _)| bytes);
                self.output_from(log::Cursor::at(end.saturating_sub(PEEK_BYTES)), false, keep)?;
            }
        }
        Ok(last.into())
    }

    /// A screen shows what the log hides. Only the secrets that this caller knows can be found.
    fn redacted(&self, station: &Station, screen: &str) -> Result<String> {
        let mut env = station.env.clone();
        station.apply_env_settings(&mut env);
        env.set(TOKEN_VARIABLE, self.token()?);
        Ok(Redactor::new(env.secrets()).whole(screen))
    }

    /// Tells of the start, of output at most once a second, and of the end.
    pub fn events(
        &self,
        follows: bool,
        mut each: impl FnMut(AttemptEvent) -> Result<()>,
    ) -> Result<()> {
        let plan = &self.plan;
        let event = |event, at| AttemptEvent {
            v: 1,
            event,
            at,
            bead_id: plan.bead.clone(),
            session_id: plan.session.clone(),
            attempt_id: plan.attempt,
            epoch: plan.epoch,
            bytes: None,
            exit: None,
        };
        let is_queued = || self.job().is_some() && self.started().is_none();
        if is_queued() {
            each(event("queued", plan.began.at))?;
            while follows && is_queued() && self.has_owner()? {
                std::thread::sleep(SAFETY_NET);
            }
        }
        if !is_queued() {
            each(event("started", self.started_at()))?;
        }
        let (mut told_bytes, mut told_at) = (0, None::<Instant>);
        self.follow(follows, |is_last| {
            let is_due = is_last || told_at.is_none_or(|at| at.elapsed() >= ACTIVITY_INTERVAL);
            if let Some((bytes, at)) =
                log::extent(&self.dir)?.filter(|(bytes, _)| is_due && *bytes > told_bytes)
            {
                (told_bytes, told_at) = (bytes, Some(Instant::now()));
                each(AttemptEvent { bytes: Some(bytes), ..event("output", at) })?;
            } else if !is_due {
                std::thread::sleep(SAFETY_NET / 10);
            }
            Ok(())
        })?;
        // A batch job's keeper and Slurm each have their say after the supervisor.
        let exit = loop {
            match self.liveness()? {
                // Looking ends nothing: the survivors are for `wait` and `stop`.
                Liveness::Orphaned => return each(event("died", Timestamp::now())),
                Liveness::Ended => break self.conclude()?,
                _ if follows => std::thread::sleep(SAFETY_NET),
                _ => return Ok(()),
            }
        };
        let (name, at) = (if exit.inferred { "died" } else { "exited" }, exit.ended_at);
        each(AttemptEvent { exit: Some(exit), ..event(name, at.unwrap_or(plan.began.at)) })
    }
}

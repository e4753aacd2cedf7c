//! Reading an attempt's output, live or afterwards.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_model::report::{Liveness, Mode};
use grid_model::text;
use grid_station::Station;
use grid_sys::Env;
use grid_sys::os::Watch;
use grid_sys::process::TOKEN_VARIABLE;

use crate::attempt::Attempt;
use crate::redact::Redactor;
use crate::{log, provider};

/// A follower looks this often, even if no change has woken it.
pub(super) const SAFETY_NET: Duration = Duration::from_millis(250);
/// How far back from the end of the output a peek reads.
const PEEK_BYTES: u64 = 4 << 20;

/// A reader's place among the lines of an attempt's output.
#[derive(Default)]
pub struct Tail {
    cursor: log::Cursor,
    lines: log::Lines,
}

impl Tail {
    /// Gives the new lines in readable form, but none that lies more than `max_bytes` before the
    /// end, and says whether any were skipped. An unfinished line waits for its end, or the attempt's.
    pub fn read_latest(
        &mut self,
        attempt: &Attempt,
        max_bytes: u64,
        mut each: impl FnMut(String),
    ) -> Result<bool> {
        let is_over = !attempt.has_owner()?;
        let has_skipped = self.cursor.skip_to(log::end(&attempt.dir)?.saturating_sub(max_bytes));
        // A skip ends in the middle of a line.
        let mut is_torn = has_skipped;
        let mut give = |line: &str| {
            let Some(shown) = attempt.plan.show(line) else { return };
            if is_torn {
                is_torn = false;
            } else {
                each(shown);
            }
        };
        self.cursor.read(&attempt.dir, |bytes| {
            self.lines.feed(bytes, &mut give);
            Ok(())
        })?;
        if is_over {
            self.lines.finish(give);
        }
        Ok(has_skipped)
    }

    /// Gives the whole lines that have come since the last call, as they were written.
    pub fn read(
        &mut self,
        attempt: &Attempt,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.cursor.read(&attempt.dir, |bytes| {
            let mut lines = Vec::new();
            self.lines.feed(bytes, |line| lines.push(line.to_owned()));
            for line in lines.iter().filter(|line| !line.is_empty()) {
                each(line)?;
            }
            Ok(())
        })
    }
}

/// This caller's environment with what the settings add to an agent's.
fn env_with_settings(station: &Station) -> Env {
    let mut env = station.env.clone();
    station.apply_env_settings(&mut env);
    env
}

impl Attempt {
    /// Calls `look` now and at each change, for as long as the attempt runs. The caller then takes
    /// a last look.
    pub(super) fn while_running(&self, mut look: impl FnMut() -> Result<()>) -> Result<()> {
        let watch = Watch::new(&[&self.dir]);
        while self.has_owner()? && self.exit()?.is_none() {
            look()?;
            watch.wait(SAFETY_NET);
        }
        Ok(())
    }

    /// A reader of the output from its start, or else from its present end.
    pub fn tail(&self, from_start: bool) -> Result<Tail> {
        let offset = if from_start { 0 } else { log::end(&self.dir)? };
        Ok(Tail { cursor: log::Cursor::at(offset), lines: log::Lines::default() })
    }

    /// The file in which the agent keeps its conversation, once there is one.
    pub fn transcript(&self, station: &Station) -> Result<Option<PathBuf>> {
        let named = self.exit()?.and_then(|exit| exit.transcript).or(self.progress().transcript);
        if let Some(path) = named
            && path.is_file()
        {
            return Ok(Some(path));
        }
        let Some(conversation) = self.conversation() else { return Ok(None) };
        Ok(grid_agents::agent(self.agent()).transcript(&env_with_settings(station), &conversation))
    }

    /// Gives the output as it was written.
    pub fn raw_output(
        &self,
        follows: bool,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = log::Cursor::default();
        if follows {
            self.while_running(|| cursor.read(&self.dir, &mut each))?;
        }
        cursor.read(&self.dir, each)
    }

    /// Gives the output in readable form, some whole lines at a time.
    pub fn output(&self, follows: bool, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut tail = Tail::default();
        if follows {
            self.while_running(|| self.show_new_lines(&mut tail, &mut each))?;
        }
        self.show_rest(tail, each)
    }

    fn show_new_lines(
        &self,
        tail: &mut Tail,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        tail.cursor.read(&self.dir, |bytes| {
            let mut shown = String::new();
            tail.lines.feed(bytes, |line| self.plan.show_into(&mut shown, line));
            each(&shown)
        })
    }

    /// Gives all that is left, with a last line that has no line break.
    fn show_rest(&self, mut tail: Tail, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.show_new_lines(&mut tail, &mut each)?;
        let mut shown = String::new();
        tail.lines.finish(|line| self.plan.show_into(&mut shown, line));
        each(&shown)
    }

    /// The last lines of the output or, of a running interactive session, of its screen.
    pub fn peek(&self, station: &Station, count: usize) -> Result<Vec<String>> {
        let mut last = VecDeque::new();
        let mut keep = |text: &str| {
            last.extend(text.lines().map(String::from));
            last.drain(..last.len().saturating_sub(count));
            Ok(())
        };
        if self.mode() == Mode::Interactive
            && self.liveness()? == Liveness::Running
            && let Some(screen) = provider::of(self.plan.provider).screen(station, self)
        {
            keep(&text::inert(&self.redact_screen(station, screen.trim_end())?))?;
        } else {
            let cursor = log::Cursor::at(log::end(&self.dir)?.saturating_sub(PEEK_BYTES));
            self.show_rest(Tail { cursor, lines: log::Lines::default() }, keep)?;
        }
        Ok(last.into())
    }

    /// A screen shows what the log hides. Only the secrets that this caller knows can be found.
    fn redact_screen(&self, station: &Station, screen: &str) -> Result<String> {
        let mut env = env_with_settings(station);
        env.set(TOKEN_VARIABLE, self.token()?);
        Ok(Redactor::new(env.secrets()).whole(screen))
    }
}

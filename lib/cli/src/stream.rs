//! The job stream: where jobs come from, and running a step on each.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use anyhow::{Result, bail};
use grid_control::Detail;
use grid_model::{Bead, Code, Job, JsonObjects, Problem};
use grid_station::{Pipeline, Station};

use crate::Tool;

/// A batch is bounded in bytes too, since one job may be large.
const BATCH_BYTES: usize = 4 << 20;

enum Source {
    Ids(std::vec::IntoIter<String>),
    Stdin(JsonObjects),
}

/// The jobs that a tool was given. Malformed input is the last item.
pub struct Jobs<'a> {
    tool: &'a Tool,
    station: &'a Station,
    detail: Detail,
    source: Source,
}

/// How a step takes its jobs.
#[derive(Clone, Copy)]
pub struct Step {
    /// How many it works on at once.
    pub width: usize,
    /// Whether it also acts on jobs that have failed.
    pub takes_failed: bool,
    /// What a person is told of a job that takes long.
    pub doing: &'static str,
}

impl Step {
    pub const ONE_BY_ONE: Self = Self::side_by_side(1);

    pub const fn side_by_side(width: usize) -> Self {
        Self { width, takes_failed: false, doing: "still working" }
    }

    pub const fn doing(self, doing: &'static str) -> Self {
        Self { doing, ..self }
    }
}

impl Tool {
    /// The jobs that the ids stand for or, with no ids, those on stdin.
    pub fn jobs<'a>(
        &'a self,
        station: &'a Station,
        ids: Vec<String>,
        detail: Detail,
    ) -> Result<Jobs<'a>> {
        if ids.is_empty() {
            return Ok(Jobs {
                tool: self,
                station,
                detail,
                source: Source::Stdin(self.records()?),
            });
        }
        Ok(self.jobs_named(station, ids, detail))
    }

    /// The jobs that the ids stand for, even if there are none.
    pub fn jobs_named<'a>(
        &'a self,
        station: &'a Station,
        ids: Vec<String>,
        detail: Detail,
    ) -> Jobs<'a> {
        Jobs { tool: self, station, detail, source: Source::Ids(ids.into_iter()) }
    }

    /// The JSON objects on stdin. A terminal is not waited on.
    pub fn records(&self) -> Result<JsonObjects> {
        if io::stdin().is_terminal() {
            self.say_plainly(&self.usage.clone().render_help().to_string());
            bail!(Code::BadUsage.error("give bead ids, or pipe jobs in"));
        }
        Ok(JsonObjects::new(io::stdin()))
    }
}

impl Iterator for Jobs<'_> {
    type Item = Result<Job, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut job, found) = match &mut self.source {
            Source::Ids(ids) => {
                let mut job = Job::new(&Bead::named(ids.next()?.trim()));
                let found = job
                    .id()
                    .map_err(Into::into)
                    .and_then(|id| grid_control::job_for(self.station, &id, self.detail));
                let found = found.map(|found| job = found);
                (job, found)
            }
            Source::Stdin(records) => {
                let parsed = records.next()?.and_then(|(line, json)| {
                    Job::parse(&json).map_err(|why| JsonObjects::bad_input(line, why))
                });
                let Ok(mut job) = parsed else { return Some(parsed) };
                let found = match job.id() {
                    _ if job.error().is_some() => Ok(()),
                    Ok(_) if self.detail == Detail::Text => {
                        grid_control::with_text(self.station, &mut job)
                    }
                    id => id.map(drop).map_err(Into::into),
                };
                (job, found)
            }
        };
        if self.tool.presence.get().is_none()
            && let Some(lock) =
                Pipeline::current(self.station).and_then(|own| own.join(self.station))
        {
            self.tool.presence.get_or_init(|| lock);
        }
        found.unwrap_or_else(|error| self.tool.fail(&mut job, Problem::of(&error)));
        Some(Ok(job))
    }
}

impl Jobs<'_> {
    pub fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stdin(_))
    }

    /// Runs a step on each job, and prints each as it finishes.
    pub fn each(self, step: Step, act: impl Fn(&mut Job) -> Result<()> + Sync) -> Result<()> {
        let tool = self.tool;
        self.spread(step.width, |mut job| {
            if job.error().is_none() || step.takes_failed && job.id().is_ok() {
                let id = job.id();
                let doing = || id.map_or(step.doing.into(), |id| format!("{id}: {}", step.doing));
                tool.with_progress(doing, || act(&mut job))
                    .unwrap_or_else(|error| tool.fail(&mut job, Problem::of(&error)));
            }
            tool.emit(&job)
        })
    }

    /// Hands each job to `act`, up to `width` at once. The first error ends the reading, and is
    /// given once the jobs that have begun are finished.
    pub fn spread(self, width: usize, act: impl Fn(Job) -> Result<()> + Sync) -> Result<()> {
        if width == 1 || matches!(&self.source, Source::Ids(ids) if ids.len() == 1) {
            return self.into_iter().try_for_each(|job| act(job?));
        }
        let (first_error, (leave, left)) = (Mutex::new(None), mpsc::channel());
        let error = || first_error.lock().unwrap_or_else(PoisonError::into_inner);
        thread::scope(|scope| {
            for (begun, job) in self.enumerate() {
                if begun >= width {
                    left.recv()?;
                }
                if error().is_some() {
                    break;
                }
                let (job, leave, act, error) = (job?, leave.clone(), &act, &error);
                thread::Builder::new().spawn_scoped(scope, move || {
                    if let Err(failure) = act(job) {
                        error().get_or_insert(failure);
                    }
                    leave.send(())
                })?;
            }
            anyhow::Ok(())
        })?;
        error().take().map_or(Ok(()), Err)
    }

    /// Runs a step on as many jobs at a time as have already arrived. It gives a problem, or none,
    /// for each job. Each batch then goes to `print`.
    pub fn in_batches(
        mut self,
        most: usize,
        mut act: impl FnMut(&mut [&mut Job]) -> Vec<Option<Problem>>,
        print: impl Fn(Vec<Job>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let (mut batch, mut bytes, mut end) = (Vec::<Job>::new(), 0, None);
            while end.is_none()
                && (batch.is_empty()
                    || batch.len() < most && bytes < BATCH_BYTES && self.has_buffered_object())
            {
                match self.next() {
                    Some(Ok(job)) => {
                        bytes += job.to_string().len();
                        batch.push(job);
                    }
                    last => end = Some(last.transpose().map(drop)),
                }
            }
            let mut live: Vec<_> = batch.iter_mut().filter(|job| job.error().is_none()).collect();
            let count = live.len();
            let doing = || format!("still working on {count} of the beads");
            let problems = self.tool.with_progress(doing, || act(&mut live));
            for (job, problem) in live.into_iter().zip(problems) {
                problem.into_iter().for_each(|problem| self.tool.fail(job, problem));
            }
            if !batch.is_empty() {
                print(batch)?;
            }
            if let Some(end) = end {
                return Ok(end?);
            }
        }
    }

    fn has_buffered_object(&self) -> bool {
        match &self.source {
            Source::Ids(_) => true,
            Source::Stdin(records) => records.has_buffered_object(),
        }
    }
}

//! The job stream: where jobs come from, and acting on each.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use anyhow::{Result, bail};
use grid_model::report::{JobError, ToolFailure};
use grid_model::{Bead, BeadId, Code, Job, JsonObjects, Problem};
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
    source: Source,
    look_up: fn(&Station, &BeadId) -> Result<Job>,
    complete: fn(&Station, &mut Job) -> Result<()>,
}

/// How a tool goes through its jobs.
#[derive(Clone, Copy)]
pub struct Handling {
    /// How many jobs it works on at once.
    pub width: usize,
    /// Whether it also acts on jobs that have failed.
    pub takes_failed: bool,
    /// What a person is told of a job that takes long.
    pub doing: &'static str,
}

impl Handling {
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
    pub fn jobs<'a>(&'a self, station: &'a Station, ids: Vec<String>) -> Result<Jobs<'a>> {
        if ids.is_empty() {
            return Ok(Jobs::new(self, station, Source::Stdin(self.objects()?)));
        }
        Ok(self.jobs_named(station, ids))
    }

    /// The jobs that the ids stand for, even if there are none.
    pub fn jobs_named<'a>(&'a self, station: &'a Station, ids: Vec<impl ToString>) -> Jobs<'a> {
        let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
        Jobs::new(self, station, Source::Ids(ids.into_iter()))
    }

    /// The JSON objects on stdin, for a tool that takes all of them or none. The failure of a tool
    /// before this one is an error.
    pub fn records(
        &self,
    ) -> Result<impl Iterator<Item = Result<(usize, String), Problem>> + use<>> {
        Ok(self.objects()?.map(|object| {
            match object.as_ref().ok().and_then(|(_, json)| failure_in(json)) {
                Some(error) => Err(Problem::from(JobError {
                    message: format!("{} has failed", error.tool),
                    hint: None,
                    ..error
                })),
                None => object,
            }
        }))
    }

    /// A terminal is not waited on.
    fn objects(&self) -> Result<JsonObjects> {
        if io::stdin().is_terminal() {
            self.say_plainly(&self.usage.clone().render_help().to_string());
            bail!(Code::BadUsage.error("give bead ids, or pipe jobs in"));
        }
        Ok(JsonObjects::new(io::stdin()))
    }

    /// Shows that this tool's pipeline is alive, unless it does already.
    fn join_pipeline(&self, station: &Station) {
        if self.presence.get().is_none()
            && let Some(pipeline) = Pipeline::current(station)
            && let Some(lock) = pipeline.join(station)
        {
            self.presence.get_or_init(|| lock);
        }
    }
}

impl Iterator for Jobs<'_> {
    type Item = Result<Job, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut job = match &mut self.source {
            Source::Ids(ids) => Job::new(&Bead::named(ids.next()?.trim())),
            Source::Stdin(records) => match next_job(self.tool, records)? {
                Ok(job) => job,
                Err(problem) => return Some(Err(problem)),
            },
        };
        let filled = self.fill_in(&mut job);
        self.tool.join_pipeline(self.station);
        if let Err(error) = filled {
            self.tool.fail(&mut job, Problem::of(&error));
        }
        Some(Ok(job))
    }
}

/// Passes on the failures of earlier tools that come before the next job.
fn next_job(tool: &Tool, records: &mut JsonObjects) -> Option<Result<Job, Problem>> {
    loop {
        let (line, json) = match records.next()? {
            Ok(record) => record,
            Err(problem) => return Some(Err(problem)),
        };
        match failure_in(&json) {
            Some(error) => tool.tell_next_tool(error),
            None => {
                return Some(Job::parse(&json).map_err(|why| JsonObjects::bad_input(line, why)));
            }
        }
    }
}

fn failure_in(json: &str) -> Option<JobError> {
    serde_json::from_str::<ToolFailure>(json).ok().map(|failure| failure.error)
}

impl<'a> Jobs<'a> {
    fn new(tool: &'a Tool, station: &'a Station, source: Source) -> Self {
        let look_up = |_: &Station, id: &BeadId| Ok(Job::new(&Bead::named(id.as_str())));
        Self { tool, station, source, look_up, complete: |_, _| Ok(()) }
    }

    /// Makes the job of each id with `look_up`. Without this, such a job holds only the id.
    pub fn looked_up_by(self, look_up: fn(&Station, &BeadId) -> Result<Job>) -> Self {
        Self { look_up, ..self }
    }

    /// Lets `complete` add to each job from stdin that has not failed.
    pub fn completed_by(self, complete: fn(&Station, &mut Job) -> Result<()>) -> Self {
        Self { complete, ..self }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stdin(_))
    }

    fn fill_in(&self, job: &mut Job) -> Result<()> {
        if job.error().is_some() {
            return Ok(());
        }
        let id = job.id()?;
        if self.is_stream() {
            return (self.complete)(self.station, job);
        }
        *job = (self.look_up)(self.station, &id)?;
        Ok(())
    }

    /// Acts on each job, and prints each as it finishes.
    pub fn each(
        self,
        handling: Handling,
        act: impl Fn(&mut Job) -> Result<()> + Sync,
    ) -> Result<()> {
        let tool = self.tool;
        self.spread(handling.width, |mut job| {
            if let Ok(id) = job.id()
                && (job.error().is_none() || handling.takes_failed)
            {
                let doing = || format!("{id}: {}", handling.doing);
                if let Err(error) = tool.with_progress(doing, || act(&mut job)) {
                    tool.fail(&mut job, Problem::of(&error));
                }
            }
            tool.emit(&job)
        })
    }

    /// Hands each job to `act`, up to `width` at once. The first error ends the reading, and is
    /// returned once the jobs that have begun are finished.
    pub fn spread(self, width: usize, act: impl Fn(Job) -> Result<()> + Sync) -> Result<()> {
        if width == 1 || matches!(&self.source, Source::Ids(ids) if ids.len() == 1) {
            for job in self {
                act(job?)?;
            }
            return Ok(());
        }
        let first_error = Mutex::new(None);
        let lock_error = || first_error.lock().unwrap_or_else(PoisonError::into_inner);
        let (finished, await_finish) = mpsc::channel();
        let act_and_report = |job| {
            if let Err(error) = act(job) {
                lock_error().get_or_insert(error);
            }
            finished.send(())
        };
        thread::scope(|scope| {
            for (begun, job) in self.enumerate() {
                if begun >= width {
                    await_finish.recv()?;
                }
                if lock_error().is_some() {
                    break;
                }
                let job = job?;
                thread::Builder::new().spawn_scoped(scope, || act_and_report(job))?;
            }
            anyhow::Ok(())
        })?;
        match lock_error().take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Acts on as many jobs at a time as have already arrived. `act` gives a problem, or none, for
    /// each job. Each batch then goes to `print`.
    pub fn in_batches(
        mut self,
        most: usize,
        mut act: impl FnMut(&mut [&mut Job]) -> Vec<Option<Problem>>,
        print: impl Fn(Vec<Job>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let mut batch = Vec::new();
            let has_more = self.read_batch(most, &mut batch);
            let mut live: Vec<_> = batch.iter_mut().filter(|job| job.error().is_none()).collect();
            let count = live.len();
            let doing = || format!("still working on {count} of the beads");
            let problems = self.tool.with_progress(doing, || act(&mut live));
            for (job, problem) in live.into_iter().zip(problems) {
                if let Some(problem) = problem {
                    self.tool.fail(job, problem);
                }
            }
            if !batch.is_empty() {
                print(batch)?;
            }
            if !has_more? {
                return Ok(());
            }
        }
    }

    /// Waits for one job, and adds those that have arrived behind it. Says whether more may come.
    fn read_batch(&mut self, most: usize, batch: &mut Vec<Job>) -> Result<bool, Problem> {
        let mut bytes = 0;
        while let Some(job) = self.next().transpose()? {
            bytes += job.to_string().len();
            batch.push(job);
            let has_arrived = match &self.source {
                Source::Ids(_) => true,
                Source::Stdin(records) => records.has_buffered_object(),
            };
            if batch.len() >= most || bytes >= BATCH_BYTES || !has_arrived {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

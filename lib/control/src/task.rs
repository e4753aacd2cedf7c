//! One task without a bead. It is noted before anything is made for it, so that a kill at any point
//! leaves something to go on with.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_mailbox::{Operation, OperationId};
use grid_model::report::{Exit, Session};
use grid_model::settings::AgentKind;
use grid_model::{Bead, BeadId, Code, Job, Problem, derived_name, text};
use grid_runtime::{Attempt, Closure, Halt, ObserveOptions, Reply, Roster};
use grid_station::Station;
use grid_sys::process::{self, Identity, Mark, TOKEN_VARIABLE};
use grid_sys::{Lock, store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::steps;

#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub bead: BeadId,
    pub session: BeadId,
    operation: OperationId,
    pub text: String,
    /// Whether its caller named the operation. Such a task is never begun afresh.
    is_named: bool,
    /// A headless task is unfinished until its outcome has been told.
    is_headless: bool,
    /// The screen that has it open.
    watcher: Option<Identity>,
}

impl grid_model::Versioned for Task {
    const VERSION: u64 = 1;
}

fn path(station: &Station, key: [&str; 2]) -> PathBuf {
    station.home.join(format!("tasks/{}.json", derived_name(&key, 24)))
}

fn lock(station: &Station) -> Result<Lock> {
    Lock::take(&station.home.join("locks/tasks"))
}

impl Task {
    /// The unfinished task that has this text, or the one of that operation; or else a new one.
    pub fn find(
        station: &Station,
        text: &str,
        operation: Option<OperationId>,
        is_headless: bool,
    ) -> Result<Self> {
        let prefix = station.substation_names().remove(0);
        let mut task = Self {
            bead: BeadId::generate(&prefix, "t", 6)?,
            session: grid_runtime::new_session_id(&prefix)?,
            is_named: operation.is_some(),
            operation: operation.unwrap_or_else(OperationId::generate),
            text: text.into(),
            is_headless,
            watcher: if is_headless { None } else { Identity::of(std::process::id())? },
        };
        let _lock = lock(station)?;
        match store::read::<Self>(&task.path(station))? {
            Some(known) if known.text != text => bail!(
                Code::OperationConflict
                    .error(format!("the operation {} has another text", task.operation))
            ),
            Some(known)
                if known.is_named
                    || known.is_headless && is_headless
                    || !known.is_finished(station)? =>
            {
                task = Self { is_headless, watcher: task.watcher, ..known }
            }
            _ => {}
        }
        store::write(&task.path(station), &task).map(|()| task)
    }

    /// An unfinished task whose screen was killed, which is then this process's. Notes of finished
    /// ones are removed on the way.
    pub fn abandoned(station: &Station) -> Result<Option<Self>> {
        let dir = station.home.join("tasks");
        for name in store::names(&dir)? {
            let Some(task) =
                store::read_cache::<Self>(&dir.join(name)).filter(|task| !task.is_headless)
            else {
                continue;
            };
            if task.is_finished(station)? {
                task.leave(station)?;
            } else if task
                .watcher
                .as_ref()
                .is_some_and(|watcher| !watcher.is_alive().unwrap_or(true))
            {
                return Self::find(
                    station,
                    &task.text,
                    task.is_named.then_some(task.operation),
                    false,
                )
                .map(Some);
            }
        }
        Ok(None)
    }

    /// The text of the task that was given this name.
    pub fn text_of(station: &Station, operation: &OperationId) -> Result<Option<String>> {
        Ok(store::read::<Self>(&path(station, ["operation", operation.as_str()]))?
            .map(|task| task.text))
    }

    fn path(&self, station: &Station) -> PathBuf {
        path(
            station,
            if self.is_named {
                ["operation", self.operation.as_str()]
            } else {
                ["text", &self.text]
            },
        )
    }

    pub fn title(&self) -> &str {
        text::head(self.text.trim().lines().next().unwrap_or(""), 200)
    }

    /// A command's work goes on after it has taken the text.
    fn is_finished(&self, station: &Station) -> Result<bool> {
        let Some(attempt) = Attempt::latest(station, &self.session)? else {
            return Ok(Roster(station).closure(&self.session)?.is_some());
        };
        let has_result = matches!(attempt.operation(&self.operation)?, Some(Reply::Ended(_)));
        Ok(attempt.halted()?.is_some()
            || has_result
                && (attempt.agent() != AgentKind::Command || !attempt.liveness()?.may_have_owner()))
    }

    /// Sees to it that an agent has the task, or has had it. A headless one ends with its task,
    /// whatever becomes of this process.
    pub fn begin(&self, station: &Station) -> Result<Attempt> {
        match Attempt::latest(station, &self.session)? {
            Some(latest) if self.is_finished(station)? || latest.liveness()?.may_have_owner() => {
                // It may have been begun on a screen. One that has ended needs no closing.
                if self.is_headless {
                    let _ = latest
                        .request(None, Operation::Close)
                        .and_then(|close| close.until(|_| true));
                }
                Ok(latest)
            }
            latest => {
                latest.map(|latest| latest.conclude()).transpose()?;
                Roster(station).save_prompt(
                    &self.session,
                    self.operation.clone(),
                    self.text.clone(),
                    self.is_headless,
                )?;
                self.start(station)
            }
        }
    }

    /// What prepares it carries this, so that it can be ended.
    fn mark(&self) -> Mark {
        Mark::local(format!("task-{}", self.session), None)
    }

    fn start(&self, station: &Station) -> Result<Attempt> {
        let mut bead = Bead::named(self.bead.as_str());
        bead.set("title", self.title());
        bead.set("description", &*self.text);
        station.remember(&self.bead, |known| known.set(&bead))?;
        let (mut job, mut marked) = (Job::new(&bead), station.clone());
        job.set(&Session::named(self.session.clone()));
        marked.env.set(TOKEN_VARIABLE, self.mark().token);
        let had = Attempt::count(station, &self.session)?;
        let started = steps::run(
            &marked,
            &format!("grid-spawn start --long-lived --no-prompt --after={had}"),
            job,
        );
        match (
            Attempt::latest(station, &self.session)?.filter(|latest| latest.epoch() > had),
            started.error(),
        ) {
            (Some(attempt), _) => Ok(attempt),
            _ if Roster(station).closure(&self.session)?.is_some() => {
                bail!(Code::AgentCancelled.error("it was cancelled before its agent started"))
            }
            (_, error) => bail!(Problem::from(error.unwrap_or_default())),
        }
    }

    /// Ends all that was started for it, at whatever point that is. Work stays in its worktree.
    pub fn call_off(&self, station: &Station) -> Result<()> {
        let latest = || Attempt::latest(station, &self.session);
        let stop = || latest()?.map(|attempt| attempt.stop(station, &Halt::Stop)).transpose();
        // Either of these keeps a start that is on its way from beginning an attempt.
        if stop()?.is_none() {
            let closure = Closure {
                bead: self.bead.clone(),
                at: jiff::Timestamp::now(),
                reason: "it was cancelled".into(),
                is_found: false,
            };
            Roster(station).close(&self.session, &closure)?;
        }
        process::end(|| self.mark().processes(), station.settings.spawn.stop_grace.0)?;
        let step = Lock::take(&station.place(&Bead::named(self.bead.as_str()))?.step_lock())?;
        Roster(station).fence(&self.session)?;
        drop(step);
        if stop()?.is_none() {
            steps::run(station, "grid-reap", Job::new(&Bead::named(self.bead.as_str())));
        }
        Ok(())
    }

    /// Gives the task's events from its start, and last how its session ended. Gives the error that
    /// its outcome is, if any.
    pub fn follow(
        &self,
        station: &Station,
        attempt: &Attempt,
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<Option<Problem>> {
        let is_its = |event: &Value| {
            event["operation"].is_null() || event["operation"] == self.operation.as_str()
        };
        attempt.observe(
            &ObserveOptions { operation: None, after: Some(0), follows: true },
            |event| {
                if is_its(&event) { each(event) } else { Ok(()) }
            },
        )?;
        let exit: Exit = attempt.wait(station)?;
        crate::note_exit(station, attempt, &exit)?;
        each(
            json!({ "v": 1, "event": "exited", "operation": self.operation, "bead_id": self.bead, "session_id": self.session, "worktree": attempt.worktree(), "exit": exit }),
        )?;
        let of_exit = grid_runtime::problem_of(&exit, &self.bead);
        Ok(match attempt.operation(&self.operation)? {
            Some(reply @ Reply::Ended(_)) if attempt.agent() != AgentKind::Command => {
                reply.problem()
            }
            Some(reply @ Reply::Ended(_)) => reply
                .problem()
                .filter(|problem| problem.code == Code::OutcomeUnknown)
                .or(of_exit)
                .or(reply.problem()),
            _ => of_exit
                .map(|problem| problem.hint("the same command again goes on with it"))
                .or(Some(Code::NotDelivered.error("the agent exited before it took the task"))),
        })
    }

    /// Notes that its caller has left of their own accord. If it is finished, the same text is then a new task.
    pub fn leave(&self, station: &Station) -> Result<()> {
        let (_lock, path) = (lock(station)?, self.path(station));
        match store::read::<Self>(&path)?.filter(|known| known.session == self.session) {
            Some(_) if !self.is_named && self.is_finished(station)? => store::remove(&path),
            Some(known) if known.watcher.is_some() => {
                store::write(&path, &Self { watcher: None, ..known })
            }
            _ => Ok(()),
        }
    }
}

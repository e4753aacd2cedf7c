//! One task without a bead. It is stored before anything is made for it, so that a kill at any point
//! leaves something to go on with.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_lifecycle::BeadEvent;
use grid_mailbox::{Operation, OperationId};
use grid_model::report::{Exit, Session};
use grid_model::settings::AgentKind;
use grid_model::{Bead, BeadId, Code, Job, Problem, Versioned, derived_name, text};
use grid_runtime::{Attempt, Closure, Halt, ObserveOptions, Reply, Roster};
use grid_station::Station;
use grid_sys::process::{self, Identity, Mark, TOKEN_VARIABLE};
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::spawn::take_in_exit;
use crate::tools::run_tool;
use crate::wakeup::wake_dispatcher;

#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub bead: BeadId,
    pub session: BeadId,
    operation: OperationId,
    pub text: String,
    /// Whether its caller named the operation. Such a task is never begun afresh.
    is_named: bool,
    /// A headless task is unfinished until its outcome has been printed.
    is_headless: bool,
    /// The process that has it open on a screen.
    watcher: Option<Identity>,
}

impl Versioned for Task {
    const VERSION: u64 = 1;
}

fn path_by(station: &Station, kind: &str, key: &str) -> PathBuf {
    station.home.join(format!("tasks/{}.json", derived_name(&[kind, key], 24)))
}

fn lock(station: &Station) -> Result<Lock> {
    Lock::take(&station.home.join("locks/tasks"))
}

impl Task {
    /// The unfinished task that has this text, or the task of that operation, or else a new one.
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
        if let Some(known) = store::read::<Self>(&task.path(station))? {
            if known.text != text {
                let message = format!("the operation {} has another text", task.operation);
                bail!(Code::OperationConflict.error(message));
            }
            if known.is_named
                || (known.is_headless && is_headless)
                || !known.is_finished(station)?
            {
                task = Self { is_headless, watcher: task.watcher, ..known };
            }
        }
        store::write(&task.path(station), &task)?;
        Ok(task)
    }

    /// Takes over an unfinished task whose screen was killed. Finished tasks are removed on the way.
    pub fn abandoned(station: &Station) -> Result<Option<Self>> {
        let dir = station.home.join("tasks");
        for name in store::names(&dir)? {
            let Some(task) = store::read_cache::<Self>(&dir.join(name)) else { continue };
            if task.is_headless {
                continue;
            }
            if task.is_finished(station)? {
                task.leave(station)?;
            } else if let Some(watcher) = &task.watcher
                && !watcher.is_alive().unwrap_or(true)
            {
                let operation = task.is_named.then_some(task.operation);
                return Self::find(station, &task.text, operation, false).map(Some);
            }
        }
        Ok(None)
    }

    /// The text of the task that was given this name.
    pub fn text_of(station: &Station, operation: &OperationId) -> Result<Option<String>> {
        let task = store::read::<Self>(&path_by(station, "operation", operation.as_str()))?;
        Ok(task.map(|task| task.text))
    }

    fn path(&self, station: &Station) -> PathBuf {
        if self.is_named {
            path_by(station, "operation", self.operation.as_str())
        } else {
            path_by(station, "text", &self.text)
        }
    }

    pub fn title(&self) -> &str {
        text::head(self.text.trim().lines().next().unwrap_or(""), 200)
    }

    fn is_finished(&self, station: &Station) -> Result<bool> {
        let Some(attempt) = Attempt::latest(station, &self.session)? else {
            return Ok(Roster(station).closure(&self.session)?.is_some());
        };
        if attempt.halted()?.is_some() {
            return Ok(true);
        }
        if !matches!(attempt.operation(&self.operation)?, Some(Reply::Ended(_))) {
            return Ok(false);
        }
        // A command's work goes on after it has taken the text.
        Ok(attempt.agent() != AgentKind::Command || !attempt.liveness()?.may_have_owner())
    }

    /// Sees to it that an agent has the task, or has had it. A headless agent ends with its task,
    /// whatever becomes of this process.
    pub fn begin(&self, station: &Station) -> Result<Attempt> {
        if let Some(latest) = Attempt::latest(station, &self.session)? {
            if self.is_finished(station)? || latest.liveness()?.may_have_owner() {
                // It may have been begun on a screen. An attempt that has ended needs no closing.
                if self.is_headless
                    && let Ok(close) = latest.request(None, Operation::Close)
                {
                    let _ = close.until(|_| true);
                }
                return Ok(latest);
            }
            latest.conclude()?;
        }
        let operation = self.operation.clone();
        Roster(station).save_prompt(
            &self.session,
            operation,
            self.text.clone(),
            self.is_headless,
        )?;
        self.start(station)
    }

    /// The processes that prepare the task carry this mark, so that they can be ended.
    fn mark(&self) -> Mark {
        Mark::local(format!("task-{}", self.session), None)
    }

    fn start(&self, station: &Station) -> Result<Attempt> {
        let mut bead = Bead::named(self.bead.as_str());
        bead.set("title", self.title());
        bead.set("description", &*self.text);
        let mut job = Job::new(&bead);
        job.set(&Session::named(self.session.clone()));
        grid_records::update(station, &self.bead, &[BeadEvent::BeadGiven(bead)])?;

        let mut marked = station.clone();
        marked.env.set(TOKEN_VARIABLE, self.mark().token);
        let earlier = Attempt::count(station, &self.session)?;
        let after = format!("--after={earlier}");
        let started =
            run_tool(&marked, &["grid-spawn", "start", "--long-lived", "--no-prompt", &after], job);
        if let Some(attempt) = Attempt::latest(station, &self.session)?
            && attempt.epoch() > earlier
        {
            wake_dispatcher(station);
            return Ok(attempt);
        }
        if Roster(station).closure(&self.session)?.is_some() {
            bail!(Code::AgentCancelled.error("it was cancelled before its agent started"));
        }
        bail!(Problem::from(started.job.error().unwrap_or_default()))
    }

    /// Ends all that was started for the task, at whatever point it is. Work stays in its worktree.
    pub fn cancel(&self, station: &Station) -> Result<()> {
        let bead = Bead::named(self.bead.as_str());
        // A stop or a closure keeps a start that is on its way from beginning an attempt.
        if !self.stop_agent(station)? {
            let closure = Closure {
                bead: self.bead.clone(),
                at: Timestamp::now(),
                reason: "it was cancelled".into(),
                is_found: false,
            };
            Roster(station).close(&self.session, &closure)?;
        }
        process::end(|| self.mark().processes(), station.settings.spawn.stop_grace.0)?;
        let step = Lock::take(&station.place(&bead)?.step_lock())?;
        Roster(station).fence(&self.session)?;
        drop(step);
        if !self.stop_agent(station)? {
            run_tool(station, &["grid-reap"], Job::new(&bead));
            // That reap has kept a spare. If this fails, the next reap deletes it.
            let _ = crate::reap::sweep(station, &[], false);
        }
        Ok(())
    }

    /// Says whether the task has had an agent.
    fn stop_agent(&self, station: &Station) -> Result<bool> {
        let Some(attempt) = Attempt::latest(station, &self.session)? else { return Ok(false) };
        attempt.stop(station, &Halt::Stop)?;
        Ok(true)
    }

    /// Gives `each` the task's events from its start, and last how its session ended. Returns the
    /// problem that its outcome is, if it is one.
    pub fn follow(
        &self,
        station: &Station,
        attempt: &Attempt,
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<Option<Problem>> {
        let from_start = ObserveOptions { operation: None, after: Some(0), follows: true };
        attempt.observe(&from_start, |event| {
            if event["operation"].is_null() || event["operation"] == self.operation.as_str() {
                each(event)?;
            }
            Ok(())
        })?;
        let exit = attempt.wait(station)?;
        take_in_exit(station, attempt, &exit)?;
        each(json!({
            "v": 1,
            "event": "exited",
            "operation": self.operation,
            "bead_id": self.bead,
            "session_id": self.session,
            "worktree": attempt.worktree(),
            "exit": exit,
        }))?;
        self.problem_of(attempt, &exit)
    }

    fn problem_of(&self, attempt: &Attempt, exit: &Exit) -> Result<Option<Problem>> {
        let of_exit = grid_runtime::problem_of(exit, &self.bead);
        let Some(reply @ Reply::Ended(_)) = attempt.operation(&self.operation)? else {
            return Ok(Some(match of_exit {
                Some(problem) => problem.hint("the same command again goes on with it"),
                None => Code::NotDelivered.error("the agent exited before it took the task"),
            }));
        };
        let of_reply = reply.problem();
        let is_unknown = of_reply.as_ref().is_some_and(|it| it.code == Code::OutcomeUnknown);
        // A command's reply says only that it took the text. Its exit says how the work went.
        if attempt.agent() == AgentKind::Command && !is_unknown {
            return Ok(of_exit.or(of_reply));
        }
        Ok(of_reply)
    }

    /// Notes that its caller has left of their own accord. If the task is finished, the same text is
    /// a new task from now on.
    pub fn leave(&self, station: &Station) -> Result<()> {
        let _lock = lock(station)?;
        let path = self.path(station);
        let Some(known) = store::read::<Self>(&path)? else { return Ok(()) };
        if known.session != self.session {
            Ok(())
        } else if !self.is_named && self.is_finished(station)? {
            store::remove(&path)
        } else if known.watcher.is_some() {
            store::write(&path, &Self { watcher: None, ..known })
        } else {
            Ok(())
        }
    }
}

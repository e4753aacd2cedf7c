//! Running a user's command in a worktree, so that nothing it writes passes for work.
//!
//! The command is in the marker from before it starts until its files are. Whoever finds it there
//! after a kill ends what is left of it, and records its files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use grid_model::Problem;
use grid_station::Script;
use grid_sys::clock::Moment;
use grid_sys::process::{self, Mark};
use grid_sys::{guard, random_hex, store};

use crate::files::FileTime;
use crate::marker::{CommandStart, PendingCommand, TimeSpan};
use crate::private;
use crate::status::{Entry, names_of};
use crate::tree::Tree;

/// How many commands' times the marker keeps. The first, which is set-up's, always stays.
const MOST_COMMAND_TIMES: usize = 200;

/// What a command may do to the branch and the index.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Commits {
    /// Changing them is its purpose.
    Stay,
    /// Whatever it stages or commits is taken back, and counts as generated.
    AreUndone,
}

impl PendingCommand {
    /// A time after which the command has changed nothing, if one is known.
    pub(crate) fn ended_at(&self) -> Option<FileTime> {
        if let Some(marked) = FileTime::of(&guard::end_mark(&self.log)) {
            return Some(marked);
        }
        let now = Moment::now().ok()?;
        if self.start.as_ref()?.boot == now.boot {
            return None;
        }
        // No process outlives its boot.
        Some(now.at.checked_sub(now.awake).ok()?.into())
    }

    fn end_processes(&self) -> Result<()> {
        if let Some(start) = &self.start
            && !guard::end_mark(&self.log).exists()
        {
            let mark = Mark::local(start.token.clone(), None);
            // The grace is long enough for a guard to end its command and mark the end.
            process::end(|| mark.processes(), 2 * guard::GRACE)?;
        }
        Ok(())
    }
}

impl Tree<'_> {
    /// Runs a command from the settings.
    pub(crate) fn run_script(&mut self, script: &Script) -> Result<()> {
        let outcome = self.run_command(script.log, Commits::AreUndone, |tree, mark| {
            script.run(tree.repo.station, &tree.place, mark)
        });
        outcome.map_err(|error| self.without_secrets(&error))
    }

    /// Does `run`, which must give the mark to each process that it starts for the user.
    pub(crate) fn run_command<T>(
        &mut self,
        log: &Path,
        commits: Commits,
        run: impl FnOnce(&Self, &Mark) -> Result<T>,
    ) -> Result<T> {
        self.settle_command()?;
        let status = self.status()?;
        let before = names_of(&self.classify(&status)?.unsaved());
        let has_staged = status.entries.iter().any(Entry::is_staged);
        let head = if commits == Commits::AreUndone && !has_staged { status.head } else { None };
        let mark = self.begin_command(log, before, head)?;
        let outcome = run(self, &mark);
        self.settle_command()?;
        outcome
    }

    /// Stores that a command is about to run. A file that is not in `before`, and that changes until
    /// the command's end, will count as generated.
    pub(crate) fn begin_command(
        &mut self,
        log: &Path,
        before: BTreeSet<String>,
        head: Option<String>,
    ) -> Result<Mark> {
        store::remove(log)?;
        store::remove(&guard::end_mark(log))?;
        let token = random_hex()?;
        let at = FileTime::dividing_line(&self.git_dir)?;
        let start = CommandStart { at, boot: Moment::now()?.boot, token: token.clone(), head };
        let pending = PendingCommand { log: log.into(), before, start: Some(start) };
        self.marker.pending_command = Some(pending);
        self.save_marker()?;
        Ok(Mark::local(token, None))
    }

    /// Ends what is left of the pending command, if there is one, and records the files that it wrote.
    pub(crate) fn settle_command(&mut self) -> Result<()> {
        let Some(command) = self.marker.pending_command.clone() else { return Ok(()) };
        command.end_processes()?;
        let has_last_written_index = self.has_last_written_index(&command);
        self.repo.bring_sandbox_home(&self.place, &self.git_dir)?;
        if self.repo.station.is_contained(&self.place) {
            let hash_bytes = self.repo.config.hash_bytes();
            private::disarm_repositories(&self.git(), &self.place.path, &self.git_dir, hash_bytes)?;
        }
        let mut status = self.status()?;
        if let Some(head) = command.start.as_ref().and_then(|start| start.head.as_ref())
            && (status.head.as_ref() != Some(head) || status.entries.iter().any(Entry::is_staged))
            && has_last_written_index
        {
            self.strict_git().without_hooks().subcommand("reset -q").args([head, "--"]).run()?;
            status = self.status()?;
        }
        let generated: Vec<String> = names_of(&self.classify(&status)?.generated);
        self.sync_files_of_command()?;
        self.forget_command()?;
        self.mark_as_generated(&status, &generated)
    }

    /// Whether nobody has staged or committed anything since the command's end.
    fn has_last_written_index(&self, command: &PendingCommand) -> bool {
        let written_at = FileTime::of(&self.git_dir.join("index"));
        command.ended_at().is_none_or(|ended_at| written_at <= Some(ended_at))
    }

    /// Keeps only the times of the pending command. The caller saves the marker.
    pub(crate) fn forget_command(&mut self) -> Result<()> {
        let Some(command) = self.marker.pending_command.take() else { return Ok(()) };
        let Some(start) = &command.start else { return Ok(()) };
        let now = FileTime::dividing_line(&self.git_dir)?;
        let times = &mut self.marker.command_times;
        times.push(TimeSpan { after: start.at, until: command.ended_at().unwrap_or(now) });
        if times.len() > MOST_COMMAND_TIMES {
            times.remove(1);
        }
        Ok(())
    }

    /// An error quotes its command's output, and goes on to the ledger and to notifications.
    pub(crate) fn without_secrets(&self, error: &anyhow::Error) -> anyhow::Error {
        let mut problem = Problem::of(error);
        if let Ok(secrets) = self.secrets() {
            problem.message = secrets.masked(&problem.message);
        }
        problem.into()
    }
}

//! The one function that runs git.

use std::ffi::OsStr;
use std::io::PipeReader;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::{Env, Output, Run};

use crate::stale_locks::{GitLocks, lock_named_in};

/// How often a command is run again after it lost a race for one of git's locks.
const LOCK_RETRIES: usize = 4;
/// How often a command is run again after a file vanished or shrank while git was reading it.
const CHANGED_FILE_RETRIES: usize = 30;
/// What git says when that has happened.
const CHANGED_FILE_MESSAGES: [&str; 3] =
    ["No such file or directory", "short read while indexing", "unstable object source data"];

/// The settings with which git has each object, ref and index on the disk before it names the file.
/// Without them, a power cut leaves empty files on which every later command fails.
pub(crate) const SYNC_CONFIG: [&str; 2] = ["core.fsync=added", "core.fsyncMethod=batch"];

/// Gives [`SYNC_CONFIG`] to each git that runs in this environment.
pub fn ask_git_to_sync(env: &mut Env) {
    for (key, value) in SYNC_CONFIG.iter().filter_map(|assignment| assignment.split_once('=')) {
        env.add_git_setting(key, value);
    }
}

/// A git command that is being put together. Options for git itself come before `subcommand`.
#[derive(Clone)]
pub(crate) struct Git {
    run: Run,
    locks: GitLocks,
    changed_file_retries: usize,
    /// The names of the hooks that git's configuration defines, as it can from git 2.54 on.
    configured_hooks: Vec<String>,
}

impl Git {
    /// A command that runs in `top`, and never finds a repository above that folder.
    pub(crate) fn at(station: &Station, top: &Path, locks: GitLocks) -> Self {
        Self::with_env(&station.env, top, station.settings.git.timeout.0, locks)
    }

    /// Like [`at`](Self::at), for a process that has no station.
    pub(crate) fn with_env(env: &Env, top: &Path, timeout: Duration, locks: GitLocks) -> Self {
        let mut env = env.for_tools();
        ask_git_to_sync(&mut env);
        let run = Run::new("git", top, env, timeout)
            .env("GIT_CEILING_DIRECTORIES", top.parent().unwrap_or(top))
            // grid matches some of git's messages, so they must not be translated.
            .env("LANGUAGE", "en");
        Self { run, locks, changed_file_retries: 0, configured_hooks: Vec::new() }
    }

    pub(crate) fn knowing_hooks(self, names: &[&str]) -> Self {
        Self { configured_hooks: names.iter().map(|name| name.to_string()).collect(), ..self }
    }

    /// Overrides one `name=value` of git's configuration, for this command only.
    pub(crate) fn with_config(self, assignment: &str) -> Self {
        self.args(["-c", assignment])
    }

    /// Turns hooks off. Under the repository's lock, a hook that calls grid would wait for ever.
    pub(crate) fn without_hooks(mut self) -> Self {
        for name in std::mem::take(&mut self.configured_hooks) {
            self = self.with_config(&format!("hook.{name}.enabled=false"));
        }
        self.with_config("core.hooksPath=/dev/null")
    }

    /// See [`Run::abridged`].
    pub(crate) fn abridged(self, spool: &Path) -> Self {
        Self { run: self.run.abridged(spool), ..self }
    }

    /// Runs the command again if a file changes under it. Use this only for a command that reads a
    /// worktree whose agent may be at work, and changes nothing there.
    pub(crate) fn retrying_on_changed_files(self) -> Self {
        Self { changed_file_retries: CHANGED_FILE_RETRIES, ..self }
    }

    /// Adds the subcommand and its fixed options, which are separated by blanks.
    pub(crate) fn subcommand(self, words: &str) -> Self {
        let name = format!("git {}", words.split(' ').next().unwrap_or(""));
        Self { run: self.run.named(name).args(words.split(' ')), ..self }
    }

    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        Self { run: self.run.arg(arg), ..self }
    }

    pub(crate) fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { run: self.run.args(args), ..self }
    }

    pub(crate) fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { run: self.run.env(name, value), ..self }
    }

    pub(crate) fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { run: self.run.stdin(bytes), ..self }
    }

    pub(crate) fn stdin_file(self, path: &Path) -> Self {
        Self { run: self.run.stdin_file(path), ..self }
    }

    /// Passes paths on stdin, each ended by a NUL.
    pub(crate) fn stdin_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_ref().as_os_str().as_bytes());
            input.push(0);
        }
        self.stdin(input)
    }

    /// Runs the command, and returns its output whatever the exit status.
    pub(crate) fn output(self) -> Result<Output> {
        let mut lock_retries = LOCK_RETRIES;
        let mut changed_file_retries = self.changed_file_retries;
        loop {
            let output = self.run.clone().output()?;
            if output.status.success() {
                return Ok(output);
            } else if lock_retries > 0 && self.locks.is_worth_retrying(&output.stderr)? {
                lock_retries -= 1;
            } else if changed_file_retries > 0 && reports_changed_file(&output.stderr) {
                changed_file_retries -= 1;
            } else {
                return Ok(output);
            }
        }
    }

    /// Runs the command, and turns an unsuccessful exit into an error with `code`.
    pub(crate) fn or_fail(self, code: Code) -> Result<Output> {
        let output = self.output()?;
        if output.status.success() {
            return Ok(output);
        }
        bail!(failure_of(&output, code))
    }

    /// Runs a command whose output may be larger than memory. `read` gets stdout as it comes.
    pub(crate) fn streamed<T: Send>(
        self,
        read: impl FnOnce(PipeReader) -> Result<T> + Send,
    ) -> Result<T> {
        self.run.streamed(Code::GitFailed, read)
    }

    /// Runs a command whose output does not matter.
    pub(crate) fn run(self) -> Result<()> {
        self.or_fail(Code::GitFailed)?;
        Ok(())
    }

    /// Runs the command, and returns its stdout without the last line break.
    pub(crate) fn text(self) -> Result<String> {
        Ok(self.or_fail(Code::GitFailed)?.text())
    }

    /// Runs the command, and collects the lines of its stdout.
    pub(crate) fn lines<C: FromIterator<String>>(self) -> Result<C> {
        Ok(self.text()?.lines().map(String::from).collect())
    }

    /// Runs a command with `-z`, and returns the paths that it prints.
    pub(crate) fn path_list(self) -> Result<Vec<PathBuf>> {
        let output = self.or_fail(Code::GitFailed)?;
        Ok(nul_fields(&output.stdout).map(path_of).collect())
    }

    /// Runs a command whose exit status 1 means "no", and returns `None` for that.
    pub(crate) fn optional_output(self) -> Result<Option<Output>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output)),
            Some(1) => Ok(None),
            _ => bail!(output.failure(Code::GitFailed)),
        }
    }

    /// Like [`text`](Self::text), for a command whose exit status 1 means "no".
    pub(crate) fn optional_text(self) -> Result<Option<String>> {
        Ok(self.optional_output()?.map(|output| output.text()))
    }

    /// Runs a command that says "yes" with exit status 0 and "no" with 1.
    pub(crate) fn says_yes(self) -> Result<bool> {
        Ok(self.optional_output()?.is_some())
    }

    /// Runs the command, and says whether it succeeded. Every other exit status counts as "no".
    pub(crate) fn succeeds(self) -> Result<bool> {
        Ok(self.output()?.status.success())
    }
}

/// The error for a command that has failed.
pub(crate) fn failure_of(output: &Output, code: Code) -> Problem {
    // A lock that is not yet provably stale says nothing about the step itself.
    output.failure(if lock_named_in(&output.stderr).is_some() { Code::Busy } else { code })
}

fn reports_changed_file(stderr: &str) -> bool {
    CHANGED_FILE_MESSAGES.iter().any(|message| stderr.contains(message))
}

/// The fields of output that was written with `-z`.
pub(crate) fn nul_fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

//! The one function that runs git.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Station;
use grid_sys::{Output, Run};

use crate::stale;

/// How often a command is run again after it lost a race for one of git's locks.
const RETRIES: usize = 4;
/// How often one is run again after a file went or shrank under it, and git's words for that.
const REREADS: usize = 30;
const CHANGED: [&str; 3] =
    ["No such file or directory", "short read while indexing", "unstable object source data"];

/// A git command that is being put together. Options for git itself come before `verb`.
#[derive(Clone)]
pub(crate) struct Git {
    run: Run,
    /// Where locks may be mended: git's common directory, and the folders that git is run from.
    scope: stale::Scope,
    rereads: usize,
}

impl Git {
    /// Runs in `top`, and never finds a repository above it.
    pub(crate) fn at(station: &Station, top: &Path, scope: stale::Scope) -> Self {
        let run = station
            .tool("git", top, station.settings.git.timeout.0)
            .env("GIT_CEILING_DIRECTORIES", top.parent().unwrap_or(top))
            // Some of git's messages are matched.
            .env("LANGUAGE", "en");
        Self { run, scope, rereads: 0 }
    }

    fn map(self, change: impl FnOnce(Run) -> Run) -> Self {
        Self { run: change(self.run), ..self }
    }

    pub(crate) fn with_config(self, setting: &str) -> Self {
        self.args(["-c", setting])
    }

    /// For what runs under the repository's lock, where a hook that calls grid would wait for ever.
    pub(crate) fn without_hooks(self) -> Self {
        self.with_config("core.hooksPath=/dev/null")
    }

    /// For what only reads a worktree whose agent may be at work.
    pub(crate) fn amid_changes(self) -> Self {
        Self { rereads: REREADS, ..self }
    }

    /// The command and its fixed options, separated by blanks.
    pub(crate) fn subcommand(self, words: &str) -> Self {
        let name = format!("git {}", words.split(' ').next().unwrap_or(""));
        self.map(|run| run.named(name).args(words.split(' ')))
    }

    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.map(|run| run.arg(arg))
    }

    pub(crate) fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.map(|run| run.args(args))
    }

    pub(crate) fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.map(|run| run.env(name, value))
    }

    pub(crate) fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.map(|run| run.stdin(bytes))
    }

    /// Gives paths on stdin, each ended by a NUL.
    pub(crate) fn stdin_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let ended =
            paths.into_iter().map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat());
        self.stdin(ended.flatten().collect::<Vec<_>>())
    }

    /// Runs to the end, whatever the exit status.
    pub(crate) fn output(self) -> Result<Output> {
        let (mut retries, mut rereads) = (RETRIES, self.rereads);
        loop {
            let output = self.run.clone().output()?;
            if output.status.success() {
                return Ok(output);
            } else if retries > 0 && self.scope.is_worth_retrying(&output.stderr)? {
                retries -= 1;
            } else if rereads > 0 && CHANGED.iter().any(|words| output.stderr.contains(words)) {
                rereads -= 1;
            } else {
                return Ok(output);
            }
        }
    }

    pub(crate) fn or_fail(self, code: Code) -> Result<Output> {
        let output = self.output()?;
        if !output.status.success() {
            // A lock that is not yet provably stale says nothing about the step itself.
            bail!(output.failure(if stale::lock_named_in(&output.stderr).is_some() {
                Code::Busy
            } else {
                code
            }));
        }
        Ok(output)
    }

    pub(crate) fn run(self) -> Result<()> {
        self.or_fail(Code::GitFailed).map(drop)
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(self.or_fail(Code::GitFailed)?.text())
    }

    pub(crate) fn lines(self) -> Result<Vec<String>> {
        Ok(self.text()?.lines().map(String::from).collect())
    }

    /// The paths that a command with `-z` prints.
    pub(crate) fn path_list(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.or_fail(Code::GitFailed)?.stdout).map(path_of).collect())
    }

    /// For commands whose exit status 1 means "no".
    pub(crate) fn optional_output(self) -> Result<Option<Output>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output)),
            Some(1) => Ok(None),
            _ => bail!(output.failure(Code::GitFailed)),
        }
    }

    pub(crate) fn optional_text(self) -> Result<Option<String>> {
        Ok(self.optional_output()?.map(|output| output.text()))
    }
}

/// The fields of output that was written with `-z`.
pub(crate) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

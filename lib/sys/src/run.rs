//! The one way in which grid runs an outside command: with a deadline, and with no way to prompt.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, log_excerpt, text};
use nix::sys::signal::Signal;

use crate::env::Env;
use crate::os::{self, Lifetime};
use crate::{process, program, url_login};

/// The usual time between SIGTERM and SIGKILL. It is longer than a guard gives its own children, so
/// that a guard can finish.
const GRACE: Duration = Duration::from_secs(2);
/// How much of a command's output an error quotes.
const QUOTED_BYTES: usize = 2000;
/// Output beyond this size may be abridged, and then this much of its end stays whole.
const UNABRIDGED_BYTES: u64 = 1 << 20;
const END_BYTES: u64 = 64 << 10;

/// A command that is about to be run.
#[derive(Clone)]
pub struct Run {
    program: PathBuf,
    args: Vec<OsString>,
    dir: PathBuf,
    env: Env,
    stdin: Option<Input>,
    timeout: Duration,
    /// The time between SIGTERM and SIGKILL, once the deadline has passed.
    grace: Duration,
    /// What errors call the command.
    name: String,
    is_grid_tool: bool,
    /// The folder in which output of any size is kept while the command runs, if it is to be abridged.
    spool: Option<PathBuf>,
}

#[derive(Clone)]
enum Input {
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// What a command left behind, whether or not it succeeded.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    name: String,
}

/// How a run ended, before that is judged.
struct Capture {
    output: Output,
    timed_out: bool,
}

impl Run {
    pub fn new(program: impl Into<PathBuf>, dir: &Path, env: Env, timeout: Duration) -> Self {
        let program = program.into();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            program,
            args: Vec::new(),
            dir: dir.into(),
            env,
            stdin: None,
            timeout,
            grace: GRACE,
            name,
            is_grid_tool: false,
            spool: None,
        }
    }

    /// Says that the program is one of grid's tools, which an upgrade may be replacing.
    pub fn grid_tool(self) -> Self {
        Self { is_grid_tool: true, ..self }
    }

    /// For a command that may print any amount, and whose output is only read by people. The output goes
    /// to the disk under `spool`, and only an excerpt of a long one is returned.
    pub fn abridged(self, spool: &Path) -> Self {
        Self { spool: Some(spool.into()), ..self }
    }

    /// Gives a command that must not be cut short this long to end after SIGTERM.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Says what to call the command in errors. Arguments are never shown: they may hold anything.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.set(name, value);
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(Input::Bytes(bytes.into())), ..self }
    }

    pub fn stdin_file(self, path: &Path) -> Self {
        Self { stdin: Some(Input::File(path.into())), ..self }
    }

    /// Runs the command to its end. Only a failure to start, the deadline and SIGKILL are errors.
    pub fn output(self) -> Result<Output> {
        self.finish(None)
    }

    /// Like [`checked`](Self::checked), for output that may be larger than memory. `read` gets stdout
    /// as it comes, so the command must leave no process behind that holds it open.
    pub fn streamed<T: Send>(
        self,
        code: Code,
        read: impl FnOnce(PipeReader) -> Result<T> + Send,
    ) -> Result<T> {
        let (reader, writer) = io::pipe()?;
        thread::scope(|scope| {
            let reading = scope.spawn(|| read(reader));
            let output = self.finish(Some(writer))?;
            if !output.status.success() {
                bail!(output.failure(code));
            }
            reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn finish(self, pipe: Option<PipeWriter>) -> Result<Output> {
        let find =
            || self.env.which(&self.program, &self.dir).ok_or(io::ErrorKind::NotFound.into());
        let Ok(program) = self.retry_if_grid_tool(find) else {
            bail!(
                Code::ProgramMissing
                    .error(format!("{} was not found", self.program.display()))
                    .hint("install it, or put its folder on PATH")
            );
        };
        let name = &self.name;
        let Capture { output, timed_out } =
            self.capture(program, pipe).with_context(|| format!("cannot run {name}"))?;
        if timed_out {
            let waited = humantime::format_duration(self.timeout);
            let mut message = format!("{name} did not finish within {waited}");
            if let Some(quote) = output.quote() {
                message = format!("{message}: {quote}");
            }
            bail!(Code::TimedOut.error(message));
        }
        // Many commands say "no" by failing, and a kill must not be taken for that answer.
        if was_killed(output.status) {
            bail!(Code::Killed.error(format!("{name} was killed")).hint("run the step again"));
        }
        Ok(output)
    }

    /// Runs the command, and turns an unsuccessful exit into an error with `code`.
    pub fn checked(self, code: Code) -> Result<Output> {
        let output = self.output()?;
        if !output.status.success() {
            bail!(output.failure(code));
        }
        Ok(output)
    }

    fn retry_if_grid_tool<T>(&self, mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        if self.is_grid_tool { program::retry_during_upgrade(step) } else { step() }
    }

    // Files stand in for pipes: a daemon that the command leaves behind, as ssh and Dolt do, would
    // hold a pipe open and the reader with it.
    fn capture(&self, program: PathBuf, pipe: Option<PipeWriter>) -> io::Result<Capture> {
        // A start holds several times the descriptors of a run, and a dispatcher may start many at once.
        static STARTING: Mutex<()> = Mutex::new(());
        let starting = STARTING.lock();
        let stdout = self.output_file()?;
        let stderr = self.output_file()?;
        let stdin = match &self.stdin {
            None => File::open("/dev/null")?,
            Some(Input::File(path)) => File::open(path)?,
            Some(Input::Bytes(bytes)) => {
                let mut stdin = os::scratch_file()?;
                stdin.write_all(bytes)?;
                stdin.rewind()?;
                stdin
            }
        };
        let output = match pipe {
            Some(pipe) => OwnedFd::from(pipe),
            None => stdout.try_clone()?.into(),
        };
        let streams = Arc::new([stdin.into(), output, stderr.try_clone()?.into()]);
        // duct would hold a stream that it is given open for the whole run.
        let lent = Arc::downgrade(&streams);
        let command = duct::cmd(program, &self.args)
            .dir(&self.dir)
            .full_env(self.env.iter())
            .before_spawn(move |command| {
                if let Some([stdin, stdout, stderr]) = lent.upgrade().as_deref() {
                    command.stdin(stdin.try_clone()?);
                    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
                }
                os::isolate(command, Lifetime::EndsWithParent);
                Ok(())
            })
            .unchecked();
        let child = self.retry_if_grid_tool(|| command.start())?;
        drop((streams, starting));
        let timed_out = self.outlasts_deadline(&child)?;
        // A command that was killed has had no chance to end what it started.
        if !timed_out && was_killed(child.wait()?.status) {
            self.end(&child)?;
        }
        let status = child.wait()?.status;
        let stderr = String::from_utf8_lossy(&self.contents(stderr)?).into_owned();
        let output =
            Output { status, stdout: self.contents(stdout)?, stderr, name: self.name.clone() };
        Ok(Capture { output, timed_out })
    }

    fn output_file(&self) -> io::Result<File> {
        match &self.spool {
            Some(folder) => tempfile::tempfile_in(folder),
            None => os::scratch_file(),
        }
    }

    fn contents(&self, mut file: File) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let length = file.metadata()?.len();
        file.rewind()?;
        if self.spool.is_some() && length > UNABRIDGED_BYTES {
            bytes = log_excerpt::of((&file).take(length - END_BYTES)).into_bytes();
            file.seek(SeekFrom::Start(length - END_BYTES))?;
        }
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Waits for the command, and ends it at its deadline. duct's own timed wait takes two descriptors.
    fn outlasts_deadline(&self, child: &duct::Handle) -> io::Result<bool> {
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let timer = scope.spawn(move || {
                let is_late = ended.recv_timeout(self.timeout) == Err(RecvTimeoutError::Timeout);
                if is_late {
                    self.end(child)?;
                }
                Ok(is_late)
            });
            child.wait()?;
            drop(running);
            timer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn end(&self, child: &duct::Handle) -> io::Result<()> {
        process::end(|| process::session_of_child(child.pids()[0]), self.grace)?;
        Ok(())
    }
}

fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(Signal::SIGKILL as i32)
}

impl Output {
    /// stdout, without the line break at its end.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end_matches('\n').into()
    }

    /// The error for an unsuccessful exit, in the command's own words.
    pub fn failure(&self, code: Code) -> Problem {
        match self.quote() {
            Some(quote) => code.error(format!("{} failed: {quote}", self.name)),
            None => code.error(format!("{} failed ({})", self.name, self.status)),
        }
    }

    /// The end of stderr, or else of stdout, on one line and without git's hints or any URL's login.
    fn quote(&self) -> Option<String> {
        let printed = if self.stderr.trim().is_empty() { self.text() } else { self.stderr.clone() };
        let lines: Vec<_> = printed.lines().filter(|line| !line.starts_with("hint:")).collect();
        let line = text::one_line(&url_login::remove_logins(&lines.join("\n")));
        if line.is_empty() { None } else { Some(text::tail(&line, QUOTED_BYTES).into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Identity;

    fn shell(script: &str, dir: &Path, timeout: Duration) -> Run {
        Run::new("sh", dir, Env::default(), timeout).args(["-c", script])
    }

    #[test]
    fn the_deadline_ends_the_command_and_its_children() {
        let dir = tempfile::tempdir().unwrap();
        let run = shell("sleep 300 & echo $! > pid; wait", dir.path(), Duration::from_secs(1));
        assert_eq!(Problem::of(&run.output().err().unwrap()).code, Code::TimedOut);
        let pid = std::fs::read_to_string(dir.path().join("pid")).unwrap();
        assert_eq!(Identity::of(pid.trim().parse().unwrap()).unwrap(), None);
    }

    #[test]
    fn a_command_has_no_terminal_and_gets_its_input_whole() {
        let input = "x".repeat(300_000);
        let run =
            shell("(: </dev/tty) 2>/dev/null || cat", Path::new("/"), Duration::from_secs(60));
        assert_eq!(run.stdin(input.clone()).output().unwrap().text(), input);
    }

    #[test]
    fn a_failure_quotes_the_command_without_its_password() {
        let script = "echo 'no https://u:p@ss@host/a@b' >&2; exit 1";
        let error = shell(script, Path::new("/"), Duration::from_secs(60)).checked(Code::GitFailed);
        assert_eq!(error.err().unwrap().to_string(), "sh failed: no https://host/a@b");
    }
}

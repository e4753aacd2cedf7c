//! The one way in which grid runs an outside command: with a deadline, and with no way to prompt.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, text};
use nix::sys::signal::Signal;

use crate::os::{self, Lifetime};
use crate::{Env, process};

/// Longer than the grace that a guard gives its own children, so that it can finish.
const GRACE: Duration = Duration::from_secs(2);
const COMPLAINT_BYTES: usize = 2000;

/// A command that is about to be run.
#[derive(Clone)]
pub struct Run {
    program: PathBuf,
    args: Vec<OsString>,
    dir: PathBuf,
    env: Env,
    stdin: Option<Vec<u8>>,
    timeout: Duration,
    name: String,
    is_ours: bool,
}

/// What a command left behind, whether or not it succeeded.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    name: String,
}

impl Run {
    pub fn new(program: impl Into<PathBuf>, dir: &Path, env: Env, timeout: Duration) -> Self {
        let program = program.into();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (args, dir) = (Vec::new(), dir.into());
        Self { program, args, dir, env, stdin: None, timeout, name, is_ours: false }
    }

    /// Says that the program is one of grid's tools, which an upgrade may be replacing.
    pub fn ours(self) -> Self {
        Self { is_ours: true, ..self }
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
        Self { stdin: Some(bytes.into()), ..self }
    }

    /// Runs the command to its end. Only a failure to start, the deadline and SIGKILL are errors.
    pub fn output(self) -> Result<Output> {
        let find =
            || self.env.which(&self.program, &self.dir).ok_or(io::ErrorKind::NotFound.into());
        let Ok(program) = self.start(find) else {
            bail!(
                Code::ProgramMissing
                    .error(format!("{} was not found", self.program.display()))
                    .hint("install it, or put its folder on PATH")
            );
        };
        let name = self.name.clone();
        let (output, in_time) =
            self.capture(program).with_context(|| format!("cannot run {name}"))?;
        if !in_time {
            let waited = humantime::format_duration(self.timeout);
            bail!(
                Code::TimedOut
                    .error(format!("{name} did not finish within {waited}{}", output.said()))
            );
        }
        // Its exit status is no answer, though many commands say "no" by failing.
        if output.status.signal() == Some(Signal::SIGKILL as i32) {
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

    fn start<T>(&self, mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        if self.is_ours { crate::program::retry_during_upgrade(step) } else { step() }
    }

    // Files stand in for pipes: a daemon that the command leaves behind, as ssh and Dolt do, would
    // hold a pipe open and the reader with it.
    fn capture(&self, program: PathBuf) -> io::Result<(Output, bool)> {
        let (stdout, stderr) = (os::scratch_file()?, os::scratch_file()?);
        let command = duct::cmd(program, &self.args)
            .dir(&self.dir)
            .full_env(self.env.iter())
            .stdout_file(stdout.try_clone()?)
            .stderr_file(stderr.try_clone()?)
            .before_spawn(|command| {
                os::isolate(command, Lifetime::EndsWithParent);
                Ok(())
            })
            .unchecked();
        let command = match &self.stdin {
            None => command.stdin_null(),
            Some(bytes) => {
                let mut stdin = os::scratch_file()?;
                stdin.write_all(bytes)?;
                stdin.rewind()?;
                command.stdin_file(stdin)
            }
        };
        let child = self.start(|| command.start())?;
        let in_time = child.wait_timeout(self.timeout)?.is_some();
        // One that was killed has had no chance to end what it started.
        if !in_time || child.wait()?.status.signal() == Some(Signal::SIGKILL as i32) {
            process::end(|| process::session_of_child(child.pids()[0]), GRACE)?;
        }
        let status = child.wait()?.status;
        let stderr = String::from_utf8_lossy(&contents(stderr)?).into_owned();
        Ok((Output { status, stdout: contents(stdout)?, stderr, name: self.name.clone() }, in_time))
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Output {
    /// stdout, without the line break at its end.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end_matches('\n').into()
    }

    /// The error for an unsuccessful exit, in the command's own words.
    pub fn failure(&self, code: Code) -> Problem {
        match self.said().as_str() {
            "" => code.error(format!("{} failed ({})", self.name, self.status)),
            said => code.error(format!("{} failed{said}", self.name)),
        }
    }

    fn said(&self) -> String {
        let said = if self.stderr.trim().is_empty() { self.text() } else { self.stderr.clone() };
        let lines: Vec<_> = said.lines().filter(|line| !line.starts_with("hint:")).collect();
        match text::one_line(&without_passwords(&lines.join("\n"))).as_str() {
            "" => String::new(),
            said => format!(": {}", text::tail(said, COMPLAINT_BYTES)),
        }
    }
}

/// Takes the user and password out of URLs, where CI clones keep their token.
fn without_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or("").to_owned();
    parts.fold(first, |clean, part| {
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or("");
        format!("{clean}://{}", &part[authority.rfind('@').map_or(0, |at| at + 1)..])
    })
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

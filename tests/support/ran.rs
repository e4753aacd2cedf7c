use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use serde_json::Value;

/// A script that has ended. A failed expectation shows all that it printed.
pub(crate) struct Ran {
    script: String,
    /// As a shell would give it: 128 and the signal, if one ended it.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn new(script: &str, output: Output) -> Self {
        let status = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { script: script.into(), status, stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    /// Expects these words on stderr.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "expected {words:?} in {self}");
        self
    }

    /// Expects this exit status, and one job with this error code. Gives the job.
    #[track_caller]
    pub(crate) fn fails(self, status: i32, code: &str) -> Value {
        let ran = self.exits(status);
        let job = if ran.jobs().is_empty() { ran.lines().remove(0) } else { ran.job() };
        assert_eq!(job["error"]["code"], code, "{ran}");
        job
    }

    /// stdout, without the line break at its end.
    pub(crate) fn text(&self) -> &str {
        self.stdout.trim_end_matches('\n')
    }

    /// What was printed, without the record of a whole tool's failure.
    #[track_caller]
    pub(crate) fn jobs(&self) -> Vec<Value> {
        let is_failure = |line: &Value| {
            line.get("error").is_some() && line.as_object().is_some_and(|keys| keys.len() == 2)
        };
        self.lines().into_iter().filter(|line| !is_failure(line)).collect()
    }

    #[track_caller]
    fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| {
                serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {self}"))
            })
            .collect()
    }

    #[track_caller]
    pub(crate) fn job(&self) -> Value {
        let mut jobs = self.jobs();
        assert_eq!(jobs.len(), 1, "{self}");
        jobs.remove(0)
    }

    /// The beads of the jobs that were printed, in order.
    pub(crate) fn ids(&self) -> Vec<String> {
        self.jobs().iter().map(|job| job["bead"]["id"].as_str().unwrap().into()).collect()
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { script, status, stdout, stderr } = self;
        write!(
            f,
            "\n$ {script:.2000}\nstatus: {status}\nstdout: {stdout:.6000}\nstderr: {stderr:.6000}"
        )
    }
}

/// Expects each of these fields. `null` stands for one that is absent.
#[track_caller]
pub(crate) fn assert_has(object: &Value, fields: Value) {
    for (field, value) in fields.as_object().unwrap() {
        assert_eq!(&object[field], value, "{field} in {object}");
    }
}

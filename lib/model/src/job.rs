//! The one record that flows down the pipeline.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::bead::Bead;
use crate::error::{Code, Problem};
use crate::id::BeadId;
use crate::report::{JobError, Part, Session};

/// A job record. Values are kept as they were written, so what a tool does not set passes through
/// digit for digit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job(IndexMap<String, Box<RawValue>>);

impl Job {
    /// The value of a job's `v`.
    const VERSION: u64 = 1;

    pub fn new(bead: &Bead) -> Self {
        let mut job = Self(IndexMap::new());
        job.set_key("v", &Self::VERSION);
        job.set(bead);
        job
    }

    /// Reads one compact JSON object: a job, or a bare bead. A bead that cannot be understood is
    /// refused, unless its job has failed already and is only passed on.
    pub fn parse(json: &str) -> Result<Self, String> {
        let job = Self::parse_with_any_bead(json)?;
        let bead = job.bead().map_err(|problem| problem.message)?;
        match bead.flaw() {
            Some(flaw) if job.error().is_none() => Err(flaw.into()),
            _ => Ok(job),
        }
    }

    /// Like [`parse`](Self::parse), for a caller that checks the bead itself.
    pub fn parse_with_any_bead(json: &str) -> Result<Self, String> {
        let mut job: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if !job.0.contains_key(Bead::KEY) {
            job.ensure_is_bare_bead()?;
            let bead = RawValue::from_string(json.into()).map_err(|error| error.to_string())?;
            job = Self(IndexMap::from([(Bead::KEY.into(), bead)]));
        }
        if let Some(version) = job.0.get("v") {
            if version.get().parse() != Ok(Self::VERSION) {
                return Err(format!("\"v\" is {version}, and this grid reads {}", Self::VERSION));
            }
        } else {
            job.0.shift_insert(0, "v".into(), raw(&Self::VERSION));
        }
        Ok(job)
    }

    /// Checks that an object with no `bead` is itself a bead.
    fn ensure_is_bare_bead(&self) -> Result<(), String> {
        if self.0.contains_key("id") {
            return Ok(());
        }
        match self.0.get("error") {
            Some(error) => Err(format!("the input is an error, not a job: {error}")),
            None => Err("this object has neither a \"bead\" nor an \"id\"".into()),
        }
    }

    pub fn bead(&self) -> Result<Bead, Problem> {
        self.get()?.ok_or_else(|| Code::BadInput.error("the job has no \"bead\""))
    }

    pub fn id(&self) -> Result<BeadId, Problem> {
        self.bead()?.id()
    }

    /// The part, unless it is absent or null.
    pub fn get<T: Part>(&self) -> Result<Option<T>, Problem> {
        let Some(value) = self.0.get(T::KEY) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|error| {
            Code::BadInput.error(format!("the job's {:?} cannot be read: {error}", T::KEY))
        })
    }

    pub fn set<T: Part>(&mut self, part: &T) {
        self.set_key(T::KEY, part);
    }

    /// Sets `session`, keeping the fields that it does not set.
    pub fn set_session(&mut self, session: Session) {
        match self.get::<Session>() {
            Ok(Some(older)) if older.id == session.id => self.set(&session.or(older)),
            _ => self.set(&session),
        }
    }

    /// A key that only one tool knows, if it can be read.
    pub fn key<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    /// Sets a key that only one tool knows.
    pub fn set_key(&mut self, key: &str, value: &impl Serialize) {
        self.0.insert(key.into(), raw(value));
    }

    pub fn remove_key(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    pub fn remove<T: Part>(&mut self) {
        self.remove_key(T::KEY);
    }

    pub fn set_or_remove<T: Part>(&mut self, part: Option<&T>) {
        match part {
            Some(part) => self.set(part),
            None => self.remove::<T>(),
        }
    }

    /// The error of an earlier step. Scripts write their own, so a value of any other shape counts
    /// too, and becomes the message.
    pub fn error(&self) -> Option<JobError> {
        self.get().unwrap_or_else(|_| {
            Some(JobError { message: self.0[JobError::KEY].get().into(), ..JobError::default() })
        })
    }

    /// Sets `error`.
    pub fn fail(&mut self, tool: &str, problem: Problem) {
        self.set(&JobError::new(tool, problem));
    }
}

/// The value as JSON. Only a path that is not UTF-8 could fail, and a station refuses such paths when
/// it is opened.
fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_keys_pass_digit_for_digit() {
        let line =
            r#"{"v":1,"z":[1.10,123456789012345678901234567890,"\u00e9"],"bead":{"id":"a-1"}}"#;
        assert_eq!(Job::parse(line).unwrap().to_string(), line);
    }

    #[test]
    fn a_bare_bead_is_a_job() {
        let job = Job::parse(r#"{"id":"a-1","title":"t"}"#).unwrap();
        assert_eq!(job.to_string(), r#"{"v":1,"bead":{"id":"a-1","title":"t"}}"#);
    }

    #[test]
    fn a_scripts_own_error_counts_and_null_does_not() {
        let error =
            |value| Job::parse(&format!(r#"{{"bead":{{}},"error":{value}}}"#)).unwrap().error();
        assert_eq!(error(r#""boom""#).unwrap().message, r#""boom""#);
        assert_eq!(error("null"), None);
    }

    #[test]
    fn other_objects_are_named_for_what_they_are() {
        for (json, says) in [
            (r#"{"error":"no database"}"#, "no database"),
            (r#"{"title":"t"}"#, "neither"),
            (r#"{"v":2,"bead":{"id":"a-1"}}"#, "\"v\" is 2"),
            (r#"{"bead":"a-1"}"#, "cannot be read"),
            (r#"{"bead":{"id":"a-1","priority":"high"}}"#, "\"priority\" cannot be \"high\""),
        ] {
            assert!(Job::parse(json).unwrap_err().contains(says), "{json}");
        }
    }
}

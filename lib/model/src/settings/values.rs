//! The kinds of value that settings hold. Each is checked as it is read, so errors have a line.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::id::BeadId;
use crate::template;

/// A length of time, written with its unit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Period(pub Duration);

impl Period {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86400);

    pub(super) fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<Value> for Period {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let written = match &value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if written.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!("{value} is unclear; write m for minutes, or d for days"));
        }
        match humantime::parse_duration(&written.trim().to_lowercase()) {
            Ok(period) if period <= Self::LONGEST => Ok(Self(period)),
            Ok(_) => Err(format!("{value} is longer than 100 years")),
            Err(_) => Err(format!(
                "{value} is no length of time; write it with a unit, like \"90s\", \"10m\" or \"2h\""
            )),
        }
    }
}

impl From<Period> for String {
    fn from(period: Period) -> String {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A deadline, or the time between two tries. At zero everything would fail, or a loop would spin.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Period", into = "Period")]
pub struct NonZeroPeriod(pub Duration);

impl NonZeroPeriod {
    pub(super) fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<Period> for NonZeroPeriod {
    type Error = String;

    fn try_from(period: Period) -> Result<Self, String> {
        if period.0 < Duration::from_millis(1) {
            return Err(format!(
                "this time is at least 1ms, not {period}; for no limit write \"99y\""
            ));
        }
        Ok(Self(period.0))
    }
}

impl From<NonZeroPeriod> for Period {
    fn from(period: NonZeroPeriod) -> Self {
        Self(period.0)
    }
}

/// How many agents may run at once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Jobs(pub usize);

impl Default for Jobs {
    fn default() -> Self {
        Self(4)
    }
}

impl TryFrom<Value> for Jobs {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Integer(jobs @ 1..=1024) => Ok(Self(jobs as usize)),
            _ => Err(format!("jobs is a whole number from 1 to 1024, not {value}")),
        }
    }
}

/// A limit that would stop everything if it were zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Count(pub u32);

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Integer(count @ 1..=1_000_000_000) => Ok(Self(count as u32)),
            _ => Err(format!("this is a whole number from 1 to 1000000000, not {value}")),
        }
    }
}

/// An amount of memory in MiB. Units are powers of 1024 however they are spelled, as in Slurm.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Memory(pub u64);

impl TryFrom<Value> for Memory {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let written = value.as_str().unwrap_or("").trim().to_ascii_uppercase();
        // "4G", "4GB" and "4GiB" are all read as "4GiB".
        let stem = written.trim_end_matches('B').trim_end_matches('I');
        match format!("{stem}iB").parse() {
            Ok(ByteSize(bytes)) if bytes > 0 => Ok(Self(bytes.div_ceil(1 << 20))),
            _ => Err(format!(
                "{value} is no amount of memory; write it with a unit, like \"512M\" or \"4G\""
            )),
        }
    }
}

impl From<Memory> for String {
    fn from(memory: Memory) -> String {
        format!("{}M", memory.0)
    }
}

/// An amount of US dollars.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Dollars(pub f64);

impl TryFrom<Value> for Dollars {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let amount = value.as_float().or(value.as_integer().map(|whole| whole as f64));
        match amount {
            Some(amount) if amount > 0.0 && amount <= 1e6 => Ok(Self(amount)),
            _ => Err(format!(
                "dollars are a plain number above 0 and up to 1000000, like 10 or 2.50, not {value}"
            )),
        }
    }
}

/// Declares a text that `$check` must accept.
macro_rules! checked_text {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $check(&text)?;
                Ok(Self(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    };
}

checked_text!(
    /// The start of a substation's bead ids.
    Prefix,
    check_prefix
);
checked_text!(
    /// The name of a branch or a remote.
    RefName,
    check_ref_name
);
checked_text!(
    /// A Jinja template.
    Template,
    template::check
);

fn check_prefix(name: &str) -> Result<(), String> {
    if name.ends_with('-') {
        Err(format!("write the prefix {name:?} without the hyphen at its end"))
    } else if name.len() > 64 || name.parse::<BeadId>().is_err() {
        Err(format!("{name:?} cannot be a prefix: use up to 64 letters, digits, '-' and '_'"))
    } else {
        Ok(())
    }
}

fn check_ref_name(name: &str) -> Result<(), String> {
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
    if name.is_empty()
        || name.starts_with('-')
        || name.contains("..")
        || name.contains(is_forbidden)
    {
        return Err(format!("git allows no name like {name:?}"));
    }
    Ok(())
}

/// A command, as a line for the shell or as a list of words.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a line for the shell, or a list of words")]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

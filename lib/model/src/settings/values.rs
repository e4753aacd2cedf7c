//! The kinds of value that settings hold. Each is checked as it is read, so errors have a line.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use toml::Value;

use super::Substation;
use crate::{BeadId, template};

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
        let written = value.as_str().map_or_else(|| value.to_string(), String::from);
        match humantime::parse_duration(written.trim()) {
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
        let unit = written.trim_end_matches('B').trim_end_matches('I');
        let size = format!("{unit}iB").parse::<bytesize::ByteSize>().ok().filter(|size| size.0 > 0);
        size.map(|size| Self(size.0.div_ceil(1 << 20))).ok_or_else(|| {
            format!("{value} is no amount of memory; write it with a unit, like \"512M\" or \"4G\"")
        })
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
        let wrong = || {
            format!(
                "dollars are a plain number above 0 and up to 1000000, like 10 or 2.50, not {value}"
            )
        };
        amount.filter(|amount| *amount > 0.0 && *amount <= 1e6).map(Self).ok_or_else(wrong)
    }
}

macro_rules! checked_text {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $check(&text).map(|()| Self(text))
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
    let odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
    if name.is_empty() || name.starts_with('-') || name.contains("..") || name.contains(odd) {
        return Err(format!("git allows no name like {name:?}"));
    }
    Ok(())
}

/// Reads `[[substation]]`, and says so to whoever wrote single brackets.
pub(super) fn tables<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Substation>, D::Error> {
    struct Tables;
    impl<'de> Visitor<'de> for Tables {
        type Value = Vec<Substation>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("[[substation]], in double brackets")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
            let tables = Self::Value::deserialize(SeqAccessDeserializer::new(tables))?;
            for (index, table) in tables.iter().enumerate() {
                if tables[..index].iter().any(|earlier| *earlier.name == *table.name) {
                    return Err(A::Error::custom(format!(
                        "two substations are named {:?}",
                        &*table.name
                    )));
                }
            }
            Ok(tables)
        }
    }
    from.deserialize_seq(Tables)
}

/// Reads environment variables, which people write as numbers and booleans too.
pub(super) fn variables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let variable = |(name, value): (String, Value)| match value {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            Err(format!("{name:?} cannot name a variable"))
        }
        Value::String(text) => Ok((name, text)),
        Value::Integer(_) | Value::Boolean(_) => Ok((name, value.to_string())),
        _ => Err(format!("the value of {name} must be in quotes")),
    };
    BTreeMap::deserialize(from)?
        .into_iter()
        .map(variable)
        .collect::<Result<_, _>>()
        .map_err(D::Error::custom)
}

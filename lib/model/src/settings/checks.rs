//! Checks on the settings whose types are plain: sizes, paths, names and variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::de::Error;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::bead_fields;

const NOT_EXPANDED: &str = "no shell reads this, so write it out in full";

/// Reads a size. A small number with no unit was hardly meant as bytes.
pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<ByteSize, D::Error> {
    let written = match Value::deserialize(from)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let lacks_unit = written.trim().parse().is_ok_and(|bytes: f64| bytes != 0.0 && bytes < 1024.0);
    match written.trim().parse() {
        Ok(size) if !lacks_unit => Ok(size),
        _ => Err(D::Error::custom(format!(
            "{written:?} is no size; write it with a unit, like \"64MiB\" or \"2GiB\""
        ))),
    }
}

pub(super) fn path<'de, D: Deserializer<'de>, P: From<PathBuf>>(from: D) -> Result<P, D::Error> {
    let path = String::deserialize(from)?;
    let why = if path.trim().is_empty() {
        "it is empty"
    } else if path.starts_with(['~', '$']) || path.contains("/$") {
        NOT_EXPANDED
    } else if path.contains('\\') {
        "write it with /"
    } else if path != path.trim() || path.contains(char::is_control) {
        "it has a blank at an end, or a control character"
    } else {
        return Ok(PathBuf::from(path).into());
    };
    Err(D::Error::custom(format!("{path:?} is no path: {why}")))
}

/// Reads paths, each of which may start with `~/`.
pub(super) fn paths_from_home_or_root<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<PathBuf>, D::Error> {
    let mut paths = Vec::new();
    for written in Vec::<String>::deserialize(from)? {
        if written.contains(['*', '?']) {
            return Err(D::Error::custom(format!("{written:?} is a pattern; name its folder")));
        }
        let is_in_home = written == "~" || written.starts_with("~/");
        let rest = if is_in_home { written.replacen('~', ".", 1) } else { written.clone() };
        path::<_, PathBuf>(StringDeserializer::<D::Error>::new(rest))?;
        paths.push(written.into());
    }
    Ok(paths)
}

/// Reads labels or logins. Two in one pair of quotes would never match anything.
pub(super) fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    if let Some(name) = names.iter().find(|name| name.contains(',') || name.trim().is_empty()) {
        let why = format!("{name:?} is not one name; write each in its own quotes");
        return Err(D::Error::custom(why));
    }
    Ok(names.iter().map(|name| name.trim().into()).collect())
}

/// Reads types of bead. Any word can be a type of the user's own, but hardly the plural of one of bd's.
pub(super) fn bead_types<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let mut types = Vec::new();
    for name in names(from)? {
        let name = bead_fields::issue_type(&name);
        let singular = name.strip_suffix('s').map(bead_fields::issue_type);
        if let Some(meant) = singular.filter(|singular| bead_fields::TYPES.contains(singular)) {
            return Err(D::Error::custom(format!("{name:?} is no type; did you mean {meant:?}?")));
        }
        types.push(name.into());
    }
    Ok(types)
}

pub(super) fn variable_patterns<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::<String>::deserialize(from)?;
    for pattern in &patterns {
        let name = pattern.strip_suffix('*').unwrap_or(pattern);
        if pattern.is_empty() || name.contains(['*', '?', '=', '$', ',', ' ']) {
            let why = format!("{pattern:?} is neither a variable's name nor a PREFIX*");
            return Err(D::Error::custom(why));
        }
    }
    Ok(patterns)
}

/// Reads environment variables, which people write as numbers and booleans too.
pub(super) fn variables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let mut variables = BTreeMap::new();
    for (name, value) in BTreeMap::<String, Value>::deserialize(from)? {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(D::Error::custom(format!("{name:?} cannot name a variable")));
        }
        let text = match value {
            Value::String(text) => text,
            Value::Integer(_) | Value::Boolean(_) => value.to_string(),
            _ => return Err(D::Error::custom(format!("the value of {name} must be in quotes"))),
        };
        if text.starts_with("~/") || ["HOME", "PWD", &name].iter().any(|it| refers_to(&text, it)) {
            return Err(D::Error::custom(format!(
                "the value of {name} has a ~ or a $: {NOT_EXPANDED}"
            )));
        }
        variables.insert(name, text);
    }
    Ok(variables)
}

/// Whether a shell would put this variable's value into the text.
fn refers_to(text: &str, variable: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    text.split('$').skip(1).any(|after| {
        let rest = after.trim_start_matches('{').strip_prefix(variable);
        rest.is_some_and(|rest| !rest.starts_with(is_in_name))
    })
}

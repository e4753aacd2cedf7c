//! Reading the settings file and `-c` overrides, and explaining what is wrong with them.

use serde::Deserialize;
use toml::{Table, Value};

use super::{Settings, Substation};
use crate::{Code, Problem, text};

impl Settings {
    /// Reads the settings file's text, and applies each `key=value`.
    pub fn parse(file: &str, source: &str, overrides: &[String]) -> Result<Self, Problem> {
        let in_file = |error: toml::de::Error| {
            let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or("");
            let place = format!("{file} line {}", before.matches('\n').count() + 1);
            if error.message() == "duplicate key" {
                let key = error.span().and_then(|span| source.get(span)).unwrap_or("a key");
                return Code::BadSettings
                    .error(format!("{place}: `{key}` is there twice"))
                    .hint("a table's keys all go under its first heading");
            }
            explain(&place, &error, source.parse().ok())
        };
        let mut settings = toml::from_str(source).map_err(in_file)?;
        if !overrides.is_empty() {
            let mut table: Table = source.parse().map_err(in_file)?;
            for assignment in overrides {
                settings = assign(&mut table, assignment)?;
            }
        }
        Ok(settings)
    }

    /// The dotted name of every setting.
    pub fn keys() -> Vec<String> {
        let sample = Self { substation: vec![Substation::default()], ..Self::default() };
        leaves(&serde_json::to_value(sample).unwrap_or_default())
    }
}

/// The dotted name of each value. The tables of a list count as one table.
fn leaves(value: &serde_json::Value) -> Vec<String> {
    let below = |(name, value): (&String, &serde_json::Value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let inner: Vec<_> =
            values.iter().flat_map(leaves).map(|key| format!("{name}.{key}")).collect();
        if inner.is_empty() { vec![name.clone()] } else { inner }
    };
    value.as_object().into_iter().flatten().flat_map(below).collect()
}

/// The value is TOML where the setting takes that, and otherwise the text as typed, so that
/// neither `land.verify=true` nor `land.draft=true` needs quotes.
fn assign(table: &mut Table, assignment: &str) -> Result<Settings, Problem> {
    let Some((key, written)) = assignment.split_once('=') else {
        return Err(Code::BadUsage
            .error(format!("-c {assignment} has no '='"))
            .hint("write it like -c dispatch.jobs=2"));
    };
    let key = key.trim();
    let mut with = |value| {
        insert(table, key, value);
        Settings::deserialize(table.clone())
            .map_err(|error| explain(&format!("-c {key}"), &error, Some(table.clone())))
    };
    match written.trim().parse() {
        Ok(value) => with(value).or_else(|problem| with(written.into()).map_err(|_| problem)),
        Err(_) => with(written.into()),
    }
}

fn insert(table: &mut Table, key: &str, value: Value) {
    let Some((name, rest)) = key.split_once('.') else {
        table.insert(key.into(), value);
        return;
    };
    let empty = Value::Table(Table::new());
    let mut inner =
        table.entry(name).or_insert(if name == "substation" { vec![empty].into() } else { empty });
    // `substation.base` means the only substation's; among several it would be a guess.
    if inner.as_array().is_some_and(|tables| tables.len() == 1) {
        inner = &mut inner[0];
    }
    if !inner.is_table() {
        *inner = Table::new().into();
    }
    if let Value::Table(inner) = inner {
        insert(inner, rest, value);
    }
}

fn explain(place: &str, error: &toml::de::Error, table: Option<Table>) -> Problem {
    let keys = Settings::keys();
    let name =
        error.message().strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    let Some(name) = name else {
        let why = text::one_line(error.message());
        let why = why.replace("expected a sequence", r#"expected a list, like ["one", "two"]"#);
        return Code::BadSettings.error(format!("{place}: {why}"));
    };
    let written = table
        .iter()
        .flat_map(|table| leaves(&serde_json::to_value(table).unwrap_or_default()))
        .find(|key| key.split('.').any(|part| part == name) && !keys.contains(key));
    let written = written.unwrap_or_else(|| name.into());
    let last = |key: &str| key.rsplit('.').next().unwrap_or(key).to_lowercase();
    // The right name in the wrong table is nearer than a wrong name in the right one.
    let distance = |key: &&String| {
        3 * strsim::osa_distance(&last(key), &last(&written)) + strsim::osa_distance(key, &written)
    };
    let tables = keys.iter().filter_map(|key| key.split('.').next());
    let nearest =
        text::nearest(&written, tables).filter(|_| !keys.iter().any(|key| last(key) == written));
    let nearest = nearest.or(keys.iter().min_by_key(distance).map(String::as_str)).unwrap_or("");
    Code::BadSettings
        .error(format!("{place}: unknown setting `{written}`; the nearest is `{nearest}`"))
        .hint("`man grid.toml` lists them all")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(source: &str, overrides: &[&str]) -> Result<Settings, String> {
        let overrides: Vec<_> = overrides.iter().map(|text| text.to_string()).collect();
        Settings::parse("grid.toml", source, &overrides).map_err(|problem| problem.message)
    }

    #[test]
    fn a_mistake_names_its_line_and_its_cure() {
        for (source, says) in [
            (
                "\n[dispatch]\njbos = 2",
                "line 3: unknown setting `dispatch.jbos`; the nearest is `dispatch.jobs`",
            ),
            ("jobs = 2", "line 1: unknown setting `jobs`; the nearest is `dispatch.jobs`"),
            (
                "[agent]\nverify = 'x'",
                "line 2: unknown setting `agent.verify`; the nearest is `land.verify`",
            ),
            (
                "[agnet]\nkind = 'x'",
                "line 1: unknown setting `agnet.kind`; the nearest is `agent.kind`",
            ),
            (
                "[[substation]]\nname = 'a'\nrot = '.'",
                "line 3: unknown setting `substation.rot`; the nearest is `substation.root`",
            ),
            ("[lnad]", "line 1: unknown setting `lnad`; the nearest is `land`"),
            ("[land]\n[agent]\n[land]", "line 3: `land` is there twice"),
            ("[agent]\ncommand = 'sh x'", "expected a list, like"),
            ("[substation]\nname = 'a'", "in double brackets"),
            ("[[substation]]\nname = 'a-'", "line 2: write the prefix \"a-\" without the hyphen"),
            ("[[substation]]\nname = 'a'\n[[substation]]\nname = 'a'", "two substations"),
            ("[agent]\ntimeout = 30", "line 2: 30 is no length of time"),
            ("[dispatch]\njobs = 0", "line 2: jobs is a whole number from 1 to 1024"),
            ("[land]\n\ntitle = '{{ x'", "line 3: unexpected end of input"),
            ("[land]\nforge = 'gitlab'", "line 2: unknown variant `gitlab`, expected"),
        ] {
            let message = parse(source, &[]).unwrap_err();
            assert!(message.contains(says), "{message}");
        }
    }

    #[test]
    fn overrides_need_no_quotes() {
        let overrides = [
            "dispatch.jobs=2",
            "land.verify=true",
            "land.draft=true",
            "agent.env.N=1",
            "agent.args=['-x']",
            "substation.base=release/2",
        ];
        let settings =
            parse("[[substation]]\nname = 'a'\n[dispatch]\njobs = 9", &overrides).unwrap();
        assert_eq!((settings.dispatch.jobs.0, settings.land.draft), (2, true));
        assert_eq!(settings.land.verify.as_deref(), Some("true"));
        assert_eq!((&*settings.agent.env["N"], &*settings.agent.args[0]), ("1", "-x"));
        assert_eq!(settings.substation[0].base.as_deref(), Some("release/2"));
        assert!(parse("", &["dispatch.job=2"]).unwrap_err().contains("nearest is `dispatch.jobs`"));
    }
}

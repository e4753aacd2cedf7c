//! Parsing the settings' text and `-c` overrides, and explaining what is wrong with them.

use serde::Deserialize;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::keys;
use super::tables::Settings;
use crate::error::{Code, Problem};
use crate::text;

impl Settings {
    /// Parses `source`, the text of the file that errors call `file`, and applies each `key=value`.
    pub fn parse(file: &str, source: &str, overrides: &[String]) -> Result<Self, Problem> {
        // TOML keeps the carriage returns inside a text of several lines, and a shell chokes on them.
        let source = &source.replace("\r\n", "\n");
        let in_file = |error| explain_in_file(file, source, &error);
        let mut settings = toml::from_str(source).map_err(in_file)?;
        if !overrides.is_empty() {
            let mut table: Table = source.parse().map_err(in_file)?;
            for assignment in overrides {
                settings = apply_override(&mut table, &assignment.replace("\r\n", "\n"))?;
            }
        }
        Ok(settings)
    }
}

/// Applies one `key=value` to the table, and returns the settings that the table then holds.
///
/// The value is read as TOML where the setting takes that, and otherwise as the text that was typed.
/// So neither `land.verify=true` nor `land.draft=true` needs quotes.
fn apply_override(table: &mut Table, assignment: &str) -> Result<Settings, Problem> {
    let Some((key, typed)) = assignment.split_once('=') else {
        return Err(Code::BadUsage
            .error(format!("-c {assignment} has no '='"))
            .hint("write it like -c dispatch.jobs=2"));
    };
    let key = key.trim();
    let Ok(as_toml) = typed.trim().parse() else { return set_and_check(table, key, typed.into()) };
    match set_and_check(table, key, as_toml) {
        Ok(settings) => Ok(settings),
        // If the text fails too, the first error is the one to show.
        Err(problem) => set_and_check(table, key, typed.into()).map_err(|_| problem),
    }
}

fn set_and_check(table: &mut Table, key: &str, value: Value) -> Result<Settings, Problem> {
    set(table, key, value);
    Settings::deserialize(table.clone())
        .map_err(|error| explain(&format!("-c {key}"), &error, table))
}

/// Sets a dotted key, making the tables on the way to it.
fn set(table: &mut Table, key: &str, value: Value) {
    let Some((name, rest)) = key.split_once('.') else {
        table.insert(key.into(), value);
        return;
    };
    let empty = Value::Table(Table::new());
    let default = if name == "substation" { Value::Array(vec![empty]) } else { empty };
    let mut inner = table.entry(name).or_insert(default);
    // `substation.base` means the only substation's. Among several it would be a guess.
    if inner.as_array().is_some_and(|tables| tables.len() == 1) {
        inner = &mut inner[0];
    }
    if !inner.is_table() {
        *inner = Table::new().into();
    }
    if let Value::Table(inner) = inner {
        set(inner, rest, value);
    }
}

fn explain_in_file(file: &str, source: &str, error: &toml::de::Error) -> Problem {
    let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or("");
    let location = format!("{file} line {}", before.matches('\n').count() + 1);
    if error.message() == "duplicate key" {
        let key = error.span().and_then(|span| source.get(span)).unwrap_or("a key");
        return Code::BadSettings
            .error(format!("{location}: `{key}` is there twice"))
            .hint("a table's keys all go under its first heading");
    }
    let mut problem = explain(&location, error, &source.parse().unwrap_or_default());
    if let Ok(document) = DeTable::parse(source)
        && let Some(span) = error.span()
        && let Some(key) = key_at(document.get_ref(), span.start)
    {
        problem.message += &format!(" (in `{key}`)");
    }
    problem
}

/// The dotted key of the innermost value that holds the byte at `offset`.
fn key_at(table: &DeTable, offset: usize) -> Option<String> {
    for (name, value) in table {
        let name = name.get_ref();
        let inner_tables = match value.get_ref() {
            DeValue::Array(elements) => elements.iter().collect(),
            _ => vec![value],
        };
        let mut inner_tables = inner_tables.into_iter().filter_map(|it| it.get_ref().as_table());
        if let Some(rest) = inner_tables.find_map(|inner| key_at(inner, offset)) {
            return Some(format!("{name}.{rest}"));
        }
        if value.span().contains(&offset) && !value.get_ref().is_table() {
            return Some(name.to_string());
        }
    }
    None
}

/// Restates serde's error about `table` for a person who writes TOML.
fn explain(location: &str, error: &toml::de::Error, table: &Table) -> Problem {
    if let Some(rest) = error.message().strip_prefix("unknown field `")
        && let Some(name) = rest.split('`').next()
    {
        return unknown_setting(location, name, table);
    }
    let why = text::one_line(error.message())
        .replace("expected a sequence", r#"expected a list, like ["one", "two"]"#);
    Code::BadSettings.error(format!("{location}: {why}"))
}

fn unknown_setting(location: &str, name: &str, table: &Table) -> Problem {
    let known = Settings::keys();
    // serde gives only one word of the key, so the whole key is looked up in what was written.
    let written = keys::keys_of(table)
        .into_iter()
        .find(|key| key.split('.').any(|word| word == name) && !known.contains(key))
        .unwrap_or_else(|| name.into());
    let nearest = keys::nearest(&written, &known);
    Code::BadSettings
        .error(format!("{location}: unknown setting `{written}`; the nearest is `{nearest}`"))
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
    fn a_value_that_would_be_misread_is_refused_by_its_key() {
        for (key, value, says) in [
            ("agent.timeout", "'30M'", "m for minutes"),
            ("reap.salvage_age", "'1h 2M'", "m for minutes"),
            ("dispatch.interval", "'0s'", "at least 1ms"),
            ("land.verify_timeout", "0", "at least 1ms"),
            ("slurm.time", "'0m'", "at least 1ms"),
            ("budget.free_disk", "5", "with a unit"),
            ("reap.salvage_size", "'2'", "with a unit"),
            ("worktree.dir", "'~/trees'", "write it out"),
            ("worktree.dir", "'$HOME/trees'", "write it out"),
            ("worktree.dir", "'..\\trees'", "with /"),
            ("agent.prompt", "''", "empty"),
            ("agent.drop_env", "['*_KEY']", "PREFIX*"),
            ("agent.pass_env", "['A, B']", "PREFIX*"),
            ("dispatch.skip_labels", "['human, manual']", "each in its own quotes"),
            ("review.reviewers", "['ann,bo']", "each in its own quotes"),
            ("dispatch.types", "['task,bug']", "each in its own quotes"),
            ("dispatch.types", "['Bugs']", r#"did you mean "bug""#),
            ("land.body", "'{{ sumary }}'", "did you mean `summary`"),
        ] {
            let message = parse(&format!("\n{key} = {value}"), &[]).unwrap_err();
            let is_named = message.contains("line 2") && message.contains(&format!("`{key}`"));
            assert!(is_named && message.contains(says), "{message}");
        }
        for variable in ["PATH = 'bin:$PATH'", "A = '${HOME}/a'", "A = '~/a'"] {
            let message = parse(&format!("[agent.env]\n{variable}"), &[]).unwrap_err();
            assert!(message.contains("write it out"), "{message}");
        }
    }

    #[test]
    fn values_are_understood_as_people_type_them() {
        let source = "land.verify = '''\r\none\r\ntwo\r\n'''\r\nagent.timeout = '2 Hours'\r\n\
            dispatch.types = ['Bug ']\r\nworktree.fetch_age = 0\r\nagent.env.PW = 'pa$PWord'";
        let settings = parse(source, &["worktree.setup=a\r\nb"]).unwrap();
        assert_eq!(settings.land.verify.as_deref(), Some("one\ntwo\n"));
        assert_eq!(settings.worktree.setup.as_deref(), Some("a\nb"));
        assert_eq!(settings.agent.timeout.0.as_secs(), 7200);
        assert_eq!(settings.dispatch.types, ["bug"]);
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

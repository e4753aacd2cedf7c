//! git's configuration, read in one call.

use anyhow::Result;

use crate::call::Git;

/// Keys are as git prints them: section and name in lower case. A key may have no value.
#[derive(Default)]
pub(crate) struct Config(Vec<(String, Option<String>)>);

impl Config {
    pub(crate) fn read(git: Git) -> Result<Self> {
        let listing = git.subcommand("config -z --list").text()?;
        let entry = |entry: &str| match entry.split_once('\n') {
            Some((key, value)) => (key.into(), Some(value.into())),
            None => (entry.into(), None),
        };
        Ok(Self(listing.split_terminator('\0').map(entry).collect()))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.under(key).filter(|(rest, _)| rest.is_empty()).last().map(|(_, value)| value)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key)
            .is_some_and(|value| !["false", "no", "off", "0", ""].contains(&&*value.to_lowercase()))
    }

    /// The entries whose key starts with `prefix`, each with the rest of its key.
    pub(crate) fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(key, value)| {
            Some((key.strip_prefix(prefix)?, value.as_deref().unwrap_or("true")))
        })
    }

    /// The names of the subsections of `section` that set `name`.
    pub(crate) fn subsections(&self, section: &str, name: &str) -> Vec<&str> {
        let (prefix, suffix) = (format!("{section}."), format!(".{name}"));
        let mut found: Vec<_> =
            self.under(&prefix).filter_map(|(rest, _)| rest.strip_suffix(&suffix)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

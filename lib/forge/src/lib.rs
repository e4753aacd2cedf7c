//! Pull requests. A forge is asked about them and opens them; it is never told to merge.

mod address;
mod command;
mod door;
mod gitea;
mod github;
mod limit;
mod logs;

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::Code;
use grid_model::report::Pr;
use grid_model::settings::ForgeKind;
use grid_station::Station;

use address::Address;
pub use limit::limited_until;

/// A pull request that is to be opened.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub draft: bool,
    pub labels: &'a [String],
}

/// A pull request as the forge has it.
#[derive(Clone, Debug)]
pub struct Found {
    pub pr: Pr,
    /// The commit that it proposes, or proposed when it ended.
    pub head: String,
    pub base: String,
    pub labels: Vec<String>,
}

pub trait Forge: Send + Sync {
    /// Says which repository this is, after checking that pull requests can be opened there.
    fn check(&self) -> Result<String>;

    /// The pull requests from a branch of the repository itself, newest first.
    fn find(&self, branch: &str) -> Result<Vec<Found>>;

    fn open(&self, proposal: &Proposal) -> Result<Pr>;

    fn label(&self, number: u64, labels: &[String]) -> Result<()>;

    /// Each of these pull requests with its report, by rising number. One that does not exist is
    /// left out, and one that has ended has only its head and base.
    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>>;
}

/// The forge that the settings name, or else the one that the remote's URLs point to.
///
/// `urls` holds the URL as it was written and as git rewrites it.
pub fn choose<'a>(station: &'a Station, urls: &[String]) -> Result<Option<Box<dyn Forge + 'a>>> {
    let settings = &station.settings.land;
    let addresses: Vec<_> = urls.iter().filter_map(|url| Address::parse(url)).collect();
    let recognised = addresses.iter().find(|address| address.is_github(&station.env));
    let forge: Box<dyn Forge> = match (settings.forge, &settings.repository, recognised) {
        (Some(ForgeKind::None), ..) | (None, None, None) => return Ok(None),
        (Some(ForgeKind::Gitea), ..) => Box::new(gitea::Gitea::new(station, urls)?),
        (Some(ForgeKind::Command), ..) => Box::new(command::Command::new(station, urls)?),
        (Some(ForgeKind::Github) | None, repository, recognised) => {
            let guessed = || recognised.or(addresses.first()).map(ToString::to_string);
            let repository = repository.clone().or_else(guessed).ok_or_else(|| {
                Code::ForgeFailed
                    .error("the forge is github, but the remote's URL names no repository there")
                    .hint("set land.repository = \"OWNER/NAME\", or land.forge = \"none\"")
            })?;
            Box::new(github::Github { station, repository })
        }
    };
    Ok(Some(Box::new(door::Door { station, forge })))
}

fn at_most(text: &str, chars: usize) -> String {
    if text.chars().count() <= chars {
        text.into()
    } else {
        text.chars().take(chars - 1).chain(['…']).collect()
    }
}

/// The last item with each key, in the order of the keys.
fn last_of_each<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut last = BTreeMap::new();
    for item in items {
        last.insert(key(&item), item);
    }
    last.into_values().collect()
}
